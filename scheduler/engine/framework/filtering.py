"""Runs the filters on some or all nodes of a view."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from itertools import compress
from operator import not_
from typing import Final, NamedTuple, cast

import numpy as np

from scheduler.cache.placed_pods import PlacedPods
from scheduler.cache.view import CacheView
from scheduler.engine.framework.cycle_transformers import TRY_FIRST
from scheduler.engine.framework.held_room import BESIDE_HOLDS, HeldRoom, note_kept_out
from scheduler.engine.framework.hooks import Hook
from scheduler.engine.framework.profile import HOLDS, Profile
from scheduler.engine.framework.rules.rule import Rule
from scheduler.engine.framework.sampling import Sampler
from scheduler.engine.framework.uncounted import nodes_to_avoid
from scheduler.sdk import Amounts, Cycle, Mask, Nodes, Rejected, Rejections, Slot
from scheduler.sdk.decision import FilterResult, Verdicts

SKIPPED_FILTERS: Final = Slot[Collection[str]]("the result of PreFilter")


def view_of(cycle: Cycle) -> CacheView:
    """Returns the cycle's view. The cast is safe: every view from a plugin is checked on entry."""
    return cast(CacheView, cycle.view)


def takes_part(plugin: str, cycle: Cycle) -> bool:
    """Whether the plugin's filter runs: PreFilter did not skip it, with or without held pods."""
    beside = cycle.get(BESIDE_HOLDS)
    return plugin not in (beside.skipped if beside else cycle.get(SKIPPED_FILTERS) or ())


class _Filters(NamedTuple):
    by_array: Sequence[Hook]
    by_node: Sequence[Hook]

    @classmethod
    def of(cls, profile: Profile, skipped: Collection[str]) -> "_Filters":
        return cls(
            [hook for hook in profile.array_filters if hook.plugin not in skipped],
            [hook for hook in profile.node_filters if hook.plugin not in skipped],
        )

    @property
    def plugins(self) -> list[str]:
        return [hook.plugin for hook in (*self.by_array, *self.by_node)]

    def only(self, hook: Hook) -> "_Filters":
        return _Filters(*([hook] if hook in hooks else [] for hooks in self))


class _Check(NamedTuple):
    """A per-node filter, the cycle that it sees, and the list that gets its result."""

    hook: Hook
    cycle: Cycle
    results: list[FilterResult]


class Filtering:
    """The filters that take part in one cycle.

    A node must pass them up to three times: without held pods, so that a held pod cannot satisfy an
    affinity; with the node's nominees; and with the planned pods that the cycle's pod must respect.
    """

    _is_one_by_one = False

    def __init__(self, profile: Profile, cycle: Cycle) -> None:
        self._profile = profile
        self._skipped = cycle.get(SKIPPED_FILTERS) or ()
        self._beside = cycle.get(BESIDE_HOLDS)
        self.held = HeldRoom(cycle, view_of(cycle))
        self._filters = self._with_planned = _Filters.of(profile, self._skipped)
        if self._beside:
            self._with_planned = _Filters.of(profile, self._beside.skipped)

    @property
    def plugins(self) -> Collection[str]:
        """The plugin names that can appear in the results."""
        return [*self._with_planned.plugins, HOLDS]

    @property
    def is_node_local(self) -> bool:
        """Whether no filter looks at the pods of other nodes."""
        return self._profile.node_local.issuperset(self._with_planned.plugins)

    @property
    def isolates_nodes(self) -> bool:
        """Whether one run can judge many changed nodes, each with only its own changes."""
        return self._profile.isolating.issuperset(self._with_planned.plugins)

    @property
    def goes_node_by_node(self) -> bool:
        return bool(self._with_planned.by_node)

    @property
    def needs_sampling(self) -> bool:
        """Whether some filter is called for each node in every cycle."""
        hooks = self._with_planned.by_node
        return bool(hooks) and not all(isinstance(hook, Rule) for hook in hooks)

    def look_ahead(self, cycle: Cycle) -> Iterator[None]:
        """Computes the rules' missing answers in steps, so that `run` does not block for long."""
        for hook in self._with_planned.by_node:
            yield from hook.look_ahead(cycle) if isinstance(hook, Rule) else ()

    def one_by_one(self) -> Iterator["Filtering"]:
        """Yields a copy for each filter alone, so that no earlier rejection hides its own."""
        for hook in (*self._with_planned.by_array, *self._with_planned.by_node):
            one = copy(self)
            one._filters, one._with_planned = (
                self._filters.only(hook),
                self._with_planned.only(hook),
            )
            one._is_one_by_one = True
            yield one

    def without_holds(self) -> "Filtering":
        """Returns a copy that sees neither nominees nor planned pods."""
        bare = copy(self)
        bare.held = copy(self.held)
        bare.held.nominated = bare.held.planned = None
        return bare

    def run(
        self,
        cycle: Cycle,
        candidates: Mask,
        earlier: Sequence[FilterResult] = (),
        sampler: Sampler | None = None,
        baseline: CacheView | None = None,
    ) -> Verdicts:
        """With a `baseline`, each node is judged as if the other nodes were as in that view."""
        view = view_of(cycle).unheld
        if view is not cycle.view:
            cycle = cycle.seeing(view)
        results = list(earlier)
        passing = candidates.copy()
        for avoided in nodes_to_avoid(self._profile, view, self._skipped):
            results.append(avoided)
            for mask in avoided.rejections.values():
                passing &= ~mask
        if self.held.nominated:
            passing &= self._beside_nominees(self._filters, cycle, candidates, results, baseline)
        passing = _by_array(self._filters.by_array, cycle, passing, results, baseline)
        checks = [_Check(hook, cycle, results) for hook in self._filters.by_node]
        if self.held.planned:
            passing = self._beside_planned(cycle, passing, results, checks, sampler, baseline)
        elif checks or sampler:
            passing = _by_node(checks, cycle, passing, sampler)
        return Verdicts(view.table.rows.names, results, passing.nonzero()[0])

    def kept_out(self, cycle: Cycle, nodes: Nodes) -> Mask:
        """Returns the nodes that array filters reject, in a view that includes the planned pods."""
        return _rejected_by_any(self._with_planned.by_array, cycle, nodes)

    def fits_after_nominees(self, cycle: Cycle, node: Mask) -> bool:
        """Whether other pods are nominated, and the array filters pass once they are all placed."""
        if self.is_node_local or len(view_of(cycle).holds.nominated.everything.own) < 2:
            return False
        view = self.held.with_everyone(view_of(cycle))
        return not self.kept_out(cycle.seeing(view), view.select(node.nonzero()[0])).any()

    def crowded_out(self, cycle: Cycle) -> Mask:
        """Returns the nodes that cross-node filters will reject once all nominees are placed.

        These nodes are not rejected now, but evictions on them are unlikely to help.
        """
        local, view = self._profile.node_local, view_of(cycle)
        hooks = [hook for hook in self._with_planned.by_array if hook.plugin not in local]
        if not (hooks and self.held.nominated):
            return np.zeros(len(view.table.nodes), dtype=np.bool_)
        view = self.held.with_everyone(view)
        return _rejected_by_any(hooks, cycle.seeing(view), view.nodes)

    def _beside_nominees(
        self,
        filters: _Filters,
        cycle: Cycle,
        candidates: Mask,
        results: list[FilterResult],
        baseline: CacheView | None,
        also: PlacedPods | None = None,
    ) -> Mask:
        passing = candidates.copy()
        together = self._profile.isolating.issuperset(filters.plugins)
        baseline = (baseline or view_of(cycle)).plus(also) if together else None
        trials = self.held.with_nominees(view_of(cycle), candidates, together=together, also=also)
        for view, among in trials:
            trial = cycle.seeing(view)
            passed = _by_array(filters.by_array, trial, among, results, baseline)
            if checks := [_Check(hook, trial, results) for hook in filters.by_node]:
                passed = _by_node(checks, trial, passed, None)
            passing &= ~among | passed
        return passing

    def _beside_planned(
        self,
        cycle: Cycle,
        candidates: Mask,
        results: list[FilterResult],
        checks: Sequence[_Check],
        sampler: Sampler | None,
        baseline: CacheView | None,
    ) -> Mask:
        """Filters with the planned pods, and then runs `checks`. Adds a result that names holds."""
        view, filters, planned = view_of(cycle), self._with_planned, self.held.planned
        trial = cycle.seeing(view.plus(planned))
        found: list[FilterResult] = []
        passing = candidates.copy()
        if self._beside and self._beside.names is not None:
            passing &= view.nodes.named(self._beside.names)
        among = passing & self.held.planned_nodes(view) if self.is_node_local else passing.copy()
        if np.count_nonzero(among):
            others = baseline and baseline.plus(planned)
            passing &= ~among | _by_array(filters.by_array, trial, among, found, others)
            passing &= ~among | self._beside_nominees(
                filters, cycle, among & passing, found, baseline, planned
            )
        kept_out = candidates & ~passing
        checks = [*checks, *(_Check(hook, trial, found) for hook in filters.by_node)]
        if checks or sampler:
            passing = _by_node(checks, cycle, passing, sampler)
        kept_out |= Verdicts(view.table.rows.names, found, passing.nonzero()[0]).rejected()
        results.append(self.held.blame(view, kept_out))
        if results[-1].rejections:
            found = [each for each in found if each.rejections]
            note_kept_out(cycle, (each.plugin for each in found))
            results += found if self._is_one_by_one or not passing.any() else []
        return passing


def _rejected_by_any(hooks: Sequence[Hook], cycle: Cycle, nodes: Nodes) -> Mask:
    rejected = np.zeros(len(nodes), dtype=np.bool_)
    for hook in hooks:
        for _, mask in checked_rejections(hook, hook(cycle, nodes) or {}, len(nodes)):
            rejected |= mask
    return rejected


def _by_array(
    hooks: Sequence[Hook],
    cycle: Cycle,
    candidates: Mask,
    results: list[FilterResult],
    baseline: CacheView | None,
) -> Mask:
    passing = candidates.copy()
    is_plain = baseline is None and np.count_nonzero(candidates) == len(candidates)
    view = view_of(cycle)
    nodes = view.nodes if is_plain else view.select(candidates.nonzero()[0], baseline)
    for hook in hooks:
        rejections = {}
        for reason, mask in checked_rejections(hook, hook(cycle, nodes) or {}, len(nodes)):
            # Both branches copy the mask, so that the plugin cannot change the record later.
            own = mask.copy() if nodes.rows is None else mask_of(nodes.rows[mask], len(passing))
            rejections[reason] = own
            passing &= ~own
        results.append(FilterResult(hook.plugin, rejections))
    return passing


def _by_node(
    checks: Sequence[_Check], cycle: Cycle, candidates: Mask, sampler: Sampler | None
) -> Mask:
    """Runs the rules on all candidates, and then the other filters on a sample of the rest."""
    passing, others = candidates, []
    for check in checks:
        if isinstance(check.hook, Rule):
            rejections = check.hook.rejections(check.cycle, passing)
            check.results.append(FilterResult(check.hook.plugin, rejections))
            for mask in rejections.values():
                passing = passing & ~mask
        else:
            others.append(check)
    return _one_at_a_time(others, cycle, passing, sampler) if others or sampler else passing


def _one_at_a_time(
    checks: Sequence[_Check], cycle: Cycle, candidates: Mask, sampler: Sampler | None
) -> Mask:
    nodes = view_of(cycle).table.nodes
    order = sampler.order(candidates) if sampler else candidates.nonzero()[0]
    if sampler and (names := cycle.get(TRY_FIRST)):
        is_first = cycle.view.nodes.named(names)[order]
        order = np.concatenate([order[is_first], order[~is_first]])
    enough = sampler.enough(len(nodes)) if sampler else len(nodes)
    rejected = [(check, defaultdict[Rejected, list[int]](list)) for check in checks]
    passed: list[int] = []
    seen = 0
    while len(passed) < enough and seen < len(order):  # each batch is just large enough
        rows = order[seen : seen + enough - len(passed)].tolist()
        seen += len(rows)
        for check, rows_by_reason in rejected:
            reasons = check.hook.for_each(check.cycle, map(nodes.__getitem__, rows))
            for row, reason in compress(zip(rows, reasons, strict=True), reasons):
                rows_by_reason[reason].append(row)
            rows = list(compress(rows, map(not_, reasons)))
        passed += rows
    if sampler and len(passed) == enough:
        sampler.stopped_at(passed[-1], len(nodes))
    for check, rows_by_reason in rejected:
        masks = {reason: mask_of(rows, len(nodes)) for reason, rows in rows_by_reason.items()}
        check.results.append(FilterResult(check.hook.plugin, masks))
    return mask_of(passed, len(nodes))


def mask_of(rows: Sequence[int] | Amounts, length: int) -> Mask:
    mask = np.zeros(length, dtype=np.bool_)
    mask[rows] = True
    return mask


def checked_rejections(
    hook: Hook, rejections: Rejections, length: int
) -> Iterator[tuple[Rejected, Mask]]:
    """Validates a filter's result, and yields the reasons that reject at least one node."""
    for reason, mask in rejections.items():
        if not isinstance(reason, Rejected):
            raise hook.error(f"a key of its result is {reason!r:.80}, not Rejected")
        if not isinstance(mask, np.ndarray) or mask.dtype != np.bool_ or mask.shape != (length,):
            raise hook.error(f"the mask for {reason.reason!r} is not an array of {length} booleans")
        if np.count_nonzero(mask):
            yield reason, mask
