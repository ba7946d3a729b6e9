"""Renders a shadow's report for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Final

from rich.console import RenderableType

from scheduler.offline.terminal import counted, indented_table, note, plain
from scheduler.shadow.comparison import Cause
from scheduler.shadow.report import Group, Report, Skip

_MOST_ROWS: Final = 15
_HEADINGS: Final = {
    Cause.ERROR: "A plugin failed",
    Cause.REFUSED: "Berth would refuse the node",
    Cause.PREFERS: "Berth prefers another node",
    Cause.WOULD_PLACE: "Berth would place a pod that stayed pending",
}
_SKIPS: Final = {
    Skip.BEHIND: "the shadow had fallen behind",
    Skip.GAP: "they were bound while a watch was broken",
    Skip.PINNED: "their volumes or devices were already chosen, which left Berth no choice",
}


def summary(report: Report) -> str:
    share = f" ({report.agreed * 1000 // report.compared / 10:g}%)" if report.compared else ""
    parts = [f"{report.agreed:,} agree{share}", f"{report.differing:,} differ"]
    if sampled := report.causes[Cause.SAMPLED]:
        parts.append(f"{sampled:,} explained by sampling")
    if report.skipped:
        parts.append(f"{report.skipped.total():,} more skipped")
    if errors := len(report.errors.messages):
        parts.append(f"{counted(errors, 'error')} logged")
    names = ", ".join(report.scheduler_names)
    return f"Compared {counted(report.compared, 'pod')} of {names}: {', '.join(parts)}."


def render(report: Report) -> Iterator[RenderableType]:
    yield plain(summary(report), "bold")
    for cause, heading in _HEADINGS.items():
        if groups := report.groups(cause):
            yield ""
            yield plain(f"{heading}: {counted(report.causes[cause], 'pod')}", "bold")
            yield from _table(groups)
    if report.errors.messages:
        yield ""
        yield plain("Errors (see the log for details)", "bold")
        yield from (plain(f"  {message}") for message in report.errors.messages)
    for text in _notes(report):
        yield ""
        yield note(text)


def _table(groups: Sequence[Group]) -> Iterator[RenderableType]:
    table = indented_table()
    table.add_column("Pods", justify="right")
    for heading in "Namespace", "Workload", "Plugin", "For example":
        table.add_column(heading, overflow="fold")
    for each in groups[:_MOST_ROWS]:
        cells = each.namespace, each.workload, each.plugin, f"{each.example}: {each.message}"
        table.add_row(f"{each.pods:,}", *map(plain, cells))
    yield table
    if len(groups) > _MOST_ROWS:
        yield plain(f"  and {len(groups) - _MOST_ROWS:,} more, which -o json lists")


def _notes(report: Report) -> Iterator[str]:
    if sampled := report.causes[Cause.SAMPLED]:
        yield (
            f"Berth found a node with a better score for {counted(sampled, 'pod')}. That is "
            "expected: on a cluster of this size their scheduler scores a sample of the nodes. "
            "If it scores all, set percentageOfNodesToScore to 100 in --config."
        )
    for reason, count in report.skipped.items():
        yield f"Skipped {counted(count, 'pod')}, since {_SKIPS[reason]}."
    if not (report.compared or report.skipped):
        yield "No pod was bound or refused in this time. Check --scheduler and --namespace."
