"""Keeps the credentials current as tokens and certificates rotate."""

import asyncio
import logging
import ssl
import time
from dataclasses import dataclass, field

from multidict import CIMultiDict

from scheduler.kube.endpoint import Endpoint, without_password
from scheduler.kube.retry import Backoff, Outage, one_line
from scheduler.kube.sources import Login, Source
from scheduler.model.errors import BerthError

log = logging.getLogger(__name__)

RELOAD_PERIOD = 60.0
RELOAD_TIMEOUT = 30.0
RELOAD_PAUSE = 1.0
"""Between reloads that bring nothing new, so that a storm of 401s starts no storm of plugins."""


@dataclass(frozen=True)
class Identity:
    """A login in the form that a request needs. It is replaced whole, and only when it changes."""

    login: Login
    context: ssl.SSLContext
    _headers: dict[str, CIMultiDict[str]] = field(default_factory=dict, repr=False)
    _lines: dict[str, str] = field(default_factory=dict, repr=False)

    def headers(self, content_type: str) -> CIMultiDict[str]:
        if content_type not in self._headers:
            self._headers[content_type] = CIMultiDict(
                [
                    *self.login.headers,
                    ("Accept", "application/json"),
                    # Inflating a list costs more CPU than reading it.
                    ("Accept-Encoding", "identity"),
                    ("Content-Type", content_type),
                    ("User-Agent", "berth"),
                ]
            )
        return self._headers[content_type]

    def header_lines(self, content_type: str) -> str:
        if content_type not in self._lines:
            headers = self.headers(content_type).items()
            self._lines[content_type] = "".join(f"{name}: {value}\r\n" for name, value in headers)
        return self._lines[content_type]


class Credentials:
    def __init__(self, source: Source, login: Login) -> None:
        self.source = source
        self.endpoint = Endpoint.of(login.cluster)
        self.current = Identity(login, login.tls.context())
        self._renew_at = login.renew_at
        self._reloading = asyncio.Lock()
        self._quiet_until = 0.0
        self._outage = Outage(log, "reloading the credentials")

    @classmethod
    async def load(cls, source: Source) -> "Credentials":
        try:
            return cls(source, await _read(source, rejected=False))
        except Exception as error:  # auth providers raise whatever their parsers and clients do
            raise BerthError(_explain(source, error)) from error

    async def keep_fresh(self) -> None:
        backoff = Backoff(first=RELOAD_PAUSE, longest=RELOAD_PERIOD)
        due = time.time() + RELOAD_PERIOD
        while True:
            # Short naps, since a 401 can bring a login that expires sooner than this one.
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

    async def replace(self, rejected: Identity) -> bool:
        """Answers a 401. Returns whether there is now another identity to try."""
        async with self._reloading:
            if self.current is rejected and time.monotonic() >= self._quiet_until:
                await self._reload(rejected=True)
                if self.current is rejected:
                    self._quiet_until = time.monotonic() + RELOAD_PAUSE
        return self.current is not rejected

    async def _reload(self, *, rejected: bool) -> bool:
        old = self.current
        try:
            login = await _read(self.source, rejected=rejected)
            if login.cluster.server != old.login.cluster.server:
                server = without_password(login.cluster.server)
                raise BerthError(f"the server is now {server}; restart to use it")
            if login != old.login:
                # Connections are pooled by context, so a new certificate gets new connections.
                context = old.context if login.tls == old.login.tls else login.tls.context()
                self.current = Identity(login, context)
        except Exception as error:
            self._outage.failed(f"{_explain(self.source, error)}; the old ones stay in use")
            return False
        self._renew_at = login.renew_at
        self._outage.over()
        return True


async def _read(source: Source, *, rejected: bool) -> Login:
    try:
        async with asyncio.timeout(RELOAD_TIMEOUT):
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
