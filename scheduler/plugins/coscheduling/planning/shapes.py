"""Groups members by shape, or equal requests and constraints, and counts how many fit."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Final

import numpy as np

from scheduler.sdk import (
    MAX_AMOUNT,
    POD_SLOTS,
    SERVED_BY_DEVICES,
    Amounts,
    Cycle,
    HostPort,
    LabelSelector,
    Nodes,
    Pod,
    PodAffinityTerm,
    SpreadConstraint,
    is_extended,
)

ABOVE_ALL_PRIORITIES: Final = 2**31
Room = Callable[[Nodes, str], Amounts]
"""Returns how much of a resource to treat as available on each node."""

HOSTNAME: Final = "kubernetes.io/hostname"
_UNLIMITED: Final = 10**6
_shape = attrgetter(
    "requests",
    "node_selector",
    "affinity",
    "tolerations",
    "spread_constraints",
    "host_ports",
    "volumes",
    "resource_claims",
)


@dataclass(slots=True)
class Shape:
    role: str
    pods: list[Pod]
    likely: Amounts
    """An estimate of how many of these pods fit on each node now."""
    potential: Amounts
    """An upper bound on how many fit, after making room if that is allowed."""
    reserved: Amounts
    """How many of these pods fit in their own Reservations on each node."""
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


def copies(cycle: Cycle, nodes: Nodes, room: Room = _free) -> Amounts:
    """At most how many copies of the pod fit on each node, by requests, selectors and taints."""
    pod, served = cycle.pod, cycle.get(SERVED_BY_DEVICES) or ()
    suitable = nodes.wanted_by(pod) & (nodes.untolerated_taints(pod.tolerations, hard=True) == 0)
    most: Amounts = suitable * np.int64(_UNLIMITED)
    for resource, wanted in demand(pod).items():
        # An extended resource that no node lists may be managed by an extender.
        if not is_extended(resource) or nodes.allocatable(resource).any():
            fitting = room(nodes, resource) // wanted
            if resource in served:
                fitting = np.where(nodes.allocatable(resource) > 0, fitting, _UNLIMITED)
            most = np.minimum(most, fitting)
    return np.maximum(most, 0)


def copies_reserved(pod: Pod, nodes: Nodes) -> Amounts:
    """Estimates how many copies of the pod fit in the room that is reserved for it on each node."""
    most = np.zeros(len(nodes), dtype=np.int64)
    for resource, wanted in pod.requests.items():
        most = np.maximum(most, nodes.reserved(resource) // min(wanted, MAX_AMOUNT))
    return most


def competes_for_resources_alone(cycle: Cycle) -> bool:
    """Whether placing such a pod affects the next pod only by using up resources."""
    pod = cycle.pod
    rules = pod.affinity.pod_affinity.required, pod.affinity.pod_anti_affinity.required
    served = cycle.get(SERVED_BY_DEVICES)
    shares = pod.host_ports or pod.volumes or pod.claim_refs or served
    return not (any(rules) or pod.spread_constraints or shares)


def rules_that_others_can_meet(pod: Pod) -> list[PodAffinityTerm | SpreadConstraint]:
    """The pod's required affinity and spread rules, which placing another pod can satisfy."""
    hard = (each for each in pod.spread_constraints if each.when_unsatisfiable == "DoNotSchedule")
    return [*pod.affinity.pod_affinity.required, *hard]


def selectors_of(members: Iterable[Pod]) -> set[LabelSelector]:
    """The selectors of the pods that these members need for their affinity or spread."""
    rules = (rule for pod in members for rule in rules_that_others_can_meet(pod))
    return {rule.label_selector for rule in rules if rule.label_selector is not None}


def exclusions(pod: Pod) -> set[HostPort | PodAffinityTerm]:
    """The pod's host ports and anti-affinity terms. Members that share one cannot share a node."""
    terms = (
        term
        for term in pod.affinity.pod_anti_affinity.required
        if term.topology_key == HOSTNAME
        and (pod.namespace in term.namespaces or not (term.namespaces or term.namespace_selector))
        and term.label_selector
        and term.label_selector.matches(pod.labels)
    )
    return {*pod.host_ports, *terms}


def leftover(pod: Pod, nodes: Nodes) -> Amounts:
    """How many copies of the pod each node has room for, in thousandths."""
    times = np.min([nodes.free(r) / wanted for r, wanted in demand(pod).items()], axis=0)
    thousandths: Amounts = (times * 1000).astype(np.int64)
    return thousandths
