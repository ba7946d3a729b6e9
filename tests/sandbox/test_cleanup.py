"""However its owner ends, a sandbox leaves no process and no file."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from scheduler.sandbox import Sandbox, SandboxError
from tests.support.waiting import wait_until

OWNER = """
import sys
from scheduler.sandbox import Sandbox

with Sandbox() as sandbox:
    parent = sandbox.run("parent", ["sh", "-c", "sleep 600 & echo forked; wait"])
    parent.wait_ready(lambda process: process.output())
    print("ready", flush=True)
    assert sys.stdin.readline() == "pass\\n"
"""


@pytest.fixture
def owner(sandbox, tmp_path):
    """A process that opens a sandbox in `tmp_path`. `sandbox` has installed the programs."""
    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        yield process
        process.kill()


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_nothing_left(processes, folder):
    wait_until(lambda: not any(map(alive, processes)), "every process to end")
    wait_until(lambda: not any(folder.iterdir()), "every file to go")


ENDINGS = {
    "a failed assertion": lambda owner: owner.communicate("fail\n"),
    "Ctrl-C": lambda owner: os.killpg(owner.pid, signal.SIGINT),
    "SIGTERM": lambda owner: owner.terminate(),
    "kill -9": lambda owner: owner.kill(),
}


@pytest.mark.parametrize("end", ENDINGS.values(), ids=ENDINGS)
def test_nothing_is_left_after(end, owner, tmp_path):
    assert owner.stdout.readline() == "ready\n"
    wait_until(
        lambda: "sleep" in {process.name() for process in descendants(owner.pid)},
        "the shell's child to become sleep",
    )
    processes = descendants(owner.pid)
    assert {"etcd", "kube-apiserver", "sleep"} <= {process.name() for process in processes}
    assert any(tmp_path.iterdir())

    end(owner)

    assert owner.wait(30) != 0
    assert_nothing_left(processes, tmp_path)


def test_nothing_is_left_after_ctrl_c_during_the_start(owner, tmp_path):
    wait_until(lambda: any(tmp_path.glob("*/*kube-apiserver.log")), "the API server's launch")
    processes = descendants(owner.pid)
    os.killpg(owner.pid, signal.SIGINT)
    assert owner.wait(30) != 0
    assert_nothing_left(processes, tmp_path)


def test_a_failed_start_says_why_and_leaves_nothing(sandbox, tmp_path, monkeypatch):
    programs, temporary = tmp_path / "bin", tmp_path / "tmp"
    programs.mkdir()
    temporary.mkdir()
    (programs / "etcd").symlink_to(sandbox.binary("etcd"))
    (programs / "kube-apiserver").write_text("#!/bin/sh\necho no such flag; exit 3\n")
    (programs / "kube-apiserver").chmod(0o755)
    monkeypatch.setenv("BERTH_SANDBOX_BIN", str(programs))
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    before = set(descendants(os.getpid()))

    with pytest.raises(SandboxError, match=r"kube-apiserver exited with code 3 .*no such flag"):
        Sandbox().__enter__()

    assert set(descendants(os.getpid())) <= before
    assert not any(temporary.iterdir())


def test_a_child_outlives_the_thread_that_started_it(cluster):
    with ThreadPoolExecutor(1) as pool:
        child = pool.submit(cluster.run, "sleep", ["sleep", "600"]).result()
    assert child.stop() == -signal.SIGTERM


def test_a_server_moves_on_when_a_stranger_takes_its_port(cluster, monkeypatch):
    with socket.socket() as stranger:
        ports = [cluster._supervisor.ports.claim() for _ in range(2)]
        stranger.bind(("127.0.0.1", ports[0]))
        stranger.listen()
        monkeypatch.setattr(cluster._supervisor.ports, "claim", iter(ports).__next__)

        assert cluster.kube_scheduler().url == f"https://127.0.0.1:{ports[1]}"
