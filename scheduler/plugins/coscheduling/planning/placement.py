"""Places a gang's members on an overlay of the cluster. Nothing here changes the real state."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Protocol

import numpy as np

from scheduler.plugins.coscheduling.filter import Domain, FilterState
from scheduler.plugins.coscheduling.holds import Assignment
from scheduler.plugins.coscheduling.planning.bounds import Bounds
from scheduler.plugins.coscheduling.planning.shapes import (
    Shape,
    competes_for_resources_alone,
    copies,
    copies_reserved,
    demand,
    group_by_shape,
)
from scheduler.plugins.coscheduling.planning.topology import candidates
from scheduler.plugins.coscheduling.quorum import Part
from scheduler.sdk import (
    FROM_STAND_INS,
    Amounts,
    Decision,
    Failure,
    Handle,
    Hold,
    Nodes,
    Overlay,
    Pod,
    Preemption,
    View,
    paced,
)

FEW: Final = 16
"""Up to this many members, placing them one by one is cheap enough to need no estimates."""


@dataclass(slots=True)
class Layout:
    """A tentative placement of members, with the evictions that it needs."""

    view: Overlay
    strategy: "RoomStrategy | None" = None
    packed: bool = False
    """Whether members go to the fullest feasible node, whatever the scores."""
    decisions: list[Decision] = field(default_factory=list)
    assigned: list[Assignment] = field(default_factory=list)
    evictions: list[tuple[Pod, Preemption]] = field(default_factory=list)
    emptied: set[str] = field(default_factory=set)
    """The nodes whose pods `Draining` has removed from the view."""
    domains: dict[str, Domain] = field(default_factory=dict)
    """The domain of each gang, by its id."""
    removed: list[Pod] = field(default_factory=list)
    """The pods that the strategy has taken out of the view."""

    def trial(self) -> "Layout":
        """Returns a layout for one more gang, on top of this one, which can `adopt` it."""
        view, strategy = self.view.overlay(), self.strategy
        return Layout(
            view, strategy, self.packed, evictions=[*self.evictions], emptied={*self.emptied}
        )

    async def adopt(self, trial: "Layout") -> None:
        """Repeats its changes here, since a stack of overlays is slower to read with each one."""
        async for pod in paced(trial.removed):
            self.view.remove_pod(pod)
        async for each in paced(trial.assigned):
            self.view.add_pod(each.pod, each.node_name, each.claims or {})
        self.decisions += trial.decisions
        self.assigned += trial.assigned
        self.removed += trial.removed
        self.domains |= trial.domains
        self.evictions, self.emptied = trial.evictions, trial.emptied

    def assign(self, decision: Decision) -> None:
        node_name, stand_ins = decision.node_name or "", []
        if FROM_STAND_INS in decision.claims:
            seen = {pod.uid for pod in decision.cycle.view.pods_on(node_name)}
            stand_ins = [
                p for p in self.view.pods_on(node_name) if p.stand_in_of and p.uid not in seen
            ]
        self.view.add_pod(decision.pod, node_name, decision.claims)
        self.decisions.append(decision)
        self.assigned.append(Assignment(decision.pod, node_name, decision.claims, stand_ins))

    @property
    def disruption(self) -> tuple[int, ...]:
        options = [option for _, option in self.evictions]
        priorities = [victim.priority for option in options for victim in option.victims]
        broken, cost = sum(o.broken_budgets for o in options), sum(o.cost for o in options)
        return (broken, cost, max(priorities), len(priorities)) if priorities else ()


@dataclass(frozen=True, slots=True)
class Shortfall:
    part: Part
    placed: int
    failure: Failure
    """Why the next member did not fit."""

    def __str__(self) -> str:
        gang, spec, need = self.part
        room = spec.minimum - need + self.placed
        return f"gang {gang.id}: room for {room} of {spec.minimum}: {self.failure.message}"


class RoomStrategy(Protocol):
    """A way to make room for a member that fits nowhere."""

    domains_compared: int

    def room(self, nodes: Nodes, resource: str) -> Amounts: ...

    def penalty(self, nodes: Nodes) -> Amounts: ...

    async def at_best(self, view: View, domain: Domain, members: Iterable[Pod]) -> View | None:
        """Returns the view with all possible room made in the domain. None skips the rehearsal."""

    async def place(
        self, layout: Layout, failed: Decision, state: FilterState
    ) -> Decision | None: ...


class Placer:
    """Serves one attempt. It tells the plugin's filter what to apply through `states`."""

    def __init__(self, handle: Handle, states: dict[str, FilterState]) -> None:
        self._handle = handle
        self._states = states
        self.borrowed: Hold | None = None
        """Another gang's hold, whose room the members may be planned in."""
        self.effort = 0.0
        """The work done so far, in scheduling cycles."""
        self._hopeless: set[tuple[object, ...]] = set()
        """The rehearsals that failed with no other gang placed, which need not be repeated."""

    async def decide(self, pod: Pod, view: View, state: FilterState) -> Decision:
        self.effort += 1
        self._states[pod.uid] = state._replace(borrowed=self.borrowed) if self.borrowed else state
        try:
            return await self._handle.decide(pod, view)
        finally:
            del self._states[pod.uid]

    async def place(
        self,
        parts: Sequence[Part],
        members: Mapping[str, Sequence[Pod]],
        view: View,
        strategy: RoomStrategy | None = None,
    ) -> Layout | Shortfall:
        """Places members by score. If members of different shapes do not fit, retries packed."""
        by_shape = {part.gang.id: group_by_shape(members[part.gang.id]) for part in parts}
        is_mixed = sum(map(len, by_shape.values())) > 1
        first = parts[0]
        has_topology = first.spec.topology.required or first.spec.topology.preferred
        if first.need <= FEW and not (is_mixed or strategy or has_topology):
            layout = Layout(view.overlay())
            return await self._place_each(first, by_shape[first.gang.id], layout, {})
        shapes = {key: await self._shapes(lists, view, strategy) for key, lists in by_shape.items()}
        parts = sorted(parts, key=lambda part: shapes[part.gang.id][0].hardness)
        result = await self._place_gangs(parts, shapes, Layout(view.overlay(), strategy))
        if isinstance(result, Shortfall) and is_mixed:
            layout = Layout(view.overlay(), strategy, packed=True)
            packed = await self._place_gangs(parts, shapes, layout)
            return packed if isinstance(packed, Layout) else result
        return result

    async def _shapes(
        self, by_shape: Sequence[list[Pod]], view: View, strategy: RoomStrategy | None
    ) -> list[Shape]:
        shapes = []
        for pods in by_shape:
            probe = await self.decide(pods[0], view, FilterState({}))
            pod, nodes = probe.cycle.pod, probe.cycle.view.nodes  # with Reservations given back
            now = copies(pod, self._handle.with_holds(probe.cycle).nodes)
            feasible = now[~probe.verdicts.rejected()].sum() if probe.verdicts else 0
            hardness = int(feasible), *(-amount for _, amount in sorted(pod.requests.items()))
            potential = copies(pod, nodes, strategy.room) if strategy else now
            reserved = copies_reserved(pod, nodes).clip(0, now)
            shapes.append(Shape(pods, now, np.maximum(now, potential), reserved, hardness))
        return sorted(shapes, key=lambda shape: shape.hardness)

    async def _place_gangs(
        self, parts: Sequence[Part], shapes: Mapping[str, Sequence[Shape]], layout: Layout
    ) -> Layout | Shortfall:
        for part in parts:
            result = await self._place_gang(part, shapes[part.gang.id], layout)
            if isinstance(result, Shortfall) or len(parts) == 1:
                return result
            if result is not layout:
                await layout.adopt(result)
        return layout

    async def _place_gang(
        self, part: Part, shapes: Sequence[Shape], base: Layout
    ) -> Layout | Shortfall:
        """Returns a trial on `base`. Without a topology there is one try, on `base` itself."""
        strategy, packed = base.strategy, base.packed
        by_shape = _easiest(shapes, part.need) if packed else [shape.pods for shape in shapes]
        penalty = strategy.penalty(base.view.nodes) if strategy else None
        has_topology = part.spec.topology.required or part.spec.topology.preferred
        bounds = await self._bounds(part, shapes, base) if has_topology else ()
        layouts: list[Layout] = []
        shortfalls: list[Shortfall] = []
        for domain, may_fit in candidates(part, shapes, bounds, base.view, penalty):
            if not may_fit and (strategy or packed):
                break
            if shortfalls and await self._is_hopeless(part, shapes, base, domain):
                continue
            shortfall = None if may_fit else await self._quick_shortfall(part, shapes, base, domain)
            layout = base.trial() if has_topology else base
            result = shortfall or await self._place_each(part, by_shape, layout, domain)
            if not has_topology:
                return result
            if isinstance(result, Shortfall):
                shortfalls.append(result)
                continue
            layouts.append(result)
            if len(layouts) >= (strategy.domains_compared if strategy else 1):
                break
        if layouts:
            return min(layouts, key=lambda layout: layout.disruption)
        no_domain = Shortfall(part, 0, Failure("no domain is large enough", {}))
        return max(shortfalls, key=lambda each: each.placed, default=no_domain)

    async def _bounds(self, part: Part, shapes: Sequence[Shape], base: Layout) -> Bounds:
        """Unlike the shapes' own estimates, these allow for the group's earlier gangs."""
        bounds, made = Bounds(part.need), base.strategy.room if base.strategy else None
        for shape in shapes:
            probe = await self.decide(shape.pods[0], base.view, FilterState({}))
            bounds.add(shape.pods, probe, self._handle.with_holds(probe.cycle).nodes, made)
        return bounds

    async def _is_hopeless(
        self, part: Part, shapes: Sequence[Shape], base: Layout, domain: Domain
    ) -> bool:
        """Whether the gang fails in a rehearsal: a cheap try with all possible room made."""
        if base.strategy is None:
            return False
        key = base.strategy, part.gang.id, *domain.items()
        if key in self._hopeless:
            return True
        by_shape = [shape.pods for shape in shapes]
        view = await base.strategy.at_best(base.view, domain, (pods[0] for pods in by_shape))
        if view is None:
            return False
        tries = [(by_shape, False), (_easiest(shapes, part.need), True)]
        for members, packed in tries if len(shapes) > 1 else tries[:1]:
            layout = Layout(view.overlay(), packed=packed)
            if isinstance(await self._place_each(part, members, layout, domain), Layout):
                return False
        if not base.assigned:
            self._hopeless.add(key)
        return True

    async def _quick_shortfall(
        self, part: Part, shapes: Sequence[Shape], base: Layout, domain: Domain
    ) -> Shortfall | None:
        """Proves by array arithmetic that a large gang cannot fit, or else returns None."""
        pod, view, state = shapes[0].pods[0], base.view.overlay(), FilterState(domain)
        if len(shapes) > 1 or part.need <= FEW or not competes_for_resources_alone(pod):
            return None
        probe = await self.decide(pod, view, state)
        if probe.verdicts is None:
            return None
        capacity = copies(pod, self._handle.with_holds(probe.cycle.seeing(view)).nodes)
        capacity *= ~probe.verdicts.rejected()
        for resource, wanted in demand(pod).items():
            view.withhold(resource, capacity * wanted)
        failure = (await self.decide(pod, view, state)).failure
        placed = int(capacity.sum())
        return Shortfall(part, placed, failure) if failure and placed < part.need else None

    async def _place_each(
        self, part: Part, by_shape: Sequence[Sequence[Pod]], layout: Layout, domain: Domain
    ) -> Layout | Shortfall:
        """Places members in turn. One that fails is retried, as its affinity may then be met."""
        state, placed = FilterState(domain), 0
        layout.domains[part.gang.id] = domain
        while True:
            spare = sum(map(len, by_shape)) + placed - part.need
            left: list[list[Pod]] = []
            failures: list[tuple[int, Failure]] = []
            for pods in by_shape:
                left.append([])
                for index, pod in enumerate(pods):
                    decision = await self._place_one(pod, layout, state)
                    if decision.failure is None:
                        layout.assign(decision)
                        if (placed := placed + 1) == part.need:
                            return layout
                        continue
                    failures.append((placed, decision.failure))
                    if (spare := spare - 1) < 0:  # skip the remaining members of this shape
                        left[-1] += pods[index:]
                        break
                    left[-1].append(pod)
            if failures[0][0] == placed:
                return Shortfall(part, placed, failures[0][1])
            by_shape = left

    async def _place_one(self, pod: Pod, layout: Layout, state: FilterState) -> Decision:
        decision = await self.decide(pod, layout.view, state)
        if decision.failure and decision.verdicts and layout.strategy:
            return await layout.strategy.place(layout, decision, state) or decision
        if layout.packed and decision.node_name and decision.verdicts:
            feasible, nodes = decision.verdicts.feasible, decision.cycle.view.nodes
            fullest = nodes[feasible[_leftover(pod, nodes)[feasible].argmin()]]
            return await self.decide(pod, layout.view, state._replace(node_name=fullest.name))
        return decision


def _easiest(shapes: Sequence[Shape], count: int) -> list[list[Pod]]:
    """The `count` members that are easiest to place, grouped by shape, hardest first."""
    by_shape: list[list[Pod]] = []
    for shape in reversed(shapes):
        by_shape.insert(0, shape.pods[:count])
        count -= len(by_shape[0])
    return by_shape


def _leftover(pod: Pod, nodes: Nodes) -> Amounts:
    """How many copies of the pod each node has room for, in thousandths."""
    times = np.min([nodes.free(r) / wanted for r, wanted in demand(pod).items()], axis=0)
    thousandths: Amounts = (times * 1000).astype(np.int64)
    return thousandths
