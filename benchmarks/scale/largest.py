"""The largest cluster that Kubernetes supports."""

import signal
import time
from typing import Final

import click

from benchmarks.contenders import BERTH, KUBE_SCHEDULER
from benchmarks.options import COUNT
from benchmarks.scale.objects import plain_pod
from benchmarks.scale.observing import (
    BOTH,
    Binds,
    StallLog,
    cpu_seconds,
    peak_mib,
    resident_mib,
)
from benchmarks.scale.population import Population
from scheduler.model.errors import ApiError
from scheduler.sandbox import Process, Sandbox

_COLLECTIONS: Final = {
    "a full garbage collection": signal.SIGUSR1,
    "one that also visits all that was frozen": signal.SIGUSR2,
}


@click.command()
@click.option("--nodes", type=COUNT, default=5000, help="Nodes in the cluster.")
@click.option("--pods", type=COUNT, default=150_000, help="Running pods.")
@click.option("--settle", type=COUNT, default=15, help="Seconds before memory is read again.")
def largest(nodes: int, pods: int, settle: int) -> None:
    """Memory, time to the first bind, and stalls of the loop."""
    with Sandbox() as sandbox:
        began = time.monotonic()
        size = Population(sandbox, nodes, pods).pod_bytes / 1024
        took = time.monotonic() - began
        click.echo(f"{nodes:,} nodes and {pods:,} pods of {size:.1f} KiB, filled in {took:.0f} s")
        process, theirs = _start(sandbox, KUBE_SCHEDULER, settle)
        process.kill()
        process, ours = _start(sandbox, BERTH, settle)
        wait, peak, settled = (a / b for a, b in zip(ours, theirs, strict=True))
        click.echo(
            f"ratios: first bind {wait:.2f} (target 1), "
            f"peak memory {peak:.2f} and settled {settled:.2f} (target 0.5)"
        )
        click.echo(f"longest stall in a relist: {_relist(sandbox, process)}")
        click.echo(f"peak memory after the relist: {peak_mib(process.pid):.0f} MiB")
        for title, number in _COLLECTIONS.items():
            click.echo(f"stall in {title}: {_collect(process, number)}")


def _start(sandbox: Sandbox, name: str, settle: int) -> tuple[Process, tuple[float, ...]]:
    sandbox.api.create(plain_pod(name))
    with Binds(sandbox.api) as binds:
        began = time.monotonic()
        process = BOTH[name].start(sandbox, {})
        wait = binds.time_of(name) - began
    cpu = cpu_seconds(process.pid)
    time.sleep(settle)
    peak, settled = peak_mib(process.pid), resident_mib(process.pid)
    click.echo(
        f"{name}: first bind after {wait:.1f} s and {cpu:.1f} s of CPU; "
        f"{peak:.0f} MiB at the peak, {settled:.0f} MiB settled"
    )
    return process, (wait, peak, settled)


def _collect(berth: Process, number: int) -> str:
    log = StallLog(berth)
    berth.send_signal(number)
    berth.wait_ready(lambda _: bool(log.stalls()))
    time.sleep(1)  # in case that was another stall
    return log.longest()


def _relist(sandbox: Sandbox, berth: Process) -> str:
    """A new API server cannot resume the old one's watches."""
    log = StallLog(berth)
    sandbox.restart_api_server()
    berth.wait_ready(lambda _: _serves_pods(sandbox))
    with Binds(sandbox.api) as binds:
        # The first may be in the list. The second comes by the watch, which follows the list.
        for name in ("in-the-list", "after-the-list"):
            sandbox.api.create(plain_pod(name))
            binds.time_of(name)
    return log.longest()


def _serves_pods(sandbox: Sandbox) -> bool:
    try:
        sandbox.api.list("/api/v1/namespaces/default/pods", resourceVersion=0)
    except ApiError:
        return False
    return True
