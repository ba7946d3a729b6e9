"""The two ways to make room in a layout: evicting pods, and waiting for them to end."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

import numpy as np

from scheduler.plugins.coscheduling.filter import FilterState
from scheduler.plugins.coscheduling.objects import gang_of
from scheduler.plugins.coscheduling.planning.layout import Layout, RoomStrategy
from scheduler.plugins.coscheduling.planning.prober import Prober
from scheduler.plugins.coscheduling.planning.shapes import (
    ABOVE_ALL_PRIORITIES,
    demand,
    selectors_of,
)
from scheduler.sdk import (
    Amounts,
    Code,
    Decision,
    Handle,
    Mask,
    Nodes,
    Pod,
    Preemption,
    Tally,
    VictimRules,
    View,
    paced,
)

_MOST_NODES_TRIED: Final = 32
_SEARCH_EFFORT: Final = 20

TERMINATING: Final = Tally(lambda pod: {"pods": 1} if pod.terminating else None)


def leaving(view: View, now: float) -> Iterator[Pod]:
    for node_name in view.tally(TERMINATING, "pods"):
        for pod in view.pods_on(node_name):
            if pod.terminating and not pod.is_overdue(now):
                yield pod


class Evicting(RoomStrategy):
    domains_compared = 4
    is_rehearsed = True

    def __init__(self, handle: Handle, prober: Prober, priority: int, rules: VictimRules) -> None:
        self._handle = handle
        self._prober = prober
        self.rules = rules
        self.below = ABOVE_ALL_PRIORITIES if rules.eligible else priority
        """Every possible victim has a priority below this."""

    def room(self, nodes: Nodes, resource: str) -> Amounts:
        return nodes.free(resource) + nodes.evictable(resource, self.below)

    def penalty(self, nodes: Nodes) -> Amounts:
        return np.zeros(len(nodes), dtype=np.int64)

    def may_remove(self, pod: Pod) -> bool:
        eligible = self.rules.eligible
        return not pod.stand_in_of and (eligible(pod) if eligible else pod.priority < self.below)

    async def options(self, layout: Layout, failed: Decision) -> Sequence[Preemption]:
        """Returns the best few sets of further victims that would let the pod in."""
        self._prober.effort += _SEARCH_EFFORT
        search = await self._handle.find_victims(
            failed,
            enough=self._handle.enough_candidates,
            besides=[victim for _, option in layout.evictions for victim in option.victims],
            rules=self.rules,
        )
        return search.options[:_MOST_NODES_TRIED]

    async def place(self, layout: Layout, failed: Decision, state: FilterState) -> Decision | None:
        for option in await self.options(layout, failed):
            for victim in option.victims:
                layout.view.remove_pod(victim)
            there = state._replace(node_name=option.node_name)
            decision = await self._prober.decide(failed.pod, layout.view, there)
            if decision.node_name:
                layout.evictions.append((failed.pod, option))
                layout.removed += option.victims
                return decision
            for victim in option.victims:
                layout.view.add_pod(victim, option.node_name)
        return None


class Draining(RoomStrategy):
    """Plans as if nodes had drained, preferring those with few expired holds, then the emptiest."""

    domains_compared = 1
    is_rehearsed = False

    def __init__(self, prober: Prober, gang_group: frozenset[str], stuck: Counter[str]) -> None:
        self._prober = prober
        self._gang_group = gang_group
        self._stuck = stuck
        self._penalty: Amounts | None = None

    def room(self, nodes: Nodes, resource: str) -> Amounts:
        return nodes.allocatable(resource)

    def penalty(self, nodes: Nodes) -> Amounts:
        if self._penalty is None:
            self._penalty = np.array([self._stuck[node.name] for node in nodes], dtype=np.int64)
        return self._penalty

    def may_remove(self, pod: Pod) -> bool:
        return not (_is_permanent(pod) or gang_of(pod) in self._gang_group)

    async def place(self, layout: Layout, failed: Decision, state: FilterState) -> Decision | None:
        if failed.failure and failed.failure.condition:  # more room cannot cure a quota
            return None
        view = layout.view
        for node_name in self._nearest(layout, failed):
            layout.emptied.add(node_name)
            for pod in view.pods_on(node_name):
                if self.may_remove(pod):
                    view.remove_pod(pod)
                    layout.removed.append(pod)
            there = state._replace(node_name=node_name)
            decision = await self._prober.decide(failed.pod, view, there)
            if decision.node_name:
                return decision
        return None

    def _nearest(self, layout: Layout, failed: Decision) -> list[str]:
        assert failed.verdicts is not None
        nodes = layout.view.nodes
        eligible = ~nodes.named(layout.emptied)
        for _, rejections in failed.verdicts.results:
            for reason, mask in rejections.items():
                if reason.code is not Code.UNSCHEDULABLE:
                    eligible &= ~mask
        wanted = demand(failed.pod).items()
        lacking = np.max([1 - nodes.free(r) / amount for r, amount in wanted], axis=0)
        rows = eligible.nonzero()[0]
        rows = rows[np.lexsort((lacking[rows], self.penalty(nodes)[rows]))]
        return [nodes[row].name for row in rows[:_MOST_NODES_TRIED].tolist()]


async def emptied(
    view: View, among: Mask, strategy: RoomStrategy, members: Iterable[Pod]
) -> View | None:
    """Returns the view with all possible room made on these nodes.

    Returns None if a member's affinity or spread selects a pod that would go.
    """
    nodes, overlay, needed = view.nodes, view.overlay(), selectors_of(members)
    rows = among.nonzero()[0].tolist()
    async for pod in paced(pod for row in rows for pod in view.pods_on(nodes[row].name)):
        if strategy.may_remove(pod):
            if any(selector.matches(pod.labels) for selector in needed):
                return None
            overlay.remove_pod(pod)
    return overlay


def _is_permanent(pod: Pod) -> bool:
    """Whether the pod never drains: a stand-in, a DaemonSet's pod or a static pod."""
    owner = pod.controller
    return bool(pod.stand_in_of or (owner and owner.kind in ("DaemonSet", "Node")))
