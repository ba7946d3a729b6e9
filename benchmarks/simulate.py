"""How fast `berth simulate` is, from its start to its last line of JSON."""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Final

import click

from benchmarks import workloads
from benchmarks.options import COUNT
from benchmarks.validity import violations
from scheduler.sandbox.api import Object

TARGET: Final = 3000
_LIVE_ONLY: Final = ("preemption", "blocked", "mixed-churn", "gated")
"""Prefixes of the workloads that evict pods or change the cluster during a run."""
_PLACING = [name for name in workloads.WORKLOADS if not name.startswith(_LIVE_ONLY)]
_DEPLOYMENTS: Final = "deployments"
"""The workload `services`, given as Deployments and not as pods."""


@click.command(context_settings={"show_default": True})
@click.option("--nodes", type=COUNT, default=5000, help="Nodes in the cluster.")
@click.option("--pods", type=COUNT, default=50_000, help="Pods to schedule.")
@click.option("--runs", type=COUNT, default=3, help="Runs of each workload.")
@click.option(
    "--workload",
    "chosen",
    type=click.Choice([*_PLACING, _DEPLOYMENTS]),
    multiple=True,
    default=["plain"],
    help="May be repeated.",
)
def main(nodes: int, pods: int, runs: int, chosen: tuple[str, ...]) -> None:
    """Time the whole command on a generated file, and check where it put the pods."""
    for workload in chosen:
        if workload == _DEPLOYMENTS:
            cluster, given = _deployments(workloads.generate("services", nodes, pods))
        else:
            cluster = workloads.generate(workload, nodes, pods)
            given = [*map(_stored, [*cluster.others, *cluster.running]), *cluster.pending]
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "cluster.json")
            items = [*cluster.nodes, *given]
            file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
            seconds, cpu = zip(*(_run(file, cluster) for _ in range(runs)), strict=True)
        placed = len(cluster.pending)  # some workloads make fewer pods than were asked for
        click.echo(
            f"{workload}: {placed:,} pods on {nodes:,} nodes at "
            f"{placed / statistics.median(seconds):,.0f} pods/s (target {TARGET:,}), "
            f"{statistics.median(cpu) / placed * 1e3:.3f} ms of CPU a pod"
        )


def _deployments(cluster: workloads.Cluster) -> tuple[workloads.Cluster, list[Object]]:
    """Returns the cluster with the pods that the Deployments will make, and what the file holds."""
    counts, pending = Counter[str](), []
    for pod in cluster.pending:
        app = pod["metadata"]["ownerReferences"][0]["name"]
        pending.append({**pod, "metadata": {**pod["metadata"], "name": f"{app}-{counts[app]}"}})
        counts[app] += 1
    given = [
        {
            **each,
            "kind": "Deployment",
            "spec": each["spec"] | {"replicas": counts[each["metadata"]["name"]]},
        }
        if each["kind"] == "ReplicaSet"
        else each
        for each in cluster.others
    ]
    return replace(cluster, pending=pending), given


def _stored(obj: Object) -> Object:
    """Without a UID, a ReplicaSet would be a new version, which replaces the pods that it has."""
    return {**obj, "metadata": {"uid": obj["metadata"]["name"], **obj["metadata"]}}


def _run(file: Path, cluster: workloads.Cluster) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    command = [sys.executable, "-m", "scheduler", "simulate", "-f", str(file), "-o", "json"]
    started, used = time.perf_counter(), _cpu_of_children()
    result = subprocess.run(command, stdout=subprocess.PIPE)
    taken = time.perf_counter() - started, _cpu_of_children() - used
    if result.returncode:
        raise click.ClickException(f"not every pod was placed: exit code {result.returncode}")
    node_of = {each["name"]: each["node"] for each in json.loads(result.stdout)["placed"]}
    bound = [
        {**pod, "spec": {**pod["spec"], "nodeName": node_of[pod["metadata"]["name"]]}}
        for pod in cluster.pending
    ]
    if faults := violations(cluster, [*cluster.running, *bound]):
        raise click.ClickException(f"the placements are not valid: {faults[0]}")
    return taken


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.simulate")
