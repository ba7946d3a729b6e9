"""Shapes: members with equal requests and constraints, and how many of them fit on each node."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Final

import numpy as np

from scheduler.sdk import MAX_AMOUNT, POD_SLOTS, Amounts, Nodes, Pod, is_extended

Room = Callable[[Nodes, str], Amounts]
"""Returns how much of a resource to treat as available on each node."""

_UNLIMITED: Final = 10**6
_shape = attrgetter(
    "requests",
    "node_selector",
    "affinity",
    "tolerations",
    "spread_constraints",
    "host_ports",
    "volumes",
)


@dataclass(slots=True)
class Shape:
    pods: list[Pod]
    copies: Amounts
    """An upper bound on how many of these pods fit on each node now."""
    potential: Amounts
    """The same bound after making room."""
    reserved: Amounts
    """How many of `copies` would be in room that is reserved for them."""
    hardness: tuple[int, ...]
    """A sort key that puts the hardest shape to place first."""


def demand(pod: Pod) -> dict[str, int]:
    return {**{r: min(n, MAX_AMOUNT) for r, n in pod.requests.items()}, POD_SLOTS: 1}


def group_by_shape(members: Iterable[Pod]) -> list[list[Pod]]:
    """One list for each shape, sorted by name with `w-2` before `w-10`."""
    by_shape = defaultdict[object, list[Pod]](list)
    for pod in sorted(members, key=lambda pod: (len(pod.name), pod.name)):
        by_shape[_shape(pod)].append(pod)
    return list(by_shape.values())


def _free(nodes: Nodes, resource: str) -> Amounts:
    return nodes.free(resource)


def copies(pod: Pod, nodes: Nodes, room: Room = _free) -> Amounts:
    """At most how many copies of the pod fit on each node, by requests, selectors and taints."""
    suitable = nodes.wanted_by(pod) & (nodes.untolerated_taints(pod.tolerations, hard=True) == 0)
    most: Amounts = suitable * np.int64(_UNLIMITED)
    for resource, wanted in demand(pod).items():
        # An extended resource that no node lists may be managed by an extender.
        if not is_extended(resource) or nodes.allocatable(resource).any():
            most = np.minimum(most, room(nodes, resource) // wanted)
    return np.maximum(most, 0)


def copies_reserved(pod: Pod, nodes: Nodes) -> Amounts:
    """Estimates how many copies of the pod fit in the room that is reserved for it on each node."""
    most = np.zeros(len(nodes), dtype=np.int64)
    for resource, wanted in pod.requests.items():
        most = np.maximum(most, nodes.reserved(resource) // min(wanted, MAX_AMOUNT))
    return most


def competes_for_resources_alone(pod: Pod) -> bool:
    """Whether placing such a pod changes nothing for the next one but the free amounts."""
    rules = pod.affinity.pod_affinity.required, pod.affinity.pod_anti_affinity.required
    return not (any(rules) or pod.spread_constraints or pod.host_ports or pod.volumes)
