"""Extenders' part in a decision: they filter after the plugins, and score beside them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

import msgspec
import numpy as np

from scheduler.engine.framework.extenders import payloads
from scheduler.engine.framework.extenders.extender import Extender, ExtenderError
from scheduler.engine.framework.filtering import mask_of, view_of
from scheduler.model.errors import BerthError
from scheduler.sdk import Amounts, Code, Cycle, Node, Rejected, Rejections, Verdicts
from scheduler.sdk.decision import FilterResult, ScoreResult

_SCALE: Final = 10
"""Scales an extender's scores, 0 to 10, to the plugins' 0 to 100."""
_LARGEST_TOTAL: Final = 2**56
"""A score out of range is used, as upstream, but the sum must not wrap."""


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
    """Calls the extenders concurrently. One that fails is left out, even if it is not ignorable."""
    wanted = [each for each in extenders if each.wants("prioritize", cycle.pod)]
    nodes = list(view_of(cycle).select(feasible)) if wanted else []
    calls = [_prioritize(each, cycle, nodes) for each in wanted]
    # A task costs two more rounds of the loop, each behind whatever else is ready.
    results = [await calls[0]] if len(calls) == 1 else await asyncio.gather(*calls)
    return list(filter(None, results))


async def _filter(extender: Extender, cycle: Cycle, rows: Amounts) -> tuple[Amounts, Rejections]:
    nodes, by_name = list(view_of(cycle).select(rows)), extender.settings.node_cache_capable
    row_of = dict(zip([node.name for node in nodes], rows.tolist(), strict=True))
    with extender.failing("filter", cycle):
        request = payloads.nodes_request(cycle.pod, nodes, by_name=by_name)
        reply = await extender.post("filter", request, payloads.FilterReply)
        passed = set(reply.passed(by_name=by_name))
        outcome = "answered" if reply.error else f"passed {len(passed)} of {len(nodes)} nodes"
        extender.note("filter", cycle, outcome, lambda: msgspec.to_builtins(reply))
        if reply.error:
            raise BerthError(reply.error)
        if unknown := passed - row_of.keys():
            raise BerthError(f"it passed node {min(unknown)!r:.300}, which it was not offered")

    for_now, for_good = reply.failed_nodes or {}, reply.failed_and_unresolvable_nodes or {}
    dropped = f"node(s) were dropped by the extender at {extender.name}"
    rejected = defaultdict[tuple[str, Code], list[int]](list)
    for name in row_of.keys() - passed:
        code = Code.UNSCHEDULABLE if name in for_now and name not in for_good else Code.UNRESOLVABLE
        rejected[for_good.get(name) or for_now.get(name) or dropped, code].append(row_of.pop(name))
    count = len(view_of(cycle).table.nodes)
    rejections = {Rejected(*why): mask_of(among, count) for why, among in rejected.items()}
    return np.fromiter(row_of.values(), np.int64, len(row_of)), rejections


async def _prioritize(
    extender: Extender, cycle: Cycle, nodes: Sequence[Node]
) -> ScoreResult | None:
    settings = extender.settings
    try:
        with extender.failing("prioritize", cycle):
            request = payloads.nodes_request(cycle.pod, nodes, by_name=settings.node_cache_capable)
            reply = await extender.post("prioritize", request, list[payloads.HostScore])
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
    exact = np.array(_scores_of([node.name for node in nodes], reply), dtype=np.float64)
    raw = exact.clip(-limit, limit).astype(np.int64)
    return ScoreResult(extender.name, settings.weight, raw, raw * _SCALE)


def _scores_of(names: list[str], reply: Sequence[payloads.HostScore]) -> list[int]:
    if [each.host for each in reply] == names:
        return [each.score for each in reply]
    totals = defaultdict[str, int](int)
    for each in reply:
        totals[each.host] += each.score  # a node that is named twice gets the sum
    return [totals.get(name, 0) for name in names]
