"""Medians, spreads and ratios, as a table and as JSON."""

from dataclasses import asdict, dataclass
from statistics import median

from rich import box
from rich.table import Table

from benchmarks.contenders import BERTH, CEILING, KUBE_SCHEDULER
from benchmarks.measure import Result

_ROWS = {
    "pods_per_second": ("pods/s to the last bind", ".0f"),
    "pods_per_second_with_events": ("pods/s to the last Event", ".0f"),
    "seconds_to_last_bind": ("time to the last bind, s", ".1f"),
    "cpu_ms_per_pod": ("CPU per pod, ms", ".2f"),
    "cpu_against_servers": ("CPU against the servers'", ".3f"),
    "peak_memory_mib": ("peak memory, MiB", ".0f"),
    "startup_seconds": ("start-up time, s", ".1f"),
    "startup_cpu_seconds": ("start-up CPU, s", ".1f"),
    "seconds_from_launch": ("launch to the last bind, s", ".1f"),
    "cpu_seconds_from_launch": ("launch to the last bind, CPU s", ".1f"),
    "dropped_events": ("Events dropped", ".0f"),
}


@dataclass(frozen=True)
class Comparison:
    workload: str
    nodes: int
    pods: int
    runs: dict[str, list[Result]]
    """By scheduler."""

    def values(self, scheduler: str, figure: str) -> list[float]:
        return [getattr(result, figure) for result in self.runs[scheduler]]

    def ratios(self, of: str = BERTH, to: str = KUBE_SCHEDULER) -> dict[str, float]:
        """One contender's median over another's, for each figure that has one."""
        if not self.runs.keys() >= {of, to}:
            return {}
        return {
            figure: median(self.values(of, figure)) / reference
            for figure in _ROWS
            if (reference := median(self.values(to, figure)))
        }

    def as_json(self) -> dict[str, object]:
        medians = {
            scheduler: {figure: median(self.values(scheduler, figure)) for figure in _ROWS}
            for scheduler in self.runs
        }
        share = self.ratios(BERTH, CEILING).get("pods_per_second")
        return {
            **asdict(self),
            "medians": medians,
            "ratios": self.ratios(),
            "share_of_ceiling": share,
        }

    def as_tables(self) -> list[Table]:
        """Berth against kube-scheduler and the ceiling, and each variant against Berth."""
        pairs = [(KUBE_SCHEDULER, BERTH)]
        pairs += [(CEILING, BERTH)] if CEILING in self.runs else []
        pairs += [(BERTH, name) for name in self.runs if name not in (*pairs[0], CEILING)]
        return [self._table(*pair) for pair in pairs if self.runs.keys() & pair]

    def _table(self, reference: str, measured: str) -> Table:
        shown = [name for name in (reference, measured) if name in self.runs]
        runs = len(next(iter(self.runs.values())))
        table = Table(
            "",
            title=f"{self.workload}: {self.nodes:,} nodes, {self.pods:,} pods",
            caption=f"median (least-most) of {runs} runs" if runs > 1 else "one run",
            box=box.SIMPLE_HEAD,
        )
        ratios = self.ratios(measured, reference)
        for heading in [*shown, *(["ratio"] if ratios else [])]:
            table.add_column(heading, justify="right")
        for figure, (label, style) in _ROWS.items():
            cells = [_cell(self.values(scheduler, figure), style) for scheduler in shown]
            table.add_row(label, *cells, *([f"{ratios[figure]:.2f}x"] if figure in ratios else []))
        return table


def _cell(values: list[float], style: str) -> str:
    middle = f"{median(values):{style}}"
    if len(values) == 1:
        return middle
    return f"{middle} [dim]({min(values):{style}}-{max(values):{style}})[/]"
