"""How a plain pod's time, and memory, grow with the cluster. In memory, with no API server."""

import gc
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from typing import Any, Final, NamedTuple

import click
import msgspec

from benchmarks.options import COUNT
from benchmarks.scale import objects
from benchmarks.scale.observing import resident_mib
from benchmarks.workloads import HOSTNAME, SCHEDULER_NAME
from scheduler import config
from scheduler.offline.run import OfflineRun
from scheduler.plugins import BUILT_IN
from scheduler.sandbox import manifests
from scheduler.sandbox.api import Object
from scheduler.sdk import NODES, PODS, Kind

_ROUNDS: Final = 5


class Size(NamedTuple):
    nodes: int
    running: int = 0
    namespaces: int = 1
    selectors: int = 0
    """Each is a Service's, and that of the anti-affinity of some running pods."""


@click.command()
@click.option("--nodes", type=click.IntRange(min=100), default=5000, help="The middle size.")
@click.option("--pods", type=COUNT, default=1000, help="Pods in each timed round.")
def growth(nodes: int, pods: int) -> None:
    """Time per pod and memory, as each part of the cluster grows tenfold."""
    for count in (nodes // 10, nodes, nodes * 10):
        seconds, memory = _in_a_new_process(Size(count), pods)
        click.echo(f"{count:,} nodes: {seconds * 1e3:.3f} ms a pod, {memory:.0f} MiB for the nodes")
    usual = Size(nodes, running=2 * nodes, namespaces=nodes // 50, selectors=nodes // 50)
    base, _ = _in_a_new_process(usual, pods)
    click.echo(f"{usual}: {base * 1e3:.3f} ms a pod")
    for part in ("running", "namespaces", "selectors"):
        seconds, _ = _in_a_new_process(usual._replace(**{part: 10 * getattr(usual, part)}), pods)
        click.echo(f"{part} times ten: {seconds * 1e3:.3f} ms a pod, ratio {seconds / base:.2f}")


def _in_a_new_process(size: Size, pods: int) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure, size, pods).result()


def _measure(size: Size, pods: int) -> tuple[float, float]:
    """Seconds of CPU for a pod, and the MiB that the cluster takes."""
    settings = config.parse({"profiles": [{"schedulerName": SCHEDULER_NAME}]}, BUILT_IN).settings
    with closing(OfflineRun(settings, epoch=time.time())) as run:
        run.start()
        empty = resident_mib(os.getpid())
        _fill(run, size)
        _place(run, "warm", 10)
        memory = resident_mib(os.getpid()) - empty
        gc.freeze()  # as the daemon does
        rounds = [_place(run, f"timed-{number}", pods) for number in range(_ROUNDS)]
        return statistics.median(rounds) / pods, memory


def _fill(run: OfflineRun, size: Size) -> None:
    def tell(kind: Kind[Any], manifest: Object) -> None:
        """Bypasses the store, whose manifests would count as the scheduler's memory."""
        manifest["metadata"]["uid"] = manifest["metadata"]["name"]
        run.scheduler.put(kind, kind.decode(msgspec.json.encode(manifest)))
        run.scheduler.inbox.drain()

    for number in range(size.nodes):
        tell(NODES, objects.node(f"node-{number}", f"zone-{number % 3}"))
    for number in range(size.namespaces):
        run.store.put(manifests.namespace(f"team-{number}"))
    for number in range(size.selectors):
        metadata = {"name": f"app-{number}", "namespace": "default"}
        spec = {"selector": {"app": f"app-{number}"}}
        run.store.put({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
    for number in range(size.running):
        labels = {"app": f"app-{number % size.selectors}"}
        term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}}
        apart = {"preferredDuringSchedulingIgnoredDuringExecution": [_weighted(term)]}
        pod = objects.plain_pod(
            f"running-{number}",
            namespace=f"team-{number % size.namespaces}",
            labels=labels,
            nodeName=f"node-{number % size.nodes}",
            affinity={"podAntiAffinity": apart},
        )
        tell(PODS, pod)


def _weighted(term: Object) -> Object:
    return {"weight": 1, "podAffinityTerm": term}


def _place(run: OfflineRun, app: str, count: int) -> float:
    """Two sizes take turns, so that each pod gets a whole cycle and none is part of a batch."""
    for number in range(count):
        cpu = f"{100 + number % 2}m"
        run.store.put(objects.plain_pod(f"{app}-{number}", labels={"app": app}, cpu=cpu))
    began = time.process_time()
    run.run_for(1)
    seconds = time.process_time() - began
    pods = (each for each in run.store.objects.values() if each["kind"] == "Pod")
    if not all(pod["spec"].get("nodeName") for pod in pods):
        raise click.ClickException("not every pod was placed: give fewer --pods")
    return seconds
