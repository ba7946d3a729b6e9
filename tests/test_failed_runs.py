"""A run that fails leaves its logs, and says where."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

from scheduler.sandbox import Sandbox


class WithoutControlPlane(Sandbox):
    def _start(self):
        self.api = open("/dev/null")


@pytest.fixture(scope="session")
def sandbox():
    with WithoutControlPlane() as sandbox:
        yield sandbox


def test_that_passes(sandbox):
    sandbox.run("earlier", ["echo", "all is well"]).wait()


def test_that_fails(sandbox):
    sandbox.run("culprit", ["echo", "its last words"]).wait()
    assert False, "the reason"
"""


def run(folder, *args):
    (folder / "test_it.py").write_text(TESTS)
    env = os.environ | {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    argv = [sys.executable, "-m", "pytest", "-pxdist.plugin", "-ptests.support.failed_runs", *args]
    return subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("workers", ["0", "1"])
def test_the_output_is_kept_with_the_logs_of_the_failed_test(tmp_path, workers):
    result = run(tmp_path, "-n", workers)

    (folder,) = (tmp_path / "test-logs").iterdir()
    assert result.stdout.endswith(f"The logs of this run are in {folder}\n")
    output = (folder / "pytest.log").read_text()
    assert "AssertionError: the reason" in output
    assert "1 failed, 1 passed" in output
    (log,) = folder.glob("*/*/*.log")
    assert log.read_text() == "its last words\n"
    assert str(log.parents[1]) in output


def test_a_run_that_passes_leaves_nothing(tmp_path):
    assert run(tmp_path, "-k", "passes").returncode == 0
    assert not (tmp_path / "test-logs").exists()
