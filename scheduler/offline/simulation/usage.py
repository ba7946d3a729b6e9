"""How full the nodes are. Cordoned ones offer nothing, and are left out."""

from collections.abc import Iterable, Mapping

import numpy as np

from scheduler.model.quantity import CPU, MEMORY, POD_SLOTS, is_extended
from scheduler.offline.simulation.report import Stranded
from scheduler.sdk import Mask, Nodes, Pod, View


def allocatable(nodes: Nodes) -> dict[str, int]:
    names = {name for node in nodes for name, amount in node.allocatable.items() if amount}
    ordered = sorted(names, key=lambda name: (name != CPU, name != MEMORY, name))
    is_open = _open(nodes)
    return {name: sum(nodes.allocatable(name)[is_open].tolist()) for name in ordered}


def requested(nodes: Nodes, resources: Iterable[str]) -> dict[str, int]:
    is_open = _open(nodes)
    return {name: sum(nodes.requested(name)[is_open].tolist()) for name in resources}


def empty_nodes(view: View) -> int:
    """Counts the nodes that run only DaemonSet pods and static pods."""
    nodes = (node for node in view.nodes if not node.unschedulable)
    return sum(all(map(_is_daemon, view.pods_on(node.name))) for node in nodes)


def stranded_gpus(nodes: Nodes, pending: Iterable[Pod], placed: Iterable[Pod]) -> list[Stranded]:
    """Free GPUs on nodes that have no room for any pending pod that wants such GPUs.

    While there is no such pod, the placed ones stand for those that will come.
    """
    waiting, running = (list({pod.requests: None for pod in pods}) for pods in (pending, placed))
    found = []
    for gpu in filter(_is_gpu, allocatable(nodes)):
        usable = np.zeros(len(nodes), dtype=np.bool_)
        shapes = _wanting(gpu, waiting) or _wanting(gpu, running)
        for shape in shapes or [{gpu: 1, CPU: 1, MEMORY: 1}]:
            needs = {**shape, POD_SLOTS: 1}.items()
            usable |= np.all([nodes.free(name) >= amount for name, amount in needs], axis=0)
        free = nodes.free(gpu)
        rows = np.flatnonzero(_open(nodes) & ~usable & (free > 0)).tolist()
        found += [Stranded(nodes[row].name, gpu, int(free[row])) for row in rows]
    return found


def _wanting(resource: str, shapes: Iterable[Mapping[str, int]]) -> list[Mapping[str, int]]:
    return [each for each in shapes if each.get(resource)]


def _open(nodes: Nodes) -> Mask:
    return np.array([not node.unschedulable for node in nodes], dtype=np.bool_)


def _is_gpu(resource: str) -> bool:
    """Whether the resource counts whole GPUs, and not their memory or a share of their cores."""
    is_share = any(word in resource.rpartition("/")[2] for word in ("mem", "core", "ratio"))
    return is_extended(resource) and not is_share and ("gpu" in resource or "/mig-" in resource)


def _is_daemon(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind in ("DaemonSet", "Node")
