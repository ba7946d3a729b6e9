"""The flags that several commands share."""

import re
from functools import partial
from pathlib import Path

import click

from scheduler.model.names import is_dns_label, is_host

config_option = partial(click.option, "--config", "config_file", type=Path, metavar="FILE")
"""Each command calls this with its own `help`."""
kubeconfig_option = click.option(
    "--kubeconfig",
    type=Path,
    metavar="FILE",
    help="The cluster and the credentials. Without it: $KUBECONFIG, the pod's service account, "
    "or ~/.kube/config.",
)
context_option = click.option(
    "--context", metavar="NAME", help="A context of the kubeconfig. Without it, the current one."
)
output_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json"]),
    default="table",
    show_default=True,
    help="A table is for people, and cuts long lists short. JSON has everything.",
)
log_format_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="The log goes to standard error. JSON has one object a line.",
)
log_level_option = click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    show_default=True,
    help="At debug, every attempt is logged.",
)


def namespace_of(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name is not None and not is_dns_label(name):
        raise click.BadParameter(f"{name!r:.80} is not the name of a namespace")
    return name


def address_of(_: click.Context, __: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, colon, port = text.rpartition(":")
    name = host[1:-1] if re.fullmatch(r"\[.*:.*\]", host) else host
    is_port = re.fullmatch("[0-9]{1,5}", port) and int(port) < 2**16
    if not (colon and is_port and (not host or is_host(name))):
        raise click.BadParameter(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8080 or :8080")
    return name, int(port)
