"""Carries the engine's calls to HTTP extenders."""

import functools
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Final

from aiohttp import encode_basic_auth

from scheduler.engine.settings import ExtenderSettings, ExtenderTls
from scheduler.kube.credential_files import read_pem
from scheduler.kube.endpoint import Endpoint
from scheduler.kube.failures import why_unanswered
from scheduler.kube.pool import Pool
from scheduler.kube.tls import Tls
from scheduler.kube.wire import CutError, Refusal, Request, base_url
from scheduler.model.errors import BerthError
from scheduler.model.formats import JSON

MOST_EXTRA_BYTES: Final = 16 * 2**20
"""A reply may repeat the nodes that were sent, with more space between them, and add this much."""


class ExtenderClient:
    """Implements `scheduler.engine.ports.ExtenderTransport`."""

    def __init__(self, before_bind: Callable[[], None]) -> None:
        self._pools: dict[tuple[str, ExtenderTls], Pool] = {}
        self._before_bind = before_bind
        self._contexts: dict[ExtenderTls, tuple[object, ssl.SSLContext]] = {}

    async def post(self, extender: ExtenderSettings, verb: str, body: bytes) -> bytes:
        if verb == "bind":
            self._before_bind()
        limit = MOST_EXTRA_BYTES + 4 * len(body)
        try:
            try:
                reply = await self._send(extender, verb, body, limit)
            except CutError:
                if verb == "bind":
                    raise
                reply = await self._send(extender, verb, body, limit)  # it closed an idle one
        except OSError as error:
            cause = why_unanswered(error, extender.timeout, "caFile and serverName in tlsConfig")
            raise BerthError(cause) from error
        if isinstance(reply, Refusal):
            raise BerthError(f"it answered with code {reply.status}")
        return reply

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    async def _send(
        self, extender: ExtenderSettings, verb: str, body: bytes, limit: int
    ) -> bytes | Refusal:
        server, tls = extender.url.rstrip("/"), extender.tls
        if (pool := self._pools.get((server, tls))) is None:
            pool = self._pools[server, tls] = Pool(Endpoint(server, tls.server_name, proxy=None))
        request = Request(
            "POST",
            server,
            f"/{extender.verbs[verb]}",
            extender.timeout,
            body,
            JSON,
            reply_limit=limit,
            lowest_refusal=HTTPStatus.OK + 1,
        )
        context = self.context(tls) if base_url(server).scheme == "https" else None
        return await pool.send(request, context, _headers(server))

    def context(self, tls: ExtenderTls) -> ssl.SSLContext:
        """Made anew when one of the files changes, as it does when a certificate is renewed."""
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


@asynccontextmanager
async def extender_client(
    extenders: Sequence[ExtenderSettings], before_bind: Callable[[], None] = lambda: None
) -> AsyncIterator[ExtenderClient]:
    """`before_bind` raises `BerthError` if this process may no longer have pods bound."""
    async with aclosing(ExtenderClient(before_bind)) as client:
        for each in extenders:
            try:
                client.context(each.tls)
            except BerthError as error:
                raise BerthError(f"the extender at {each.name}: {error}") from None
        yield client


@functools.lru_cache(maxsize=64)
def _headers(server: str) -> str:
    lines = [
        "Accept: */*",
        "Accept-Encoding: identity",
        f"Content-Type: {JSON}",
        "User-Agent: berth",
    ]
    url = base_url(server)
    if url.user or url.password:
        # Split as the server will split it: aiohttp refuses a colon in the name, and Go sends it.
        user, password = f"{url.user or ''}:{url.password or ''}".split(":", 1)
        lines.append(f"Authorization: {encode_basic_auth(user, password)}")
    return "".join(f"{line}\r\n" for line in lines)
