"""A pytest plugin that keeps the logs of a run that fails, in a folder of its own in `test-logs`.

The folder gets pytest's output, and for each failed test the logs of the programs in its sandboxes.
"""

import os
import re
import shutil
import time
import zlib
from pathlib import Path
from weakref import WeakSet

import pytest

from scheduler.sandbox import Process, Sandbox

_FOLDER = pytest.StashKey[Path]()
_OUTPUT = pytest.StashKey[list[str]]()
_ENDED = pytest.StashKey[WeakSet[Process]]()
"""The programs that ended in earlier tests. A file's time is too coarse to tell which those are."""
_FAILED = pytest.StashKey[bool]()

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_UNFINISHED = (
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.INTERRUPTED,
    pytest.ExitCode.INTERNAL_ERROR,
)


@pytest.hookimpl(trylast=True)  # after the terminal's
def pytest_configure(config):
    config.stash[_ENDED] = WeakSet()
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (logs := _logs_of(item)):
        folder = item.config.stash[_FOLDER] / _file_name(item.nodeid)
        for log in logs:
            (folder / log.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(log, folder / log.parent.name)
        report.sections.append(("The logs of its programs", str(folder)))
    if report.when == "teardown":
        ended = (each for each in _processes_of(item) if each.exit_code is not None)
        item.config.stash[_ENDED].update(ended)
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
    """The logs of the programs that ran during the test."""
    return [
        process.log
        for process in _processes_of(item)
        if process.log.exists()  # the teardown of the last test ends its sandbox
        and process not in item.config.stash[_ENDED]
    ]


def _processes_of(item):
    fixtures = (getattr(item, "funcargs", None) or {}).values()
    sandboxes = {each for each in fixtures if isinstance(each, Sandbox)}
    return [process for sandbox in sandboxes for process in sandbox.processes]


def _file_name(test_id):
    words = re.sub(r"[^\w.-]+", "-", test_id, flags=re.ASCII).strip("-")
    return f"{words[:150]}-{zlib.crc32(test_id.encode()):08x}"
