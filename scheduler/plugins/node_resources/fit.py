"""Keeps pods off nodes that lack room for them, and scores the rest by how full they are."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Final

import numpy as np

from scheduler.plugins.node_resources.hints import RoomHints
from scheduler.plugins.node_resources.strategies import ScoringStrategy
from scheduler.plugins.node_resources.usage import DEFAULT_RESOURCES, NON_ZERO, usages
from scheduler.sdk import (
    ITSELF,
    POD_SLOTS,
    SERVED_BY_DEVICES,
    AboutRejection,
    Args,
    Change,
    Code,
    Cycle,
    Explanation,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Question,
    Rejected,
    Rejections,
    Scores,
    WakeUp,
    check_qualified_name,
    hook,
    is_extended,
)

_TOO_MANY_PODS: Final = Rejected("Too many pods")


class NodeResourcesFitArgs(Args, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy("LeastAllocated")

    def __post_init__(self) -> None:
        for resource in self.ignored_resources:
            check_qualified_name(resource, "ignoredResources")
        for group in self.ignored_resource_groups:
            check_qualified_name(group, "ignoredResourceGroups")
            if "/" in group:
                raise ValueError(f"the resource group {group!r} must be only the part before `/`")


class NodeResourcesFit(Plugin):
    args: NodeResourcesFitArgs
    tallies = (NON_ZERO,)
    node_local = True

    def signature(self, cycle: Cycle) -> object:
        return cycle.pod.incoming_requests, cycle.pod.non_zero_requests

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        rejections = {_TOO_MANY_PODS: nodes.requested(POD_SLOTS) >= nodes.allocatable(POD_SLOTS)}
        for resource, wanted in self._checked_requests(cycle.pod):
            short = nodes.free(resource) < wanted
            if np.count_nonzero(short):
                too_full, too_small = _insufficient(resource)
                rejections[too_full] = short = _unless_served(cycle, nodes, resource, short)
                rejections[too_small] = short & (nodes.allocatable(resource) < wanted)
        return rejections

    def beyond_eviction(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        rejections = {}
        for resource, wanted in (POD_SLOTS, 1), *self._checked_requests(cycle.pod):
            kept = nodes.requested(resource) - nodes.evictable(resource, cycle.pod.priority)
            reason = _TOO_MANY_PODS if resource == POD_SLOTS else _insufficient(resource)[0]
            short = nodes.allocatable(resource) - kept < wanted
            rejections[reason] = _unless_served(cycle, nodes, resource, short)
        return rejections

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        strategy = self.args.scoring_strategy
        resources = strategy.resources or DEFAULT_RESOURCES
        requests = cycle.pod.incoming_requests
        return nodes.incremental(
            (self, requests),
            lambda some: strategy.score(
                usages(resources, requests, some, non_zero=True), len(some)
            ),
        )

    @hook
    def explain(self, question: Question) -> Explanation | None:
        if not isinstance(question, AboutRejection):
            return None
        cycle, node = question.cycle, question.node
        for resource, wanted in self._checked_requests(cycle.pod):
            if question.rejected in _insufficient(resource):
                return Explanation(lacks={resource: wanted - cycle.view.free(node.name, resource)})
        slots = node.allocatable.get(POD_SLOTS, 0)
        return Explanation(details=[f"has all its {slots} pod slots taken"])

    def wake_ups(self) -> Iterable[WakeUp]:
        yield from RoomHints(self.handle, self._checked_requests).wake_ups()
        yield WakeUp(ITSELF, Change.RESOURCES)

    def _checked_requests(self, pod: Pod) -> Iterator[tuple[str, int]]:
        for resource, wanted in pod.requests.items():
            ignored = is_extended(resource) and (
                resource in self.args.ignored_resources
                or resource.partition("/")[0] in self.args.ignored_resource_groups
            )
            if not ignored:
                yield resource, wanted


def _unless_served(cycle: Cycle, nodes: Nodes, resource: str, short: Mask) -> Mask:
    """Leaves to DynamicResources the nodes on which devices supply the resource."""
    is_served = resource in (cycle.get(SERVED_BY_DEVICES) or ())
    return short & (nodes.allocatable(resource) > 0) if is_served else short


@lru_cache(maxsize=256)
def _insufficient(resource: str) -> tuple[Rejected, Rejected]:
    """The rejections for a node that is too full, and for one that is too small even if empty."""
    reason = f"Insufficient {resource}"
    return Rejected(reason), Rejected(reason, Code.UNRESOLVABLE)
