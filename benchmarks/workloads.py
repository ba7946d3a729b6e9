"""What is scheduled: seeded clusters, in the spirit of upstream's scheduler_perf."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

from benchmarks import objects
from benchmarks.quotas import three_levels
from scheduler.sandbox import manifests
from scheduler.sandbox.api import Object

SCHEDULER_NAME = "benchmark"
"""Both schedulers answer to it, so that they are given the very same pods."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
ZONES = 3
SEED = 1
ASIDE = "aside"
"""The namespace of pods that are not timed. It is listed, and so queued, before `default`."""
ATTACH_LIMIT = 3
GANG_SIZES = (1000, 64, 8)
MOST_PREEMPTORS = 500
DEVICES_PER_NODE = 10
USUAL_SIZE = 5000, 5000
"""Nodes and pods, for a workload that is not in `SIZES`."""
SIZES = {"devices": (500, 2500), "quotas": (5000, 50_000), "few-quotas": (5000, 50_000)}


@dataclass(frozen=True)
class Cluster:
    nodes: list[Object]
    pending: list[Object]
    """The pods that are timed."""
    running: list[Object] = field(default_factory=list)
    """Pods that are bound from the start."""
    others: list[Object] = field(default_factory=list)
    """Objects that are created before any pod."""
    definitions: list[Object] = field(default_factory=list)
    """Of custom resources, which come before all else."""
    blocked: list[Object] = field(default_factory=list)
    """Pods that cannot fit, ahead of the timed ones. With them, nodes and pods churn."""


def plain(nodes: int, pods: int, random: Random) -> Cluster:
    """Small pods, all alike, with no constraint."""
    return Cluster(_nodes(nodes, random), [_pod(index, "plain") for index in range(pods)])


def spread(nodes: int, pods: int, random: Random) -> Cluster:
    """One application that must stay even across the zones."""
    rule = objects.spread("spread", ZONE, "DoNotSchedule")
    return Cluster(_nodes(nodes, random), [_pod(i, "spread", **rule) for i in range(pods)])


def anti_affinity(nodes: int, pods: int, random: Random) -> Cluster:
    """Applications that allow one replica on a node, and each take up to half of the nodes."""
    apps = math.ceil(pods / math.ceil(nodes / 2))
    names = [f"lone-{index % apps}" for index in range(pods)]
    pending = [_pod(index, app, **objects.apart(app, HOSTNAME)) for index, app in enumerate(names)]
    return Cluster(_nodes(nodes, random), pending)


def preferred_affinity(nodes: int, pods: int, random: Random) -> Cluster:
    """One application whose replicas would like to share nodes."""
    rule = objects.together("close", HOSTNAME)
    return Cluster(_nodes(nodes, random), [_pod(i, "close", **rule) for i in range(pods)])


def varied(nodes: int, pods: int, random: Random) -> Cluster:
    """Applications of about ten pods, each with its own size, selectors and tolerations."""
    machines = []
    for index in range(nodes):
        # Whole rows of zones share a pool, so that every pool is in every zone.
        pool = ("general", "general", "compute", "memory", "spot")[index // ZONES % 5]
        labels = {"pool": pool, "disk": random.choice(["ssd", "ssd", "hdd"])}
        taints = [{"key": pool, "effect": "NoSchedule"}] if pool in ("memory", "spot") else []
        machines.append(_node(index, random.choice([16, 32, 64]), labels, taints=taints))
    apps = [_varied_app(f"app-{i}", machines, random) for i in range(math.ceil(pods / 10))]
    return Cluster(machines, [_pod(index, **random.choice(apps)) for index in range(pods)])


def services(nodes: int, pods: int, random: Random) -> Cluster:
    """ReplicaSets of 100 pods behind Services, to which the system's default spreading applies."""
    apps = [f"web-{index}" for index in range(math.ceil(pods / 100))]
    pending = []
    for index in range(pods):
        app = apps[index % len(apps)]
        pod = _pod(index, app)
        # Schedulers find an owner by name, and no garbage collector runs to check its UID.
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app}
        pod["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
        pending.append(pod)
    others = [objects.replica_set(app, _pod(0, app)) for app in apps]
    others += map(objects.service, apps)
    return Cluster(_nodes(nodes, random), pending, others=others)


def preemption(nodes: int, pods: int, random: Random, **rule: Any) -> Cluster:
    """Full nodes, and urgent pods that must each evict three of a node's four.

    There is one for every two nodes, up to `MOST_PREEMPTORS`. With one for each of 5,000 nodes,
    kube-scheduler binds some 300 in its first ten minutes.
    """
    machines = [_node(index, 4) for index in range(nodes)]
    running = [
        _pod(index, "filler", cpu="900m", nodeName=node["metadata"]["name"])
        for index, node in enumerate(machines * 4)
    ]
    count = min(pods, math.ceil(nodes / 2), MOST_PREEMPTORS)
    pending = [_pod(i, "urgent", cpu=3, priorityClassName="high", **rule) for i in range(count)]
    return Cluster(machines, pending, running, [manifests.priority_class("high", 1000)])


def preemption_spread(nodes: int, pods: int, random: Random) -> Cluster:
    """As `preemption`, and the urgent pods must stay even across the zones."""
    return preemption(nodes, pods, random, **objects.spread("urgent", ZONE, "DoNotSchedule"))


def preemption_anti_affinity(nodes: int, pods: int, random: Random) -> Cluster:
    """As `preemption`, and the urgent pods allow one replica on a node."""
    return preemption(nodes, pods, random, **objects.apart("urgent", HOSTNAME))


def blocked(nodes: int, pods: int, random: Random) -> Cluster:
    """Plain pods behind as many others as there are nodes, each too large for any of them."""
    cluster = plain(nodes, pods, random)
    giants = [_pod(index, "giant", namespace=ASIDE, cpu=100) for index in range(nodes)]
    others = [manifests.namespace(ASIDE)]
    return Cluster(cluster.nodes, cluster.pending, others=others, blocked=giants)


def volumes(nodes: int, pods: int, random: Random) -> Cluster:
    """Each pod has a bound CSI volume in one zone, and a node can attach only a few."""
    machines, zones = _nodes(nodes, random), min(ZONES, nodes)
    limit = max(ATTACH_LIMIT, 2 * math.ceil(pods / nodes))
    others = [objects.csi_node(node["metadata"]["name"], limit) for node in machines]
    pending = []
    for index in range(pods):
        disk = f"disk-{index:06}"
        others += objects.bound_disk(disk, ZONE, f"zone-{index % zones}")
        mount = {"name": "data", "persistentVolumeClaim": {"claimName": disk}}
        pending.append(_pod(index, "stateful", volumes=[mount]))
    return Cluster(machines, pending, others=others)


def devices(nodes: int, pods: int, random: Random) -> Cluster:
    """Each pod has a claim for one device, from a template. There are no more pods than devices."""
    machines = _nodes(nodes, random)
    others = [objects.gpu_slice(node["metadata"]["name"], DEVICES_PER_NODE) for node in machines]
    others += [objects.gpu_class(), objects.gpu_template("one-gpu")]
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]
    count = min(pods, nodes * DEVICES_PER_NODE)
    pending = [_pod(index, "trainer", resourceClaims=claims) for index in range(count)]
    return Cluster(machines, pending, others=others)


def features(nodes: int, pods: int, random: Random) -> Cluster:
    """Plain pods, on a cluster that has the custom resources which Berth's variants need."""
    cluster = plain(nodes, pods, random)
    reports = [objects.node_metric(node, random) for node in cluster.nodes]
    metrics = manifests.definition("slo.koordinator.sh/v1alpha1", "NodeMetric", "Cluster")
    definitions = [*objects.berths_definitions(), metrics]
    return Cluster(cluster.nodes, cluster.pending, others=reports, definitions=definitions)


def gangs(nodes: int, pods: int, random: Random) -> Cluster:
    """Plain pods in gangs, about a third of them in gangs of each size."""
    sizes: list[int] = []
    for size in GANG_SIZES:
        left = pods - sum(sizes)
        sizes += [size] * (left // size if size == GANG_SIZES[-1] else round(pods / 3 / size))
    random.shuffle(sizes)
    size_of = {f"gang-{number:04}": size for number, size in enumerate(sizes)}
    pending = [gang_member(index, gang) for gang, size in size_of.items() for index in range(size)]
    groups = [objects.pod_group(gang, size) for gang, size in size_of.items()]
    return Cluster(
        _nodes(nodes, random), pending, others=groups, definitions=objects.berths_definitions()
    )


def quotas(nodes: int, pods: int, random: Random, nodes_each: int = 5) -> Cluster:
    """Plain pods in a tree of three levels, with a quota for every few nodes."""
    cluster = plain(nodes, pods, random)
    tree = three_levels(nodes // nodes_each, cluster.pending)
    definitions = objects.berths_definitions()
    return Cluster(cluster.nodes, cluster.pending, others=tree, definitions=definitions)


WORKLOADS: dict[str, Callable[[int, int, Random], Cluster]] = {
    "plain": plain,
    "spread": spread,
    "anti-affinity": anti_affinity,
    "preferred-affinity": preferred_affinity,
    "varied": varied,
    "services": services,
    "preemption": preemption,
    "preemption-spread": preemption_spread,
    "preemption-anti-affinity": preemption_anti_affinity,
    "blocked": blocked,
    "volumes": volumes,
    "devices": devices,
    "features": features,
    "gangs": gangs,
    "quotas": quotas,
    "few-quotas": partial(quotas, nodes_each=50),
    "extender": plain,
    "extender-whole-nodes": plain,
}


def generate(workload: str, nodes: int, pods: int) -> Cluster:
    return WORKLOADS[workload](nodes, pods, Random(SEED))


def gang_member(index: int, gang: str, **fields: Any) -> Object:
    pod = _pod(index, gang, **fields)
    pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = gang
    return pod


def _nodes(count: int, random: Random) -> list[Object]:
    return [_node(index, random.choice([16, 32, 64])) for index in range(count)]


def _node(index: int, cores: int, labels: dict[str, str] | None = None, **rest: Any) -> Object:
    labels = {ZONE: f"zone-{index % ZONES}", **(labels or {})}
    name = f"node-{index:05}"
    return manifests.node(name, cpu=cores, memory=f"{4 * cores}Gi", labels=labels, **rest)


def _pod(index: int, app: str, **fields: Any) -> Object:
    # With no grace period a victim goes at once, so that no kubelet has to share the cores.
    defaults: Object = {"cpu": "100m", "memory": "500Mi", "terminationGracePeriodSeconds": 0}
    return manifests.pod(
        f"{app}-{index:06}", scheduler_name=SCHEDULER_NAME, labels={"app": app}, **defaults | fields
    )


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
