"""Defines `berth shadow`, which compares Berth's decisions with a live scheduler's."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

import click

from scheduler.cli import options
from scheduler.cli.garbage_collection import loading_modules
from scheduler.cli.logs import (
    fatal_errors_as,
    include_plugin_loggers,
    log_loop_error,
    log_to_stderr,
)
from scheduler.model.formats import parse_duration
from scheduler.model.names import is_dns_label, is_subdomain

log = logging.getLogger(__name__)

_LOG_PERIOD: Final = 60


def _names(_: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    is_valid = is_dns_label if parameter.name == "namespace" else is_subdomain
    for name in names:
        if not is_valid(name):
            raise click.BadParameter(f"{name!r} is not the name of a {parameter.name}")
    return tuple(dict.fromkeys(names))


def _seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if seconds <= 0:
        raise click.BadParameter(f"{text!r} is not above zero")
    return seconds


@click.command()
@options.config_option(
    help="The configuration to try. Each pod gets the profile that has its scheduler's name, or "
    "else the first profile. Without it, the default profile is used."
)
@click.option(
    "--scheduler",
    multiple=True,
    default=["default-scheduler"],
    show_default=True,
    metavar="NAME",
    callback=_names,
    help="The scheduler to compare with. It can be repeated.",
)
@click.option(
    "-n",
    "--namespace",
    multiple=True,
    metavar="NAME",
    callback=_names,
    help="Compare only this namespace's pods. It can be repeated. By default, all are compared.",
)
@click.option(
    "--duration",
    metavar="TIME",
    callback=_seconds,
    help="Stop this long after reading the cluster, such as 90s or 10m. "
    "Without it, run until Ctrl-C or SIGTERM.",
)
@options.output_option
@click.option(
    "--listen",
    metavar="HOST:PORT",
    callback=options.address_of,
    help="Where to serve /metrics, /healthz, /livez and /readyz. Off unless given.",
)
@options.kubeconfig_option
@options.context_option
@options.log_format_option
@options.log_level_option
def shadow(
    config_file: Path | None,
    scheduler: tuple[str, ...],
    namespace: tuple[str, ...],
    duration: float | None,
    output: str,
    listen: tuple[str, int] | None,
    kubeconfig: Path | None,
    context: str | None,
    log_format: str,
    log_level: str,
) -> None:
    """Compare Berth's decisions with those of a live scheduler.

    The shadow makes its own decision for each of that scheduler's pods, and prints a report of the
    differences when it stops. It only reads the cluster. The exit code is 0 whether or not pods
    differ, and 1 if no pod was compared or the shadow failed.

    \b
    Examples:
      berth shadow --duration 10m
      berth shadow --scheduler berth --config new-rule.yaml

    \b
    Fields of the JSON report:
      schedulers   The scheduler names that were compared.
      compared     The number of pods that were compared.
      agreed       How many of those pods agree.
      sampled      How many are explained by the scheduler's sampling of nodes.
      skipped      The pods that were not compared, by reason: behind (the
                   shadow lagged), gap (a watch was broken), or pinned (volumes
                   or devices had fixed the node).
      differences  The first 10,000 pods that differ. Each has its namespace,
                   name, workload, cause, plugin and message, the real node,
                   and Berth's choice as berthNode. The field lead gives each
                   plugin's weighted score for Berth's node minus its weighted
                   score for the real node.
      omitted      How many more pods differ.
      groups       The number of pods for each namespace, workload, cause and
                   plugin, with the name of one pod as an example.
      errors       The distinct errors that were logged. This list should be
                   empty before you roll a change out.
    """
    with loading_modules():
        import asyncio

        import kubernetes_asyncio  # noqa: F401 - too slow to load in the event loop
        import msgspec
        import uvloop
        from rich.console import Console

        from scheduler import config
        from scheduler.server.listener import Address
        from scheduler.shadow import screen
        from scheduler.shadow.session import Session

    with _status_line(is_live=sys.stderr.isatty() and log_format == "text") as show:
        log_to_stderr(log_format, log_level)  # inside the block, logs go above the status line
        with fatal_errors_as(log_format):
            configuration = config.load(config_file)
            include_plugin_loggers(configuration.settings)
            for note in configuration.notes:
                log.warning("%s", note)
            session = Session(
                configuration.settings,
                scheduler,
                namespace,
                kubeconfig or configuration.kubeconfig,
                context,
                configuration.qps,
                configuration.burst,
                Address(*listen) if listen else None,
                duration,
                lambda report: show(screen.summary(report)),
            )
            with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
                runner.get_loop().set_exception_handler(log_loop_error)
                report = runner.run(session.run())
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(report.as_json())))
    else:
        Console(highlight=False, markup=False, emoji=False).print(*screen.render(report), sep="\n")
    if not report.compared:  # a misspelt scheduler name must not look like agreement
        raise SystemExit(1)


@contextmanager
def _status_line(*, is_live: bool) -> Iterator[Callable[[str], None]]:
    """Yields a function that shows a status, in place on a terminal or each minute in the log."""
    from rich.console import Console
    from rich.live import Live

    logged_at = time.monotonic()

    def log_at_times(text: str) -> None:
        nonlocal logged_at
        if time.monotonic() - logged_at >= _LOG_PERIOD:
            logged_at = time.monotonic()
            log.info("%s", text)

    if not is_live:
        yield log_at_times
        return
    console = Console(stderr=True, highlight=False, markup=False, emoji=False)
    with Live("Reading the cluster.", console=console, auto_refresh=False, transient=True) as live:
        yield lambda text: live.update(f"{text} Ctrl-C ends with a report.", refresh=True)
