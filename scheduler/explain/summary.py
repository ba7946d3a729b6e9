"""Formats short forms of a record, for a bound pod's annotation, the debug API and the log."""

from collections.abc import Iterator
from typing import Any

import msgspec

from scheduler.explain.record import Record, ranking
from scheduler.model.formats import format_time
from scheduler.sdk import Decision
from scheduler.sdk.decision import Ranked


def summary(record: Record) -> dict[str, Any]:
    """Returns the winner and runners-up. `behind` has the winner's lead by plugin, if not zero."""
    fields: dict[str, Any] = {"node": record.node_name, "feasible": record.feasible}
    if record.leaders:
        winner, *others = record.leaders
        fields["score"] = winner.total
        fields["runnersUp"] = [
            {"node": other.node, "score": other.total, "behind": _lead(record, winner, other)}
            for other in others
        ]
    return fields


def _lead(record: Record, winner: Ranked, other: Ranked) -> dict[str, int]:
    if winner.scores == other.scores:
        return {}
    by_plugin = zip(record.scorers, winner.scores, other.scores, strict=True)
    return {plugin: won - lost for plugin, won, lost in by_plugin if won != lost}


def as_annotation(record: Record) -> str:
    """`decidedAt` gives shadow mode the order of the decisions, since binds run concurrently."""
    fields = summary(record)
    fields["decidedAt"] = record.at
    return msgspec.json.encode(fields).decode()


def as_json(record: Record) -> dict[str, Any]:
    return {
        "uid": record.uid,
        "time": format_time(record.at),
        "failure": record.failure,
        **summary(record),
        "scores": {
            each.node: dict(zip(record.scorers, each.scores, strict=True))
            for each in record.leaders
        },
        "rejected": dict(record.verdicts.reasons()) if record.verdicts else record.reasons,
        "transformations": [each._asdict() for each in record.transformations],
        "extenders": [
            {"extender": each.extender, "verb": each.verb, "outcome": each.outcome}
            for each in record.extender_calls
        ],
        "results": {str(key): str(value) for key, value in record.results.items()},
    }


def score_table(decision: Decision, count: int) -> Iterator[str]:
    """Yields a Markdown table of the best nodes, in Koordinator's format."""
    ranked = ranking(decision, count)
    if ranked and decision.totals is not None:
        pod, plugins = str(decision.pod), [each.plugin for each in decision.scores]
        yield (
            f"Top{count} scores for Pod: {pod}, feasibleNodes: {len(decision.totals)}, "
            f"plugins:[{' '.join(plugins)}]"
        )
        yield _row("#", "Pod", "Node", "Score", *plugins)
        yield "| --- | --- | --- |" + " ---:|" * (1 + len(plugins))
        for place, each in enumerate(ranked):
            yield _row(place, pod, each.node, each.total, *each.scores)


def filter_failures(decision: Decision) -> Iterator[str]:
    """Yields a line for each rejected node, in Koordinator's format."""
    if decision.verdicts is None:
        return
    reasons = decision.reasons_by_node()
    for plugin, rejections in decision.verdicts.first_failures():
        rows = {row for mask in rejections.values() for row in mask.nonzero()[0].tolist()}
        for name in map(decision.verdicts.node_names.__getitem__, sorted(rows)):
            yield (
                f'Failed to filter for Pod "{decision.pod}" on Node "{name}", '
                f"failedPlugin: {plugin}, reason: {reasons[name]}"
            )


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
