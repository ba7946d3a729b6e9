"""`berth explain`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scheduler.cli.logs import log_to_stderr
from scheduler.cli.options import config_option, context_option, kubeconfig_option, output_option
from scheduler.model.names import is_subdomain

if TYPE_CHECKING:
    from scheduler.offline.diagnosis.answer import Answer


def _name(_: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    name = re.sub(r"^(po|pods?)/", "", value) if parameter.name == "pod" else value
    if not is_subdomain(name):
        is_qualified = parameter.name == "pod" and "/" in name
        hint = "; give the pod's own name, and its namespace with -n" if is_qualified else ""
        raise click.BadParameter(f"{value!r} is not the name of a {parameter.name}{hint}")
    return name


@click.command()
@click.argument("pod", required=False, callback=_name)
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    callback=_name,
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
    pod: str | None,
    namespace: str | None,
    file: Path | None,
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
      berth explain -f deployment.yaml
    """
    if bool(pod) == bool(file):
        raise click.UsageError("name either a pod, or a file with -f")
    if call_extenders and not config_file:
        raise click.UsageError("--call-extenders needs --config: no URL is taken from the cluster")

    import asyncio
    from contextlib import AsyncExitStack

    from scheduler.cli.explaining.asking import Asker
    from scheduler.cli.garbage_collection import rarely_collecting
    from scheduler.kube import connect
    from scheduler.offline.inputs.files import read_files

    log_to_stderr("text", "error")
    inputs = read_files([file]) if file else None

    async def ask() -> "Answer":
        async with connect(kubeconfig, context=context) as client, AsyncExitStack() as stack:
            asker = Asker(client, stack, config_file, call_extenders, read_metrics)
            where = namespace or client.own_namespace
            if inputs:
                return await asker.about_file(where, inputs)
            return await asker.about_pod(where, pod or "")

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
