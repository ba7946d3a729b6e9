"""A small synchronous client on plain dicts.

It shares no code with the scheduler's own client, so that a test of one can trust the other.
"""

import builtins
import csv
import socket
import ssl
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, cast
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, ReadTimeoutError

from scheduler.model.errors import ApiError
from scheduler.model.formats import JSON, MERGE_PATCH

Object = dict[str, Any]

_PARALLEL_REQUESTS = 16
_LOAD = "/debug/api_priority_and_fairness/dump_priority_levels"
_TIMEOUT = 10.0  # seconds that a new kind's storage may take to start


class Watch:
    """An open watch: an iterator of `{"type": ..., "object": ...}`, and a context manager."""

    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response
        self._socket = cast(Any, response.connection).sock
        self._lines = iter(response)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._response.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Object:
        try:
            line = next(self._lines)
        except ReadTimeoutError:
            raise ApiError("the watch gave no event in time") from None
        except HTTPError:
            raise StopIteration from None
        event: Object = msgspec.json.decode(line)
        if event["type"] == "ERROR":
            raise ApiError(f"watch: {event['object']['message']}", event["object"]["code"])
        return event

    def interrupt(self) -> None:
        """End the iteration, from any thread."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS, which is in use


class Api:
    """Safe to share between threads. Keyword arguments become the query string."""

    def __init__(self, url: str, tls: ssl.SSLContext, token: str) -> None:
        self._url = url
        self._authorization = {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.PoolManager(maxsize=64, ssl_context=tls, timeout=60, retries=False)
        self._resources: dict[tuple[str, str], Object] = {}

    def get(self, path: str, **query: object) -> Object:
        return self.request("GET", path, **query)

    def list(self, path: str, **query: object) -> builtins.list[Object]:
        return self.get(path, **query)["items"] or []

    def create(self, obj: Object) -> Object:
        """Create an object. A CustomResourceDefinition is being served by the time this returns."""
        created = self.request("POST", self._collection(obj), obj)
        if obj["kind"] == "CustomResourceDefinition":
            self._wait_until_served(obj["spec"])
        return created

    def create_all(self, objects: Iterable[Object]) -> builtins.list[Object]:
        """Create objects in parallel, so in no set order. The results follow the input's."""
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            return list(pool.map(self.create, objects))

    def patch(self, path: str, body: object, content_type: str = MERGE_PATCH) -> Object:
        return self.request("PATCH", path, body, content_type)

    def delete(self, path: str, grace: int | None = 0) -> Object:
        """Delete an object or a collection. With `grace=None` a pod gets its own period."""
        return self.request("DELETE", path, {"gracePeriodSeconds": grace})

    def watch(self, path: str, timeout: float | None = 30, **query: object) -> Watch:
        """Open a watch, which raises after `timeout` seconds of silence."""
        target = _with_query(path, {"watch": True, **query})
        return Watch(self._send("GET", target, timeout=timeout, preload_content=False))

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = JSON,
        /,
        **query: object,
    ) -> Object:
        """Any other call that answers in JSON."""
        payload = None if body is None else msgspec.json.encode(body)
        response = self._send(method, _with_query(path, query), content_type, body=payload)
        return msgspec.json.decode(response.data, type=Object)

    def path(self, obj: Object) -> str:
        """The path of an object that has an apiVersion, a kind and a name."""
        return f"{self._collection(obj)}/{quote(obj['metadata']['name'], safe='')}"

    def requests_in_flight(self) -> int:
        """How many requests the server is working on, open watches and this one aside."""
        table = self._send("GET", _LOAD).data.decode()
        levels = csv.DictReader(table.splitlines(), skipinitialspace=True)
        counts = [row[key] for row in levels for key in ("WaitingRequests", "ExecutingRequests")]
        return sum(map(int, filter(str.isdecimal, counts))) - 1

    def close(self) -> None:
        """Drop idle connections and what discovery found. The client can still be used."""
        self._resources.clear()
        self._pool.clear()

    def _send(
        self, method: str, target: str, content_type: str = JSON, **options: Any
    ) -> urllib3.BaseHTTPResponse:
        headers = self._authorization | {"Content-Type": content_type}
        deadline = time.monotonic() + _TIMEOUT
        while True:
            try:
                response = self._pool.urlopen(
                    method, self._url + target, headers=headers, **options
                )
                if 200 <= response.status < 300:
                    return response
                refusal = _message(response.data)
            except HTTPError as error:
                raise ApiError(f"{method} {target}: no answer from {self._url}: {error}") from None
            starting = response.status == 429 and "initializing" in refusal
            if not starting or time.monotonic() > deadline:
                raise ApiError(f"{method} {target}: {response.status} {refusal}", response.status)
            time.sleep(0.05)

    def _collection(self, obj: Object) -> str:
        resource = self._resource(obj["apiVersion"], obj["kind"])
        root = _root(obj["apiVersion"])
        if not resource["namespaced"]:
            return f"{root}/{resource['name']}"
        namespace = obj["metadata"].get("namespace") or "default"
        return f"{root}/namespaces/{quote(namespace, safe='')}/{resource['name']}"

    def _resource(self, api_version: str, kind: str) -> Object:
        if (api_version, kind) not in self._resources:
            for resource in self.get(_root(api_version))["resources"]:
                if "/" not in resource["name"]:
                    self._resources[api_version, resource["kind"]] = resource
        try:
            return self._resources[api_version, kind]
        except KeyError:
            raise ApiError(f"the API server has no kind {kind} in {api_version}", 404) from None

    def _wait_until_served(self, spec: Object) -> None:
        deadline = time.monotonic() + _TIMEOUT
        pending = [f"{spec['group']}/{v['name']}" for v in spec["versions"] if v["served"]]
        while pending:
            try:
                resource = self._resource(pending[-1], spec["names"]["kind"])
                self.get(f"{_root(pending[-1])}/{resource['name']}", limit=1)
                pending.pop()
            except ApiError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.02)


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _with_query(path: str, query: dict[str, object]) -> str:
    if not query:
        return path
    words = {key: str(v).lower() if isinstance(v, bool) else v for key, v in query.items()}
    return f"{path}{'&' if '?' in path else '?'}{urlencode(words)}"


def _message(body: bytes) -> str:
    try:
        return str(msgspec.json.decode(body)["message"])
    except (msgspec.DecodeError, KeyError):
        return body.decode(errors="replace").strip()
