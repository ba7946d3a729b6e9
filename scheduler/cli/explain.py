"""`berth explain`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from scheduler.cli.explaining.subjects import Subject
from scheduler.cli.logs import log_to_stderr
from scheduler.cli.options import config_option, context_option, kubeconfig_option, output_option
from scheduler.model.names import is_subdomain

if TYPE_CHECKING:
    from scheduler.offline.diagnosis.answer import Answer


def _namespace(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value is not None and not is_subdomain(value):
        raise click.BadParameter(f"{value!r} is not the name of a namespace")
    return value


def _subject(_: click.Context, __: click.Parameter, words: tuple[str, ...]) -> Subject | None:
    """As with kubectl, a space may stand for the slash."""
    try:
        return Subject.parse("/".join(words)) if words else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.argument("subject", nargs=-1, metavar="[POD | TYPE/NAME]", callback=_subject)
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    callback=_namespace,
    help="The pod's namespace. Without it, the context's.",
)
@click.option(
    "-f",
    "--filename",
    "file",
    type=Path,
    metavar="FILE",
    help="Ask about a pod or workload that has not been created. - is standard input.",
)
@click.option(
    "--snapshot",
    type=Path,
    metavar="FILE",
    help="Read the cluster from a file of `berth snapshot`, and not from its API server.",
)
@config_option(
    help="A KubeSchedulerConfiguration v1, whose plugins are run. Without it, that of the Helm "
    "release in the cluster, less any plugins of your own.",
)
@click.option(
    "--call-extenders",
    is_flag=True,
    help="Send the pod to the extenders in --config. They are never asked to bind or preempt.",
)
@click.option(
    "--read-metrics",
    is_flag=True,
    help="For load-aware placement, read the metrics API or the Prometheus in --config.",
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

    It works for any scheduler's pods, needs no running Berth, and only reads.

    \b
    Examples:
      berth explain web-0 -n shop
      berth explain job/train
      berth explain -f deployment.yaml
    """
    if bool(subject) == bool(file):
        raise click.UsageError("name either a pod, or a file with -f")
    if call_extenders and not config_file:
        raise click.UsageError("--call-extenders needs --config: no URL is taken from the cluster")
    if snapshot and (read_metrics or kubeconfig or context):
        raise click.UsageError("--snapshot goes with none of the flags for a live cluster")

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

    # asyncio.run would put Ctrl-C off until the next await, and the search for an answer has none.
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
