"""Finds all reasons that reject each node. An ordinary decision stops at the first reason."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Final, NamedTuple

from scheduler.engine.framework.filtering import Filtering, mask_of, view_of
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.profile import Profile
from scheduler.sdk import Cycle, Decision, HeldPod, Mask, Slot
from scheduler.sdk.decision import FilterResult


class Findings(NamedTuple):
    cycle: Cycle
    """A copy of the decision's cycle, in which every PreFilter has run."""
    results: Sequence[FilterResult]
    """Every rejection of the nodes that are not feasible. Some are repeated."""
    held: Mapping[str, Sequence[HeldPod]]
    """The nodes that reject the pod only because of holds, with the held pods on each node."""


FINDINGS: Final = Slot[Findings]("the findings of an exhaustive decision")


def findings_of(
    profile: Profile, decision: Decision, cycle: Cycle, of_pre_filters: Sequence[FilterResult]
) -> Findings:
    verdicts, filtering = decision.verdicts, Filtering(profile, cycle)
    assert verdicts is not None
    results = [*verdicts.results, *of_pre_filters]
    held: Mapping[str, Sequence[HeldPod]] = {}
    if (rejected := ~mask_of(verdicts.feasible, len(verdicts.node_names))).any():
        for one in filtering.one_by_one():
            results += _rejections(one, cycle, rejected)
        if not decision.pre_filter_rejection:
            with suppress(HookError):
                held = _closed_by_holds(filtering, cycle, rejected)
    return Findings(cycle, results, held)


def _rejections(one: Filtering, cycle: Cycle, among: Mask) -> Iterator[FilterResult]:
    """Runs a single filter. Errors are ignored, as it may assume that earlier filters passed."""
    try:
        yield from one.run(cycle, among).results
    except HookError:
        for row in among.nonzero()[0].tolist() if one.goes_node_by_node else ():
            with suppress(HookError):
                yield from one.run(cycle, mask_of([row], len(among))).results


def _closed_by_holds(filtering: Filtering, cycle: Cycle, among: Mask) -> dict[str, list[HeldPod]]:
    view = view_of(cycle)
    if view.holds.is_idle and not view.holds.pods:
        return {}
    stand_ins = (each.pod for each in view.holds.pods.values() if each.pod.stand_in_of)
    bare = cycle.seeing(view.without(stand_ins, key=FINDINGS))
    rows = filtering.without_holds().run(bare, among).feasible
    if len(rows):  # an extender or a PreFilter may have rejected a node that the filters pass
        closed = mask_of(rows, len(among))
        closed[filtering.run(cycle, closed).feasible] = False
        rows = closed.nonzero()[0]
    names = (view.table.nodes[row].name for row in rows.tolist())
    return {name: filtering.held.on(view, name) for name in names}
