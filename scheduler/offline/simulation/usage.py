"""Measures how full the nodes are. Cordoned nodes are left out."""

from collections.abc import Iterable

import numpy as np

from scheduler.model.quantity import CPU, MEMORY
from scheduler.sdk import Mask, Nodes, Pod, View


def allocatable(nodes: Nodes) -> dict[str, int]:
    names = {name for node in nodes for name, amount in node.allocatable.items() if amount}
    ordered = sorted(names, key=lambda name: (name != CPU, name != MEMORY, name))
    is_open = open_nodes(nodes)
    return {name: sum(nodes.allocatable(name)[is_open].tolist()) for name in ordered}


def requested(nodes: Nodes, resources: Iterable[str]) -> dict[str, int]:
    is_open = open_nodes(nodes)
    return {name: sum(nodes.requested(name)[is_open].tolist()) for name in resources}


def empty_nodes(view: View) -> int:
    """Counts the nodes that run only DaemonSet pods and static pods."""
    nodes = (node for node in view.nodes if not node.unschedulable)
    return sum(all(map(_is_daemon, view.pods_on(node.name))) for node in nodes)


def open_nodes(nodes: Nodes) -> Mask:
    return np.array([not node.unschedulable for node in nodes], dtype=np.bool_)


def _is_daemon(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind in ("DaemonSet", "Node")
