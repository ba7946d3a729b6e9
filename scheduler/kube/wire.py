"""One HTTP/1.1 connection that carries a request at a time, and what travels on it."""

import asyncio
import functools
import io
import re
import ssl
import string
from http import HTTPStatus
from typing import cast
from urllib.parse import quote

import httptools
import msgspec
from yarl import URL

from scheduler.kube.fence import Fence

READS = ("GET", "HEAD", "OPTIONS")
METHODS = (*READS, "POST", "PUT", "PATCH", "DELETE")
MAX_REPLY = 256 * 2**20
"""With its headers. metrics.k8s.io has no pages, and lists 150,000 pods with their labels."""

_FIRST_FINAL_STATUS = HTTPStatus.OK.value
_URL_SYNTAX = string.punctuation.replace("#", "")
_PLAIN_PATH = re.compile(r"(?:/[a-zA-Z0-9][-.a-zA-Z0-9]*)+")
"""One that parsing would leave as it is."""

base_url = functools.lru_cache(maxsize=64)(URL)


class Request(msgspec.Struct, frozen=True, gc=False):
    method: str
    server: str
    path: str
    timeout: float
    body: bytes | None
    content_type: str
    fence: Fence | None = None
    reply_limit: int | None = None
    """In place of MAX_REPLY."""
    lowest_refusal: int = HTTPStatus.MULTIPLE_CHOICES

    @classmethod
    def of(
        cls,
        server: str,
        method: str,
        path: str,
        timeout: float,
        body: bytes | None,
        content_type: str,
        fence: Fence | None = None,
    ) -> "Request":
        """Refuses or escapes any text that could end its line and start another."""
        if method.upper() not in METHODS:
            raise ValueError(f"an API method is one of {', '.join(METHODS)}: {method!r}")
        if not path.startswith("/"):
            raise ValueError(f"an API path starts with a slash: {path!r}")
        if not content_type.isprintable():
            raise ValueError(f"a content type has no control character: {content_type!r}")
        method = method.upper()
        fence = None if method in READS else fence
        return cls(method, server, path, timeout, body, content_type, fence)

    @property
    def url(self) -> URL:
        # yarl alone would drop line breaks and all after a #, and so name another object.
        return URL(self.server + quote(self.path, _URL_SYNTAX, errors="surrogatepass"))

    @property
    def target(self) -> str:
        """The path and query of `url`, which is slow to make."""
        if _PLAIN_PATH.fullmatch(self.path) and base_url(self.server).raw_path_qs == "/":
            return self.path
        return self.url.raw_path_qs

    def check_fence(self) -> None:
        if self.fence:
            self.fence.check()

    async def pause(self, seconds: float) -> None:
        await (self.fence.pause(seconds) if self.fence else asyncio.sleep(seconds))


class Refusal(msgspec.Struct, frozen=True, gc=False):
    """A reply that is no success."""

    status: int
    retry_after: str | None
    body: bytes


class CutError(ConnectionError):
    """The connection ended before the reply did. The server may have acted on the request."""


class LongReplyError(OSError):
    pass


class NotHttpError(OSError):
    pass


class Connection(asyncio.Protocol):
    """The `on_` methods are the parser's callbacks."""

    _transport: asyncio.Transport
    _request: Request
    _reply: asyncio.Future[bytes | Refusal]

    def __init__(self, context: ssl.SSLContext | None, live: set["Connection"]) -> None:
        """It is a member of `live` for as long as it holds a socket."""
        self.context = context
        self.idle_since = 0.0
        self.closed = asyncio.Event()
        self._live = live
        self._parser = httptools.HttpResponseParser(self)
        self._usable = True
        self._awaited = False
        self._received = 0
        self._headers: dict[bytes, bytes] = {}
        self._body = io.BytesIO()  # joining the pieces of a large reply would stall the loop
        self._ends_at_close = False

    @property
    def is_ready(self) -> bool:
        return self._usable and not self._awaited and not self._transport.is_closing()

    def send(self, request: Request, message: bytes) -> asyncio.Future[bytes | Refusal]:
        if not self.is_ready:
            raise CutError
        self._reply = asyncio.get_running_loop().create_future()
        self._awaited, self._request, self._received = True, request, 0
        self._transport.write(message)
        return self._reply

    def abort(self, error: OSError | None = None) -> None:
        """No TLS farewell, which would wait for a peer that may be gone."""
        self._usable = False
        if self._awaited and not self._reply.done():
            self._reply.set_exception(error or CutError())
        if not self.closed.is_set():
            self._transport.abort()

    def time_out(self) -> None:
        self.abort(TimeoutError())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._live.add(self)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if not self._awaited:
            self.abort()
        elif self._received > (limit := self._request.reply_limit or MAX_REPLY):
            self.abort(LongReplyError(f"the reply is over {limit >> 20} MiB"))
        else:
            try:
                self._parser.feed_data(data)
            except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
                self.abort(NotHttpError(error))

    def eof_received(self) -> None:
        self._usable = False
        if self._ends_at_close:
            self._deliver()

    def connection_lost(self, error: Exception | None) -> None:
        self._live.discard(self)
        self.closed.set()
        self.abort(error if isinstance(error, ssl.SSLError) else None)

    def on_message_begin(self) -> None:
        if not self._awaited:  # a second reply, which the next request would take for its own
            self._usable = False
        self._headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if self._parser.get_status_code() < _FIRST_FINAL_STATUS:
            return
        if self._request.method == "HEAD":  # the parser cannot be told, and would wait for the body
            self._usable = False
            self._deliver()
        elif b"content-length" not in self._headers:
            self._ends_at_close = b"transfer-encoding" not in self._headers

    def on_body(self, piece: bytes) -> None:
        self._body.write(piece)

    def on_message_complete(self) -> None:
        if self._parser.get_status_code() >= _FIRST_FINAL_STATUS:
            self._usable &= self._parser.should_keep_alive()
            self._deliver()

    def _deliver(self) -> None:
        status, body = self._parser.get_status_code(), self._body.getvalue()
        self._body = io.BytesIO()
        self._awaited = self._ends_at_close = False
        if self._reply.done():
            self._usable = False
        elif status < self._request.lowest_refusal:
            self._reply.set_result(body)
        else:
            wait = self._headers.get(b"retry-after")
            retry_after = None if wait is None else wait.decode("latin-1").strip()
            self._reply.set_result(Refusal(status, retry_after, body))
