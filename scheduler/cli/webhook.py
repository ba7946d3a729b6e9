"""Defines `berth webhook`, which runs the admission webhook."""

from functools import partial
from pathlib import Path

import click

from scheduler.cli.logs import log_to_stderr
from scheduler.cli.options import address_of, log_format_option, log_level_option


@click.command()
@click.option(
    "--certificates",
    type=Path,
    required=True,
    metavar="FOLDER",
    help="Holds tls.crt and tls.key, which are read again when they change.",
)
@click.option(
    "--scheduler",
    "schedulers",
    multiple=True,
    default=["berth"],
    show_default=True,
    metavar="NAME",
    help="A scheduler name, which is served at /schedulers/NAME. May be repeated.",
)
@click.option(
    "--listen",
    default="127.0.0.1:10250",
    show_default=True,
    metavar="HOST:PORT",
    callback=address_of,
    help="Where to serve HTTPS.",
)
@click.option(
    "--while-ready",
    default="127.0.0.1:10251",
    show_default=True,
    metavar="HOST:PORT",
    callback=address_of,
    help="The scheduler's --listen. The webhook listens only while that is ready.",
)
@click.option(
    "--own-namespace",
    default="berth-system",
    show_default=True,
    metavar="NAME",
    help="Berth's namespace, whose pods are left alone, as are those of kube-system.",
)
@log_format_option
@log_level_option
def webhook(
    certificates: Path,
    schedulers: tuple[str, ...],
    listen: tuple[str, int],
    while_ready: tuple[str, int],
    own_namespace: str,
    log_format: str,
    log_level: str,
) -> None:
    """Give new pods Berth's name, as an admission webhook.

    The chart runs it beside each replica if webhook.enabled is set. It needs no credentials.
    """
    import uvloop

    from scheduler.server.certificate import ServingCertificate
    from scheduler.server.listener import Address
    from scheduler.server.sidecar import serve_until_signalled
    from scheduler.server.webhook import webhook_routes

    log_to_stderr(log_format, log_level)
    routes = partial(webhook_routes, schedulers, own_namespace)
    host, port = while_ready
    scheduler = Address(host or "127.0.0.1", port)
    certificate = ServingCertificate(certificates)
    uvloop.run(serve_until_signalled(routes, Address(*listen), certificate, scheduler))
