"""The flags that several commands share."""

from pathlib import Path

import click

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
