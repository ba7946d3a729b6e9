"""The command behind `make tenants`."""

from fnmatch import fnmatchcase
from typing import Final

import click

from benchmarks.tenants.lines import LINES, Line
from benchmarks.tenants.trial import Figures, Growth, measure

_ROW: Final = "{:<25}{:>5}{:>22}{:>8}{:>17}{:>8}{:>10}  {}"


@click.command(context_settings={"show_default": True})
@click.argument("patterns", nargs=-1, metavar="[LINE]...")
@click.option("--list", "only_list", is_flag=True, help="Name the lines, and run none.")
@click.option(
    "-n", type=click.IntRange(min=2), help="The smaller size.  [default: each line's own]"
)
@click.option(
    "--calls", is_flag=True, help="Count calls alone, which a busy machine cannot change."
)
@click.option(
    "--cut-off",
    type=click.FloatRange(min=0, min_open=True),
    default=30,
    help="Seconds of CPU after which one run is ended, and its line is a miss.",
)
def main(
    patterns: tuple[str, ...], only_list: bool, n: int | None, calls: bool, cut_off: float
) -> None:
    """Check that ten times the input costs at most twelve times the CPU and memory, and that
    no turn of the loop takes over 100 ms.

    A LINE is a name such as `pending+deletions`, or a pattern such as `'*gangs*'`.
    """
    lines = _chosen(patterns or ("*",))
    if only_list:
        click.echo("\n".join(lines))
        return
    work = "calls" if calls else "CPU, ms"
    click.echo(_ROW.format("line", "n", work, "ratio", "memory, KiB", "ratio", "turn, ms", ""))
    missed = []
    for name, line in lines.items():
        sized = line._replace(n=n or line.n)
        figures = measure(sized, by_calls=calls, cut_off=cut_off)
        click.echo(_row(name, sized, figures, work_unit=1 if calls else 0.001))
        missed += [name] if figures.misses else []
    if missed:
        raise click.ClickException(f"{len(missed)} of {len(lines)} missed: {' '.join(missed)}")


def _chosen(patterns: tuple[str, ...]) -> dict[str, Line]:
    chosen: dict[str, Line] = {}
    for pattern in patterns:
        orders = pattern, "+".join(reversed(pattern.split("+")))
        names = [name for name in LINES if any(fnmatchcase(name, each) for each in orders)]
        if not names:
            raise click.BadParameter(f"no line matches {pattern!r}: see --list", param_hint="LINE")
        chosen |= {name: LINES[name] for name in names}
    return chosen


def _row(name: str, line: Line, figures: Figures, work_unit: float) -> str:
    turn = "-" if figures.longest_turn is None else f"{figures.longest_turn * 1000:.0f}"
    verdict = f"MISS: {', '.join(figures.misses)}" if figures.misses else "ok"
    cells = *_cells(figures.work, work_unit), *_cells(figures.memory, 1024)
    return _ROW.format(name, line.n, *cells, turn, verdict + (line.note and f" ({line.note})"))


def _cells(growth: Growth | None, unit: float) -> tuple[str, str]:
    if growth is None:
        return "-", "-"
    return f"{growth.small / unit:,.0f} > {growth.large / unit:,.0f}", f"{growth.ratio:.1f}"


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.tenants")
