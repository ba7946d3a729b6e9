"""Kept-alive connections for single requests, which cost about twice the CPU through aiohttp."""

import asyncio
import functools
import socket
import ssl
import time
from collections import deque
from contextlib import suppress

from yarl import URL

from scheduler.kube.endpoint import Endpoint
from scheduler.kube.wire import Connection, CutError, Refusal, Request

CONNECT_TIMEOUT = 5.0
"""For each of the server's addresses, with the TLS handshake."""
IDLE_TIMEOUT = 60.0
"""Below the API server's 90 s, so that it never closes a connection just as we write to it."""
_CLOSE_PATIENCE = 1.0


class ConnectTimeoutError(TimeoutError):
    pass


class Pool:
    """Callers bound their own requests. A limit here would make one kind wait for another."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._url = URL(endpoint.server)
        self._host = self._url.raw_host or ""
        self._authority = self._url.host_port_subcomponent
        self._tls_name = (endpoint.tls_server_name or self._host).rstrip(".")
        self._good_address = ""
        self._live: set[Connection] = set()
        self._idle: deque[Connection] = deque()
        """The one that has been idle longest comes first, and is used last."""
        self._sweeping: asyncio.TimerHandle | None = None
        self._closed = False

    async def send(
        self, request: Request, context: ssl.SSLContext | None, headers: str
    ) -> bytes | Refusal:
        """Raises OSError if no whole reply came. A write is never sent twice.

        `headers` are whole lines.
        """
        method, body = request.method, request.body or b""
        message = (
            f"{method} {request.target} HTTP/1.1\r\n"
            f"Host: {self._authority}\r\n"
            f"Content-Length: {len(body)}\r\n"
            f"{headers}\r\n"
        ).encode() + body
        deadline = time.monotonic() + request.timeout
        if kept := self._take(context):
            try:
                return await self._exchange(kept, request, message, request.timeout)
            except CutError:  # perhaps it was closed while idle, and the news was on its way
                if method != "GET":
                    raise
        async with asyncio.timeout(deadline - time.monotonic()):
            fresh = await self._connect(context, deadline)
        return await self._exchange(fresh, request, message, deadline - time.monotonic())

    async def aclose(self) -> None:
        self._closed = True
        if self._sweeping:
            self._sweeping.cancel()
        for connection in list(self._live):
            connection.abort()
        # uvloop never reports the end of one whose TLS handshake finished as it was cancelled.
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_PATIENCE):
                while self._live:
                    await next(iter(self._live)).closed.wait()

    async def _exchange(
        self, connection: Connection, request: Request, message: bytes, patience: float
    ) -> bytes | Refusal:
        # A bare timer, at a fraction of the cost of asyncio.timeout.
        alarm = asyncio.get_running_loop().call_later(patience, connection.time_out)
        try:
            if self._closed:
                raise CutError
            request.check_fence()  # nothing waits between this and the socket
            return await connection.send(request, message)
        finally:
            alarm.cancel()
            if connection.is_ready and not self._closed:
                connection.idle_since = time.monotonic()
                self._idle.append(connection)
                if not self._sweeping:
                    self._sweep()
            else:
                connection.abort()

    def _take(self, context: ssl.SSLContext | None) -> Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_ready and connection.context is context:
                return connection
            connection.abort()
        return None

    def _sweep(self) -> None:
        self._sweeping = None
        while self._idle:
            left = self._idle[0].idle_since + IDLE_TIMEOUT - time.monotonic()
            if left > 0:
                self._sweeping = asyncio.get_running_loop().call_later(left, self._sweep)
                return
            self._idle.popleft().abort()

    async def _connect(self, context: ssl.SSLContext | None, deadline: float) -> Connection:
        """Tries each address, starting with the one that worked last. uvloop cannot race them."""
        if self._closed:
            raise CutError
        found = await asyncio.get_running_loop().getaddrinfo(
            self._host, self._url.port, type=socket.SOCK_STREAM
        )
        addresses = [str(address[0]) for *_, address in found]
        *others, last = sorted(addresses, key=lambda address: address != self._good_address)
        for tried, address in enumerate(others):
            try:  # one that stays silent must leave time for the rest
                async with asyncio.timeout(
                    (deadline - time.monotonic()) / (len(addresses) - tried)
                ):
                    return await self._connect_to(address, context)
            except ssl.SSLError:
                raise
            except OSError:
                continue
        return await self._connect_to(last, context)

    async def _connect_to(self, address: str, context: ssl.SSLContext | None) -> Connection:
        secure = self._url.scheme == "https"
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                _, connection = await asyncio.get_running_loop().create_connection(
                    functools.partial(Connection, context, self._live),
                    address,
                    self._url.port or 0,
                    ssl=context if secure else None,
                    server_hostname=self._tls_name if secure else None,
                )
        except TimeoutError:
            raise ConnectTimeoutError from None
        self._good_address = address
        return connection
