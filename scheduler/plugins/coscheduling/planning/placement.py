"""Places a gang's members on an overlay of the cluster. Nothing here changes the real state."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Final

import numpy as np

from scheduler.plugins.coscheduling.filter import Domain, FilterState
from scheduler.plugins.coscheduling.levels import Topology
from scheduler.plugins.coscheduling.planning.bounds import Bound, Bounds
from scheduler.plugins.coscheduling.planning.closeness import Route
from scheduler.plugins.coscheduling.planning.greedy import Alike, Greedy
from scheduler.plugins.coscheduling.planning.layout import Layout, RoomStrategy, Shortfall
from scheduler.plugins.coscheduling.planning.make_room import emptied
from scheduler.plugins.coscheduling.planning.pod_sets import PodSet, pod_sets_of
from scheduler.plugins.coscheduling.planning.prober import Prober
from scheduler.plugins.coscheduling.planning.roles import assign_roles
from scheduler.plugins.coscheduling.planning.search import Search, greedy_is_exact
from scheduler.plugins.coscheduling.planning.shapes import (
    competes_for_resources_alone,
    copies,
    demand,
    group_by_shape,
)
from scheduler.plugins.coscheduling.planning.topology import Level, candidates, tightest_areas
from scheduler.plugins.coscheduling.quorum import Part
from scheduler.sdk import POD_SLOTS, Amounts, Failure, Mask, Pod, View

FEW: Final = 16
"""Up to this many members, placing them one by one is cheap enough to need no estimates."""

# The search's limits. Each way to make room gets its own budget of cycles for the attempt.
_MOST_MEMBERS: Final = 128
_MOST_CYCLES: Final = 1000
_MOST_CYCLES_TO_MAKE_ROOM: Final = 250
_MOST_PODS_REMOVED: Final = 2000
_EFFORT_TO_REMOVE: Final = 0.05
_MOST_CYCLES_FOR_A_PREFERENCE: Final = 2000
"""After this many cycles, the attempt stops trying to make room in fewer preferred domains."""


class Placer:
    """Finds layouts for one attempt, within that attempt's budget of cycles."""

    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        self._cycles_left: dict[RoomStrategy | None, float] = {None: _MOST_CYCLES}
        self._hopeless: set[tuple[object, ...]] = set()
        """The pod sets and domains for which `_is_hopeless` holds whatever else is placed."""

    async def place(
        self,
        parts: Sequence[Part],
        members: Mapping[str, Sequence[Pod]],
        view: View,
        strategy: RoomStrategy | None = None,
    ) -> Layout | Shortfall:
        """Places members by score. If that fails, packs them tightly, and then searches."""
        if len(parts) == 1 and not strategy:
            result = await self._place_few(parts[0], members[parts[0].gang.id], view)
            if result:
                return result
        pod_sets = []
        for part in parts:
            pod_sets += await pod_sets_of(part, members[part.gang.id], self._prober, view, strategy)
        pod_sets.sort(key=lambda each: [shape.hardness for shape in each.shapes[:1]])
        result = await self._place_all(pod_sets, Layout(view.overlay(), strategy))
        if isinstance(result, Layout) or result.failure.is_error:
            return result
        shapes = [shape for each in pod_sets for shape in each.shapes]
        if len(shapes) > 1:
            packed = await self._place_all(pod_sets, Layout(view.overlay(), strategy, packed=True))
            if isinstance(packed, Layout):
                return packed
        elif not shapes or _needs_no_search(shapes[0].pods):
            return result
        return await self._search(pod_sets, view, strategy) or result

    async def _place_few(
        self, part: Part, pods: Sequence[Pod], view: View
    ) -> Layout | Shortfall | None:
        """The fast path for a small gang of one shape. None means that the full path decides."""
        if part.need > FEW or part.spec.topology != Topology():
            return None
        seats, by_role = assign_roles(part, pods)
        alike = [Alike(role, each) for role, of in by_role.items() for each in group_by_shape(of)]
        if len(alike) != 1:
            return None
        result = await Greedy(self._prober, Layout(view.overlay()), {}).place(part, seats, alike)
        return result if isinstance(result, Layout) or _needs_no_search(pods) else None

    # Greedy tries

    async def _place_all(self, pod_sets: Sequence[PodSet], layout: Layout) -> Layout | Shortfall:
        placed = Counter[str]()
        for pod_set in pod_sets:
            result, gang_id = await self._place_set(pod_set, layout), pod_set.part.gang.id
            if isinstance(result, Shortfall):
                return replace(result, placed=result.placed + placed[gang_id])
            if len(pod_sets) == 1:
                return result
            if result is not layout:
                await layout.adopt(result)
            placed[gang_id] += pod_set.seats.left
        return layout

    async def _place_set(self, pod_set: PodSet, base: Layout) -> Layout | Shortfall:
        """Places the pod set in a trial on `base`, or in `base` itself if it has no topology."""
        strategy, has_topology = base.strategy, any(pod_set.levels)
        penalty = strategy.penalty(base.view.nodes) if strategy else None
        bounds = await self._bounds([pod_set], base.view, strategy) if has_topology else ()
        layouts: list[Layout] = []
        shortfalls: list[Shortfall] = []
        for domain, may_fit in candidates(pod_set, bounds, base.view, penalty):
            if not may_fit and (strategy or base.packed):
                break
            if shortfalls and await self._is_hopeless(pod_set, base, domain):
                continue
            shortfall = None if may_fit else await self._quick_shortfall(pod_set, base, domain)
            layout = base.trial() if has_topology else base
            inner = tuple(key for key in pod_set.levels.preferred if key not in domain)
            is_routed = inner and may_fit and not strategy
            route = Route(self._prober, domain, inner, pod_set.anchors) if is_routed else None
            result = shortfall or await self._place_in(pod_set, layout, domain, route)
            if not has_topology:
                return result
            if isinstance(result, Shortfall):
                shortfalls.append(result)
                continue
            layouts.append(result)
            if len(layouts) >= (strategy.domains_compared if strategy else 1):
                break
        if layouts:
            best = min(layouts, key=lambda layout: layout.disruption)
            if penalty is None or not pod_set.levels.preferred:
                return best
            return await self._closer(pod_set, base, bounds, penalty, best) or best
        no_domain = Shortfall(pod_set.part, 0, Failure("no domain is large enough", {}))
        # Among equal shortfalls, the widest domain's names the real obstacle.
        widest_first = shortfalls[::-1] if pod_set.levels.preferred else shortfalls
        return max(widest_first, key=lambda each: each.placed, default=no_domain)

    async def _closer(
        self, pod_set: PodSet, base: Layout, bounds: Sequence[Bound], penalty: Amounts, best: Layout
    ) -> Layout | None:
        """Makes room in fewer preferred domains, if that does no more harm than `best`."""
        prober, taken = self._prober, {each.node_name for each in best.assigned}
        limit = prober.effort + _MOST_CYCLES_FOR_A_PREFERENCE
        for domain, names in tightest_areas(pod_set, bounds, base.view, penalty):
            if taken <= names or prober.effort > limit:
                break
            prober.within = names
            try:
                result = await self._place_in(pod_set, base.trial(), domain)
            finally:
                prober.within = None
            if isinstance(result, Layout) and result.harm(penalty) <= best.harm(penalty):
                return result
        return None

    async def _place_in(
        self, pod_set: PodSet, layout: Layout, domain: Domain, route: Route | None = None
    ) -> Layout | Shortfall:
        shapes = pod_set.easiest() if layout.packed else pod_set.shapes
        members = [Alike(shape.role, shape.pods) for shape in shapes]
        greedy = Greedy(self._prober, layout, domain, route)
        return await greedy.place(pod_set.part, pod_set.seats.copy(), members)

    async def _bounds(
        self, pod_sets: Sequence[PodSet], view: View, strategy: RoomStrategy | None
    ) -> list[Bound]:
        """Computes bounds on the view, so they allow for the pod sets that are already placed."""
        minimums = pod_sets[0].seats.minimums if len(pod_sets) == 1 else {}
        bounds = Bounds(sum(each.seats.left for each in pod_sets), minimums)
        made = strategy.room if strategy else None
        for shape in (shape for each in pod_sets for shape in each.pools):
            probe = await self._prober.decide(shape.pods[0], view, FilterState({}))
            bounds.add(shape, probe, self._prober.beside_holds(probe), made)
        return list(bounds)

    async def _is_hopeless(self, pod_set: PodSet, base: Layout, domain: Domain) -> bool:
        """Whether the pod set does not fit in the domain even with all possible victims removed."""
        if not (base.strategy and base.strategy.is_rehearsed):
            return False
        key = pod_set, *domain.items()
        if key in self._hopeless:
            return True
        inside, members = FilterState(domain).inside(base.view.nodes), _examples([pod_set])
        view = await emptied(base.view, inside, base.strategy, members)
        if view is None:
            return False
        for packed in (False, True) if len(members) > 1 else (False,):
            layout = Layout(view.overlay(), packed=packed)
            if isinstance(await self._place_in(pod_set, layout, domain), Layout):
                return False
        if not base.assigned:
            self._hopeless.add(key)
        return True

    async def _quick_shortfall(
        self, pod_set: PodSet, base: Layout, domain: Domain
    ) -> Shortfall | None:
        """Proves by array arithmetic that a large pod set cannot fit, or else returns None."""
        shapes, need = pod_set.shapes, pod_set.seats.left
        if len(shapes) != 1 or need <= FEW:
            return None
        pod, view, state = shapes[0].pods[0], base.view.overlay(), FilterState(domain)
        probe = await self._prober.decide(pod, view, state)
        if probe.verdicts is None or not competes_for_resources_alone(probe.cycle):
            return None
        capacity = copies(probe.cycle, self._prober.beside_holds(probe, view))
        capacity *= ~probe.verdicts.rejected()
        for resource, wanted in demand(pod).items():
            view.withhold(resource, capacity * wanted)
        failure = (await self._prober.decide(pod, view, state)).failure
        placed = int(capacity.sum())
        return Shortfall(pod_set.part, placed, failure) if failure and placed < need else None

    # The search

    async def _search(
        self, pod_sets: Sequence[PodSet], view: View, strategy: RoomStrategy | None
    ) -> Layout | None:
        """Searches for a layout. With a strategy, assumes all room, then makes what it needs."""
        prober, cycles = self._prober, self._cycles_left.get(strategy, _MOST_CYCLES_TO_MAKE_ROOM)
        if cycles <= 0 or not 1 < sum(each.size for each in pod_sets) <= _MOST_MEMBERS:
            return None
        before = prober.effort
        areas = await self._areas(pod_sets, view, strategy)
        roomy = areas and (await self._emptied(areas, view, strategy) if strategy else view)
        found = await Search(prober, roomy, areas, cycles).run() if roomy else None
        self._cycles_left[strategy] = cycles - (prober.effort - before)
        return await self._make_room_for(found, view, strategy) if found and strategy else found

    async def _areas(
        self, pod_sets: Sequence[PodSet], view: View, strategy: RoomStrategy | None
    ) -> dict[PodSet, Mask]:
        """The nodes on which each pod set may fit. Empty if the bounds show that one cannot fit."""
        areas = {}
        for each in pod_sets:
            bounds = await self._bounds([each], view, strategy) if each.shapes else ()
            areas[each] = Level(each, 0, bounds, view).viable_nodes
            if not areas[each].any():
                return {}
        together = await self._bounds(pod_sets, view, strategy) if len(pod_sets) > 1 else ()
        return areas if all(b.room.sum(dtype=float) >= b.least for b in together) else {}

    async def _emptied(
        self, areas: Mapping[PodSet, Mask], view: View, strategy: RoomStrategy
    ) -> View | None:
        among = np.logical_or.reduce([*areas.values()])
        pods = int(view.nodes.requested(POD_SLOTS)[among].sum())
        if pods > _MOST_PODS_REMOVED:
            return None
        self._prober.effort += pods * _EFFORT_TO_REMOVE
        return await emptied(view, among, strategy, _examples([*areas]))

    async def _make_room_for(
        self, found: Layout, view: View, strategy: RoomStrategy
    ) -> Layout | None:
        layout = Layout(view.overlay(), strategy)
        for pod, node_name, *_ in found.assigned:
            there = FilterState(found.domains.get(pod.uid, {}), node_name)
            decision = await self._prober.decide(pod, layout.view, there)
            if decision.failure and decision.verdicts:
                decision = await strategy.place(layout, decision, there) or decision
            if decision.failure:
                return None
            layout.assign(decision, there.domain)
        return layout


def _examples(pod_sets: Sequence[PodSet]) -> list[Pod]:
    return [shape.pods[0] for each in pod_sets for shape in each.shapes]


def _needs_no_search(alike: Sequence[Pod]) -> bool:
    """Whether greedy placing is exact for members of one shape. Their claims may still differ."""
    first = alike[0]
    are_twins = not first.claim_refs and all(pod.labels == first.labels for pod in alike)
    return are_twins and greedy_is_exact(first)
