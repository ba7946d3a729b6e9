"""Running the filters on some or all nodes of a view."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from operator import not_
from typing import Final, cast

import numpy as np

from scheduler.cache.nominated import NominatedPods
from scheduler.cache.placed_pods import REQUESTED
from scheduler.cache.view import CacheView
from scheduler.engine.framework.cycle_transformers import TRY_FIRST
from scheduler.engine.framework.hooks import Hook
from scheduler.engine.framework.profile import Profile
from scheduler.engine.framework.sampling import Sampler
from scheduler.engine.framework.uncounted import nodes_to_avoid
from scheduler.sdk import POD_SLOTS, Amounts, Cycle, Mask, Rejected, Rejections, Slot
from scheduler.sdk.decision import FilterResult, Verdicts

SKIPPED_FILTERS: Final = Slot[Collection[str]]("the result of PreFilter")


def view_of(cycle: Cycle) -> CacheView:
    """Returns the cycle's view. The cast is safe: every view from a plugin is checked on entry."""
    return cast(CacheView, cycle.view)


class Filtering:
    """The filters that take part in one cycle."""

    def __init__(self, profile: Profile, nominated: NominatedPods, cycle: Cycle) -> None:
        skipped = cycle.get(SKIPPED_FILTERS) or ()
        self._profile = profile
        self._skipped = skipped
        self._nominated = nominated.at_or_above(cycle.pod.priority)
        self._array_filters = [hook for hook in profile.array_filters if hook.plugin not in skipped]
        self._node_filters = [hook for hook in profile.node_filters if hook.plugin not in skipped]

    @property
    def plugins(self) -> Collection[str]:
        return [hook.plugin for hook in self._array_filters + self._node_filters]

    @property
    def is_node_local(self) -> bool:
        """Whether pods can be added to and removed from many nodes in one trial."""
        return self._profile.node_local.issuperset(self.plugins)

    @property
    def goes_node_by_node(self) -> bool:
        return bool(self._node_filters)

    def run(
        self,
        cycle: Cycle,
        candidates: Mask,
        earlier: Sequence[FilterResult] = (),
        sampler: Sampler | None = None,
    ) -> Verdicts:
        """Filters the candidates. A node must pass both with and without its nominated pods."""
        results = list(earlier)
        passing = candidates.copy()
        for avoided in nodes_to_avoid(self._profile, view_of(cycle), self._skipped):
            results.append(avoided)
            for mask in avoided.rejections.values():
                passing &= ~mask
        for trial, among in self._with_nominated_pods(cycle, candidates):
            passing &= ~among | self._apply(trial, among, results, None)
        passing = self._apply(cycle, passing, results, sampler)
        return Verdicts(view_of(cycle).table.rows.names, results, passing.nonzero()[0])

    def nominated_nodes(self, view: CacheView) -> Mask:
        """Returns the nodes that have a nominated pod of this pod's priority or higher."""
        if self._nominated is None:
            return np.zeros(len(view.table.nodes), dtype=np.bool_)
        return self._nominated.counts(REQUESTED).column(POD_SLOTS) > 0

    def with_nominated(self, view: CacheView) -> CacheView:
        """Returns the view with those nominated pods placed, the cycle's own pod included."""
        return view.plus(self._nominated) if self._nominated else view

    def _with_nominated_pods(self, cycle: Cycle, candidates: Mask) -> Iterator[tuple[Cycle, Mask]]:
        """Yields cycles whose views include nominated pods, each with the nodes to filter in it."""
        if self._nominated is None:
            return
        view = view_of(cycle)
        one_by_one = candidates & self.nominated_nodes(view)
        present = {cycle.pod.uid, *view.added_pods()}  # these must not count a second time
        if self.is_node_local:
            doubled = [each.pod.node_name for each in map(self._nominated.get, present) if each]
            together = one_by_one & ~view.nodes.named(doubled)
            one_by_one &= ~together
            if np.count_nonzero(together):
                yield cycle.seeing(self.with_nominated(view)), together
        for row in one_by_one.nonzero()[0].tolist():
            nominated = self._nominated.pods_on(view.table.nodes[row].name).values()
            if absent := [pod for pod in nominated if pod.uid not in present]:
                overlay = view.overlay()
                for pod in absent:
                    overlay.add_pod(pod, pod.node_name)
                yield cycle.seeing(overlay), mask_of([row], len(candidates))

    def _apply(
        self, cycle: Cycle, candidates: Mask, results: list[FilterResult], sampler: Sampler | None
    ) -> Mask:
        passing = candidates.copy()
        everywhere = np.count_nonzero(candidates) == len(candidates)
        view = view_of(cycle)
        nodes = view.nodes if everywhere else view.select(candidates.nonzero()[0])
        for hook in self._array_filters:
            rejections = {}
            for reason, mask in checked_rejections(hook, hook(cycle, nodes) or {}, len(nodes)):
                # Either way a copy, so that the record owns it.
                own = mask.copy() if nodes.rows is None else mask_of(nodes.rows[mask], len(passing))
                rejections[reason] = own
                passing &= ~own
            results.append(FilterResult(hook.plugin, rejections))
        if self._node_filters or sampler:
            return self._node_by_node(cycle, passing, results, sampler)
        return passing

    def _node_by_node(
        self, cycle: Cycle, candidates: Mask, results: list[FilterResult], sampler: Sampler | None
    ) -> Mask:
        nodes = view_of(cycle).table.nodes
        order = sampler.order(candidates) if sampler else candidates.nonzero()[0]
        if sampler and (names := cycle.get(TRY_FIRST)):
            is_first = cycle.view.nodes.named(names)[order]
            order = np.concatenate([order[is_first], order[~is_first]])
        enough = sampler.enough(len(nodes)) if sampler else len(nodes)
        rejected = {hook: defaultdict[Rejected, list[int]](list) for hook in self._node_filters}
        passed: list[int] = []
        seen = 0
        while len(passed) < enough and seen < len(order):  # no more at a time than could be needed
            rows = order[seen : seen + enough - len(passed)].tolist()
            seen += len(rows)
            for hook in self._node_filters:
                reasons = hook.for_each(cycle, map(nodes.__getitem__, rows))
                for row, reason in compress(zip(rows, reasons, strict=True), reasons):
                    rejected[hook][reason].append(row)
                rows = list(compress(rows, map(not_, reasons)))
            passed += rows
        if sampler and len(passed) == enough:
            sampler.stopped_at(passed[-1], len(nodes))
        for hook, rows_by_reason in rejected.items():
            masks = {reason: mask_of(rows, len(nodes)) for reason, rows in rows_by_reason.items()}
            results.append(FilterResult(hook.plugin, masks))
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
