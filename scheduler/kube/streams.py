"""The requests that aiohttp carries: lists, watches, kopf's, and all that goes through a proxy."""

import functools
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from types import SimpleNamespace

import aiohttp

from scheduler.kube.credentials import Credentials, Identity
from scheduler.kube.endpoint import Endpoint
from scheduler.kube.pool import CONNECT_TIMEOUT, IDLE_TIMEOUT
from scheduler.kube.wire import CutError, Refusal, Request
from scheduler.model.errors import ApiError
from scheduler.model.formats import JSON


class Streams:
    """Callers bound their own requests. A limit here would make one kind wait for another."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        tracing = aiohttp.TraceConfig()
        tracing.on_request_headers_sent.append(_check_fence)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            trace_configs=[tracing],
        )

    async def fetch(self, request: Request, identity: Identity) -> bytes | Refusal:
        reply = await self.open(request, identity)
        return reply if isinstance(reply, Refusal) else await _body(reply)

    async def open(self, request: Request, identity: Identity) -> aiohttp.ClientResponse | Refusal:
        response = await self._session.request(
            request.method,
            request.url,
            data=request.body,
            headers=identity.headers(request.content_type),
            ssl=identity.context,
            server_hostname=self._endpoint.tls_server_name,
            proxy=self._endpoint.proxy,
            timeout=_deadline(request.timeout),
            allow_redirects=False,
            trace_request_ctx={"request": request},
        )
        if response.status < HTTPStatus.MULTIPLE_CHOICES:
            return response
        return Refusal(response.status, response.headers.get("Retry-After"), await _body(response))

    async def aclose(self) -> None:
        await self._session.close()


async def whole_lines(stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """aiohttp's own line reader has a size limit below that of an object. A cut tail is dropped."""
    pieces: list[bytes] = []
    with _noticing_cuts():
        async for chunk in stream.iter_any():
            lines, newline, tail = chunk.rpartition(b"\n")
            if newline:
                yield b"".join([*pieces, lines])
                pieces.clear()
            if tail:
                pieces.append(tail)


def read_only_session(credentials: Credentials) -> aiohttp.ClientSession:
    async def authorize(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if request.method != "GET":
            raise ApiError(f"{request.method} {request.url.path}: this client only reads")
        identity = credentials.current
        request.headers.update(identity.headers(JSON))
        request.server_hostname = endpoint.tls_server_name
        request._ssl = identity.context  # aiohttp offers a middleware no other way
        return await send(request)

    endpoint = credentials.endpoint
    return aiohttp.ClientSession(
        middlewares=[authorize], proxy=endpoint.proxy, cookie_jar=aiohttp.DummyCookieJar()
    )


async def _body(response: aiohttp.ClientResponse) -> bytes:
    with _noticing_cuts():
        return await response.read()


@contextmanager
def _noticing_cuts() -> Iterator[None]:
    """When aiohttp drops a connection between two reads, the next raises a bare RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if str(error) != "Connection closed.":
            raise
        raise CutError from error


async def _check_fence(_: aiohttp.ClientSession, trace: SimpleNamespace, __: object) -> None:
    """Despite the signal's name, aiohttp calls it once connected and before it sends anything."""
    trace.trace_request_ctx["request"].check_fence()


@functools.lru_cache(maxsize=16)
def _deadline(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, sock_connect=CONNECT_TIMEOUT)
