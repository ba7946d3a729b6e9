"""The two ways to make room in a layout: evicting pods, and waiting for them to end."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Final

import numpy as np

from scheduler.plugins.coscheduling.filter import Domain, FilterState
from scheduler.plugins.coscheduling.objects import gang_of
from scheduler.plugins.coscheduling.planning.placement import Layout, Placer, RoomStrategy
from scheduler.plugins.coscheduling.planning.shapes import demand
from scheduler.sdk import (
    Amounts,
    Code,
    Decision,
    Handle,
    LabelSelector,
    Nodes,
    Pod,
    Tally,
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

    def __init__(self, handle: Handle, placer: Placer, priority: int) -> None:
        self._handle = handle
        self._placer = placer
        self._priority = priority

    def room(self, nodes: Nodes, resource: str) -> Amounts:
        return nodes.free(resource) + nodes.evictable(resource, self._priority)

    def penalty(self, nodes: Nodes) -> Amounts:
        return np.zeros(len(nodes), dtype=np.int64)

    async def at_best(self, view: View, domain: Domain, members: Iterable[Pod]) -> View | None:
        nodes, emptied, needed = view.nodes, view.overlay(), _selectors_of(members)
        rows = FilterState(domain).inside(nodes).nonzero()[0].tolist()
        async for pod in paced(pod for row in rows for pod in view.pods_on(nodes[row].name)):
            if pod.priority < self._priority and not pod.stand_in_of:
                if any(selector.matches(pod.labels) for selector in needed):
                    return None
                emptied.remove_pod(pod)
        return emptied

    async def place(self, layout: Layout, failed: Decision, state: FilterState) -> Decision | None:
        self._placer.effort += _SEARCH_EFFORT
        search = await self._handle.find_victims(
            failed,
            enough=self._handle.enough_candidates,
            besides=[victim for _, option in layout.evictions for victim in option.victims],
        )
        for option in search.options[:_MOST_NODES_TRIED]:
            for victim in option.victims:
                layout.view.remove_pod(victim)
            there = state._replace(node_name=option.node_name)
            decision = await self._placer.decide(failed.pod, layout.view, there)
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

    def __init__(self, placer: Placer, gang_group: frozenset[str], stuck: Counter[str]) -> None:
        self._placer = placer
        self._gang_group = gang_group
        self._stuck = stuck
        self._penalty: Amounts | None = None

    def room(self, nodes: Nodes, resource: str) -> Amounts:
        return nodes.allocatable(resource)

    def penalty(self, nodes: Nodes) -> Amounts:
        if self._penalty is None:
            self._penalty = np.array([self._stuck[node.name] for node in nodes], dtype=np.int64)
        return self._penalty

    async def at_best(self, view: View, domain: Domain, members: Iterable[Pod]) -> None:
        """Draining a domain is about as cheap as a rehearsal."""

    async def place(self, layout: Layout, failed: Decision, state: FilterState) -> Decision | None:
        view = layout.view
        for node_name in self._nearest(layout, failed):
            layout.emptied.add(node_name)
            for pod in view.pods_on(node_name):
                if not (_is_permanent(pod) or gang_of(pod) in self._gang_group):
                    view.remove_pod(pod)
                    layout.removed.append(pod)
            there = state._replace(node_name=node_name)
            decision = await self._placer.decide(failed.pod, view, there)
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


def _selectors_of(members: Iterable[Pod]) -> set[LabelSelector]:
    """These select the pods whose absence could keep a member out: by affinity, or by spread."""
    selectors: set[LabelSelector | None] = set()
    for pod in members:
        selectors.update(term.label_selector for term in pod.affinity.pod_affinity.required)
        hard = (c for c in pod.spread_constraints if c.when_unsatisfiable == "DoNotSchedule")
        selectors.update(each.label_selector for each in hard)
    return {each for each in selectors if each is not None}


def _is_permanent(pod: Pod) -> bool:
    """Whether the pod never drains: a stand-in, a DaemonSet's pod or a static pod."""
    owner = pod.controller
    return bool(pod.stand_in_of or (owner and owner.kind in ("DaemonSet", "Node")))
