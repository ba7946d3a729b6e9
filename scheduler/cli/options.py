"""The flags that several commands share."""

from functools import partial
from pathlib import Path

import click

config_option = partial(click.option, "--config", "config_file", type=Path, metavar="FILE")
"""Called with the command's own `help`."""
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
