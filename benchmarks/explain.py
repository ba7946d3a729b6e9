"""How long `berth explain` takes on a large cluster, from its start to its last line of JSON."""

import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import click

from benchmarks import workloads
from benchmarks.options import COUNT
from scheduler.sandbox import Sandbox
from scheduler.sandbox.manifests import pod


@click.command(context_settings={"show_default": True})
@click.option("--nodes", type=COUNT, default=5000, help="Nodes in the cluster.")
@click.option("--pods", type=COUNT, default=50_000, help="Pods that are bound to them.")
@click.option("--runs", type=COUNT, default=3, help="Runs of each question.")
def main(nodes: int, pods: int, runs: int) -> None:
    """Ask a real API server about a pod that fits nowhere, and about one that is bound."""
    cluster = workloads.generate("plain", nodes, pods)
    names = [each["metadata"]["name"] for each in cluster.nodes]
    bound = [
        {**each, "spec": {**each["spec"], "nodeName": names[number % nodes]}}
        for number, each in enumerate(cluster.pending)
    ]
    with Sandbox() as sandbox:
        sandbox.api.create_all([*cluster.nodes, *bound, pod("too-large", cpu=1000)])
        for name, wanted in ("too-large", "suggestions"), (bound[0]["metadata"]["name"], "ranking"):
            timings, answers = zip(
                *(_run(sandbox.kubeconfig, name) for _ in range(runs)), strict=True
            )
            if not all(each[wanted] for each in answers):
                raise click.ClickException(f"the answer about {name} has no {wanted}")
            seconds, cpu = map(statistics.median, zip(*timings, strict=True))
            click.echo(
                f"a {answers[0]['state']} pod among {pods:,} on {nodes:,} nodes: "
                f"{seconds:.1f} s, with {cpu:.1f} s of its own CPU"
            )


def _run(kubeconfig: Path, name: str) -> tuple[tuple[float, float], Any]:
    """Seconds on the clock and of CPU, and the answer."""
    command = [sys.executable, "-m", "scheduler", "explain", name, "-o", "json"]
    started, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.check_output([*command, "--kubeconfig", str(kubeconfig)])
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    return (time.perf_counter() - started, cpu), json.loads(printed)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.explain")
