"""Pods that fit, with the usual rules about where they may go."""

import math
from dataclasses import replace
from random import Random
from typing import Any

from benchmarks import objects
from benchmarks.workloads.cluster import (
    ASIDE,
    HOSTNAME,
    ZONE,
    ZONES,
    Cluster,
    make_node,
    make_nodes,
    make_pod,
)
from scheduler.sandbox import manifests
from scheduler.sandbox.api import Object

TEAM_NAMESPACES = 100


def plain(nodes: int, pods: int, random: Random) -> Cluster:
    """Small pods, all alike, with no constraint."""
    return Cluster(make_nodes(nodes, random), [make_pod(index, "plain") for index in range(pods)])


def spread(nodes: int, pods: int, random: Random) -> Cluster:
    """One application that must stay even across the zones."""
    rule = objects.spread("spread", ZONE, "DoNotSchedule")
    return Cluster(make_nodes(nodes, random), [make_pod(i, "spread", **rule) for i in range(pods)])


def anti_affinity(nodes: int, pods: int, random: Random) -> Cluster:
    """Applications that allow one replica on a node, and each take up to half of the nodes."""
    apps = math.ceil(pods / math.ceil(nodes / 2))
    names = [f"lone-{index % apps}" for index in range(pods)]
    pending = [
        make_pod(index, app, **objects.apart(app, HOSTNAME)) for index, app in enumerate(names)
    ]
    return Cluster(make_nodes(nodes, random), pending)


def preferred_affinity(nodes: int, pods: int, random: Random) -> Cluster:
    """One application whose replicas would like to share nodes."""
    rule = objects.together("close", HOSTNAME)
    return Cluster(make_nodes(nodes, random), [make_pod(i, "close", **rule) for i in range(pods)])


def varied(nodes: int, pods: int, random: Random) -> Cluster:
    """Applications of about ten pods, each with its own size, selectors and tolerations."""
    machines = []
    for index in range(nodes):
        # Whole rows of zones share a pool, so that every pool is in every zone.
        pool = ("general", "general", "compute", "memory", "spot")[index // ZONES % 5]
        labels = {"pool": pool, "disk": random.choice(["ssd", "ssd", "hdd"])}
        taints = [{"key": pool, "effect": "NoSchedule"}] if pool in ("memory", "spot") else []
        machines.append(make_node(index, random.choice([16, 32, 64]), labels, taints=taints))
    apps = [_varied_app(f"app-{i}", machines, random) for i in range(math.ceil(pods / 10))]
    return Cluster(machines, [make_pod(index, **random.choice(apps)) for index in range(pods)])


def services(nodes: int, pods: int, random: Random) -> Cluster:
    """ReplicaSets of 100 pods behind Services, to which the system's default spreading applies."""
    apps = [f"web-{index}" for index in range(math.ceil(pods / 100))]
    pending = []
    for index in range(pods):
        app = apps[index % len(apps)]
        pending.append(objects.owned(make_pod(index, app), "ReplicaSet", app))
    others = [objects.replica_set(app, make_pod(0, app)) for app in apps]
    others += map(objects.service, apps)
    return Cluster(make_nodes(nodes, random), pending, others=others)


def daemon_sets(nodes: int, pods: int, random: Random) -> Cluster:
    """DaemonSets, whose pods each name their node in a required node affinity."""
    machines, pending = make_nodes(nodes, random), []
    for index in range(pods):
        app, host = f"agent-{index // nodes}", machines[index % nodes]["metadata"]["name"]
        pending.append(
            objects.owned(make_pod(index, app, **objects.only_on(host)), "DaemonSet", app)
        )
    return Cluster(machines, pending)


def namespaces_anti_affinity(nodes: int, pods: int, random: Random) -> Cluster:
    """Pods that avoid each other's nodes, across the namespaces that a selector finds.

    A third of the nodes already run such a pod. At most as many again are timed.
    """
    rule = objects.required("podAntiAffinity", objects.across_teams("lone", HOSTNAME))
    cluster = _teams(make_nodes(nodes, random), "lone", **rule)
    count = min(pods, math.ceil(nodes / 3))
    return replace(cluster, pending=[make_pod(index, "lone", **rule) for index in range(count)])


def namespaces_affinity(nodes: int, pods: int, random: Random) -> Cluster:
    """Pods that must share a zone with an application in namespaces that a selector finds."""
    rule = objects.required("podAffinity", objects.across_teams("cache", ZONE))
    cluster = _teams(make_nodes(nodes, random), "cache")
    return replace(cluster, pending=[make_pod(index, "client", **rule) for index in range(pods)])


def _teams(machines: list[Object], app: str, **rule: Any) -> Cluster:
    """Runs `app` on every node of two zones. The teams' selector matches only the first zone."""
    teams = [f"team-{number}" for number in range(TEAM_NAMESPACES)]
    others = [manifests.namespace(team, labels=objects.TEAM) for team in teams]
    running = []
    for index, machine in enumerate(machines):
        name, team = machine["metadata"]["name"], teams[index % len(teams)]
        if index % ZONES < 2:
            fields = {"namespace": ASIDE} if index % ZONES else {"namespace": team, **rule}
            running.append(make_pod(len(machines) + index, app, nodeName=name, **fields))
    return Cluster(machines, [], running, [*others, manifests.namespace(ASIDE)])


def _varied_app(app: str, machines: list[Object], random: Random) -> Object:
    fields: Object = {
        "app": app,
        "cpu": f"{random.randrange(50, 1000, 10)}m",
        "memory": f"{random.randrange(64, 4096, 32)}Mi",
    }
    # Selectors and tolerations are cut to a real node, so that some node meets them.
    model = random.choice(machines)
    if taints := model["spec"].get("taints"):
        fields["tolerations"] = [{"key": taint["key"], "operator": "Exists"} for taint in taints]
    if random.random() < 0.5:
        keys = random.sample(["pool", "disk", ZONE], random.randint(1, 2))
        fields["nodeSelector"] = {key: model["metadata"]["labels"][key] for key in keys}
        soft = [{}, objects.spread(app, HOSTNAME, "ScheduleAnyway"), objects.together(app, ZONE)]
        return fields | random.choices(soft, weights=[4, 1, 1])[0]
    hard = [{}, objects.spread(app, ZONE, "DoNotSchedule"), objects.apart(app, HOSTNAME)]
    return fields | random.choices(hard, weights=[4, 1, 1])[0]
