"""Carries the engine's calls to HTTP extenders."""

import functools
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Final

import aiohttp
from yarl import URL

from scheduler.engine.settings import ExtenderSettings, ExtenderTls
from scheduler.kube.auth.credential_files import read_pem
from scheduler.kube.auth.tls import Tls
from scheduler.kube.client.endpoint import login_in
from scheduler.kube.client.http import (
    NO_ANSWER,
    Body,
    deadline,
    escaped,
    is_cut,
    new_session,
    read_all,
    why_unanswered,
)
from scheduler.model.errors import BerthError
from scheduler.model.formats import JSON

MOST_EXTRA_BYTES: Final = 16 * 2**20
"""How much a reply may hold in addition to four times the size of the request."""


class ExtenderClient:
    """Implements `scheduler.engine.ports.ExtenderTransport`."""

    def __init__(self, session: aiohttp.ClientSession, before_bind: Callable[[], None]) -> None:
        self._session = session
        self._before_bind = before_bind
        self._contexts: dict[ExtenderTls, tuple[object, ssl.SSLContext]] = {}

    async def post(self, extender: ExtenderSettings, verb: str, body: bytes) -> bytes:
        try:
            if verb == "bind":
                self._before_bind()
                return await self._send(extender, verb, Body(body, JSON, self._before_bind))
            try:
                return await self._send(extender, verb, Body(body, JSON, None))
            except aiohttp.ClientError as error:
                if not is_cut(error):  # the extender may just have closed an idle connection
                    raise
                return await self._send(extender, verb, Body(body, JSON, None))
        except NO_ANSWER as error:
            if isinstance(error.__cause__, BerthError):  # from `before_bind`
                raise error.__cause__ from None
            cause = why_unanswered(error, extender.timeout, "caFile and serverName in tlsConfig")
            raise BerthError(cause) from error

    async def _send(self, extender: ExtenderSettings, verb: str, body: Body) -> bytes:
        url, headers = _route(extender.url, extender.verbs[verb])
        is_secure = url.scheme == "https"
        response = await self._session.post(
            url,
            data=body,
            headers=headers,
            ssl=self.context(extender.tls) if is_secure else True,
            server_hostname=(is_secure and extender.tls.server_name) or None,
            timeout=deadline(extender.timeout),
            allow_redirects=False,
        )
        reply = await read_all(response, MOST_EXTRA_BYTES + 4 * body.size)
        if response.status != HTTPStatus.OK:
            raise BerthError(f"it answered with code {response.status}")
        return reply

    def context(self, tls: ExtenderTls) -> ssl.SSLContext:
        """Returns the TLS context, which is rebuilt when one of its files has changed."""
        sources = tls.authority, tls.certificate, tls.key
        try:
            stamp = [each.stat().st_mtime_ns for each in sources if isinstance(each, Path)]
            if tls not in self._contexts or self._contexts[tls][0] != stamp:
                pem = [read_pem("file", s) if isinstance(s, Path) else s for s in sources]
                self._contexts[tls] = stamp, Tls(pem[0], pem[1], pem[2], tls.verify).context()
        except OSError as error:
            raise BerthError(f"tlsConfig: cannot read {error.filename}: {error.strerror}") from None
        except BerthError as error:
            raise BerthError(f"tlsConfig: {error}") from None
        return self._contexts[tls][1]


def _refuse_to_bind() -> None:
    raise BerthError("a dry run may not bind a real pod")


@asynccontextmanager
async def extender_client(
    extenders: Sequence[ExtenderSettings], before_bind: Callable[[], None] = _refuse_to_bind
) -> AsyncIterator[ExtenderClient]:
    """Yields a client. `before_bind` raises `BerthError` to refuse a bind, as the default does."""
    async with new_session() as session:
        client = ExtenderClient(session, before_bind)
        for each in extenders:
            try:
                client.context(each.tls)
            except BerthError as error:
                raise BerthError(f"the extender at {each.name}: {error}") from None
        yield client


@functools.lru_cache(maxsize=64)
def _route(prefix: str, path: str) -> tuple[URL, dict[str, str]]:
    """Returns a verb's URL and headers. A login in the URL becomes a header."""
    url = URL(f"{prefix.rstrip('/')}/{escaped(path)}")
    headers = {"Accept-Encoding": "identity", "User-Agent": "berth"}
    if login := login_in(url):
        headers["Authorization"] = login
    return url.with_user(None), headers
