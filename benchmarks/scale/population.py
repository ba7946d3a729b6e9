"""Fills a sandbox far faster than its API server could.

One node and one pod are created as usual. The rest are copies of their records in etcd, with
names of the same length put in, which leaves the protobuf valid.
"""

import base64
import itertools
import json
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any, Final

from benchmarks.scale import objects
from scheduler.model.errors import BerthError
from scheduler.sandbox import Sandbox, manifests

Record = tuple[bytes, bytes]
"""A key of etcd and its value."""

_REPLICAS: Final = 30
_NAMESPACES: Final = 100
_PER_TRANSACTION: Final = 128


class Population:
    def __init__(self, sandbox: Sandbox, nodes: int, pods: int) -> None:
        self._sandbox = sandbox
        self._nodes = nodes
        self._etcd = sandbox.etcd.connect()
        api = sandbox.api
        api.create_all(manifests.namespace(f"team-{n:03}") for n in range(_NAMESPACES))
        self._node_uid = api.create(objects.node(*_node_names(0)))["metadata"]["uid"]
        pod = objects.running_pod(*self._pod_names(0))
        api.create(pod)
        stored = api.patch(f"{api.path(pod)}/status", {"status": pod["status"]})
        self._pod_uid = stored["metadata"]["uid"]
        self.pod_bytes = len(json.dumps(stored, separators=(",", ":")))
        with closing(self._etcd):
            self._first_node = self._read(f"/registry/minions/{_node_names(0)[0]}")
            self._first_pod = self._read(f"/registry/pods/team-000/{pod['metadata']['name']}")
        if not pods:
            api.delete(api.path(pod))
        self.write(map(self.node, range(1, nodes)))
        self.write(map(self.pod, range(1, pods)))
        self.wait_until_served()

    def node(self, number: int, later: int = 0) -> Record:
        """With `later`, as it is after a heartbeat so many seconds on."""
        names = dict(zip(_node_names(0), _node_names(number), strict=True))
        return _copy(self._first_node, names | {self._node_uid: _uid(1, number)}, later)

    def pod(self, number: int, later: int = 0) -> Record:
        """With `later`, as it is after a status update so many seconds on."""
        names = dict(zip(self._pod_names(0), self._pod_names(number), strict=True))
        return _copy(self._first_pod, names | {self._pod_uid: _uid(2, number)}, later)

    def write(self, records: Iterable[Record]) -> None:
        puts = ({"request_put": {"key": _text(k), "value": _text(v)}} for k, v in records)
        while batch := list(itertools.islice(puts, _PER_TRANSACTION)):
            self._call("txn", {"success": batch})

    def wait_until_served(self) -> None:
        """Returns when the API server's caches have caught up with etcd."""
        self._etcd.close()
        api = self._sandbox.api
        markers = manifests.node("marker", pods=0), manifests.pod("marker", scheduler_name="none")
        for marker in markers:
            path = api.path(api.create(marker)).rpartition("/")[0]
            while not api.list(path, fieldSelector="metadata.name=marker", resourceVersion=0):
                time.sleep(0.2)
            api.delete(api.path(marker))

    def _pod_names(self, number: int) -> tuple[str, str, str, str]:
        app = number // _REPLICAS
        node_name, _ = _node_names(number % self._nodes)
        return f"replica-{number:07}", f"team-{app % _NAMESPACES:03}", f"app-{app:06}", node_name

    def _read(self, key: str) -> Record:
        (found,) = self._call("range", {"key": _text(key.encode())})["kvs"]
        return key.encode(), base64.b64decode(found["value"])

    def _call(self, method: str, body: object) -> Any:
        self._etcd.request("POST", f"/v3/kv/{method}", json.dumps(body))
        response = self._etcd.getresponse()
        answer = response.read()
        if response.status != 200:
            raise BerthError(f"etcd refused a {method}: {answer.decode(errors='replace')}")
        return json.loads(answer)


def _node_names(number: int) -> tuple[str, str]:
    return f"node-{number:06}", f"zone-{number % 3}"


def _uid(kind: int, number: int) -> str:
    return f"{kind:08}-0000-4000-8000-{number:012}"


def _copy(record: Record, names: Mapping[str, str], later: int) -> Record:
    key, value = record
    for old, new in names.items():
        key, value = (each.replace(old.encode(), new.encode()) for each in (key, value))
    if later:
        value = value.replace(_varint(objects.LAST_REPORT), _varint(objects.LAST_REPORT + later))
    return key, value


def _varint(seconds: int) -> bytes:
    """Protobuf's form of a time of this century."""
    return bytes(seconds >> shift & 0x7F | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7))


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
