"""What a workload consists of, and the nodes and pods that most of them use."""

from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random
from typing import Any

from scheduler.sandbox import manifests
from scheduler.sandbox.api import Object

SCHEDULER_NAME = "benchmark"
"""Both schedulers answer to it, so that they are given the very same pods."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
ZONES = 3
ASIDE = "aside"
"""The namespace of pods that are not timed. It is listed, and so queued, before `default`."""


class Churn(Enum):
    """What `benchmarks.churn` does to the cluster during a run."""

    NODES_AND_PODS = auto()
    MIXED = auto()
    DELETIONS = auto()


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
    """CustomResourceDefinitions, which are created first."""
    blocked: list[Object] = field(default_factory=list)
    """Pods that cannot fit, ahead of the timed ones."""
    gated: list[Object] = field(default_factory=list)
    """Pods whose scheduling gates are never removed."""
    churn: Churn | None = None


def make_nodes(count: int, random: Random) -> list[Object]:
    return [make_node(index, random.choice([16, 32, 64])) for index in range(count)]


def make_node(index: int, cores: int, labels: dict[str, str] | None = None, **rest: Any) -> Object:
    labels = {ZONE: f"zone-{index % ZONES}", **(labels or {})}
    name = f"node-{index:05}"
    return manifests.node(name, cpu=cores, memory=f"{4 * cores}Gi", labels=labels, **rest)


def make_pod(index: int, app: str, **fields: Any) -> Object:
    # With no grace period a victim goes at once, so that no kubelet has to share the cores.
    defaults: Object = {"cpu": "100m", "memory": "500Mi", "terminationGracePeriodSeconds": 0}
    return manifests.pod(
        f"{app}-{index:06}", scheduler_name=SCHEDULER_NAME, labels={"app": app}, **defaults | fields
    )
