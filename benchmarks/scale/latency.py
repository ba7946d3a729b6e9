"""The time from creating a pod to seeing it bound, under a steady load."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import click

from benchmarks.contenders import BERTH, KUBE_SCHEDULER
from benchmarks.options import COUNT
from benchmarks.scale.objects import plain_pod
from benchmarks.scale.observing import BOTH, Binds, StallLog
from benchmarks.scale.population import Population
from scheduler.sandbox import Api, Sandbox


@click.command()
@click.option("--nodes", type=COUNT, default=5000, help="Nodes in the cluster.")
@click.option("--rate", type=click.IntRange(min=2), default=100, help="Pods created a second.")
@click.option("--seconds", type=COUNT, default=20, help="The length of a run.")
@click.option("--runs", type=COUNT, default=3, help="Runs of each scheduler, which alternate.")
def latency(nodes: int, rate: int, seconds: int, runs: int) -> None:
    """Creation to binding, at the median and the 99th percentile."""
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in BOTH}
    with Sandbox() as sandbox:
        Population(sandbox, nodes, 0)
        for run in range(runs):
            for name, contender in BOTH.items():
                with sandbox.scratch():
                    process = contender.start(sandbox, {})
                    _waits(sandbox.api, f"warm-{name}-{run}", rate, 1)
                    log = StallLog(process)
                    waits = _waits(sandbox.api, f"{name}-{run}", rate, seconds)
                    stall = f"; longest stall {log.longest()}" if name == BERTH else ""
                median, p99 = statistics.median(waits), statistics.quantiles(waits, n=100)[-1]
                results[name].append((median, p99))
                click.echo(f"{name}: median {median * 1e3:.1f} ms, p99 {p99 * 1e3:.1f} ms{stall}")
    for column, title in enumerate(("median", "p99")):
        theirs, ours = (
            statistics.median(run[column] for run in results[name]) * 1e3
            for name in (KUBE_SCHEDULER, BERTH)
        )
        click.echo(f"{title}: {theirs:.1f} / {ours:.1f} ms, ratio {ours / theirs:.2f} (target 1)")


def _waits(api: Api, prefix: str, rate: int, seconds: int) -> list[float]:
    """Each counts from when its pod was due, so that a slow answer hides no delay."""
    with Binds(api) as binds, ThreadPoolExecutor(16) as pool:
        began = time.monotonic()
        due = {f"{prefix}-{number}": began + number / rate for number in range(rate * seconds)}
        creations = []
        for name, moment in due.items():
            time.sleep(max(0, moment - time.monotonic()))
            creations.append(pool.submit(api.create, plain_pod(name)))
        for creation in creations:
            creation.result()
        return [binds.time_of(name) - moment for name, moment in due.items()]
