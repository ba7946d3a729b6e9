"""Renders an answer for the terminal. Long lists are truncated; the JSON has them in full."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from scheduler.offline.diagnosis.answer import Answer, Held, Miss, Peers, RankedNode, Terminating
from scheduler.offline.terminal import counted, indented_table, note, plain
from scheduler.offline.text import printable

_MOST_GROUPS: Final = 10
_MOST_NAMES: Final = 3
_MOST_VICTIMS: Final = 10

Lines = Iterator[RenderableType]


def render(answer: Answer) -> Lines:
    yield from _verdict(answer)
    yield from _listed("What this answer does not know", answer.missing, "bold yellow")
    yield from _listed("Why", answer.causes)
    yield from _ranking(answer.ranking)
    yield from _rejections(answer)
    is_own = answer.state == "bound" and any(each.node == answer.node for each in answer.nearest)
    title = "Its node would not take it now" if is_own else "Nearest misses"
    yield from _section(title, [(each.node, _miss(each)) for each in answer.nearest])
    yield from _section("Held room that keeps it out", _held(answer.held))
    yield from _section("Pods in the way that are terminating", _terminating(answer.terminating))
    victims = [(f"on {e.node}", plain(_some(e.pods, _MOST_VICTIMS))) for e in answer.preemptions]
    yield from _section("It would preempt", victims)
    yield from _suggestions(answer)
    notes = [each for each in answer.notes if each not in answer.missing]
    if answer.configuration or notes:
        yield Text()
    if answer.configuration:
        yield plain(f"Configuration: {answer.configuration}.", "dim")
    yield from map(note, notes)


def _verdict(answer: Answer) -> Lines:
    is_sure = answer.state == "bound" or not answer.missing
    if answer.state != "pending" and is_sure and answer.served is not False:
        yield plain(answer.headline, "bold green")
    else:
        is_stuck = answer.state == "pending" and not (answer.preemptions or answer.waiting)
        yield plain(answer.headline, "bold red" if is_stuck else "bold yellow")
    if workload := answer.workload:
        counts = f"{workload.bound:,} bound and {workload.pending:,} pending"
        yield plain(f"It is a pod of {workload.name}, which has {counts}.")
    if answer.state == "bound" and answer.source == "recorded":
        among = f"{counted(answer.feasible, 'node')} fitted"
        yield Text(f"This is the decision that was recorded when it was bound. {among}.")
    elif answer.state == "bound":
        yield Text("No decision was recorded. This one is computed now, and may differ.")
        if answer.ranking and (best := answer.ranking[0].node) != answer.node:
            yield plain(f"Now it would go to {best}.")
    elif answer.served is False and answer.state == "pending" and answer.node:
        yield plain(f"It would fit on {answer.node}.")
    if answer.reservation:
        yield plain(f"It uses Reservation {answer.reservation}.")
    if answer.message and _says_more(answer, answer.message):
        yield plain(answer.message)
    if answer.peers and (line := _peers(answer.peers, answer)):
        yield plain(line)


def _says_more(answer: Answer, message: str) -> bool:
    """Whether the message has something that the headline and the sections do not."""
    if message in answer.headline:
        return False
    is_usual = answer.condition in (None, "Unschedulable") or bool(answer.causes)
    return _is_gang(answer) or not (message.startswith("0/") and answer.rejections and is_usual)


def _listed(title: str, sentences: Sequence[str], style: str = "bold") -> Lines:
    if sentences:
        yield Text()
        yield Text(title, style)
        yield from (_indented(plain(each), 2) for each in sentences)


def _miss(miss: Miss) -> Text:
    pods = [f"in the way: {_some(miss.pods, _MOST_VICTIMS)}"] if miss.pods else []
    return _lines([*miss.details, *pods])


def _terminating(pods: Sequence[Terminating]) -> list[tuple[str, Text]]:
    rows = []
    for each in sorted(pods, key=lambda each: not each.stuck)[:_MOST_VICTIMS]:
        state = f"has until {each.due}"
        if each.stuck:
            state = f"is stuck: it was due to go at {each.due}; see its finalizers and its kubelet"
        rows.append((each.node, plain(f"{each.pod} {state}")))
    return rows


def _is_gang(answer: Answer) -> bool:
    return bool(answer.peers and answer.peers.gang)


def _peers(peers: Peers, answer: Answer) -> str:
    whose = f"pending members of gang {peers.gang}" if peers.gang else "pods"
    if peers.fitting == peers.pods:
        return f"All {peers.pods:,} {whose} fit." if answer.state == "fits" else ""
    if not peers.fitting:
        return "" if peers.gang else f"It is the first of {peers.pods:,} pods."
    rest = " Below is what stops the next." if answer.state == "pending" else ""
    return f"{peers.fitting:,} of the {peers.pods:,} {whose} fit.{rest}"


def _ranking(ranking: Sequence[RankedNode]) -> Lines:
    if not ranking:
        return
    table = indented_table()
    table.add_column("Plugin", overflow="fold")
    for each in ranking:
        table.add_column(plain(each.node), justify="right", overflow="fold")
    deciding = dict.fromkeys(plugin for each in ranking for plugin in each.behind)
    has_scores = all(each.scores for each in ranking)
    for plugin in (ranking[0].scores or {}) if has_scores else deciding:
        cells = [
            f"{(each.scores or {}).get(plugin, 0):,}" if has_scores else _lead(each, plugin)
            for each in ranking
        ]
        table.add_row(plain(plugin), *cells, style="" if plugin in deciding else "dim")
    table.add_row("Total", *(f"{each.total:,}" for each in ranking), style="bold")
    yield Text()
    yield Text("Scores" if has_scores else "Scores, against the winner's", "bold")
    yield table
    if len(ranking) > 1 and ranking[0].total == ranking[1].total:
        yield Text("  Ties are broken at random.", "dim")


def _lead(ranked: RankedNode, plugin: str) -> str:
    return f"{-ranked.behind[plugin]:+,}" if plugin in ranked.behind else ""


def _rejections(answer: Answer) -> Lines:
    groups = answer.rejections
    if not groups:
        return
    ruled_out = sum(len(each.nodes) for each in groups)
    yield Text()
    yield Text(
        f"Ruled out: {ruled_out:,} of {counted(ruled_out + answer.feasible, 'node')}", "bold"
    )
    for group in groups[:_MOST_GROUPS]:
        yield _indented(plain(_some(group.nodes, _MOST_NAMES), "cyan"), 2)
        for each in group.reasons:
            plugin = f" ({printable(each.plugin)})"
            yield _indented(Text.assemble(printable(each.reason), (plugin, "dim")), 4)
    if rest := sum(len(each.nodes) for each in groups[_MOST_GROUPS:]):
        yield Text(f"  and {counted(rest, 'node')} for other reasons; -o json has them all", "dim")


def _held(holds: Sequence[Held]) -> list[tuple[str, Text]]:
    rows = []
    for each in holds[:_MOST_GROUPS]:
        end = f" until {each.until}" if each.until else ""
        nodes = _some(each.nodes, _MOST_NAMES) or "unknown nodes"
        rows.append((nodes, plain(f"for {each.owner}{end}")))
    if rest := len(holds[_MOST_GROUPS:]):
        rows.append(("", Text(f"and {rest:,} more; -o json has them all", "dim")))
    return rows


def _suggestions(answer: Answer) -> Lines:
    rows = []
    for number, each in enumerate(answer.suggestions, 1):
        first, *rest = each.changes
        changes = [first, *(f"and {change}" for change in rest)]
        rows.append((f"{number}.", _lines(changes, f" (then on {each.node})")))
    these, them = "Any of these" if len(rows) > 1 else "This", "them all" if answer.peers else "it"
    if answer.missing:
        yield from _section(f"{these} might let {them} run, but information is missing", rows)
    else:
        yield from _section(f"{these} would let {them} run", rows)
    is_explained = rows or answer.preemptions or answer.causes or answer.missing or answer.node
    if answer.state == "pending" and answer.rejections and not is_explained:
        yield Text()
        yield Text("No change to its requests, tolerations or placement rules was found to help.")


def _section(title: str, rows: Sequence[tuple[str, Text]]) -> Lines:
    if not rows:
        return
    table = indented_table(show_header=False)
    table.add_column(style="cyan", overflow="fold")
    table.add_column(overflow="fold")
    for label, text in rows:
        table.add_row(plain(label), text)
    yield Text()
    yield Text(title, "bold")
    yield table


def _indented(text: Text, by: int) -> Padding:
    return Padding(text, (0, 0, 0, by), expand=False)


def _lines(lines: Iterable[str], aside: str = "") -> Text:
    return Text.assemble("\n".join(map(printable, lines)), (printable(aside), "dim"))


def _some(names: Sequence[str], most: int) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
