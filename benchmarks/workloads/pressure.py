"""Full nodes, pods that cannot start, and clusters that change during the run."""

import math
from dataclasses import replace
from random import Random
from typing import Any

from benchmarks import objects
from benchmarks.workloads.cluster import (
    ASIDE,
    HOSTNAME,
    ZONE,
    Churn,
    Cluster,
    make_node,
    make_pod,
)
from benchmarks.workloads.placement import plain
from scheduler.sandbox import manifests

MOST_PREEMPTORS = 500


def preemption(nodes: int, pods: int, random: Random, **rule: Any) -> Cluster:
    """Full nodes, and urgent pods that must each evict three of a node's four.

    There is one for every two nodes, up to `MOST_PREEMPTORS`. With one for each of 5,000 nodes,
    kube-scheduler binds some 300 in its first ten minutes.
    """
    machines = [make_node(index, 4) for index in range(nodes)]
    running = [
        make_pod(index, "filler", cpu="900m", nodeName=node["metadata"]["name"])
        for index, node in enumerate(machines * 4)
    ]
    count = min(pods, math.ceil(nodes / 2), MOST_PREEMPTORS)
    pending = [make_pod(i, "urgent", cpu=3, priorityClassName="high", **rule) for i in range(count)]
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
    giants = [make_pod(index, "giant", namespace=ASIDE, cpu=100) for index in range(nodes)]
    others = [manifests.namespace(ASIDE)]
    return Cluster(
        cluster.nodes, cluster.pending, others=others, blocked=giants, churn=Churn.NODES_AND_PODS
    )


def mixed_churn(nodes: int, pods: int, random: Random) -> Cluster:
    """Plain pods, while a node, a Service and an urgent pod that cannot fit come and go."""
    others = [manifests.namespace(ASIDE), manifests.priority_class("high", 1000)]
    return replace(plain(nodes, pods, random), others=others, churn=Churn.MIXED)


def gated(nodes: int, pods: int, random: Random) -> Cluster:
    """Plain pods beside as many gated ones, while running pods are deleted.

    The gated pods have an affinity to the plain ones, so each bind is an event that concerns them.
    """
    cluster = plain(nodes, pods, random)
    rule = objects.required("podAffinity", objects.across_teams("plain", HOSTNAME))
    rule["schedulingGates"] = [{"name": "example.com/never"}]
    held = [make_pod(index, "gated", namespace=ASIDE, **rule) for index in range(pods)]
    running = [
        make_pod(index, "leaving", namespace=ASIDE, nodeName=machine["metadata"]["name"])
        for index, machine in enumerate(cluster.nodes)
    ]
    others = [manifests.namespace(ASIDE)]
    return replace(cluster, running=running, others=others, gated=held, churn=Churn.DELETIONS)
