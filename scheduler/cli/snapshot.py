"""`berth snapshot`."""

import sys
from collections import Counter
from pathlib import Path

import click

from scheduler.cli.options import config_option, context_option, kubeconfig_option


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@config_option(help="Also save the kinds that this configuration's own plugins watch.")
@click.option(
    "--all-data",
    is_flag=True,
    help="Save the data of every watched ConfigMap, not only of those that a plugin names.",
)
@kubeconfig_option
@context_option
def snapshot(
    file: Path,
    config_file: Path | None,
    all_data: bool,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Save a cluster in FILE as JSON, for `berth simulate`.

    It only reads, and leaves out environment values, commands, Secrets and the data of ConfigMaps
    that no plugin names. With `-` as FILE it writes to standard output.
    """
    import asyncio

    from scheduler import config
    from scheduler.cli.live import read_cluster
    from scheduler.kube import connect
    from scheduler.offline.inputs.snapshot import Snapshot

    settings = config.load(config_file).settings

    async def read() -> Snapshot:
        async with connect(kubeconfig, context=context) as client:
            return await read_cluster(client, settings, all_data=all_data)

    taken = asyncio.run(read())
    if str(file) == "-":
        taken.write(sys.stdout.buffer)
        sys.stdout.buffer.flush()  # it is not saved until this has worked
    else:
        taken.save(file)
    for note in taken.notes:
        click.echo(f"Note: {note}", err=True)
    counts = Counter(each["kind"] for each in taken.items)
    nodes, pods = counts["Node"], counts["Pod"]
    others = counts.total() - nodes - pods
    click.echo(f"Saved nodes: {nodes:,}, pods: {pods:,}, other objects: {others:,}.", err=True)
