"""Defines `berth snapshot`, which saves a cluster's objects in a file."""

import sys
from collections import Counter
from pathlib import Path

import click

from scheduler.cli.help_sections import CommandWithSections
from scheduler.cli.options import config_option, context_option, kubeconfig_option


@click.command(
    cls=CommandWithSections,
    sections={
        "Exit codes": {
            "0": "The snapshot was saved. Notes on standard error name whatever it lacks.",
            "1": "Reading the cluster or the configuration failed, or writing FILE did.",
            "2": "A flag or an argument is wrong.",
        },
        "Fields of the file": {
            "kind, version": "BerthSnapshot, and 1. Later releases will read this version.",
            "takenAt": "When the snapshot was taken, in RFC 3339 form.",
            "notes": "What could not be saved, and which objects' data was left out.",
            "listed": "The kinds that were listed, each with any field selector.",
            "items": "The objects, one on each line.",
        },
    },
)
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@config_option(help="Also save the kinds that the plugins in this configuration watch.")
@click.option(
    "--all-data",
    is_flag=True,
    help="Save the data of every watched ConfigMap or other object, except Secrets. By default, "
    "data is saved only for an object that a plugin watches by name.",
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

    The command only reads from the cluster. FILE is readable by its owner alone, and - is standard
    output.

    The snapshot leaves out Secrets; containers' environment values, commands, arguments and
    probes; the parameters of storage and device drivers; the data of ConfigMaps; managedFields;
    and annotations that hold a copy of their object. It keeps names, labels, images, addresses,
    other annotations and the fields of custom resources, so review it before you share it.

    \b
    Examples:
      berth snapshot cluster.json
      berth snapshot cluster.json --config berth.yaml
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
        sys.stdout.buffer.flush()  # a failed write must raise before success is reported
    else:
        taken.save(file)
    for note in taken.notes:
        click.echo(f"Note: {note}", err=True)
    counts = Counter(each["kind"] for each in taken.items)
    nodes, pods = counts["Node"], counts["Pod"]
    others = counts.total() - nodes - pods
    click.echo(f"Saved nodes: {nodes:,}, pods: {pods:,}, other objects: {others:,}.", err=True)
