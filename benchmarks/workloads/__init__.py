"""The workloads: seeded clusters, modelled on those of upstream's scheduler_perf."""

from collections.abc import Callable
from functools import partial
from random import Random

from benchmarks.workloads import features, placement, pressure
from benchmarks.workloads.cluster import HOSTNAME, SCHEDULER_NAME, ZONE, ZONES, Cluster

__all__ = [
    "HOSTNAME",
    "SCHEDULER_NAME",
    "SEED",
    "SIZES",
    "USUAL_SIZE",
    "WORKLOADS",
    "ZONE",
    "ZONES",
    "Cluster",
    "generate",
]

SEED = 1
USUAL_SIZE = 5000, 2000
"""Nodes and pods, for a workload that is not in `SIZES`."""
SIZES = {
    **dict.fromkeys(("plain", "services", "gangs", "features"), (5000, 3000)),
    **dict.fromkeys(("quotas", "few-quotas"), (5000, 10_000)),
    "devices": (500, 2500),
    "extender-whole-nodes": (5000, 600),
}

WORKLOADS: dict[str, Callable[[int, int, Random], Cluster]] = {
    "plain": placement.plain,
    "spread": placement.spread,
    "anti-affinity": placement.anti_affinity,
    "preferred-affinity": placement.preferred_affinity,
    "varied": placement.varied,
    "services": placement.services,
    "daemon-sets": placement.daemon_sets,
    "namespaces-anti-affinity": placement.namespaces_anti_affinity,
    "namespaces-affinity": placement.namespaces_affinity,
    "preemption": pressure.preemption,
    "preemption-spread": pressure.preemption_spread,
    "preemption-anti-affinity": pressure.preemption_anti_affinity,
    "blocked": pressure.blocked,
    "mixed-churn": pressure.mixed_churn,
    "gated": pressure.gated,
    "volumes": features.volumes,
    "devices": features.devices,
    "features": features.features,
    "gangs": features.gangs,
    "quotas": features.quotas,
    "few-quotas": partial(features.quotas, nodes_each=50),
    "extender": placement.plain,
    "extender-whole-nodes": placement.plain,
}


def generate(workload: str, nodes: int, pods: int) -> Cluster:
    return WORKLOADS[workload](nodes, pods, Random(SEED))
