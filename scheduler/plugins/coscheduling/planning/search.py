"""Searches with backtracking for a layout that greedy placing missed.

Pod affinity, spread and the choice of volumes depend on the order of the members, so the search
chooses the next member as well as its node. It never visits the same partial layout twice.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from scheduler.plugins.coscheduling.filter import Domain, FilterState
from scheduler.plugins.coscheduling.planning.closeness import numbered, totals
from scheduler.plugins.coscheduling.planning.layout import Layout
from scheduler.plugins.coscheduling.planning.pod_sets import PodSet
from scheduler.plugins.coscheduling.planning.prober import Prober
from scheduler.plugins.coscheduling.planning.shapes import (
    copies,
    demand,
    leftover,
    rules_that_others_can_meet,
    selectors_of,
)
from scheduler.plugins.coscheduling.planning.topology import fixed_domain
from scheduler.sdk import Amounts, Claims, Decision, Mask, Pod, View

_FEW_NODES: Final = 6
"""With more nodes than this, the search tries only one of the nodes with equal fingerprints."""


@dataclass(eq=False)
class _Twins:
    """Interchangeable members. The search tries only one of them at each step."""

    pod_set: PodSet
    role: str
    unplaced: list[Pod]
    fits_any_order: bool
    """Whether a layout stays valid when such a member is placed before all others."""


class _Options(NamedTuple):
    nodes: Mask
    """The nodes on which the next of these twins may fit now."""
    most: int
    """An upper bound on how many of these twins can still be placed."""


def greedy_is_exact(pod: Pod) -> bool:
    """Whether greedy placing finds a layout whenever one exists, for a gang of such pods."""
    keys = {term.topology_key for term in pod.affinity.pod_anti_affinity.required}
    return not (rules_that_others_can_meet(pod) or pod.volumes or len(keys) > 1)


class Search:
    def __init__(
        self, prober: Prober, view: View, areas: Mapping[PodSet, Mask], cycles: float
    ) -> None:
        """`areas` are the nodes that each pod set may use. The search ends after `cycles`."""
        self._prober = prober
        self._areas = areas
        self._limit = prober.effort + cycles
        self._layout = Layout(view.overlay())
        self._seats = {each: each.seats.copy() for each in areas}
        self._used: dict[PodSet, list[str]] = {each: [*each.anchors] for each in areas}
        self._twins: list[_Twins] = []
        self._choices = Counter[Hashable]()
        self._entered: set[Hashable] = set()
        self._shapes = [shape.pods[0] for each in areas for shape in each.shapes]
        self._rules = [
            rule
            for pod in self._shapes
            for rule in (*rules_that_others_can_meet(pod), *pod.affinity.pod_anti_affinity.required)
        ]

    async def run(self) -> Layout | None:
        await self._find_twins()
        if len(self._twins) == 1 and greedy_is_exact(self._shapes[0]):
            return None
        return self._layout if await self._complete() else None

    async def _find_twins(self) -> None:
        """Groups the members that have equal shapes, claims, feasible nodes and matching rules."""
        selectors = {rule.label_selector for rule in self._rules if rule.label_selector}
        keys = {each.key for selector in selectors for each in selector.requirements()}
        keys.update(
            key
            for pod in self._shapes
            for constraint in pod.spread_constraints
            for key in constraint.match_label_keys
        )
        counting = selectors_of(self._shapes)
        for pod_set in self._areas:
            for shape in pod_set.shapes:
                alike = defaultdict[Hashable, list[Pod]](list)
                for pod in reversed(shape.pods):
                    probe = await self._prober.decide(pod, self._layout.view, FilterState({}))
                    labels = frozenset(item for item in pod.labels.items() if item[0] in keys)
                    named = tuple(each.name for each in pod.claim_refs if not each.is_generated)
                    claimed = named, sum(map(len, probe.claims.values()))
                    alike[labels, claimed, self._passing(probe).tobytes()].append(pod)
                for pods in alike.values():
                    pod = pods[0]
                    is_counted = any(selector.matches(pod.labels) for selector in counting)
                    needs_order = rules_that_others_can_meet(pod) or pod.volumes or pod.claim_refs
                    self._twins.append(
                        _Twins(pod_set, shape.role, pods, not (is_counted or needs_order))
                    )

    async def _complete(self) -> bool:
        """Fills the remaining seats, or else leaves the layout as it was."""
        if not any(seats.left for seats in self._seats.values()):
            return True
        options = {
            twins: await self._options(twins)
            for twins in self._twins
            if twins.unplaced and self._seats[twins.pod_set].admits(twins.role)
        }
        if not self._may_fill(options, self._areas):
            return False
        for twins in self._worth_trying(options):
            for node_name in self._nodes_to_try(twins, options):
                if self._prober.effort >= self._limit:
                    return False
                if await self._try(twins, node_name):
                    return True
        return False

    async def _try(self, twins: _Twins, node_name: str) -> bool:
        pod_set, layout = twins.pod_set, self._layout
        if self._layout_with(_choice(twins, node_name, {})) in self._entered:
            return False
        domain = self._domain(pod_set, node_name)
        there = FilterState(domain, node_name)
        decision = await self._prober.decide(twins.unplaced[-1], layout.view, there)
        choice = _choice(twins, node_name, decision.claims)
        if decision.failure or (entering := self._layout_with(choice)) in self._entered:
            return False
        self._entered.add(entering)
        self._choices[choice] += 1
        self._seats[pod_set].take(twins.role)
        self._used[pod_set].append(node_name)
        pod = twins.unplaced.pop()
        layout.assign(decision, domain)
        if await self._complete():
            return True
        layout.take_back()
        twins.unplaced.append(pod)
        self._used[pod_set].pop()
        self._seats[pod_set].give_back(twins.role)
        self._choices[choice] -= 1
        return False

    def _layout_with(self, choice: Hashable) -> Hashable:
        return frozenset((self._choices + Counter([choice])).items())

    def _domain(self, pod_set: PodSet, *also: str) -> Domain:
        """A pod set's first member fixes its required domain."""
        anchors = (*self._used[pod_set], *also)
        return fixed_domain(anchors, pod_set.levels.required, self._layout.view)

    def _passing(self, probe: Decision) -> Mask:
        """The nodes that no filter rejected, including any that sampling skipped."""
        if probe.verdicts is None:
            return np.zeros(len(self._layout.view.nodes), dtype=np.bool_)
        return ~probe.verdicts.rejected()

    async def _options(self, twins: _Twins) -> _Options:
        pod, state = twins.unplaced[-1], FilterState(self._domain(twins.pod_set))
        probe = await self._prober.decide(pod, self._layout.view, state)
        nodes, area = probe.cycle.view.nodes, self._areas[twins.pod_set]
        now = area & self._passing(probe)
        ever = area & state.inside(nodes) if rules_that_others_can_meet(pod) else now
        most = int(copies(probe.cycle, nodes)[ever].sum())
        return _Options(now, min(most, len(twins.unplaced)))

    def _may_fill(
        self,
        options: Mapping[_Twins, _Options],
        pod_sets: Iterable[PodSet],
        without: _Twins | None = None,
    ) -> bool:
        supply = defaultdict[PodSet, Counter[str]](Counter)
        for twins, (_, most) in options.items():
            if twins is not without:
                supply[twins.pod_set][twins.role] += most
        return all(self._seats[each].can_be_filled(supply[each]) for each in pod_sets)

    def _worth_trying(self, options: Mapping[_Twins, _Options]) -> list[_Twins]:
        """Orders twins by fewest feasible nodes. If some must be placed, returns only those."""
        counts = {twins: np.count_nonzero(each.nodes) for twins, each in options.items()}
        ready = sorted(filter(counts.__getitem__, counts), key=counts.__getitem__)
        for twins in ready:
            if twins.fits_any_order and not self._may_fill(options, [twins.pod_set], twins):
                return [twins]
        return ready

    def _nodes_to_try(self, twins: _Twins, options: Mapping[_Twins, _Options]) -> list[str]:
        """Orders the nodes: nearest to the pod set's placed members first, and then the fullest."""
        pod_set, nodes = twins.pod_set, self._layout.view.nodes
        rows = options[twins].nodes.nonzero()[0]
        order = [leftover(twins.unplaced[-1], nodes)[rows]]
        for depth in range(len(pod_set.levels.preferred), 0, -1):
            domains = numbered(nodes, pod_set.levels.preferred[:depth])
            order.append(totals(domains, nodes.named(self._used[pod_set]))[domains[rows]] == 0)
        rows = rows[np.lexsort(order)]
        if np.count_nonzero(self._areas[pod_set]) > _FEW_NODES:
            _, firsts = np.unique(self._fingerprints(options)[rows], return_index=True)
            rows = rows[np.sort(firsts)]
        return [nodes[row].name for row in rows.tolist()]

    def _fingerprints(self, options: Mapping[_Twins, _Options]) -> Amounts:
        """Hashes each node's free resources, domains, placed members and feasible members."""
        nodes = self._layout.view.nodes
        has_members = nodes.named(each.node_name for each in self._layout.assigned)
        columns = [has_members * (np.arange(len(nodes)) + 1)]
        columns += map(nodes.free, {resource for pod in self._shapes for resource in demand(pod)})
        columns += (each.nodes.astype(np.int64) for each in options.values())
        keys = {rule.topology_key for rule in self._rules}
        for key in keys.union(*(each.levels.required for each in self._areas)):
            codes = nodes.label(key).codes
            is_alone = (np.bincount(codes)[codes] == 1) & (codes > 0)
            columns.append(np.where(is_alone, -1, codes))
        hashes = np.zeros(len(nodes), dtype=np.int64)
        for column in columns:
            hashes = hashes * 1_000_003 + column  # overflow is harmless in a hash
        return hashes


def _choice(twins: _Twins, node_name: str, claims: Claims) -> Hashable:
    claimed = frozenset((tally, *item) for tally, each in claims.items() for item in each.items())
    return twins, node_name, claimed
