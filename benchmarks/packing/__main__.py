"""Measures how much of a cluster's GPUs each profile allocates, by the protocol of FGD.

FOLDER has Alibaba's openb trace, as in `data/csv` of hkust-adsl/kubernetes-scheduler-simulator.
The results do not depend on timing, so other work may run beside it.
"""

from itertools import product
from pathlib import Path

import click

from benchmarks.options import COUNT
from benchmarks.packing import results
from benchmarks.packing.run import PROFILES, SCENARIOS, measure
from scheduler.cli.garbage_collection import rarely_collecting


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--json",
    "file",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Gets each result. Runs that it has already are not repeated.",
)
@click.option("--scenario", "scenarios", multiple=True, type=click.Choice([*SCENARIOS]))
@click.option("--profile", "profiles", multiple=True, type=click.Choice([*PROFILES]))
@click.option("--first-seed", default=42, show_default=True)
@click.option("--seeds", default=10, show_default=True, type=COUNT)
def main(
    *,
    folder: Path,
    file: Path,
    scenarios: tuple[str, ...],
    profiles: tuple[str, ...],
    first_seed: int,
    seeds: int,
) -> None:
    wanted = range(first_seed, first_seed + seeds), scenarios or SCENARIOS, profiles or PROFILES
    for seed, scenario, profile in product(*wanted):
        if (scenario, profile, seed) not in {each.key for each in results.read(file)}:
            with rarely_collecting():
                results.add(file, result := measure(folder, scenario, profile, seed))
            click.echo(f"{scenario}, {profile}, seed {seed}: {result.seconds} s", err=True)
    click.echo(f"{results.table(results.read(file))}\n\n{results.CREDIT}")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.packing")
