"""Finds the pods that a second configuration places differently from the first, and says why."""

from collections.abc import Iterator

import numpy as np

from scheduler.offline.simulation.report import Move, Pending, Placed, Report, brief
from scheduler.sdk import Decision


class Comparison:
    """Compares a second run with the first. Pass the second run's decisions to `observe`."""

    def __init__(self, first: Report) -> None:
        self._first = _by_name(first)
        self._reasons: dict[tuple[str, str], str] = {}

    def observe(self, decision: Decision) -> None:
        key = decision.pod.namespace, decision.pod.name
        earlier = self._first.get(key)
        if isinstance(earlier, Placed) and decision.node_name not in (None, earlier.node):
            self._reasons[key] = _why_not(earlier.node, decision)

    def moves(self, second: Report) -> Iterator[Move]:
        for key, later in _by_name(second).items():
            match self._first.get(key), later:
                case Placed(node=old), Placed(node=new) if old != new:
                    reason = self._reasons.get(key) or _not_considered(old)
                case Placed(node=old), Pending():
                    new, reason = "", f"it is pending with the second: {brief(later.reason)}"
                case Pending(reason=why), Placed(node=new):
                    old, reason = "", f"it is pending with the first: {brief(why)}"
                case _:
                    continue
            yield Move(*key, first=old, second=new, reason=reason, workload=later.workload)


def _by_name(report: Report) -> dict[tuple[str, str], Placed | Pending]:
    pods: list[Placed | Pending] = [*report.placed, *report.pending]
    return {(each.namespace, each.name): each for each in pods}


def _why_not(node: str, decision: Decision) -> str:
    verdicts = decision.verdicts
    if verdicts is None or node not in verdicts.node_names:
        return _not_considered(node)
    row = verdicts.node_names.index(node)
    for plugin, rejections in verdicts.results:
        for rejected, mask in rejections.items():
            if mask[row]:
                return f"{plugin} rejects {node}: {rejected.reason}"
    if row not in verdicts.feasible:
        return _not_considered(node)
    rows = row, verdicts.node_names.index(decision.node_name)
    loser, winner = (int(np.argmax(verdicts.feasible == each)) for each in rows)
    leads = {
        each.plugin: each.weight * int(each.normalized[winner] - each.normalized[loser])
        for each in decision.scores
    }
    if (lead := sum(leads.values())) <= 0:
        return f"{node} and {decision.node_name} score the same"
    best = max(leads, key=leads.__getitem__)
    return f"{decision.node_name} scores {lead:,} more than {node}; {best} gives it {leads[best]:,}"


def _not_considered(node: str) -> str:
    return f"{node} was not considered, as in a gang's plan, a preemption or a sample of the nodes"
