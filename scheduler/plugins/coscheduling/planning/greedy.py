"""Places members one after another, each on its best node, without backtracking."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from scheduler.plugins.coscheduling.filter import Domain, FilterState
from scheduler.plugins.coscheduling.planning.closeness import Route
from scheduler.plugins.coscheduling.planning.layout import Layout, Shortfall
from scheduler.plugins.coscheduling.planning.prober import Prober
from scheduler.plugins.coscheduling.planning.roles import Seats
from scheduler.plugins.coscheduling.planning.shapes import leftover
from scheduler.plugins.coscheduling.quorum import Part
from scheduler.sdk import Decision, Failure, Pod

_ROLE_UNFILLED: Final = Failure("too few members of a role are in the queue", {})


class Alike(NamedTuple):
    """Members that have the same role and shape."""

    role: str
    pods: Sequence[Pod]


class Greedy:
    """One try in one domain. With a route, the members are kept close inside that domain."""

    def __init__(
        self, prober: Prober, layout: Layout, domain: Domain, route: Route | None = None
    ) -> None:
        self._prober = prober
        self._layout = layout
        self._state = FilterState(domain)
        self._route = route

    async def place(self, part: Part, seats: Seats, members: Sequence[Alike]) -> Layout | Shortfall:
        """Fills the seats. A failed member is retried, since others may satisfy its affinity."""
        need, count = seats.left, sum(len(each.pods) for each in members)
        while True:
            spare = count - need
            left: list[Alike] = []
            first: Shortfall | None = None
            for role, pods in members:
                failed: list[Pod] = []
                for index, pod in enumerate(pods):
                    if not seats.admits(role):
                        break
                    decision = await self._decide(pods, index, count - need + seats.left)
                    if decision.failure is None:
                        self._assign(decision)
                        seats.take(role)
                        continue
                    if first is None:
                        essential = pod.name if count > need and role in seats.minimums else ""
                        first = Shortfall(part, need - seats.left, decision.failure, essential)
                    if (spare := spare - 1) < 0:  # skip the remaining members of this shape
                        failed += pods[index:]
                        break
                    failed.append(pod)
                left.append(Alike(role, failed))
            if not seats.left:
                return self._layout
            if first is None or first.placed == need - seats.left:
                return first or Shortfall(part, need - seats.left, _ROLE_UNFILLED)
            members = left

    def _assign(self, decision: Decision) -> None:
        self._layout.assign(decision, self._state.domain)
        if self._route and decision.node_name:
            self._route.used.add(decision.node_name)

    async def _decide(self, alike: Sequence[Pod], index: int, unplaced: int) -> Decision:
        pod, layout, state = alike[index], self._layout, self._state
        if self._route:
            decision = await self._route.decide(alike, index, layout.view, unplaced)
        else:
            decision = await self._prober.decide(pod, layout.view, state)
        if decision.failure and decision.verdicts and layout.strategy:
            return await layout.strategy.place(layout, decision, state) or decision
        if layout.packed and decision.node_name and decision.verdicts:
            feasible, nodes = decision.verdicts.feasible, decision.cycle.view.nodes
            fullest = nodes[feasible[leftover(pod, nodes)[feasible].argmin()]]
            there = state._replace(node_name=fullest.name)
            return await self._prober.decide(pod, layout.view, there)
        return decision
