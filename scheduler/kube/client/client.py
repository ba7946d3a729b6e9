"""The API client. Every request has a deadline, and every failure is a one-line `ApiError`."""

import asyncio
import math
import os
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path

import aiohttp
import msgspec

from scheduler.kube.auth.credentials import Credentials
from scheduler.kube.auth.sources import ServiceAccountSource, find_source
from scheduler.kube.client.failures import refused
from scheduler.kube.client.http import (
    NO_ANSWER,
    Body,
    LongReplyError,
    escaped,
    read_all,
    why_unanswered,
)
from scheduler.kube.client.transport import (
    Transport,
    open_transport,
    read_only_session,
    whole_lines,
)
from scheduler.kube.leader.fence import Fence
from scheduler.kube.loop_thread import LoopThread
from scheduler.model.errors import ApiError
from scheduler.model.formats import JSON

READS = ("GET", "HEAD", "OPTIONS")
METHODS = (*READS, "POST", "PUT", "PATCH", "DELETE")
REQUEST_TIMEOUT = 30.0
LIST_TIMEOUT = 65.0
"""Longer than the server's own limit of 60 s, so that the server's error message arrives first."""
MAX_RETRIES = 10
"""How often a request is repeated when the server sends Retry-After, as in client-go."""
LONGEST_RETRY_AFTER = 60
MAX_REPLY = 256 * 2**20
"""The limit is this high because metrics.k8s.io has no pages, and may list 150,000 pods."""


class TokenBucket:
    """The client-side rate limit that `clientConnection.qps` and `burst` ask for."""

    def __init__(self, qps: float, burst: int) -> None:
        self.qps = qps
        self.burst = burst
        self._tokens = float(burst)
        self._counted_at = time.monotonic()

    def reserve(self, now: float) -> float:
        """Takes a token, even from an empty bucket. Returns the seconds to wait for it."""
        earned = max(0.0, now - self._counted_at) * self.qps
        self._tokens = min(self.burst, self._tokens + earned) - 1
        self._counted_at = now
        return max(0.0, -self._tokens / self.qps)


@dataclass(frozen=True)
class Client:
    """Throttles and retries the requests that its transport sends. `connect` makes one."""

    _credentials: Credentials
    _transport: Transport
    _bucket: TokenBucket | None
    _fence: Fence | None = None
    _only_reads: bool = False

    def __str__(self) -> str:
        return str(self._credentials.endpoint)

    @property
    def server(self) -> str:
        return self._credentials.endpoint.server

    @property
    def is_in_cluster(self) -> bool:
        return isinstance(self._credentials.source, ServiceAccountSource)

    @property
    def own_namespace(self) -> str:
        return os.environ.get("POD_NAMESPACE") or self._credentials.source.namespace or "default"

    def behind(self, fence: Fence) -> "Client":
        """Returns a client whose writes raise `FencedError` while the fence is closed."""
        return replace(self, _fence=fence)

    @asynccontextmanager
    async def on_own_connections(self) -> AsyncIterator["Client"]:
        """Yields an unthrottled client with its own connection pool."""
        async with open_transport(self._credentials) as transport:
            yield Client(self._credentials, transport, None, _only_reads=self._only_reads)

    def with_own_throttle(self) -> "Client":
        """Returns a client with the same connections and a separate rate limit."""
        bucket = self._bucket
        return replace(self, _bucket=bucket and TokenBucket(bucket.qps, bucket.burst))

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = JSON,
        timeout: float = REQUEST_TIMEOUT,
    ) -> bytes:
        """Returns the body of the reply. `body` is sent as JSON, or as it is if it is bytes."""
        if (method := method.upper()) not in METHODS:
            raise ValueError(f"an API method is one of {', '.join(METHODS)}: {method!r}")
        if not content_type.isprintable():
            raise ValueError(f"a content type has no control character: {content_type!r}")
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        fence = None if method in READS else self._fence
        # A write needs a Body even if it is empty, since the Body checks the fence.
        check = fence.check if fence else None
        payload = Body(data or b"", content_type, check) if data or check else None
        try:
            return await read_all(
                await self._send(method, path, timeout, payload, fence), MAX_REPLY
            )
        except NO_ANSWER as error:
            raise self._no_answer(error, timeout) from error

    async def list_page(self, path: str) -> bytes:
        try:
            return await read_all(await self._send("GET", path, LIST_TIMEOUT), math.inf)
        except NO_ANSWER as error:
            raise self._no_answer(error, LIST_TIMEOUT) from error

    @asynccontextmanager
    async def watch(self, path: str, timeout: float) -> AsyncIterator[AsyncIterator[bytes]]:
        """Opens a watch, and gives its events in chunks of whole lines."""
        try:
            async with await self._send("GET", path, timeout) as response:
                yield whole_lines(response)
        except NO_ANSWER as error:
            raise self._no_answer(error, timeout) from error

    def read_only_session(self) -> aiohttp.ClientSession:
        """Returns a session for kopf, which must close it. The session uses rotated credentials."""
        return read_only_session(self._credentials)

    async def _send(
        self,
        method: str,
        path: str,
        timeout: float,
        body: Body | None = None,
        fence: Fence | None = None,
    ) -> aiohttp.ClientResponse:
        """Returns a successful reply. Retries once after a 401, and whenever Retry-After is set."""
        if not path.startswith("/"):
            raise ValueError(f"an API path starts with a slash: {path!r}")
        if self._only_reads and method not in READS:
            raise ApiError(
                f"{method} {escaped(path)}: this client only reads", HTTPStatus.FORBIDDEN
            )
        retries, reloaded = 0, False
        pause = fence.pause if fence else asyncio.sleep
        while True:
            if fence:
                fence.check()
            if self._bucket and (wait := self._bucket.reserve(time.monotonic())):
                await pause(wait)
            identity = self._credentials.current
            response = await self._transport.send(method, path, body, timeout)
            if response.status < HTTPStatus.MULTIPLE_CHOICES:
                return response
            refusal = await read_all(response, MAX_REPLY)
            if response.status == HTTPStatus.UNAUTHORIZED:
                if reloaded or not await self._credentials.replace(identity):
                    problem = f"rejected the credentials from {self._credentials.source}"
                    raise ApiError(f"the API server at {self} {problem}", response.status)
                reloaded = True
            elif retries < MAX_RETRIES and (delay := _retry_after(response)) is not None:
                retries += 1
                await pause(delay)
            else:
                raise refused(
                    f"{method} {escaped(path).partition('?')[0]}", response.status, refusal
                )

    def _no_answer(self, error: Exception, timeout: float) -> ApiError:
        cause = why_unanswered(error, timeout, "certificate-authority and tls-server-name")
        if isinstance(error, LongReplyError):
            cause += "; ask for less with limit"
        return ApiError(f"cannot reach the API server at {self._credentials.endpoint}: {cause}")


@asynccontextmanager
async def connect(
    kubeconfig: Path | None,
    *,
    context: str | None = None,
    qps: float | None = None,
    burst: int | None = None,
    reload_on: LoopThread | None = None,
    only_reads: bool = False,
) -> AsyncIterator[Client]:
    """Yields a client, and keeps its credentials fresh. Nothing is sent until the first request.

    Without a `kubeconfig`, the order is KUBECONFIG, the pod's service account, ~/.kube/config.
    Requests are throttled only if `qps` is above zero. With `reload_on`, credentials are reloaded
    on that thread, so a client there keeps working while the caller's loop is blocked. With
    `only_reads`, this client and all clients derived from it refuse to write.
    """
    credentials = await Credentials.load(find_source(kubeconfig, context), reload_on)
    bucket = TokenBucket(qps, burst or math.ceil(2 * qps)) if qps and qps > 0 else None
    async with open_transport(credentials) as transport:
        # Not a TaskGroup, which would wrap the caller's errors in an ExceptionGroup.
        refreshing = asyncio.create_task(credentials.keep_fresh(), name="credentials")
        try:
            yield Client(credentials, transport, bucket, _only_reads=only_reads)
        finally:
            refreshing.cancel()
            await asyncio.wait([refreshing])


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    """Returns the seconds to wait before a retry, or None if the refusal is final.

    A 429 without the header is final, such as a disruption budget's answer to an eviction.
    Unlike client-go, Berth does not repeat a write after a 5xx, because it may have succeeded.
    """
    header, status = response.headers.get("Retry-After"), response.status
    is_failed_read = response.method in READS and status >= HTTPStatus.INTERNAL_SERVER_ERROR
    if header is None or not (is_failed_read or status == HTTPStatus.TOO_MANY_REQUESTS):
        return None
    seconds = min(int(header), LONGEST_RETRY_AFTER) if header.isdecimal() else 1
    return seconds * random.uniform(1, 1.25)
