"""How much CPU it takes to plan one large gang with three levels of topology, in memory."""

import statistics
import time
from random import Random
from typing import Final, NamedTuple

import click

from benchmarks.options import COUNT
from scheduler.sandbox.api import Object
from scheduler.sdk import Cycle, Node, Plugin
from scheduler.sdk.testing import Cluster, node, pod

TARGET_SECONDS: Final = 1
GPU: Final = "nvidia.com/gpu"
NODES_IN: Final = {"zone": 2048, "block": 256, "rack": 16, "kubernetes.io/hostname": 1}
_BUSY: Final = 0.3


class Result(NamedTuple):
    seconds: float
    domains: dict[str, int]
    """How many domains of each level the gang took."""


class Stopwatch(Plugin):
    """Notes the CPU time when the first member reaches Reserve, which follows the whole plan."""

    planned_at = 0.0

    def reserve(self, cycle: Cycle, node: Node) -> None:
        self.planned_at = self.planned_at or time.process_time()


def measure(nodes: int, members: int, gpus: int, levels: str) -> Result:
    """Times from the last member's arrival. Nodes have 8 GPUs, and three in ten are taken."""
    random = Random(1)
    labels = {
        f"n{index}": {key: f"n{index // size}" for key, size in NODES_IN.items()}
        for index in range(nodes)
    }
    standing = [node(name, cpu=128, resources={GPU: 8}, labels=of) for name, of in labels.items()]
    busy = random.sample([*labels], int(nodes * _BUSY))
    standing += (pod(f"busy-{name}", resources={GPU: 8}, nodeName=name) for name in busy)
    *early, last = (_member(index, members, gpus, levels) for index in range(members))
    with Cluster(*standing, *early, plugins=[Stopwatch]) as cluster:
        cluster.advance(60)
        started = time.process_time()
        cluster.add(last)
        seconds = cluster.plugin(Stopwatch).planned_at - started
        places = [cluster.node_of(f"train-{index}") or "" for index in range(members)]
    if not all(places):
        raise click.ClickException("the gang did not start: give it more --nodes")
    keys = levels.split(",")
    return Result(seconds, {key: len({labels[name][key] for name in places}) for key in keys})


def _member(index: int, members: int, gpus: int, levels: str) -> Object:
    annotations = {
        "gang.scheduling.koordinator.sh/name": "train",
        "gang.scheduling.koordinator.sh/min-available": str(members),
        "scheduler.berth/gang-topology-preferred": levels,
    }
    return pod(f"train-{index}", cpu=8, resources={GPU: gpus}, annotations=annotations)


@click.command(context_settings={"show_default": True})
@click.option("--nodes", type=COUNT, default=5000, help="Nodes in the cluster.")
@click.option("--members", type=COUNT, default=1000, help="Pods in the gang.")
@click.option("--gpus", type=click.IntRange(1, 8), default=8, help="GPUs of each member.")
@click.option(
    "--levels",
    type=click.Choice(["zone,block,rack", "block,rack,kubernetes.io/hostname"]),
    default="zone,block,rack",
    help="The preferred levels.",
)
@click.option("--runs", type=COUNT, default=3, help="Runs, of which the median is shown.")
def main(nodes: int, members: int, gpus: int, levels: str, runs: int) -> None:
    """Time the plan of one gang, and count the domains that it takes."""
    results = [measure(nodes, members, gpus, levels) for _ in range(runs)]
    taken = ", ".join(f"{count} of {key}" for key, count in results[0].domains.items())
    click.echo(
        f"{members:,} members on {nodes:,} nodes: "
        f"{statistics.median(each.seconds for each in results):.2f} s of CPU "
        f"(target {TARGET_SECONDS}); domains: {taken}"
    )


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.topology")
