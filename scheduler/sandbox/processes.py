"""Child processes and a temporary folder that never outlive their owner."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.ports import Ports

Argv = Sequence[str | Path]

_START_TIMEOUT = 120.0
_PORT_ATTEMPTS = 5


class Process:
    """A running program. Leaving its `with` block stops it."""

    def __init__(self, name: str, popen: subprocess.Popen[bytes], log: Path) -> None:
        self.name = name
        self.pid = popen.pid
        self.log = log
        """The file that holds its standard output and error."""
        self.url = ""
        """Where it listens, if it is a server."""
        self._popen = popen

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def exit_code(self) -> int | None:
        """None while it runs; minus the signal's number if one ended it."""
        return self._popen.poll()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def send_signal(self, number: int) -> None:
        self._popen.send_signal(number)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """SIGSTOP it for the length of a `with` block, as a paused machine would."""
        self.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.send_signal(signal.SIGCONT)

    def wait(self, timeout: float | None = 30) -> int:
        """Wait for it to end by itself, and return its exit code."""
        try:
            return self._popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"still runs after {timeout:g} s") from None

    def stop(self, grace: float = 10) -> int:
        """Send SIGTERM, kill it after `grace` seconds, and return its exit code."""
        self._popen.terminate()
        self._popen.send_signal(signal.SIGCONT)  # a frozen process cannot act on SIGTERM
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(grace)
        return self.kill()

    def kill(self) -> int:
        self._popen.kill()
        return self._popen.wait()

    def wait_ready(self, is_ready: Callable[[Self], bool]) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not is_ready(self):
            if self.exit_code is not None:
                raise self.failure(f"exited with code {self.exit_code} before it was ready")
            if time.monotonic() > deadline:
                self.kill()
                raise self.failure(f"was not ready after {_START_TIMEOUT:g} s")
            time.sleep(0.05)

    def failure(self, what: str) -> SandboxError:
        """An error that quotes the end of the log, which goes away with the sandbox."""
        last_lines = [line for line in self.output().splitlines() if line.strip()][-5:]
        return SandboxError(f"{self.name} {what}: {' | '.join(last_lines) or 'it logged nothing'}")


class Supervisor:
    """Owns a temporary folder and every process started in it."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="berth-sandbox-"))
        self.ports = Ports()
        self.processes: list[Process] = []
        self._serials = itertools.count(1)
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("janitor.py"), self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def new_path(self, name: str, suffix: str) -> Path:
        """A path in the folder that has not been given out before."""
        return self.directory / f"{next(self._serials):03}-{Path(name).name}{suffix}"

    def run(
        self, name: str, argv: Argv, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> Process:
        log = self.new_path(name, ".log")
        with log.open("wb") as output:
            try:
                popen = subprocess.Popen(
                    argv,
                    cwd=cwd,
                    env={**os.environ, **(env or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    process_group=self._janitor.pid,
                )
            except OSError as error:
                raise SandboxError(f"cannot start {name}: {argv[0]}: {error.strerror}") from None
        process = Process(name, popen, log)
        self.processes.append(process)
        return process

    def serve(
        self, launch: Callable[[int], Process], is_ready: Callable[[Process], bool]
    ) -> Process:
        """Launch a server on a free port, and retry if another process took that port first."""
        attempts_left = _PORT_ATTEMPTS
        while True:
            process = launch(self.ports.claim())
            attempts_left -= 1
            try:
                process.wait_ready(is_ready)
            except SandboxError:
                if not attempts_left or "address already in use" not in process.output().lower():
                    raise
            else:
                return process

    def close(self) -> None:
        # Clients go before servers. The janitor goes last, to finish the job if this is cut short.
        for process in reversed(self.processes):
            process.kill()
        self.ports.release()
        shutil.rmtree(self.directory, ignore_errors=True)
        with suppress(ProcessLookupError):
            os.killpg(self._janitor.pid, signal.SIGKILL)  # the children's own children too
        self._janitor.communicate()
        shutil.rmtree(self.directory, ignore_errors=True)
