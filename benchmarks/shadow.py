"""`berth shadow` beside the real kube-scheduler: whether it agrees, and whether it keeps up."""

import json
import re
import sys
import time
from collections.abc import Sequence
from random import Random
from typing import Any
from urllib.request import urlopen

import click
import psutil

from benchmarks import objects, workloads
from benchmarks.options import COUNT
from benchmarks.workloads import features, placement
from scheduler.sandbox import Process, Sandbox, manifests, transport
from scheduler.sandbox.api import Object
from scheduler.sandbox.ports import HOST, Ports

_PODS = "/api/v1/namespaces/default/pods"
_WAVE = 250


def mixed(nodes: int, pods: int, random: Random) -> workloads.Cluster:
    """Varied applications, ReplicaSets behind Services, and pods with disks or a higher priority.

    A few fit nowhere.
    """
    cluster = placement.varied(nodes, pods - 2 * (pods // 10) - pods // 5, random)
    services = placement.services(nodes, pods // 5, random)
    volumes = features.volumes(nodes, pods // 10, random)
    name = workloads.SCHEDULER_NAME
    special = [
        manifests.pod(f"giant-{index}", scheduler_name=name, cpu=100)
        if index % 20 == 19
        else manifests.pod(
            f"urgent-{index}",
            scheduler_name=name,
            cpu="500m",
            labels={"app": "urgent"},
            priorityClassName="high",
            **objects.spread("urgent", workloads.ZONE, "ScheduleAnyway"),
        )
        for index in range(pods // 10)
    ]
    pending = [*cluster.pending, *services.pending, *volumes.pending, *special]
    random.shuffle(pending)
    others = [*services.others, *volumes.others, manifests.priority_class("high", 1000)]
    return workloads.Cluster(cluster.nodes, pending, others=others)


def start_shadow(sandbox: Sandbox, *args: str) -> Process:
    """Runs `berth shadow -o json` until it is ready. Later flags replace those given here."""
    ports = Ports()
    address = f"{HOST}:{ports.claim()}"
    argv = [sys.executable, "-m", "scheduler", "shadow", "--kubeconfig", str(sandbox.kubeconfig)]
    process = sandbox.run("shadow", [*argv, "-o", "json", "--listen", address, *args])
    process.url = f"http://{address}"
    process.wait_ready(lambda _: transport.probe(process.url, "/readyz") == 200)
    ports.release()
    return process


def metric(shadow: Process, name: str) -> float:
    """Returns the sum of one of the shadow's metrics over all labels."""
    with urlopen(f"{shadow.url}/metrics") as reply:
        values = re.findall(rf"^berth_shadow_{name}\b.* (\S+)$", reply.read().decode(), re.M)
    return sum(map(float, values))


def report_of(shadow: Process) -> Any:
    """Stops the shadow, and returns the JSON report that follows its log."""
    if code := shadow.stop(grace=30):
        raise shadow.failure(f"exited with code {code}")
    return json.loads("{" + shadow.output().rpartition("\n{\n")[2])


def _create(sandbox: Sandbox, pods: Sequence[Object], deletions: int) -> None:
    """Creates the pods in waves, and after each deletes some of the wave before."""
    for start in range(0, len(pods), _WAVE):
        sandbox.api.create_all(pods[start : start + _WAVE])
        for pod in pods[max(start - _WAVE, 0) : start][:deletions]:
            path = f"{_PODS}/{pod['metadata']['name']}"
            if sandbox.api.get(path)["spec"].get("nodeName"):
                sandbox.api.delete(path)


@click.command(context_settings={"show_default": True})
@click.option("--nodes", type=COUNT, default=200, help="Nodes in the cluster.")
@click.option("--pods", type=COUNT, default=2000, help="Pods to schedule.")
@click.option("--percentage", default=100, help="percentageOfNodesToScore; 0 samples as usual.")
@click.option("--deletions", default=10, help=f"Bound pods to delete for every {_WAVE} created.")
@click.option("--backlog", is_flag=True, help="Start kube-scheduler only once all pods exist.")
def main(nodes: int, pods: int, percentage: int, deletions: int, backlog: bool) -> None:
    """Schedule a mixed workload at kube-scheduler's full rate, with a shadow beside it."""
    cluster = mixed(nodes, pods, Random(workloads.SEED))
    config: Object = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "percentageOfNodesToScore": percentage,
        "profiles": [{"schedulerName": workloads.SCHEDULER_NAME}],
    }
    unthrottled = config | {"clientConnection": {"qps": 1_000_000, "burst": 1_000_000}}
    with Sandbox() as sandbox:
        sandbox.api.create_all([*cluster.others, *cluster.nodes])
        (path := sandbox.directory / "shadow.json").write_text(json.dumps(config))
        shadow = start_shadow(
            sandbox, f"--config={path}", f"--scheduler={workloads.SCHEDULER_NAME}"
        )
        process = psutil.Process(shadow.pid)
        if backlog:
            _create(sandbox, cluster.pending, 0)
        sandbox.kube_scheduler(unthrottled)
        started, cpu, lag, memory = time.monotonic(), sum(process.cpu_times()[:2]), 0.0, 0
        if not backlog:
            _create(sandbox, cluster.pending, deletions)
        done, moved_at = 0.0, time.monotonic()
        while done < pods and time.monotonic() - moved_at < 45:
            time.sleep(0.2)
            lag = max(lag, metric(shadow, "lag_seconds"))
            memory = max(memory, process.memory_info().rss)
            if (now := metric(shadow, "compared_total") + metric(shadow, "skipped_total")) > done:
                done, moved_at = now, time.monotonic()
        cpu = sum(process.cpu_times()[:2]) - cpu
        report = report_of(shadow)
    for each in report["differences"]:
        click.echo(f"{each['name']}: {each['cause']}: {each['message']}")
    click.echo(
        f"{report['compared']:,} of {pods:,} pods compared on {nodes:,} nodes in "
        f"{moved_at - started:.1f} s: {report['agreed']:,} agree, {report['sampled']:,} sampled, "
        f"{len(report['differences']):,} differ, {sum(report['skipped'].values()):,} skipped; "
        f"{1000 * cpu / pods:.1f} ms of CPU a pod, {lag:.1f} s of lag, {memory >> 20} MiB"
    )


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.shadow")
