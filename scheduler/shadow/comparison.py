"""Says how one of Berth's decisions differs from what really became of the pod."""

import enum
import re
from typing import Final

import msgspec
import numpy as np

from scheduler.engine.framework.sampling import sample_size
from scheduler.sdk import Decision, Failure
from scheduler.shadow.turns import Turn

_FAULT: Final = re.compile(r'running (?:\w+ plugin "([^"]+)"|"([^"]+)" filter plugin): ')
"""Matches the plugin's name in the engine's message about a failed hook."""


class Cause(enum.StrEnum):
    ERROR = "error"
    REFUSED = "refused"
    PREFERS = "prefers"
    WOULD_PLACE = "would-place"
    SAMPLED = "sampled"
    """Berth found a better node, as it is expected to where the other scheduler scores a sample."""


class Difference(msgspec.Struct, frozen=True, rename="camel"):
    cause: Cause
    message: str
    plugin: str = ""
    berth_node: str | None = None
    lead: dict[str, int] = {}
    """For each plugin, the weighted score of Berth's node minus that of the real node."""


def position_of(decision: Decision, node_name: str) -> int | None:
    """Returns the node's position among the feasible ones, if it is one."""
    if decision.failure or decision.verdicts is None:
        return None
    feasible, row = decision.verdicts.feasible, _row_of(decision, node_name)
    position = int(feasible.searchsorted(row))
    return position if position < len(feasible) and feasible.item(position) == row else None


def of_bind(
    decision: Decision, turn: Turn, position: int | None, percent: int
) -> Difference | None:
    """Compares a decision with the real bind. Returns None if they agree.

    `position` is from `position_of`, and `percent` is the live `percentageOfNodesToScore`.
    """
    if position is None:
        return _refusal(decision, turn.node_name)
    totals, best = decision.totals, decision._chosen
    if totals is None or not (points := totals.item(best) - totals.item(position)):
        return None
    assert decision.verdicts is not None
    lead = {
        each.plugin: each.weight * gap
        for each in decision.scores
        if (gap := each.normalized.item(best) - each.normalized.item(position))
    }
    # The real node was the best of its sample, so every better one must have been left out.
    unseen = len(totals) - _scored(turn, len(decision.verdicts.node_names), percent)
    is_sampled = np.count_nonzero(totals > totals.item(position)) <= unseen
    shares = ", ".join(f"{plugin} {gap:+}" for plugin, gap in lead.items())
    return Difference(
        Cause.SAMPLED if is_sampled else Cause.PREFERS,
        f"{decision.node_name} scores {points} more than {turn.node_name}: {shares}",
        "" if is_sampled else max(lead, key=lead.__getitem__),
        decision.node_name,
        lead,
    )


def of_failure(failure: Failure) -> Difference:
    """Returns an error if a hook failed, and otherwise a refusal of every node."""
    may_be_a_fault = failure.is_error or "running PostFilter plugin" in failure.message
    if may_be_a_fault and (faults := _FAULT.findall(failure.message)):
        return Difference(
            Cause.ERROR, failure.message, "".join(faults[-1])
        )  # the last is the cause
    if failure.message.startswith("internal error"):
        return Difference(Cause.ERROR, failure.message)
    return Difference(Cause.REFUSED, failure.message, [*(failure.rejected_by or [""])][-1])


def _refusal(decision: Decision, node_name: str) -> Difference:
    if decision.verdicts is None or (decision.failure and decision.failure.is_error):
        assert decision.failure is not None
        return of_failure(decision.failure)
    if (row := _row_of(decision, node_name)) < 0:
        return Difference(Cause.REFUSED, f"there is no node {node_name}", "", decision.node_name)
    for plugin, rejections in decision.verdicts.results:
        if reasons := sorted({each.reason for each, mask in rejections.items() if mask[row]}):
            message = f"{node_name} is refused: {', '.join(reasons)}"
            return Difference(Cause.REFUSED, message, plugin, decision.node_name)
    message = f"the pod fits on {decision.node_name}, to which it is nominated"
    return Difference(Cause.PREFERS, message, "", decision.node_name)


def _row_of(decision: Decision, node_name: str) -> int:
    assert decision.verdicts is not None
    try:
        return decision.verdicts.node_names.index(node_name)
    except ValueError:
        return -1


def _scored(turn: Turn, nodes: int, percent: int) -> int:
    """Returns how many feasible nodes the live scheduler looked for before it scored them."""
    size = sample_size(nodes, percent)
    if turn.noted:
        return size if turn.noted.feasible == size else nodes
    return nodes if turn.pod.scheduler_name == "berth" else size
