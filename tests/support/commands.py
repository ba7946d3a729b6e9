"""Running `berth` inside the test's own process."""

import logging
from unittest import mock

from click.testing import CliRunner

from scheduler.cli import main


def berth(*args, stdin=None, env=None):
    # A command sets up logging for its whole process, which would outlast the test.
    with (
        mock.patch.object(logging, "basicConfig"),
        mock.patch.object(logging, "captureWarnings"),
        mock.patch.object(logging.getLogger("scheduler"), "setLevel"),
    ):
        return CliRunner(env=env).invoke(main, list(map(str, args)), stdin, catch_exceptions=False)
