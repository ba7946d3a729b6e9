"""Defines `berth run`, which runs the scheduler."""

from pathlib import Path

import click

from scheduler.cli.garbage_collection import loading_modules
from scheduler.cli.logs import fatal_errors_as, include_plugin_loggers, log_to_stderr
from scheduler.cli.options import (
    address_of,
    config_option,
    context_option,
    kubeconfig_option,
    log_format_option,
    log_level_option,
)


@click.command()
@config_option(
    help="A KubeSchedulerConfiguration v1, Helm values or a saved ConfigMap. "
    "Without it, the default profile runs under the name `berth`."
)
@kubeconfig_option
@context_option
@click.option(
    "--listen",
    default="127.0.0.1:10251",
    show_default=True,
    metavar="HOST:PORT",
    callback=address_of,
    help="Where to serve /metrics, /healthz, /livez and /readyz. In a pod, use :10251.",
)
@click.option(
    "--debug-listen",
    metavar="HOST:PORT",
    callback=address_of,
    help="Where to serve the web page and the debug API, which have no authentication. "
    "Use a loopback address. Off unless given.",
)
@log_format_option
@log_level_option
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

    On SIGTERM or Ctrl-C, Berth finishes the bindings in flight, releases its Leases and exits
    within 25 seconds. A second signal ends it at once. If the API server is unreachable at the
    start, Berth exits, unless leader election is on: then it waits.

    /healthz and /livez fail only when the scheduling loop is stuck. /readyz succeeds once Berth has
    read the cluster, on a standby too, and fails when Berth begins to stop.

    \b
    Exit codes:
      0  Berth was stopped by a signal.
      1  Berth could not start, lost its Lease, or was stuck. The log says why.
      2  A flag is wrong.
    """
    with loading_modules():
        import kubernetes_asyncio  # noqa: F401 - too slow to load in the event loop
        import uvloop

        from scheduler import config
        from scheduler.cli.daemon import Daemon
        from scheduler.server.listener import Address

    log_to_stderr(log_format, log_level)
    with fatal_errors_as(log_format):
        configuration = config.load(config_file)
        include_plugin_loggers(configuration.settings)
        daemon = Daemon(
            configuration,
            kubeconfig,
            Address(*listen),
            Address(*debug_listen) if debug_listen else None,
            context,
        )
        uvloop.run(daemon.run_until_signalled())
