"""`berth run`."""

import logging
import re
from pathlib import Path

import click

from scheduler.cli.garbage_collection import rarely_collecting
from scheduler.cli.logs import log_to_stderr
from scheduler.cli.options import config_option, context_option, kubeconfig_option
from scheduler.model.errors import BerthError
from scheduler.model.names import is_host

log = logging.getLogger(__name__)


def _address(_: click.Context, __: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, colon, port = text.rpartition(":")
    name = host[1:-1] if re.fullmatch(r"\[.*:.*\]", host) else host
    is_port = re.fullmatch("[0-9]{1,5}", port) and int(port) < 2**16
    if not (colon and is_port and (not host or is_host(name))):
        raise click.BadParameter(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8080 or :8080")
    return name, int(port)


@click.command()
@config_option(
    help="A KubeSchedulerConfiguration v1. Without one, the default profile runs as `berth`."
)
@kubeconfig_option
@context_option
@click.option(
    "--listen",
    default="127.0.0.1:10251",
    show_default=True,
    metavar="HOST:PORT",
    callback=_address,
    help="Where to serve /metrics, /healthz, /livez and /readyz.",
)
@click.option(
    "--debug-listen",
    metavar="HOST:PORT",
    callback=_address,
    help="Where to serve the web page and the debug API, which have no authentication. "
    "Off unless given.",
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="The log goes to standard error. JSON has one object a line.",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    show_default=True,
    help="At debug, every attempt is logged.",
)
def run(
    config_file: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    listen: tuple[str, int],
    debug_listen: tuple[str, int] | None,
    log_format: str,
    log_level: str,
) -> None:
    """Schedule the pods that ask for Berth, until stopped.

    A pod asks with `schedulerName: berth` in its spec, or with the name of a profile in --config.
    """
    with rarely_collecting():
        import uvloop

        from scheduler import config
        from scheduler.cli.daemon import Daemon
        from scheduler.server.listener import Address

    log_to_stderr(log_format, log_level)
    try:
        daemon = Daemon(
            config.load(config_file),
            kubeconfig,
            Address(*listen),
            Address(*debug_listen) if debug_listen else None,
            context,
        )
        uvloop.run(daemon.run_until_signalled())
    except BerthError as error:
        if log_format == "text":
            raise
        log.error("%s", error)  # a collector of JSON must not miss the line that matters most
        raise SystemExit(1) from None
