"""Renders a report for the terminal. Long lists are truncated; the JSON has every pod."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Final

from rich.console import RenderableType
from rich.text import Text

from scheduler.offline.amounts import approximate
from scheduler.offline.omissions import Omission
from scheduler.offline.simulation.report import (
    Fit,
    Move,
    Pending,
    Placed,
    Preempted,
    QuotaUse,
    Report,
    Use,
    brief,
)
from scheduler.offline.terminal import counted, indented_table, note, plain
from scheduler.offline.text import printable

_MOST_ROWS: Final = 20
_MOST_NAMES: Final = 3
_NUMBERS: Final = ("Pods", "GPUs", "Allocatable", "Guarantee", "Limit", "Before", "After")


def render(report: Report) -> Iterator[RenderableType]:
    yield from _table("Placed", ("Workload or pod", "Pods", "Nodes"), _placed(report.placed))
    yield from _pending("Pending", report.pending)
    yield from _preempted("Preempted", report.preempted)
    uses = [_requests(name, use) for name, use in report.resources.items()]
    yield from _table("Requests", ("Resource", "Allocatable", "Before", "After"), uses)
    devices = [_requests(driver, use) for driver, use in report.devices.items()]
    yield from _table("Devices in use", ("Driver", "Allocatable", "Before", "After"), devices)
    yield from _quotas("Quotas", report.quotas)
    stranded = [(each.node, each.resource, f"{each.count:,}") for each in report.stranded_gpus]
    yield from _table("Stranded GPUs", ("Node", "Resource", "GPUs"), stranded)
    yield from _notes({"": report})
    if fit := report.fit:
        yield plain(f"Room for {fit.count:,} more of {_copy(fit)}. Then: {fit.reason}")
    counts = f"{len(report.placed):,} placed, {len(report.pending):,} pending"
    nodes = counted(report.nodes, "node")
    summary = f"{counts}, {len(report.preempted):,} preempted, on {nodes}."
    yield _verdict(summary, "red" if report.pending else "green", report.left_out)


def render_comparison(
    names: tuple[str, str], first: Report, second: Report
) -> Iterator[RenderableType]:
    for name, report in zip(names, (first, second), strict=True):
        yield from _pending(f"Pending with {name}", report.pending)
        yield from _preempted(f"Preempted with {name}", report.preempted)
        yield from _quotas(f"Quotas with {name}", report.quotas)
    moves = sorted(first.moved or (), key=lambda each: bool(each.first and each.second))
    yield from _table("Moved", ("Pod", *names, "Why"), list(map(_move, moves)))
    rows = [(name, figure(first), figure(second)) for name, figure in _figures(first)]
    yield from _table("Side by side", ("", *names), rows, numbers=names)
    yield from _notes(dict(zip(names, (first, second), strict=True)))
    moved = sum(bool(each.first and each.second) for each in moves)
    summary = f"Placed by both, on different nodes: {moved:,}."
    yield _verdict(summary, "", [*first.left_out, *second.left_out])


def _verdict(summary: str, color: str, left_out: Iterable[Omission]) -> Text:
    if any(each.spoils_the_answer for each in left_out):
        return Text(f"{summary} This is incomplete: see what was left out.", "bold red")
    return Text(summary, f"bold {color}")


def _copy(fit: Fit) -> str:
    return f"{fit.name}, with {fit.pods_each:,} pods each" if fit.pods_each > 1 else fit.name


def _move(move: Move) -> tuple[str, ...]:
    return f"{move.namespace}/{move.name}", move.first or "-", move.second or "-", move.reason


def _preempted(title: str, victims: Sequence[Preempted]) -> Iterator[RenderableType]:
    rows = [
        (
            f"{each.namespace}/{each.name}",
            each.node,
            ": ".join(filter(None, (each.by, each.reason))),
        )
        for each in victims
    ]
    yield from _table(title, ("Pod", "Node", "By"), rows)


def _quotas(title: str, uses: Iterable[QuotaUse]) -> Iterator[RenderableType]:
    """Quotas whose usage has changed come first, since the table may be truncated."""
    rows = []
    for each in sorted(uses, key=lambda each: each.before == each.after):
        amounts = each.guarantee, each.limit, each.before, each.after
        shown = ("none" if n is None else approximate(each.resource, n) for n in amounts)
        rows.append((f"{each.namespace}/{each.name}", each.resource, *shown))
    yield from _table(title, ("Quota", "Resource", "Guarantee", "Limit", "Before", "After"), rows)


def _figures(example: Report) -> Iterator[tuple[str, Callable[[Report], str]]]:
    yield "Placed", lambda report: f"{len(report.placed):,}"
    yield "Pending", lambda report: f"{len(report.pending):,}"
    yield "Preempted", lambda report: f"{len(report.preempted):,}"
    yield "Empty nodes", lambda report: f"{report.empty_nodes:,}"
    yield "Stranded GPUs", lambda report: f"{sum(each.count for each in report.stranded_gpus):,}"
    if example.fit:
        yield f"Room for more of {example.fit.name}", lambda r: f"{r.fit.count if r.fit else 0:,}"
    for name in example.resources:
        yield name, _use_of(name, lambda report: report.resources)
    for name in example.devices:
        yield f"Devices of {name}", _use_of(name, lambda report: report.devices)


def _use_of(name: str, uses: Callable[[Report], Mapping[str, Use]]) -> Callable[[Report], str]:
    def figure(report: Report) -> str:
        use = uses(report).get(name)
        return _share(name, use.after, use.allocatable) if use else ""

    return figure


def _requests(resource: str, use: Use) -> tuple[str, ...]:
    shares = (_share(resource, amount, use.allocatable) for amount in (use.before, use.after))
    return resource, approximate(resource, use.allocatable), *shares


def _placed(pods: Iterable[Placed]) -> list[tuple[str, ...]]:
    nodes = defaultdict[str, Counter[str]](Counter)
    for pod in pods:
        nodes[_group(pod)][pod.node] += 1
    return [(group, f"{each.total():,}", _some(each)) for group, each in nodes.items()]


def _pending(title: str, pods: Iterable[Pending]) -> Iterator[RenderableType]:
    groups = defaultdict[str, Counter[str]](Counter)
    for pod in pods:
        groups[brief(pod.reason)][_group(pod)] += 1
    largest_first = sorted(groups.items(), key=lambda item: -item[1].total())
    rows = [(_some(each), f"{each.total():,}", reason) for reason, each in largest_first]
    yield from _table(title, ("Workload or pod", "Pods", "Reason"), rows)


def _group(pod: Placed | Pending) -> str:
    kind, _, name = pod.workload.partition("/")
    return f"{kind} {pod.namespace}/{name}" if kind else f"{pod.namespace}/{pod.name}"


def _some(counts: Counter[str]) -> str:
    first = counts.most_common(_MOST_NAMES)
    several = len(counts) > 1
    names = ", ".join(f"{name} ({n:,})" if several and n > 1 else name for name, n in first)
    return f"{names} and {len(counts) - len(first):,} more" if len(counts) > len(first) else names


def _table(
    title: str,
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    numbers: Sequence[str] = _NUMBERS,
) -> Iterator[RenderableType]:
    if not rows:
        return
    table = indented_table()
    for heading in headings:
        is_number = heading in numbers
        table.add_column(plain(heading), justify="right" if is_number else "left", overflow="fold")
    for row in rows[:_MOST_ROWS]:
        table.add_row(*map(plain, row))
    yield plain(title, "bold")
    yield table
    if len(rows) > _MOST_ROWS:
        yield Text(f"  and {len(rows) - _MOST_ROWS:,} more rows; -o json has them all", "dim")
    yield Text()


def _notes(reports: Mapping[str, Report]) -> Iterator[Text]:
    """`reports` maps configurations' names to reports. A note from only one is labelled with it."""
    left_out = (each for report in reports.values() for each in report.left_out)
    grave = {printable(each.reason) for each in left_out if each.spoils_the_answer}
    holders = defaultdict[str, list[str]](list)
    for name, report in reports.items():
        for text in report.notes:
            holders[text].append(name)
    lines = []
    for text in sorted(holders, key=lambda each: each not in grave):
        shown = text if len(holders[text]) == len(reports) else f"With {holders[text][0]}: {text}"
        is_grave = text in grave
        lines.append(
            Text.assemble(("Left out: ", "red"), plain(shown)) if is_grave else note(shown)
        )
    yield from lines[:_MOST_ROWS]
    if len(lines) > _MOST_ROWS:
        yield Text(f"and {len(lines) - _MOST_ROWS:,} more notes; -o json has them all", "dim")
    if skipped := next(iter(reports.values())).skipped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in skipped.items())
        yield plain(f"Skipped: {kinds}.", "dim")


def _share(resource: str, amount: int, whole: int) -> str:
    return f"{approximate(resource, amount)} {amount / whole if whole else 0:4.0%}"
