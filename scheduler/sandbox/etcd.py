"""The sandbox's etcd, and the operations on it that bypass the API server.

It has no port. Its sockets are in the sandbox's folder, which only the owner can enter.
"""

import base64
import http.client
import json
import shutil
from contextlib import closing
from pathlib import Path
from typing import Any, Final

from scheduler.sandbox import transport
from scheduler.sandbox.binaries import find
from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.processes import Argv, Process, Supervisor

Snapshot = dict[str, dict[str, str]]
"""Every stored object's record, by key. Keys and values stay in etcd's base64."""

# etcd takes a socket's name only in the form host:port, and looks for it in the working directory.
_CLIENT_SOCKET: Final = "etcd-clients:0"
_PEER_SOCKET: Final = "etcd-peers:0"
_PEER_URL: Final = f"unix://{_PEER_SOCKET}"
CLIENT_URL: Final = f"unix://{_CLIENT_SOCKET}"
"""Where etcd is, for a program that runs in the sandbox's folder."""

_KEYS_PER_PAGE = 2048
_OPERATIONS_PER_TRANSACTION = 128  # etcd's limit


class _TooLargeError(SandboxError):
    """A request or its answer is over one of etcd's limits in bytes."""


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _is_ready(etcd: Process) -> bool:
    return "ready to serve client requests" in etcd.output()


_ALL_OBJECTS = {"key": _encode("/registry/"), "range_end": _encode("/registry0")}


class Etcd:
    def __init__(self, supervisor: Supervisor, binaries: Path) -> None:
        """Start etcd from this folder of programs, and return when it serves."""
        self._supervisor = supervisor
        self._binaries = binaries
        self._data = supervisor.directory / "etcd"
        self.process = self._launch()

    def connect(self) -> http.client.HTTPConnection:
        """A connection to etcd's JSON gateway."""
        return transport.UnixConnection(self._supervisor.directory / _CLIENT_SOCKET)

    def stop(self) -> None:
        """Kill it. The API server stays up, and its requests hang or fail."""
        self.process.kill()

    def start(self) -> None:
        """Start it again on the same data, unless it runs."""
        if self.process.exit_code is not None:
            self.process = self._launch()

    def back_up(self) -> Path:
        """Save the whole database, as `etcdctl snapshot save` does."""
        backup = self._supervisor.new_path("backup", ".db")
        self._control(f"--endpoints={CLIENT_URL}", "snapshot", "save", str(backup))
        return backup

    def restore(self, backup: Path) -> None:
        """Go back to a backup, revision and all. Stop the API server first, as on any cluster."""
        self.stop()
        shutil.rmtree(self._data)
        self._control("snapshot", "restore", str(backup.absolute()), *self._membership())
        self.start()

    def compact(self) -> None:
        """Drop all history. A running API server still serves watches from its own memory."""
        self._call("compaction", {"revision": self.advance(), "physical": True})

    def advance(self) -> int:
        """Move to a revision that no client of the API server has seen, and return it."""
        return int(self._call("put", {"key": _encode("/berth-sandbox")})["header"]["revision"])

    def snapshot(self, *, keys_only: bool = False) -> Snapshot:
        records: Snapshot = {}
        page: dict[str, Any] = {**_ALL_OBJECTS, "keys_only": keys_only, "limit": _KEYS_PER_PAGE}
        while True:
            try:
                answer = self._call("range", page)
            except _TooLargeError:
                if page["limit"] == 1:
                    raise
                page["limit"] //= 2
                continue
            records |= {record["key"]: record for record in answer.get("kvs", [])}
            if not answer.get("more"):
                return records
            page.setdefault("revision", answer["header"]["revision"])
            last_key = base64.b64decode(answer["kvs"][-1]["key"]).decode()
            page["key"] = _encode(last_key + "\0")

    def has_more_than(self, snapshot: Snapshot) -> bool:
        return not self.snapshot(keys_only=True).keys() <= snapshot.keys()

    def roll_back(self, snapshot: Snapshot) -> None:
        """Undo every write since the snapshot, by new writes, which watches report as usual."""
        current = self.snapshot(keys_only=True)
        operations = [{"request_delete_range": {"key": k}} for k in current if k not in snapshot]
        operations += [
            {"request_put": {"key": key, "value": record["value"]}}
            for key, record in snapshot.items()
            if current.get(key, {}).get("mod_revision") != record["mod_revision"]
        ]
        for start in range(0, len(operations), _OPERATIONS_PER_TRANSACTION):
            self._apply(operations[start : start + _OPERATIONS_PER_TRANSACTION])

    def _membership(self) -> list[str]:
        return [
            f"--data-dir={self._data}",
            f"--initial-advertise-peer-urls={_PEER_URL}",
            f"--initial-cluster=default={_PEER_URL}",
        ]

    def _launch(self) -> Process:
        for name in (_CLIENT_SOCKET, _PEER_SOCKET):  # a killed etcd leaves them behind
            (self._supervisor.directory / name).unlink(missing_ok=True)
        flags = [
            *self._membership(),
            f"--listen-client-urls={CLIENT_URL}",
            f"--advertise-client-urls={CLIENT_URL}",
            f"--listen-peer-urls={_PEER_URL}",
            f"--quota-backend-bytes={8 * 2**30}",
            "--heartbeat-interval=50",  # each beat costs CPU, even when etcd is idle
            "--election-timeout=250",  # a lone member still waits this long to elect itself
            "--unsafe-no-fsync",
        ]
        process = self._run("etcd", *flags)
        process.wait_ready(_is_ready)
        return process

    def _run(self, name: str, *args: str) -> Process:
        argv: Argv = [find(self._binaries, name), *args]
        return self._supervisor.run(name, argv, cwd=self._supervisor.directory)

    def _control(self, *args: str) -> None:
        etcdctl = self._run("etcdctl", *args)
        if etcdctl.wait(timeout=120):
            raise etcdctl.failure("failed")

    def _apply(self, operations: list[dict[str, dict[str, str]]]) -> None:
        try:
            self._call("txn", {"success": operations})
        except _TooLargeError:
            if not (half := len(operations) // 2):
                raise
            self._apply(operations[:half])
            self._apply(operations[half:])

    def _call(self, method: str, body: dict[str, Any]) -> Any:
        try:
            with closing(self.connect()) as connection:
                connection.request("POST", f"/v3/kv/{method}", json.dumps(body))
                response = connection.getresponse()
                answer = response.read()
        except transport.NO_ANSWER as error:
            raise self.process.failure(f"gave no answer ({error})") from None
        if response.status != 200:
            too_large = b"larger than max" in answer or b"too large" in answer
            refusal = f"etcd refused a {method}: {answer.decode(errors='replace')}"
            raise _TooLargeError(refusal) if too_large else SandboxError(refusal)
        return json.loads(answer)
