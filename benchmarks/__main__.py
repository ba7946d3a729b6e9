"""The command behind `make bench`."""

import json
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import click
from rich.console import Console

from benchmarks import workloads
from benchmarks.contenders import NAMES, contenders
from benchmarks.measure import Bench, Result
from benchmarks.options import COUNT
from benchmarks.report import Comparison
from scheduler.model.errors import BerthError
from scheduler.sandbox import Sandbox


@click.command(context_settings={"show_default": True})
@click.option("--nodes", type=COUNT, help="Nodes in the cluster.  [default: 5000; devices: 500]")
@click.option("--pods", type=COUNT, help="Pods to schedule.  [default: the workload's own]")
@click.option("--runs", type=COUNT, default=3, help="Runs of each scheduler on each workload.")
@click.option(
    "--workload",
    "chosen",
    type=click.Choice(list(workloads.WORKLOADS)),
    multiple=True,
    help="May be repeated.  [default: all]",
)
@click.option(
    "--only",
    type=click.Choice(NAMES),
    multiple=True,
    help="Leave out the other contenders. May be repeated.",
)
@click.option(
    "--json",
    "output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write every figure here.",
)
def main(
    nodes: int | None,
    pods: int | None,
    runs: int,
    chosen: tuple[str, ...],
    only: tuple[str, ...],
    output: Path | None,
) -> None:
    """Measure Berth and the real kube-scheduler in turn, on the same generated cluster."""
    if output and not output.parent.is_dir():
        raise click.BadParameter(f"there is no folder {output.parent}", param_hint="--json")
    comparisons, failed = [], []
    for workload in chosen or workloads.WORKLOADS:
        usual = workloads.SIZES.get(workload, workloads.USUAL_SIZE)
        try:
            comparison = _compare(
                workload, nodes or usual[0], pods or usual[1], runs, only or NAMES
            )
        except BerthError as error:
            click.echo(f"{workload}: {error}", err=True)
            failed.append(workload)
        else:
            Console().print(*comparison.as_tables())
            comparisons.append(comparison)
            if output:  # each time, so that an interrupted run keeps what it has
                output.write_text(json.dumps([each.as_json() for each in comparisons], indent=2))
    if failed:
        raise click.ClickException(f"no result for {', '.join(failed)}")


def _compare(workload: str, nodes: int, pods: int, runs: int, wanted: Sequence[str]) -> Comparison:
    schedulers = {name: each for name, each in contenders(workload).items() if name in wanted}
    if not schedulers:
        raise BerthError(f"only these run on it: {', '.join(contenders(workload))}")
    cluster = workloads.generate(workload, nodes, pods)
    results: dict[str, list[Result]] = {scheduler: [] for scheduler in schedulers}
    click.echo(f"{workload}: creating the cluster", err=True)
    with Sandbox() as sandbox:
        bench = Bench(sandbox, cluster)
        order = deque(schedulers.items())
        for run in range(1, runs + 1):
            for scheduler, contender in order:
                result = bench.run(scheduler, contender)
                results[scheduler].append(result)
                speed = f"{result.pods_per_second:.0f} pods/s, {result.cpu_ms_per_pod:.2f} ms a pod"
                click.echo(f"{workload}: run {run} of {runs}, {scheduler}: {speed}", err=True)
            order.rotate(-1)  # so that no scheduler always runs first
    return Comparison(workload, nodes, len(cluster.pending), results)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
