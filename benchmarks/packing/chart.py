"""Draws the chart of docs/packing.md from the benchmark's JSON file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Final

import click
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks import style
from benchmarks.packing import results
from benchmarks.packing.results import POINT, Result

_COLOURS: Final = {"GpuPacking": "#2f81f7", "MostAllocated": "#d97706", "default": "#9aa4af"}
_FGD: Final = {"default": 95.39, "gpushare100": 86.90, "gpuspec33": 94.55}
"""As published, at a demand of 130%."""
_FROM: Final = 80
"""The demand at which the curves begin."""

_Lines = Mapping[tuple[str, str], Sequence[Result]]


def draw(lines: _Lines) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    *panels, last = figure.subplots(1, len(_FGD) + 1)
    for axes, scenario in zip(panels, _FGD, strict=True):
        _draw_curves(axes, scenario, lines)
    panels[0].set_ylabel("GPUs allocated, %", color=style.INK)
    _draw_large_pods(last, lines)
    for axes in *panels, last:
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        title=results.CREDIT,
        loc="outside lower center",
        ncols=len(_COLOURS) + 1,
        frameon=False,
    )
    return figure


def _draw_curves(axes: Axes, scenario: str, lines: _Lines) -> None:
    for profile, colour in _COLOURS.items():
        if runs := lines.get((scenario, profile)):
            curve = results.mean_curve(runs)[_FROM // POINT :]
            demand = range(_FROM, _FROM + POINT * len(curve), POINT)
            axes.plot(demand, curve, color=colour, label=profile)
    axes.plot([130], [_FGD[scenario]], "x", color=style.INK, label="FGD, as published")
    axes.set_title(scenario, loc="left", size=11)
    axes.set_xlabel("Demand, % of GPUs", color=style.INK)
    axes.locator_params(axis="y", integer=True)


def _draw_large_pods(axes: Axes, lines: _Lines) -> None:
    for profile, colour in _COLOURS.items():
        if runs := lines.get(("whole", profile)):
            bars = axes.bar(profile, fmean(each.large_placed for each in runs), color=colour)
            axes.bar_label(bars, fmt="%.1f")
    axes.set_title("whole: 8-GPU pods placed", loc="left", size=11)
    axes.set(xticks=[], yticks=[])
    axes.margins(y=0.1)


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The SVG file."
)
def main(file: Path, output: Path) -> None:
    lines = results.by_line(results.read(file))
    style.save(lambda: draw(lines), output)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.packing.chart")
