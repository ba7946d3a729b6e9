"""Renders a report for the terminal. Long lists are cut short; JSON has every pod."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Final

from rich.console import RenderableType
from rich.text import Text

from scheduler.offline.amounts import approximate
from scheduler.offline.simulation.report import Pending, Placed, Report, Use, brief
from scheduler.offline.terminal import counted, indented_table, note, plain

_MOST_ROWS: Final = 20
_MOST_NAMES: Final = 3
_NUMBERS: Final = ("Pods", "GPUs", "Allocatable", "Before", "After")


def render(report: Report) -> Iterator[RenderableType]:
    yield from _table("Placed", ("Workload or pod", "Pods", "Nodes"), _placed(report.placed))
    yield from _pending("Pending", report.pending)
    victims = [(f"{e.namespace}/{e.name}", e.node, e.by) for e in report.preempted]
    yield from _table("Preempted", ("Pod", "Node", "By"), victims)
    uses = [_requests(name, use) for name, use in report.resources.items()]
    yield from _table("Requests", ("Resource", "Allocatable", "Before", "After"), uses)
    stranded = [(each.node, each.resource, f"{each.count:,}") for each in report.stranded_gpus]
    yield from _table("Stranded GPUs", ("Node", "Resource", "GPUs"), stranded)
    yield from _notes(report.notes, report.skipped)
    if fit := report.fit:
        yield plain(f"Room for {fit.count:,} more of {fit.name}. Then: {fit.reason}")
    counts = f"{len(report.placed):,} placed, {len(report.pending):,} pending"
    nodes = counted(report.nodes, "node")
    summary = f"{counts}, {len(report.preempted):,} preempted, on {nodes}."
    yield Text(summary, "bold red" if report.pending else "bold green")


def render_comparison(
    names: tuple[str, str], first: Report, second: Report
) -> Iterator[RenderableType]:
    for name, report in zip(names, (first, second), strict=True):
        yield from _pending(f"Pending with {name}", report.pending)
    rows = [(name, figure(first), figure(second)) for name, figure in _figures(first)]
    yield from _table("Side by side", ("", *names), rows, numbers=names)
    yield from _notes(dict.fromkeys(first.notes + second.notes), first.skipped)
    nodes = {(each.namespace, each.name): each.node for each in first.placed}
    moved = sum(nodes.get((e.namespace, e.name), e.node) != e.node for e in second.placed)
    yield Text(f"Placed by both, on different nodes: {moved:,}.", "bold")


def _figures(example: Report) -> Iterator[tuple[str, Callable[[Report], str]]]:
    yield "Placed", lambda report: f"{len(report.placed):,}"
    yield "Pending", lambda report: f"{len(report.pending):,}"
    yield "Preempted", lambda report: f"{len(report.preempted):,}"
    yield "Empty nodes", lambda report: f"{report.empty_nodes:,}"
    yield "Stranded GPUs", lambda report: f"{sum(each.count for each in report.stranded_gpus):,}"
    if example.fit:
        yield f"Room for more of {example.fit.name}", lambda r: f"{r.fit.count if r.fit else 0:,}"
    for name in example.resources:
        yield name, _use_of(name)


def _use_of(name: str) -> Callable[[Report], str]:
    def figure(report: Report) -> str:
        use = report.resources.get(name)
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


def _notes(notes: Iterable[str], skipped: Mapping[str, int]) -> Iterator[Text]:
    yield from map(note, notes)
    if skipped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in skipped.items())
        yield plain(f"Skipped: {kinds}.", "dim")


def _share(resource: str, amount: int, whole: int) -> str:
    return f"{approximate(resource, amount)} {amount / whole if whole else 0:4.0%}"
