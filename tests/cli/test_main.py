"""What all commands share: help, Ctrl-C, and output that cannot be written."""

import os
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from scheduler.cli import main

PACKER = Path(__file__).parents[2] / "examples/packer.yaml"


@pytest.mark.parametrize("name", main.commands)
def test_every_command_and_every_flag_has_help(name):
    command = main.commands[name]
    assert CliRunner().invoke(main, [name, "-h"], prog_name="berth").output.startswith("Usage: ")
    assert [e.name for e in command.params if isinstance(e, click.Option) and not e.help] == []
    assert f"  {command.help.splitlines()[0]}\n" in CliRunner().invoke(main, ["-h"]).output


def test_ctrl_c_has_an_exit_code_of_its_own(monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("scheduler.config.load_all", interrupted)
    result = CliRunner().invoke(main, ["check", str(PACKER)])
    assert (result.exit_code, result.stderr.strip()) == (130, "Interrupted.")


def written_to(output, *args):
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-m", "scheduler", *args]
    result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, env=buffered, text=True)
    return result.returncode, result.stderr


def test_a_full_disk_is_one_line():
    with Path("/dev/full").open("w") as full:
        outcome = written_to(full, "check", PACKER)
    assert outcome == (1, "Error: cannot write the output: No space left on device\n")


def test_a_snapshot_into_a_closed_pipe_fails_quietly_and_is_not_called_saved(sandbox):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        assert written_to(pipe, "snapshot", "-", "--kubeconfig", sandbox.kubeconfig) == (1, "")
