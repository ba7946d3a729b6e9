"""What calls to the API server and to extenders share: aiohttp's settings, bodies and errors."""

import errno
import functools
import io
import math
import os
import socket
import ssl
import string
from collections.abc import Callable
from typing import Any, Final
from urllib.parse import quote

import aiohttp
import aiohttp_socks
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from scheduler.kube.client.retry import one_line

CONNECT_TIMEOUT = 5.0
"""For each of the server's addresses, with the TLS handshake."""
IDLE_TIMEOUT = 60.0
"""Below the API server's 90 s, so that it never closes a connection just as we write to it."""

NO_ANSWER: Final = (
    aiohttp.ClientError,
    OSError,  # TimeoutError is one
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)

_URL_SYNTAX: Final = string.punctuation.replace("#", "")


class CutError(aiohttp.ClientConnectionError):
    """The connection ended before the reply did. The server may have acted on the request."""


class LongReplyError(OSError):
    pass


class Body(aiohttp.Payload):
    """A request body that calls `check` just before the request's first byte is sent.

    aiohttp sends the headers together with the body, after any wait for a connection. If `check`
    raises, nothing is sent, and aiohttp raises an error whose cause is that of `check`.
    """

    def __init__(self, data: bytes, content_type: str, check: Callable[[], None] | None) -> None:
        super().__init__(data, content_type=content_type)
        self._data, self._check = data, check

    @property
    def size(self) -> int:
        return len(self._data)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._data.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        if self._check:
            self._check()
        await writer.write(self._data)


def new_session(proxy: URL | None = None, **options: Any) -> aiohttp.ClientSession:
    """Returns a session with no limit on connections, so that no request waits for another."""
    pooling: dict[str, Any] = {"limit": 0, "keepalive_timeout": IDLE_TIMEOUT}
    connector: aiohttp.TCPConnector
    if proxy and is_socks(proxy):
        connector = aiohttp_socks.ProxyConnector(
            proxy.host or "",
            proxy.port or 1080,
            username=proxy.user,
            password=proxy.password,
            rdns=True,
            **pooling,
        )
        proxy = None
    else:
        connector = aiohttp.TCPConnector(**pooling)
    return aiohttp.ClientSession(
        connector=connector, proxy=proxy, cookie_jar=aiohttp.DummyCookieJar(), **options
    )


def is_socks(proxy: URL | None) -> bool:
    return proxy is not None and proxy.scheme.startswith("socks5")


def escaped(path: str) -> str:
    """yarl alone would drop line breaks and all after a #, and so name another object."""
    return quote(path, _URL_SYNTAX, errors="surrogatepass")


@functools.lru_cache(maxsize=16)
def deadline(seconds: float) -> aiohttp.ClientTimeout:
    """Without `ceil_threshold`, aiohttp would round a long timeout up to a whole second."""
    return aiohttp.ClientTimeout(seconds, sock_connect=CONNECT_TIMEOUT, ceil_threshold=math.inf)


async def read_some(response: aiohttp.ClientResponse) -> bytes:
    """Returns the next piece of the body, or nothing at its end."""
    try:
        return await response.content.readany()
    except RuntimeError as error:  # aiohttp's error for a connection lost between two reads
        if response.connection and not response.connection.closed:
            raise
        raise CutError from error


async def read_all(response: aiohttp.ClientResponse, limit: float) -> bytes:
    body = io.BytesIO()  # joining the pieces of a large reply would stall the loop
    try:
        while not response.content.at_eof():
            body.write(await read_some(response))
            if body.tell() > limit:
                raise LongReplyError(f"the reply is over {int(limit) >> 20} MiB")
    except BaseException:
        response.close()
        raise
    return body.getvalue()


def is_cut(error: Exception) -> bool:
    """Whether the connection was made, and ended before the reply did."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return False
    if isinstance(error, aiohttp.ClientOSError):
        return error.errno in (None, errno.ECONNRESET, errno.EPIPE)
    return isinstance(
        error, CutError | aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError
    )


def why_unanswered(error: Exception, timeout: float, tls_fields: str) -> str:
    """Returns the cause in one line. `tls_fields` names the settings that say whom to trust."""
    match error:
        case aiohttp.ConnectionTimeoutError() | aiohttp_socks.ProxyTimeoutError():
            return f"no connection within {CONNECT_TIMEOUT:g} s"
        case TimeoutError():
            return f"no answer within {timeout:g} s"
        case aiohttp.ClientConnectorCertificateError():
            return f"{error.certificate_error}; check {tls_fields}"
        case aiohttp.ClientConnectorError():
            return why_unanswered(error.os_error, timeout, tls_fields)
        case aiohttp.ClientHttpProxyError():  # its own text has the proxy's password
            return one_line(f"{error.status} {error.message}")
        case aiohttp.ClientResponseError():
            return f"the reply is not valid HTTP/1.1: {one_line(error.message):.200}"
        case _ if is_cut(error):
            return "the connection was cut"
        case ssl.SSLError() | socket.gaierror() | aiohttp.ClientError():
            pass  # their numbers need not be the system's
        case OSError(errno=int(number)):
            return os.strerror(number)
    return one_line(str(error)) or type(error).__name__
