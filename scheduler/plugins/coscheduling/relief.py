"""The two ways to make room on a draft: evicting pods, and waiting for them to end."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

import numpy as np

from scheduler.plugins.coscheduling.draft import Draft, Drafter, Relief
from scheduler.plugins.coscheduling.fence import Fence
from scheduler.plugins.coscheduling.holds import demand
from scheduler.plugins.coscheduling.objects import gang_of
from scheduler.sdk import Amounts, Code, Decision, Handle, Nodes, Pod, Tally, View

_OVERDUE_AFTER: Final = 30
"""Seconds past its grace period, after which a terminating pod is no longer expected to go."""
_MOST_MISSES: Final = 32
_SEARCH_EFFORT: Final = 20

TERMINATING: Final = Tally(lambda pod: {"pods": 1} if pod.terminating else None)


def overdue_at(pod: Pod, now: float) -> float:
    return (pod.deletion_time or now) + _OVERDUE_AFTER


def is_overdue(pod: Pod, now: float) -> bool:
    return pod.terminating and now >= overdue_at(pod, now)


def leaving(view: View, now: float) -> Iterator[Pod]:
    for node_name in view.tally(TERMINATING, "pods"):
        for pod in view.pods_on(node_name):
            if pod.terminating and not is_overdue(pod, now):
                yield pod


class Evicting(Relief):
    domains_compared = 4

    def __init__(self, handle: Handle, drafter: Drafter, priority: int) -> None:
        self._handle = handle
        self._drafter = drafter
        self._priority = priority

    def room(self, nodes: Nodes, resource: str) -> Amounts:
        return nodes.free(resource) + nodes.evictable(resource, self._priority)

    def aversion(self, nodes: Nodes) -> Amounts:
        return np.zeros(len(nodes), dtype=np.int64)

    async def make_room(self, draft: Draft, failed: Decision, fence: Fence) -> Decision | None:
        self._drafter.effort += _SEARCH_EFFORT
        search = await self._handle.find_victims(
            failed,
            enough=lambda nodes: max(nodes // 10, 100),
            besides=[victim for _, option in draft.evictions for victim in option.victims],
        )
        for option in search.options[:_MOST_MISSES]:
            for victim in option.victims:
                draft.view.remove_pod(victim)
            there = fence._replace(node_name=option.node_name)
            decision = await self._drafter.decide(failed.pod, draft.view, there)
            if decision.node_name:
                draft.evictions.append((failed.pod, option))
                return decision
            for victim in option.victims:
                draft.view.add_pod(victim, option.node_name)
        return None


class Draining(Relief):
    """Empties the nodes that lack the least, passing over those that were held in vain before."""

    domains_compared = 1

    def __init__(self, drafter: Drafter, partners: frozenset[str], stuck: Counter[str]) -> None:
        self._drafter = drafter
        self._partners = partners
        self._stuck = stuck
        self._aversion: Amounts | None = None

    def room(self, nodes: Nodes, resource: str) -> Amounts:
        return nodes.allocatable(resource)

    def aversion(self, nodes: Nodes) -> Amounts:
        if self._aversion is None:
            self._aversion = np.array([self._stuck[node.name] for node in nodes], dtype=np.int64)
        return self._aversion

    async def make_room(self, draft: Draft, failed: Decision, fence: Fence) -> Decision | None:
        view = draft.view
        for node_name in self._nearest(draft, failed):
            draft.emptied.add(node_name)
            for pod in view.pods_on(node_name):
                if not (_stays_for_good(pod) or gang_of(pod) in self._partners):
                    view.remove_pod(pod)
            there = fence._replace(node_name=node_name)
            decision = await self._drafter.decide(failed.pod, view, there)
            if decision.node_name:
                return decision
        return None

    def _nearest(self, draft: Draft, failed: Decision) -> list[str]:
        assert failed.verdicts is not None
        nodes = draft.view.nodes
        worth_it = ~nodes.named(draft.emptied)
        for _, rejections in failed.verdicts.results:
            for reason, mask in rejections.items():
                if reason.code is not Code.UNSCHEDULABLE:
                    worth_it &= ~mask
        wanted = demand(failed.pod).items()
        lacking = np.max([1 - nodes.free(r) / amount for r, amount in wanted], axis=0)
        rows = worth_it.nonzero()[0]
        rows = rows[np.lexsort((lacking[rows], self.aversion(nodes)[rows]))]
        return [nodes[row].name for row in rows[:_MOST_MISSES].tolist()]


def _stays_for_good(pod: Pod) -> bool:
    """A Reservation, a DaemonSet's pod or a static pod."""
    owner = pod.controller
    return bool(pod.stand_in_of or (owner and owner.kind in ("DaemonSet", "Node")))
