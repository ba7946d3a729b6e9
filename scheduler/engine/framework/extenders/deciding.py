"""Calls extenders' `filter` and `prioritize` verbs, after the plugins' filters and scores."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

import numpy as np

from scheduler.engine.framework.extenders import replies, requests
from scheduler.engine.framework.extenders.extender import Extender, ExtenderError
from scheduler.engine.framework.filtering import mask_of, view_of
from scheduler.model.errors import BerthError
from scheduler.sdk import Amounts, Code, Cycle, Rejected, Rejections, Verdicts
from scheduler.sdk.decision import FilterResult, ScoreResult

_SCALE: Final = 10
"""Scales an extender's scores, 0 to 10, to the plugins' 0 to 100."""
_LARGEST_TOTAL: Final = 2**56
"""kube-scheduler accepts scores out of range. This limit keeps their sum from overflowing."""


async def filter_with(extenders: Iterable[Extender], cycle: Cycle, verdicts: Verdicts) -> Verdicts:
    """Calls the extenders' filters in turn, each with the nodes that are still feasible."""
    results, feasible = list(verdicts.results), verdicts.feasible
    for extender in extenders:
        if len(feasible) and extender.wants("filter", cycle.pod):
            try:
                feasible, rejections = await _filter(extender, cycle, feasible)
            except ExtenderError as error:
                extender.raise_unless_ignorable(error)
            else:
                results.append(FilterResult(extender.name, rejections))
    return Verdicts(verdicts.node_names, results, feasible)


async def prioritize_with(
    extenders: Iterable[Extender], cycle: Cycle, feasible: Amounts
) -> list[ScoreResult]:
    """Calls the extenders concurrently, and skips any that fail, even if not `ignorable`."""
    wanted = [each for each in extenders if each.wants("prioritize", cycle.pod)]
    calls = [_prioritize(each, cycle, feasible) for each in wanted]
    # A single call is awaited directly, since a task would cost two more event loop iterations.
    results = [await calls[0]] if len(calls) == 1 else await asyncio.gather(*calls)
    return list(filter(None, results))


def _names(cycle: Cycle, rows: Amounts) -> list[str]:
    names = view_of(cycle).table.rows.names
    return [names[row] for row in rows.tolist()]


def _request(extender: Extender, cycle: Cycle, rows: Amounts, names: list[str]) -> bytes:
    if extender.settings.node_cache_capable:
        return requests.with_names(cycle.pod, names)
    return requests.with_nodes(cycle.pod, view_of(cycle).select(rows))


async def _filter(extender: Extender, cycle: Cycle, rows: Amounts) -> tuple[Amounts, Rejections]:
    names = _names(cycle, rows)
    with extender.failing("filter", cycle):
        request = _request(extender, cycle, rows, names)
        reply = await extender.post("filter", request, replies.read_filter)
        passed = set(reply.passed(by_name=extender.settings.node_cache_capable))
        outcome = "answered" if reply.error else f"passed {len(passed)} of {len(names)} nodes"
        extender.note("filter", cycle, outcome, reply.for_the_record)
        if reply.error:
            raise BerthError(reply.error)
        is_kept = np.fromiter(map(passed.__contains__, names), np.bool_, len(names))
        if np.count_nonzero(is_kept) < len(passed):
            unknown = min(passed.difference(names))
            raise BerthError(f"it passed node {unknown!r:.300}, which it was not offered")
    return rows[is_kept], _rejections(extender, cycle, reply, rows[~is_kept])


def _rejections(
    extender: Extender, cycle: Cycle, reply: replies.FilterReply, rows: Amounts
) -> Rejections:
    for_now, for_good = reply.failed_nodes or {}, reply.failed_and_unresolvable_nodes or {}
    names = view_of(cycle).table.rows.names
    dropped = f"node(s) were dropped by the extender at {extender.name}"
    rejected = defaultdict[tuple[str, Code], list[int]](list)
    for row in rows.tolist():
        name = names[row]
        code = Code.UNSCHEDULABLE if name in for_now and name not in for_good else Code.UNRESOLVABLE
        rejected[for_good.get(name) or for_now.get(name) or dropped, code].append(row)
    return {Rejected(*why): mask_of(among, len(names)) for why, among in rejected.items()}


async def _prioritize(extender: Extender, cycle: Cycle, rows: Amounts) -> ScoreResult | None:
    settings, names = extender.settings, _names(cycle, rows)
    try:
        with extender.failing("prioritize", cycle):
            request = _request(extender, cycle, rows, names)
            reply = await extender.post("prioritize", request, replies.read_prioritize)
    except ExtenderError as error:
        extender.log_ignored(error)
        return None
    factor = settings.weight * _SCALE
    extender.note(
        "prioritize",
        cycle,
        f"scored {len(reply)} nodes",
        lambda: [{"Host": each.host, "Score": each.score * factor} for each in reply],
    )
    limit = _LARGEST_TOTAL // factor
    exact = np.array(_scores_of(names, reply), dtype=np.float64)
    raw = exact.clip(-limit, limit).astype(np.int64)
    return ScoreResult(extender.name, settings.weight, raw, raw * _SCALE)


def _scores_of(names: list[str], reply: Sequence[replies.HostScore]) -> list[int]:
    if [each.host for each in reply] == names:
        return [each.score for each in reply]
    totals = defaultdict[str, int](int)
    for each in reply:
        totals[each.host] += each.score  # a node that is named twice gets the sum
    return [totals.get(name, 0) for name in names]
