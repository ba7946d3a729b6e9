"""Draws the manual's chart from files that `make bench ARGS="--json FILE"` wrote.

Where several files have a workload, the last one counts.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Final

import click
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks import style
from benchmarks.contenders import BERTH, KUBE_SCHEDULER
from benchmarks.measure import Result
from benchmarks.report import Comparison

_BARS: Final = ((BERTH, "Berth", "#2f81f7", -0.2), (KUBE_SCHEDULER, KUBE_SCHEDULER, "#9aa4af", 0.2))
_PANELS: Final = {
    "pods_per_second": "Pods bound per second (more is better)",
    "cpu_ms_per_pod": "CPU per pod, ms (less is better)",
}


def read(files: Iterable[Path]) -> list[Comparison]:
    """The workloads on which both schedulers ran."""
    found = {}
    for file in files:
        try:
            for each in json.loads(file.read_text()):
                runs = {who: [Result(**run) for run in its] for who, its in each["runs"].items()}
                if runs.keys() >= {BERTH, KUBE_SCHEDULER}:
                    name = each["workload"]
                    found[name] = Comparison(name, each["nodes"], each["pods"], runs)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise click.ClickException(f"{file} is not from `make bench`: {error!r}") from None
    if not found:
        raise click.ClickException("no workload has results of both schedulers")
    return list(found.values())


def draw(comparisons: Sequence[Comparison]) -> Figure:
    figure = Figure(figsize=(9, 1.3 + 0.45 * len(comparisons)), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    for axes, measure in zip(panels, _PANELS, strict=True):
        _draw_panel(axes, measure, comparisons)
    panels[0].set_yticks(range(len(comparisons)), [each.workload for each in comparisons])
    panels[0].invert_yaxis()
    sizes = " or ".join(f"{nodes:,}" for nodes in sorted({each.nodes for each in comparisons}))
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        title=f"{sizes} nodes. Bars are medians; lines span the runs.",
        loc="outside lower center",
        ncols=2,
        frameon=False,
    )
    return figure


def _draw_panel(axes: Axes, measure: str, comparisons: Sequence[Comparison]) -> None:
    for scheduler, label, colour, offset in _BARS:
        rows = [row + offset for row in range(len(comparisons))]
        runs = [each.values(scheduler, measure) for each in comparisons]
        axes.barh(rows, list(map(median, runs)), height=0.36, color=colour, label=label)
        axes.hlines(rows, list(map(min, runs)), list(map(max, runs)), color="#d97706")
        for row, values, each in zip(rows, runs, comparisons, strict=True):
            text = f"{median(values):.{0 if median(values) >= 20 else 1}f}"
            if scheduler == BERTH:
                ratio = each.ratios()[measure]
                text += f"  ({ratio:.{1 if ratio >= 1 else 2}f}\N{MULTIPLICATION SIGN})"
            axes.annotate(
                text,
                (max(values), row),
                xytext=(4, 0),
                textcoords="offset points",
                va="center",
                size=9,
                color=colour if scheduler == BERTH else style.INK,
            )
    axes.set_title(_PANELS[measure], loc="left", size=11)
    axes.margins(x=0.25, y=0.02)
    axes.set_xticks([])
    axes.tick_params(left=False)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


@click.command(help=__doc__)
@click.argument(
    "results", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option(
    "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The SVG file."
)
def main(results: tuple[Path, ...], output: Path) -> None:
    style.save(lambda: draw(read(results)), output)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.chart")
