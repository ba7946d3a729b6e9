"""Finds every filter that each node fails. A scheduling cycle stops at the first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from scheduler.engine.framework.filtering import SKIPPED_FILTERS, checked_rejections
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.profile import Profile
from scheduler.offline.diagnosis.answer import Reason, Rejection
from scheduler.sdk import SKIP, Cycle, Decision, Rejected
from scheduler.sdk.decision import FilterResult

Failures = dict[str, tuple[Reason, ...]]
"""By node name, for the nodes that were ruled out."""


async def all_failures(decision: Decision, profiles: Mapping[str, Profile]) -> Failures:
    if decision.verdicts is None:
        return {}
    profile = profiles[decision.pod.scheduler_name]
    names, feasible = decision.verdicts.node_names, set(decision.verdicts.feasible.tolist())
    found = defaultdict[str, dict[Reason, None]](dict)
    known = [*decision.verdicts.results, *await _finish_pre_filter(decision, profile)]
    outright = decision.pre_filter_rejection
    for reason, rows in _rejections(decision.cycle, profile, known):
        if outright and reason.plugin != known[0].plugin and outright.reason in reason.reason:
            continue  # every volume plugin misses the same claim
        for row in rows:
            if row not in feasible:
                found[names[row]][reason] = None
    return {name: tuple(found[name]) for name in sorted(found)}


def grouped(failures: Failures) -> list[Rejection]:
    """Groups the nodes by their set of reasons, the largest group first."""
    groups: dict[frozenset[Reason], Rejection] = {}
    for name, reasons in failures.items():
        group = groups.setdefault(frozenset(reasons), Rejection(nodes=[], reasons=list(reasons)))
        group.nodes.append(name)
    return sorted(groups.values(), key=lambda each: -len(each.nodes))


async def _finish_pre_filter(decision: Decision, profile: Profile) -> list[FilterResult]:
    """Runs the PreFilters that the cycle skipped after one of them rejected the pod."""
    assert decision.verdicts is not None
    refusal, cycle = decision.pre_filter_rejection, decision.cycle
    if refusal is None:
        return []
    rejecter = decision.verdicts.results[0].plugin
    cycle[SKIPPED_FILTERS] = skipped = {rejecter, *(cycle.get(SKIPPED_FILTERS) or ())}
    results = []
    for hook in (each for each in profile.pre_filter if each.plugin not in skipped):
        try:
            answer = await hook.awaited(cycle)
        except HookError:
            answer = SKIP
        if answer is SKIP or isinstance(answer, Rejected):
            skipped.add(hook.plugin)
        if isinstance(answer, Rejected):
            everywhere = np.ones(len(cycle.view.nodes), dtype=np.bool_)
            results.append(FilterResult(hook.plugin, {answer: everywhere}))
    return results


def _rejections(
    cycle: Cycle, profile: Profile, known: Iterable[FilterResult]
) -> Iterator[tuple[Reason, list[int]]]:
    for plugin, rejections in known:
        for rejected, mask in rejections.items():
            yield Reason(plugin, rejected.reason), mask.nonzero()[0].tolist()

    # A filter may count on the earlier ones having passed. If it then fails, it has nothing to add.
    nodes, skipped = cycle.view.nodes, cycle.get(SKIPPED_FILTERS) or ()
    for hook in (each for each in profile.array_filters if each.plugin not in skipped):
        with suppress(HookError):
            for rejected, mask in checked_rejections(hook, hook(cycle, nodes) or {}, len(nodes)):
                yield Reason(hook.plugin, rejected.reason), mask.nonzero()[0].tolist()
    for hook in (each for each in profile.node_filters if each.plugin not in skipped):
        for row, node in enumerate(nodes):
            with suppress(HookError):
                if refusal := hook(cycle, node):
                    yield Reason(hook.plugin, refusal.reason), [row]
