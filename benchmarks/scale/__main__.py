"""The command `python -m benchmarks.scale`, which groups the benchmarks of large clusters."""

import click

from benchmarks.scale.churn import churn
from benchmarks.scale.growth import growth
from benchmarks.scale.largest import largest
from benchmarks.scale.latency import latency
from benchmarks.scale.updates import updates


@click.group(
    commands=[largest, latency, growth, updates, churn], context_settings={"show_default": True}
)
def main() -> None:
    """Measure Berth on large clusters. Run each command on an otherwise idle machine."""


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.scale")
