"""Placing members on a view. Nothing here changes the cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Protocol

import numpy as np

from scheduler.plugins.coscheduling.fence import Domain, Fence
from scheduler.plugins.coscheduling.holds import Hold, Seat, demand
from scheduler.plugins.coscheduling.loans import copies_lent, loan_on
from scheduler.plugins.coscheduling.quorum import Part
from scheduler.plugins.coscheduling.shapes import (
    Shape,
    alike,
    competes_for_resources_alone,
    copies,
)
from scheduler.plugins.coscheduling.topology import candidates
from scheduler.sdk import (
    Amounts,
    Decision,
    Failure,
    Handle,
    Nodes,
    Overlay,
    Pod,
    Preemption,
    View,
)

_FEW: Final = 16
"""So many members are placed one by one without a thought for the time that takes."""


@dataclass(slots=True)
class Draft:
    cluster: View
    view: Overlay
    decisions: list[Decision] = field(default_factory=list)
    seats: list[Seat] = field(default_factory=list)
    evictions: list[tuple[Pod, Preemption]] = field(default_factory=list)
    emptied: set[str] = field(default_factory=set)
    """The nodes whose pods are taken to have left."""

    def fork(self) -> "Draft":
        so_far = [*self.decisions], [*self.seats], [*self.evictions], {*self.emptied}
        return Draft(self.cluster, self.view.overlay(), *so_far)

    def seat(self, decision: Decision) -> None:
        cycle, node_name = decision.cycle, decision.node_name or ""
        loan = None if cycle.view is self.view else loan_on(node_name, cycle, self.cluster)
        self.view.add_pod(decision.pod, node_name, decision.claims)
        self.decisions.append(decision)
        self.seats.append(Seat(decision.pod, node_name, loan))

    @property
    def harm(self) -> tuple[int, ...]:
        options = [option for _, option in self.evictions]
        priorities = [victim.priority for option in options for victim in option.victims]
        broken, cost = sum(o.broken_budgets for o in options), sum(o.cost for o in options)
        return (broken, cost, max(priorities), len(priorities)) if priorities else ()


@dataclass(frozen=True, slots=True)
class Shortfall:
    part: Part
    seated: int
    failure: Failure
    """That of the next member."""

    def __str__(self) -> str:
        gang, terms, need = self.part
        room = terms.minimum - need + self.seated
        return f"gang {gang.id}: room for {room} of {terms.minimum}: {self.failure.message}"


class Relief(Protocol):
    """A way to make room for a member that fits nowhere."""

    domains_compared: int

    def room(self, nodes: Nodes, resource: str) -> Amounts: ...

    def aversion(self, nodes: Nodes) -> Amounts: ...

    async def make_room(self, draft: Draft, failed: Decision, fence: Fence) -> Decision | None: ...


class Drafter:
    """For one attempt. `fences` is where the plugin's filter looks for its orders."""

    def __init__(self, handle: Handle, fences: dict[str, Fence], holds: Sequence[Hold]) -> None:
        self._handle = handle
        self._fences = fences
        self.holds = holds
        self.effort = 0.0
        """In scheduling cycles."""

    def blank(self, view: View) -> Draft:
        return Draft(self._handle.cluster, view.overlay())

    async def decide(self, pod: Pod, view: View, fence: Fence) -> Decision:
        self.effort += 1
        self._fences[pod.uid] = fence
        try:
            return await self._handle.decide(pod, view)
        finally:
            del self._fences[pod.uid]

    async def draft(
        self,
        parts: Sequence[Part],
        members: Mapping[str, Sequence[Pod]],
        view: View,
        relief: Relief | None = None,
    ) -> Draft | Shortfall:
        """If the scores' choice of nodes leaves no room for the last members, it packs instead."""
        kinds = {part.gang.id: alike(members[part.gang.id]) for part in parts}
        is_mixed = sum(map(len, kinds.values())) > 1
        first = parts[0]
        has_topology = first.terms.required or first.terms.preferred
        if first.need <= _FEW and not (is_mixed or relief or has_topology):
            return await self._walk(first, kinds[first.gang.id], self.blank(view), {})
        shapes = {key: await self._shapes(lists, view, relief) for key, lists in kinds.items()}
        parts = sorted(parts, key=lambda part: shapes[part.gang.id][0].hardness)
        result = await self._draft_all(parts, shapes, view, relief, packed=False)
        if isinstance(result, Shortfall) and is_mixed:
            packed = await self._draft_all(parts, shapes, view, relief, packed=True)
            return packed if isinstance(packed, Draft) else result
        return result

    async def _shapes(
        self, kinds: Sequence[list[Pod]], view: View, relief: Relief | None
    ) -> list[Shape]:
        fence = Fence({}, self.holds)
        shapes = []
        for pods in kinds:
            probe = await self.decide(pods[0], view, fence)
            pod, nodes = probe.cycle.pod, probe.cycle.view.nodes  # with Reservations given back
            now = copies(pod, nodes, lambda n, r: n.free(r) - fence.held(n, r))
            open_to_it = now[~probe.verdicts.rejected()].sum() if probe.verdicts else 0
            hardness = int(open_to_it), *(-amount for _, amount in sorted(pod.requests.items()))
            potential = copies(pod, nodes, relief.room) if relief else now
            reserved = copies_lent(probe.cycle, self._handle.cluster).clip(0, now)
            shapes.append(Shape(pods, now, np.maximum(now, potential), reserved, hardness))
        return sorted(shapes, key=lambda shape: shape.hardness)

    async def _draft_all(
        self,
        parts: Sequence[Part],
        shapes: Mapping[str, Sequence[Shape]],
        view: View,
        relief: Relief | None,
        *,
        packed: bool,
    ) -> Draft | Shortfall:
        draft = self.blank(view)
        for part in parts:
            result = await self._draft_one(part, shapes[part.gang.id], draft, relief, packed)
            if isinstance(result, Shortfall):
                return result
            draft = result
        return draft

    async def _draft_one(
        self, part: Part, shapes: Sequence[Shape], base: Draft, relief: Relief | None, packed: bool
    ) -> Draft | Shortfall:
        kinds = _easiest(shapes, part.need) if packed else [shape.pods for shape in shapes]
        aversion = relief.aversion(base.view.nodes) if relief else None
        drafts: list[Draft] = []
        shortfalls = []
        for domain, may_fit in candidates(part, shapes, base.view, aversion):
            if not may_fit and (relief or packed):
                break
            overflow = None if may_fit else await self._overflow(part, shapes, base, domain)
            result = overflow or await self._walk(part, kinds, base.fork(), domain, relief, packed)
            if isinstance(result, Shortfall):
                shortfalls.append(result)
                continue
            drafts.append(result)
            if len(drafts) >= (relief.domains_compared if relief else 1):
                break
        if drafts:
            return min(drafts, key=lambda draft: draft.harm)
        hopeless = Shortfall(part, 0, Failure("no domain is large enough", {}))
        return max(shortfalls, key=lambda each: each.seated, default=hopeless)

    async def _overflow(
        self, part: Part, shapes: Sequence[Shape], base: Draft, domain: Domain
    ) -> Shortfall | None:
        """Spares a large gang that cannot fit the walk: it fills all nodes in one step."""
        pod, view, fence = shapes[0].pods[0], base.view.overlay(), Fence(domain, self.holds)
        if len(shapes) > 1 or part.need <= _FEW or not competes_for_resources_alone(pod):
            return None
        verdicts = (await self.decide(pod, view, fence)).verdicts
        if verdicts is None:
            return None
        seats = copies(pod, view.nodes, lambda n, r: n.free(r) - fence.held(n, r))
        seats *= ~verdicts.rejected()
        for resource, wanted in demand(pod).items():
            view.withhold(resource, seats * wanted)
        failure = (await self.decide(pod, view, fence)).failure
        seated = int(seats.sum())
        return Shortfall(part, seated, failure) if failure and seated < part.need else None

    async def _walk(
        self,
        part: Part,
        kinds: Sequence[Sequence[Pod]],
        draft: Draft,
        domain: Domain,
        relief: Relief | None = None,
        packed: bool = False,
    ) -> Draft | Shortfall:
        """A member that fails has another turn after the others: it may need one of them."""
        fence, seated = Fence(domain, self.holds), 0
        while True:
            spare = sum(map(len, kinds)) + seated - part.need
            left: list[list[Pod]] = []
            failures: list[tuple[int, Failure]] = []
            for pods in kinds:
                left.append([])
                for index, pod in enumerate(pods):
                    decision = await self._place(pod, draft, fence, relief, packed)
                    if decision.failure is None:
                        draft.seat(decision)
                        if (seated := seated + 1) == part.need:
                            return draft
                        continue
                    failures.append((seated, decision.failure))
                    if (spare := spare - 1) < 0:  # its like need not be asked
                        left[-1] += pods[index:]
                        break
                    left[-1].append(pod)
            if failures[0][0] == seated:
                return Shortfall(part, seated, failures[0][1])
            kinds = left

    async def _place(
        self, pod: Pod, draft: Draft, fence: Fence, relief: Relief | None, packed: bool
    ) -> Decision:
        decision = await self.decide(pod, draft.view, fence)
        if decision.failure and decision.verdicts and relief:
            return await relief.make_room(draft, decision, fence) or decision
        if packed and decision.node_name and decision.verdicts:
            feasible, nodes = decision.verdicts.feasible, decision.cycle.view.nodes
            fullest = feasible[_leftover(pod, nodes)[feasible].argmin()]
            return await self.decide(pod, draft.view, fence._replace(node_name=nodes[fullest].name))
        return decision


def _easiest(shapes: Sequence[Shape], count: int) -> list[list[Pod]]:
    """So many of the easiest members, the hardest of them first."""
    kinds: list[list[Pod]] = []
    for shape in reversed(shapes):
        kinds.insert(0, shape.pods[:count])
        count -= len(kinds[0])
    return kinds


def _leftover(pod: Pod, nodes: Nodes) -> Amounts:
    """How many times over each node could take the pod, in thousandths."""
    times = np.min([nodes.free(r) / wanted for r, wanted in demand(pod).items()], axis=0)
    thousandths: Amounts = (times * 1000).astype(np.int64)
    return thousandths
