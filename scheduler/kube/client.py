"""Requests to the API server: each has a deadline, and each failure is a one-line ApiError."""

import asyncio
import functools
import math
import os
import random
import socket
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path
from types import SimpleNamespace
from typing import TypeVar

import aiohttp
import msgspec

from scheduler.kube.credentials import Credentials, Identity
from scheduler.kube.fence import Fence
from scheduler.kube.pool import CONNECT_TIMEOUT, IDLE_TIMEOUT, ConnectTimeoutError, Pool
from scheduler.kube.retry import one_line
from scheduler.kube.sources import ServiceAccountSource, find_source
from scheduler.kube.throttle import TokenBucket
from scheduler.kube.wire import CutError, LongReplyError, NotHttpError, Refusal, Request, base_url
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


class Status(msgspec.Struct):
    """The body of a refusal."""

    message: str = ""
    code: int = 0


@dataclass(frozen=True)
class Client:
    """Made by `connect`. aiohttp carries lists, watches and all that goes through a proxy."""

    _credentials: Credentials
    _pool: Pool
    _session: aiohttp.ClientSession
    _bucket: TokenBucket | None
    _fence: Fence | None = None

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
        """A client whose writes raise FencedError, and are not sent, while the fence is closed."""
        return replace(self, _fence=fence)

    @asynccontextmanager
    async def on_own_connections(self) -> AsyncIterator["Client"]:
        """A client with no throttle, which this one's requests cannot hold up."""
        async with aclosing(Pool(self._credentials.endpoint)) as pool, _session() as session:
            yield Client(self._credentials, pool, session, None)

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
        return await self._call(self._send_direct if is_direct else self._fetch, request)

    async def list_page(self, path: str) -> bytes:
        request = Request.of(self.server, "GET", path, LIST_TIMEOUT, None, JSON)
        return await self._call(self._fetch, request)

    @asynccontextmanager
    async def watch(self, path: str, timeout: float) -> AsyncIterator[AsyncIterator[bytes]]:
        """Opens a watch, and gives its events in chunks of whole lines."""
        request = Request.of(self.server, "GET", path, timeout, None, JSON)
        try:
            async with await self._call(self._stream, request) as response:
                yield _whole_lines(response.content)
        except _NO_ANSWER as error:
            raise self._no_answer(error, timeout) from error

    def read_only_session(self) -> aiohttp.ClientSession:
        """For a library on another loop, which closes it. It follows changes of credentials."""

        async def authorize(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            if request.method != "GET":
                raise ApiError(f"{request.method} {request.url.path}: this client only reads")
            identity = self._credentials.current
            request.headers.update(identity.headers(JSON))
            request.server_hostname = endpoint.tls_server_name
            request._ssl = identity.context  # aiohttp offers a middleware no other way
            return await send(request)

        endpoint = self._credentials.endpoint
        return aiohttp.ClientSession(
            middlewares=[authorize], proxy=endpoint.proxy, cookie_jar=aiohttp.DummyCookieJar()
        )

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
            elif retries < MAX_RETRIES and (delay := _retry_after(reply)) is not None:
                retries += 1
                await request.pause(delay)
                continue
            raise self._refusal(request, reply.status, reply.body)

    def _send_direct(self, request: Request, identity: Identity) -> Awaitable[bytes | Refusal]:
        headers = identity.header_lines(request.content_type)
        return self._pool.send(request, identity.context, headers)

    async def _fetch(self, request: Request, identity: Identity) -> bytes | Refusal:
        reply = await self._stream(request, identity)
        return reply if isinstance(reply, Refusal) else await reply.read()

    async def _stream(
        self, request: Request, identity: Identity
    ) -> aiohttp.ClientResponse | Refusal:
        endpoint = self._credentials.endpoint
        response = await self._session.request(
            request.method,
            request.url,
            data=request.body,
            headers=identity.headers(request.content_type),
            ssl=identity.context,
            server_hostname=endpoint.tls_server_name,
            proxy=endpoint.proxy,
            timeout=_deadline(request.timeout),
            allow_redirects=False,
            trace_request_ctx={"request": request},
        )
        if response.status < HTTPStatus.MULTIPLE_CHOICES:
            return response
        return Refusal(response.status, response.headers.get("Retry-After"), await response.read())

    def _refusal(self, request: Request, status: int, reply: bytes) -> ApiError:
        try:
            message = msgspec.json.decode(reply, type=Status).message
        except ValueError:
            message = ""
        message = one_line(message or reply[:200].decode(errors="replace"))
        if status == HTTPStatus.UNAUTHORIZED:
            source = self._credentials.source
            message = f"the API server at {self.server} rejected the credentials from {source}"
        elif status == HTTPStatus.FORBIDDEN and " cannot " in message:
            message += "; grant that in a role bound to this user"
        else:
            message = f"{request.method} {request.url.raw_path} got {status}: {message}"
        return ApiError(message, status)

    def _no_answer(self, error: Exception, timeout: float) -> ApiError:
        cause = one_line(_cause(error, timeout))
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
    async with aclosing(Pool(credentials.endpoint)) as pool, _session() as session:
        # Not a TaskGroup, which would wrap the caller's errors in an ExceptionGroup.
        refreshing = asyncio.create_task(credentials.keep_fresh(), name="credentials")
        try:
            yield Client(credentials, pool, session, bucket)
        finally:
            refreshing.cancel()
            await asyncio.wait([refreshing])


def _session() -> aiohttp.ClientSession:
    # Callers bound their own requests. A limit here would make one kind wait for another.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_TIMEOUT)
    tracing = aiohttp.TraceConfig()
    tracing.on_request_headers_sent.append(_check_fence)
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), trace_configs=[tracing]
    )


async def _check_fence(_: aiohttp.ClientSession, trace: SimpleNamespace, __: object) -> None:
    """Despite the signal's name, aiohttp calls it once connected and before it sends anything."""
    trace.trace_request_ctx["request"].check_fence()


@functools.lru_cache(maxsize=16)
def _deadline(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, sock_connect=CONNECT_TIMEOUT)


def _cause(error: Exception, timeout: float) -> str:
    match error:
        case ConnectTimeoutError() | aiohttp.ConnectionTimeoutError():
            return f"no connection within {CONNECT_TIMEOUT:g} s"
        case TimeoutError():
            return f"no answer within {timeout:g} s"
        case aiohttp.ClientConnectorCertificateError():
            return _cause(error.certificate_error, timeout)
        case aiohttp.ClientConnectorError():
            return _cause(error.os_error, timeout)
        case aiohttp.ClientResponseError():
            return f"{error.status} {error.message}"  # its own text has the proxy's password
        case CutError() | aiohttp.ClientPayloadError() | aiohttp.ServerDisconnectedError():
            return "the connection was cut"
        case LongReplyError():
            return f"{error}; ask for less with limit"
        case NotHttpError():
            return f"the reply is not valid HTTP/1.1: {error}"
        case ssl.SSLCertVerificationError():
            return f"{error}; check certificate-authority and tls-server-name"
        case ssl.SSLError() | socket.gaierror() | aiohttp.ClientError():
            return str(error) or type(error).__name__  # their numbers need not be the system's
        case OSError(errno=int(number)):
            return os.strerror(number)
    return str(error) or type(error).__name__


def _retry_after(refusal: Refusal) -> float | None:
    """A 429 without the header is an answer, such as a disruption budget's to an eviction."""
    header = refusal.retry_after
    if refusal.status != HTTPStatus.TOO_MANY_REQUESTS or header is None:
        return None
    seconds = min(int(header), LONGEST_RETRY_AFTER) if header.isdecimal() else 1
    return seconds * random.uniform(1, 1.25)


async def _whole_lines(stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """aiohttp's own line reader has a size limit below that of an object. A cut tail is dropped."""
    pieces: list[bytes] = []
    async for chunk in stream.iter_any():
        lines, newline, tail = chunk.rpartition(b"\n")
        if newline:
            yield b"".join([*pieces, lines])
            pieces.clear()
        if tail:
            pieces.append(tail)
