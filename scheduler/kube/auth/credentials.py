"""Keeps the credentials current as tokens and certificates rotate."""

import asyncio
import logging
import ssl
import time
from collections.abc import Coroutine
from typing import Any, Final

from multidict import CIMultiDict

from scheduler.kube.auth.exec_plugin import is_at_terminal
from scheduler.kube.auth.sources import Login, Source
from scheduler.kube.client.endpoint import Endpoint, without_password
from scheduler.kube.client.http import is_socks
from scheduler.kube.client.retry import Backoff, Outage, one_line
from scheduler.kube.loop_thread import LoopThread
from scheduler.model.errors import BerthError

log = logging.getLogger(__name__)

RELOAD_PERIOD = 60.0
RELOAD_TIMEOUT = 30.0
"""The timeout does not apply at a terminal, where a person may be logging in."""
RELOAD_PAUSE = 1.0
"""The pause after a reload that changed nothing, so that many 401s run a plugin only once."""

_COMMON_HEADERS: Final = (
    ("Accept", "application/json"),
    ("Accept-Encoding", "identity"),  # inflating a list costs more CPU than reading it
    ("User-Agent", "berth"),
)


class Identity:
    """A login as request headers and a TLS context. A new login gets a new `Identity`."""

    def __init__(self, login: Login, context: ssl.SSLContext) -> None:
        self.login = login
        self.context = context
        self.headers = CIMultiDict([*login.headers, *_COMMON_HEADERS])


class Credentials:
    """Holds the current identity. With a `thread`, reloads run there, so any loop may use it."""

    def __init__(self, source: Source, login: Login, thread: LoopThread | None) -> None:
        self.source = source
        self._thread = thread
        self.endpoint = Endpoint.of(login.cluster)
        self.current = Identity(login, self._context(login))
        self._renew_at = login.renew_at
        self._reloading = asyncio.Lock()
        self._quiet_until = 0.0
        self._outage = Outage(log, "reloading the credentials")

    @classmethod
    async def load(cls, source: Source, thread: LoopThread | None) -> "Credentials":
        try:
            return cls(source, await _read(source, rejected=False), thread)
        except Exception as error:  # the library's loader raises whatever reading a file does
            raise BerthError(_explain(source, error)) from error

    async def keep_fresh(self) -> None:
        await self._on_the_thread(self._reload_when_due())

    async def replace(self, rejected: Identity) -> bool:
        """Reloads after a 401. Returns whether there is now another identity to try."""
        await self._on_the_thread(self._reload_unless_replaced(rejected))
        return self.current is not rejected

    async def _on_the_thread(self, work: Coroutine[Any, Any, None]) -> None:
        await (self._thread.run(work) if self._thread else work)

    async def _reload_when_due(self) -> None:
        backoff = Backoff(first=RELOAD_PAUSE, longest=RELOAD_PERIOD)
        due = time.time() + RELOAD_PERIOD
        while True:
            # The loop polls, because a reload after a 401 can move `_renew_at` earlier.
            await asyncio.sleep(RELOAD_PAUSE)
            if time.time() < min(due, self._renew_at):
                continue
            async with self._reloading:
                reloaded = await self._reload(rejected=False)
            if reloaded:
                backoff.reset()
                due = time.time() + RELOAD_PERIOD
            else:
                await backoff.wait()

    async def _reload_unless_replaced(self, rejected: Identity) -> None:
        async with self._reloading:
            if self.current is rejected and time.monotonic() >= self._quiet_until:
                await self._reload(rejected=True)
                if self.current is rejected:
                    self._quiet_until = time.monotonic() + RELOAD_PAUSE

    def _context(self, login: Login) -> ssl.SSLContext:
        """Builds the TLS context.

        It holds the server name for SOCKS, where aiohttp's is ignored.
        """
        endpoint = self.endpoint
        return login.tls.context(endpoint.tls_server_name if is_socks(endpoint.proxy) else None)

    async def _reload(self, *, rejected: bool) -> bool:
        old = self.current
        try:
            login = await _read(self.source, rejected=rejected)
            if login.cluster.server != old.login.cluster.server:
                server = without_password(login.cluster.server)
                raise BerthError(f"the server is now {server}; restart to use it")
            if login != old.login:
                # Connections are pooled by context, so a new certificate gets new connections.
                context = old.context if login.tls == old.login.tls else self._context(login)
                self.current = Identity(login, context)
        except Exception as error:
            self._outage.failed(f"{_explain(self.source, error)}; the old ones stay in use")
            return False
        self._renew_at = login.renew_at
        self._outage.over()
        return True


async def _read(source: Source, *, rejected: bool) -> Login:
    try:
        async with asyncio.timeout(None if is_at_terminal() else RELOAD_TIMEOUT):
            login = await source.read(rejected=rejected)
    except TimeoutError:
        raise BerthError(f"no credentials came within {RELOAD_TIMEOUT:g} s") from None
    for name, value in login.headers:
        if not value.isprintable():
            raise BerthError(f"the {name} header would hold a line break or control character")
    return login


def _explain(source: Source, error: Exception) -> str:
    text = one_line(str(error) or type(error).__name__)
    return text if text.startswith("kubeconfig ") else f"{source}: {text}"
