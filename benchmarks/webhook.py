"""How quickly the webhook answers while the scheduler beside it drains a backlog.

Reviews go over one kept TLS connection, as the API server's do, one every 5 ms.
"""

import json
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Final

import click

from benchmarks.options import COUNT
from scheduler.sandbox import Process, Sandbox, transport
from scheduler.sandbox.certificates import Authority
from scheduler.sandbox.manifests import node, pod
from scheduler.sandbox.ports import HOST, Ports

TARGET_MS: Final = 10
PAUSE: Final = 0.005
REVIEWS_PER_LOOK: Final = 100


@click.command(context_settings={"show_default": True})
@click.option("--nodes", type=COUNT, default=500, help="Nodes in the cluster.")
@click.option("--pods", type=COUNT, default=10_000, help="Pods in the backlog.")
def main(nodes: int, pods: int) -> None:
    """Time the webhook's answers, from the scheduler's start until its last bind."""
    if pods > 100 * nodes:
        raise click.UsageError("the backlog would never drain: give a node for every 100 pods")
    with Sandbox() as sandbox:
        sandbox.api.create_all(node(f"node-{number}") for number in range(nodes))
        sandbox.api.create_all(pod(f"pod-{number}", cpu="10m") for number in range(pods))
        milliseconds = []
        for number, each in enumerate(_answers(sandbox), 1):
            milliseconds.append(each)
            if number % REVIEWS_PER_LOOK == 0 and not _has_backlog(sandbox):
                break
    percentiles = statistics.quantiles(milliseconds, n=100, method="inclusive")
    click.echo(
        f"{len(milliseconds):,} answers during a backlog of {pods:,}: "
        f"median {percentiles[49]:.1f} ms, longest {max(milliseconds):.1f} ms, "
        f"99th percentile {percentiles[98]:.1f} ms (target: {TARGET_MS})"
    )
    sys.exit(percentiles[98] > TARGET_MS)


def _has_backlog(sandbox: Sandbox) -> bool:
    return bool(sandbox.api.list("/api/v1/pods", fieldSelector="spec.nodeName=", limit=1))


def _answers(sandbox: Sandbox) -> Iterator[float]:
    """Starts both processes, and yields the milliseconds that each answer took."""
    ports, authority = Ports(), sandbox.directory / "webhook-ca.crt"
    listen, scheduler = (f"{HOST}:{ports.claim()}" for _ in range(2))
    Authority(authority).serving(sandbox.directory / "tls")
    flags = [
        "--certificates",
        str(sandbox.directory),
        "--listen",
        listen,
        "--while-ready",
        scheduler,
    ]
    webhook = _start(sandbox, "webhook", flags, "waiting for the scheduler")
    flags = ["--kubeconfig", str(sandbox.kubeconfig), "--listen", scheduler]
    _start(sandbox, "run", flags, "scheduling as")
    webhook.wait_ready(lambda _: "serving the webhook" in webhook.output())
    ports.release()

    manifest = pod("new", scheduler_name="default-scheduler", cpu=1, memory="1Gi")
    request = {"uid": "1", "operation": "CREATE", "namespace": "shop", "object": manifest}
    review = json.dumps({"request": request}).encode()
    with closing(
        transport.connect(f"https://{listen}", transport.trusting(authority))
    ) as connection:
        while True:
            started = time.perf_counter()
            connection.request("POST", "/schedulers/berth", review)
            reply = connection.getresponse().read()
            took = time.perf_counter() - started
            if "patch" not in json.loads(reply)["response"]:
                raise click.ClickException(f"the pod was not given to Berth: {reply!r}")
            yield 1000 * took
            time.sleep(PAUSE)


def _start(sandbox: Sandbox, command: str, flags: list[str], awaited: str) -> Process:
    process = sandbox.run(command, [sys.executable, "-m", "scheduler", command, *flags])
    process.wait_ready(lambda _: awaited in process.output())
    return process


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.webhook")
