"""Sends one request to the API server, through kubernetes_asyncio's `ApiClient`.

Berth replaces the library's aiohttp session, which cannot rotate a certificate, repeat a header, or
stop a write just before it is sent.
"""

import functools
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Final

import aiohttp
from yarl import URL

from scheduler.kube.auth.credentials import Credentials
from scheduler.kube.client.http import Body, CutError, deadline, escaped, new_session, read_some
from scheduler.model.errors import ApiError

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

log = logging.getLogger(__name__)

_SEGMENT: Final = r"/[a-z0-9][-.a-z0-9]*"
_FOR_EACH_POD: Final = re.compile(
    rf"(?:{_SEGMENT})+/(?:binding|events|resourceclaims{_SEGMENT}(?:/status)?)"
)
"""The paths of Bindings, Events and ResourceClaims, which may be written for every pod."""
_WARNING: Final = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
_REDIRECTS: Final = range(HTTPStatus.MULTIPLE_CHOICES, HTTPStatus.BAD_REQUEST)

_body: Final[ContextVar[Body | None]] = ContextVar("body")
"""Passes the body to the middleware, because `call_api` cannot send pre-encoded JSON."""


class Transport:
    def __init__(self, api: "ApiClient", server: URL) -> None:
        self._api = api
        self._session: aiohttp.ClientSession = api.rest_client.pool_manager
        prefix = server.raw_path.rstrip("/")
        self._url = functools.lru_cache(lambda path: server.with_path(prefix + path, encoded=True))

    async def send(
        self, method: str, path: str, body: Body | None, timeout: float
    ) -> aiohttp.ClientResponse:
        """Returns the unread reply, whatever its status, and logs the server's warnings."""
        if self._session.closed:
            raise CutError
        response: aiohttp.ClientResponse
        try:
            # Frequent writes bypass `call_api`, which costs a third more CPU.
            if method in ("POST", "PATCH") and _FOR_EACH_POD.fullmatch(path):
                response = await self._session.request(
                    method,
                    self._url(path),
                    data=body,
                    timeout=deadline(timeout),
                    allow_redirects=False,
                    middlewares=(),
                )
            else:
                _body.set(body)
                response = await self._api.call_api(
                    escaped(path),
                    method,
                    _preload_content=False,
                    _request_timeout=deadline(timeout),
                )
        except aiohttp.ClientError as error:
            if isinstance(error.__cause__, ApiError):  # from the fence
                raise error.__cause__ from None
            raise
        for header in response.headers.getall("Warning", ()):
            _log_once(header)
        return response


@asynccontextmanager
async def open_transport(credentials: Credentials) -> AsyncIterator[Transport]:
    # The library is slow to import, and offline commands do not need it.
    from kubernetes_asyncio.client import ApiClient, Configuration

    server = credentials.endpoint.server
    async with ApiClient(Configuration(host=server)) as api:
        await api.rest_client.pool_manager.close()
        api.rest_client.pool_manager = _session(credentials, _send_body_once)
        yield Transport(api, URL(server))


def read_only_session(credentials: Credentials) -> aiohttp.ClientSession:
    async def only_read(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if request.method != "GET":
            raise ApiError(f"{request.method} {request.url.path}: this client only reads")
        return await send(request)

    return _session(credentials, only_read)


async def whole_lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Yields chunks of whole lines. aiohttp's line reader has a limit below an object's size."""
    pieces: list[bytes] = []
    while chunk := await read_some(response):
        lines, newline, tail = chunk.rpartition(b"\n")
        if newline:
            yield b"".join([*pieces, lines])
            pieces.clear()
        if tail:
            pieces.append(tail)


def _session(
    credentials: Credentials, middleware: aiohttp.ClientMiddlewareType
) -> aiohttp.ClientSession:
    """Returns a session that sends each request with the credentials that are then current."""
    endpoint = credentials.endpoint

    class Authenticated(aiohttp.ClientRequest):
        def __init__(self, method: str, url: URL, **options: Any) -> None:
            identity = credentials.current
            options["headers"].update(identity.headers)
            options["ssl"] = identity.context
            options["server_hostname"] = endpoint.tls_server_name
            super().__init__(method, url, **options)

    return new_session(
        endpoint.proxy, request_class=Authenticated, middlewares=[_refuse_redirects, middleware]
    )


async def _refuse_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Raises on a redirect, which could leak the credentials or turn a write into a read."""
    response = await send(request)
    if response.status in _REDIRECTS:
        response.close()
        problem = f"got {response.status}: a redirect, which is not followed"
        raise ApiError(f"{request.method} {request.url.raw_path} {problem}", response.status)
    return response


async def _send_body_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    if body := _body.get():
        await request.update_body(body)
        request.headers["Content-Type"] = body.content_type
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        # aiohttp retries after these errors, even a PUT or DELETE that may have succeeded.
        was_sent = not isinstance(error, aiohttp.ClientConnectorError)
        if was_sent and (request.method in ("PUT", "DELETE") or request.session.closed):
            raise CutError from error
        raise


@functools.lru_cache(maxsize=1024)
def _log_once(header: str) -> None:
    for quoted in _WARNING.findall(header):
        text = re.sub(r"\\(.)", r"\1", quoted)
        log.warning("the API server warns: %s", text if text.isprintable() else repr(text))
