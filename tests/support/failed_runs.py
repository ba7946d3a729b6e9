"""A pytest plugin that keeps the logs of a run that fails, in a folder of its own in `test-logs`.

The folder gets pytest's output, and for each failed test the logs of the programs in its sandboxes.
"""

import os
import re
import shutil
import time
import zlib
from pathlib import Path

import pytest

from scheduler.sandbox import Sandbox

_FOLDER = pytest.StashKey[Path]()
_OUTPUT = pytest.StashKey[list[str]]()
_STARTED = pytest.StashKey[float]()
_FAILED = pytest.StashKey[bool]()

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_UNFINISHED = (
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.INTERRUPTED,
    pytest.ExitCode.INTERNAL_ERROR,
)


@pytest.hookimpl(trylast=True)  # after the terminal's
def pytest_configure(config):
    if hasattr(config, "workerinput"):
        config.stash[_FOLDER] = Path(config.workerinput["logs"])
        return
    run = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    config.stash[_FOLDER] = config.rootpath / "test-logs" / run
    output = config.stash[_OUTPUT] = []
    terminal = config.get_terminal_writer()
    write = terminal.write

    def write_and_keep(text, **options):
        output.append(text)
        write(text, **options)

    terminal.write = write_and_keep


def pytest_configure_node(node):
    node.workerinput["logs"] = str(node.config.stash[_FOLDER])


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    item.stash[_STARTED] = time.time()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (logs := _logs_of(item)):
        folder = item.config.stash[_FOLDER] / _file_name(item.nodeid)
        for log in logs:
            (folder / log.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(log, folder / log.parent.name)
        report.sections.append(("The logs of its programs", str(folder)))
    return report


def pytest_sessionfinish(session, exitstatus):
    session.config.stash[_FAILED] = exitstatus in _UNFINISHED


def pytest_unconfigure(config):
    if _OUTPUT in config.stash and config.stash.get(_FAILED, False):
        folder = config.stash[_FOLDER]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "pytest.log").write_text(_COLOUR.sub("", "".join(config.stash[_OUTPUT])))
        print(f"The logs of this run are in {folder}")


def _logs_of(item):
    """The logs of the programs that still run, or that wrote something during the test."""
    fixtures = (getattr(item, "funcargs", None) or {}).values()
    sandboxes = {each for each in fixtures if isinstance(each, Sandbox)}
    return [
        process.log
        for sandbox in sandboxes
        for process in sandbox.processes
        if process.log.exists()  # the teardown of the last test ends its sandbox
        and (process.exit_code is None or process.log.stat().st_mtime >= item.stash[_STARTED])
    ]


def _file_name(test_id):
    words = re.sub(r"[^\w.-]+", "-", test_id, flags=re.ASCII).strip("-")
    return f"{words[:150]}-{zlib.crc32(test_id.encode()):08x}"
