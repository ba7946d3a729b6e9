"""The `berth` command. Each subcommand imports what it needs when it runs, so help is quick."""

import errno
import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from scheduler.cli.check import check
from scheduler.cli.demo import demo
from scheduler.cli.explain import explain
from scheduler.cli.hand_back import hand_back
from scheduler.cli.run import run
from scheduler.cli.shadow import shadow
from scheduler.cli.simulate import simulate
from scheduler.cli.snapshot import snapshot
from scheduler.cli.webhook import webhook
from scheduler.model.errors import BerthError


class _Berth(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BerthError as error:
            raise click.ClickException(str(error)) from error
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(128 + signal.SIGINT)  # click would exit with 1, which means bad input
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            # Python flushes standard output once more as it ends, and would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            target = error.filename or "the output"
            raise click.ClickException(f"cannot write {target}: {error.strerror}") from error


@click.group(
    cls=_Berth,
    commands=[run, check, demo, explain, shadow, simulate, snapshot, webhook, hand_back],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Begin with `berth demo`. `berth COMMAND --help` says more about each command.",
)
@click.version_option(package_name="berth-scheduler", prog_name="berth")
def main() -> None:
    """A secondary scheduler for Kubernetes, with plugins in Python."""
    # A container's user may have no passwd entry, and libraries look for its home when imported.
    try:
        Path.home()
    except RuntimeError:
        os.environ["HOME"] = "/"
