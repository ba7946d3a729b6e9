"""Requests to the API server: each has a deadline, and each failure is a one-line ApiError."""

import asyncio
import math
import os
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import aiohttp
import msgspec

from scheduler.kube.credentials import Credentials, Identity
from scheduler.kube.failures import refused, why_unanswered
from scheduler.kube.fence import Fence
from scheduler.kube.pool import Pool
from scheduler.kube.sources import ServiceAccountSource, find_source
from scheduler.kube.streams import Streams, read_only_session, whole_lines
from scheduler.kube.throttle import TokenBucket
from scheduler.kube.wire import READS, LongReplyError, Refusal, Request, base_url
from scheduler.model.errors import ApiError
from scheduler.model.formats import JSON

T = TypeVar("T")

REQUEST_TIMEOUT = 30.0
LIST_TIMEOUT = 65.0
"""The server gives up on a list after 60 s, and says why."""
MAX_RETRIES = 10
"""Of a request that the server told to come back later, as in client-go."""
LONGEST_RETRY_AFTER = 60

_NO_ANSWER = (aiohttp.ClientError, OSError)  # TimeoutError is an OSError


@dataclass(frozen=True)
class Client:
    """Made by `connect`. It throttles and repeats what its pool and its streams carry."""

    _credentials: Credentials
    _pool: Pool
    _streams: Streams
    _bucket: TokenBucket | None
    _fence: Fence | None = None

    def __str__(self) -> str:
        return str(self._credentials.endpoint)

    @property
    def server(self) -> str:
        """It may hold a password: messages take `str` of the client."""
        return self._credentials.endpoint.server

    @property
    def is_in_cluster(self) -> bool:
        return isinstance(self._credentials.source, ServiceAccountSource)

    @property
    def own_namespace(self) -> str:
        return os.environ.get("POD_NAMESPACE") or self._credentials.source.namespace or "default"

    def behind(self, fence: Fence) -> "Client":
        """A client whose writes raise FencedError, and are not sent, while the fence is closed."""
        return replace(self, _fence=fence)

    @asynccontextmanager
    async def on_own_connections(self) -> AsyncIterator["Client"]:
        """A client with no throttle, which this one's requests cannot hold up."""
        endpoint = self._credentials.endpoint
        async with aclosing(Pool(endpoint)) as pool, aclosing(Streams(endpoint)) as streams:
            yield Client(self._credentials, pool, streams, None)

    def with_own_throttle(self) -> "Client":
        """A client on the same connections, whose requests do not use up this one's rate."""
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
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        request = Request.of(self.server, method, path, timeout, data, content_type, self._fence)
        # aiohttp also turns a password in the server's URL into a header.
        is_direct = not self._credentials.endpoint.proxy and base_url(self.server).raw_user is None
        return await self._call(self._send_direct if is_direct else self._streams.fetch, request)

    async def list_page(self, path: str) -> bytes:
        request = Request.of(self.server, "GET", path, LIST_TIMEOUT, None, JSON)
        return await self._call(self._streams.fetch, request)

    @asynccontextmanager
    async def watch(self, path: str, timeout: float) -> AsyncIterator[AsyncIterator[bytes]]:
        """Opens a watch, and gives its events in chunks of whole lines."""
        request = Request.of(self.server, "GET", path, timeout, None, JSON)
        try:
            async with await self._call(self._streams.open, request) as response:
                yield whole_lines(response.content)
        except _NO_ANSWER as error:
            raise self._no_answer(error, timeout) from error

    def read_only_session(self) -> aiohttp.ClientSession:
        """For a library on another loop, which closes it. It follows changes of credentials."""
        return read_only_session(self._credentials)

    async def _call(
        self, send: Callable[[Request, Identity], Awaitable[T | Refusal]], request: Request
    ) -> T:
        retries, reloaded = 0, False
        while True:
            request.check_fence()
            if self._bucket and (wait := self._bucket.reserve(time.monotonic())):
                await request.pause(wait)
            identity = self._credentials.current
            try:
                reply = await send(request, identity)
            except _NO_ANSWER as error:
                raise self._no_answer(error, request.timeout) from error
            if not isinstance(reply, Refusal):
                return reply
            if reply.status == HTTPStatus.UNAUTHORIZED and not reloaded:
                reloaded = True
                if await self._credentials.replace(identity):
                    continue
            elif retries < MAX_RETRIES and (delay := _retry_after(request, reply)) is not None:
                retries += 1
                await request.pause(delay)
                continue
            raise self._refusal(request, reply)

    def _send_direct(self, request: Request, identity: Identity) -> Awaitable[bytes | Refusal]:
        headers = identity.header_lines(request.content_type)
        return self._pool.send(request, identity.context, headers)

    def _refusal(self, request: Request, refusal: Refusal) -> ApiError:
        if refusal.status != HTTPStatus.UNAUTHORIZED:
            return refused(request, refusal)
        source = self._credentials.source
        message = f"the API server at {self} rejected the credentials from {source}"
        return ApiError(message, refusal.status)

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
) -> AsyncIterator[Client]:
    """Loads the credentials and keeps them fresh. It sends nothing until the first request.

    With no `kubeconfig` it tries KUBECONFIG, the pod's service account and ~/.kube/config, in
    that order. There is no throttle unless `qps` is above zero.
    """
    credentials = await Credentials.load(find_source(kubeconfig, context))
    bucket = TokenBucket(qps, burst or math.ceil(2 * qps)) if qps and qps > 0 else None
    endpoint = credentials.endpoint
    async with aclosing(Pool(endpoint)) as pool, aclosing(Streams(endpoint)) as streams:
        # Not a TaskGroup, which would wrap the caller's errors in an ExceptionGroup.
        refreshing = asyncio.create_task(credentials.keep_fresh(), name="credentials")
        try:
            yield Client(credentials, pool, streams, bucket)
        finally:
            refreshing.cancel()
            await asyncio.wait([refreshing])


def _retry_after(request: Request, refusal: Refusal) -> float | None:
    """A 429 without the header is an answer, such as a disruption budget's to an eviction.

    client-go also repeats a write after a 5xx. It may have landed, so here its caller decides.
    """
    header = refusal.retry_after
    is_failed_read = request.method in READS and refusal.status >= HTTPStatus.INTERNAL_SERVER_ERROR
    if header is None or not (is_failed_read or refusal.status == HTTPStatus.TOO_MANY_REQUESTS):
        return None
    seconds = min(int(header), LONGEST_RETRY_AFTER) if header.isdecimal() else 1
    return seconds * random.uniform(1, 1.25)
