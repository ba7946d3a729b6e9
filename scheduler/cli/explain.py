"""Defines `berth explain`, which says why a pod is pending or on its node."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from scheduler.cli import json_fields
from scheduler.cli.explaining.subjects import Subject
from scheduler.cli.help_sections import CommandWithSections
from scheduler.cli.logs import log_to_stderr
from scheduler.cli.options import (
    config_option,
    context_option,
    kubeconfig_option,
    namespace_of,
    output_option,
)

if TYPE_CHECKING:
    from scheduler.offline.diagnosis.answer import Answer


def _subject(_: click.Context, __: click.Parameter, words: tuple[str, ...]) -> Subject | None:
    """As with kubectl, a space may stand for the slash."""
    try:
        return Subject.parse("/".join(words)) if words else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command(
    cls=CommandWithSections,
    sections={
        "Exit codes": {
            "0": "There is an answer, whether or not the pod can run.",
            "1": "The pod was not found, or the cluster or a file could not be read.",
            "2": "A flag or an argument is wrong.",
        },
        "Fields of -o json": json_fields.OF_EXPLAIN,
    },
)
@click.argument("subject", nargs=-1, metavar="[POD | TYPE/NAME]", callback=_subject)
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    callback=namespace_of,
    help="The pod's namespace. The default is the namespace of the kubeconfig's context.",
)
@click.option(
    "-f",
    "--filename",
    "file",
    type=Path,
    metavar="FILE",
    help="Ask about a pod or workload that has not been created, from a file, a folder, or - for "
    "standard input. Its pods are added to those in the cluster, and any nodeName is ignored.",
)
@click.option(
    "--snapshot",
    type=Path,
    metavar="FILE",
    help="Read the cluster from a file that `berth snapshot` wrote. A snapshot holds no scheduler "
    "configuration, so pass yours with --config.",
)
@config_option(
    help="A KubeSchedulerConfiguration v1, whose plugins are run. The default is the configuration "
    "of the Helm release that serves the pod, without any plugins of your own.",
)
@click.option(
    "--call-extenders",
    is_flag=True,
    help="Send the pod, and the members of pending gangs, to the extenders in --config. Extenders "
    "are never asked to bind or preempt.",
)
@click.option(
    "--read-metrics",
    is_flag=True,
    help="For load-aware scheduling, query the metrics API or the Prometheus in --config. "
    "NodeMetric objects are read even without this flag.",
)
@kubeconfig_option
@context_option
@output_option
def explain(
    subject: Subject | None,
    namespace: str | None,
    file: Path | None,
    snapshot: Path | None,
    config_file: Path | None,
    call_extenders: bool,
    read_metrics: bool,
    kubeconfig: Path | None,
    context: str | None,
    output: str,
) -> None:
    """Say why a pod is pending, or why it is on its node.

    The command schedules the pod on a copy of the cluster in memory. It writes nothing, needs no
    running Berth, and works for any scheduler's pods.

    TYPE/NAME names a workload, as in kubectl. TYPE is job, deploy, sts, jobset, rayjob, podgroup
    or the like, or KIND.GROUP for any other owner of pods. The answer is about the first of the
    workload's pending pods that finds no node.

    \b
    Examples:
      berth explain web-0 -n shop
      berth explain job/train
      berth explain -f deployment.yaml -o json
    """
    if bool(subject) == bool(file):
        raise click.UsageError("name either a pod, or a file with -f")
    if call_extenders and not config_file:
        raise click.UsageError("--call-extenders needs --config: no URL is taken from the cluster")
    if snapshot and (read_metrics or kubeconfig or context):
        raise click.UsageError(
            "--snapshot cannot be used with --read-metrics, --kubeconfig or --context"
        )

    import asyncio
    from contextlib import AsyncExitStack

    from scheduler.cli.explaining.asking import Asker
    from scheduler.cli.explaining.reading import LiveCluster
    from scheduler.cli.explaining.saved import SavedCluster
    from scheduler.cli.explaining.source import Source
    from scheduler.cli.garbage_collection import rarely_collecting
    from scheduler.kube import connect
    from scheduler.offline.inputs.files import read_files

    log_to_stderr("text", "error")
    inputs = read_files([file]) if file else None

    async def ask() -> "Answer":
        async with AsyncExitStack() as stack:
            if snapshot:
                source: Source = SavedCluster(snapshot)
            else:
                connecting = connect(kubeconfig, context=context)
                source = LiveCluster(await stack.enter_async_context(connecting))
            asker = Asker(source, stack, config_file, call_extenders, read_metrics)
            where = namespace or source.own_namespace
            if subject:
                return await asker.about(where, subject)
            assert inputs is not None
            return await asker.about_file(where, inputs)

    # asyncio.run would delay Ctrl-C until the next await, and the search never awaits.
    with rarely_collecting(), asyncio.Runner() as runner:
        answer = runner.get_loop().run_until_complete(ask())
    show(answer, output)


def show(answer: "Answer", output: str) -> None:
    import msgspec
    from rich.console import Console

    from scheduler.offline.diagnosis.screen import render

    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(answer)))
    else:
        Console(highlight=False, markup=False, emoji=False).print(*render(answer), sep="\n")
