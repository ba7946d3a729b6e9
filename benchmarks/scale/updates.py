"""What node heartbeats and pod status updates cost.

They are written to etcd as they fall due, since the API server could not take so many patches.
When etcd falls behind, several go at once, which makes each cheaper for Berth: that is shown too.
"""

import time
from collections.abc import Iterator

import click

from benchmarks.contenders import Contender
from benchmarks.options import COUNT
from benchmarks.scale.objects import plain_pod
from benchmarks.scale.observing import Binds, cpu_seconds
from benchmarks.scale.population import Population
from scheduler.sandbox import Sandbox, manifests

_SEVERAL = click.IntRange(min=2)


@click.command()
@click.option("--nodes", type=_SEVERAL, default=5000, help="Nodes in the cluster.")
@click.option("--pods", type=_SEVERAL, default=10_000, help="Running pods.")
@click.option("--rate", type=COUNT, default=1000, help="Updates a second.")
@click.option("--seconds", type=COUNT, default=10, help="For each kind of update.")
def updates(nodes: int, pods: int, rate: int, seconds: int) -> None:
    """Berth's CPU for updates that do not matter to scheduling."""
    with Sandbox() as sandbox:
        population = Population(sandbox, nodes, pods)
        berth = Contender().start(sandbox, {})
        kinds = {"heartbeats": (population.node, nodes), "pod-statuses": (population.pod, pods)}
        for name, (record, count) in kinds.items():
            _wait_until_taken_in(sandbox, f"before-{name}")
            began, used = time.monotonic(), cpu_seconds(berth.pid)
            writes = 0
            for due in _as_they_fall_due(rate * seconds, rate, count - 1):
                # The first object is the original, and has a UID of its own.
                population.write(record(1 + number % (count - 1), 1 + number) for number in due)
                writes += 1
            reached = rate * seconds / (time.monotonic() - began)
            _wait_until_taken_in(sandbox, f"after-{name}")
            each = (cpu_seconds(berth.pid) - used) / (rate * seconds)
            click.echo(
                f"{name}, at {reached:,.0f} a second and {rate * seconds / writes:.1f} at once: "
                f"{each * 1e6:.0f} µs each, "
                f"so 1,000 a second take {each * 1000:.2f} of a core (target 0.2)"
            )


def _as_they_fall_due(total: int, rate: int, most_at_once: int) -> Iterator[range]:
    began, done = time.monotonic(), 0
    while done < total:
        time.sleep(max(0, began + (done + 1) / rate - time.monotonic()))
        due = min(int((time.monotonic() - began) * rate), done + most_at_once, total)
        yield range(done, due)
        done = due


def _wait_until_taken_in(sandbox: Sandbox, name: str) -> None:
    """Only a scheduler that has followed both watches this far can bind this pod to this node."""
    with Binds(sandbox.api) as binds:
        sandbox.api.create(manifests.node(name, labels={"marker": name}))
        sandbox.api.create(plain_pod(name, nodeSelector={"marker": name}))
        binds.time_of(name)
