"""Sends queries to Prometheus. No other module of a built-in plugin opens a socket."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Final

import aiohttp
import msgspec

from scheduler.plugins.load_aware.report import SourceError
from scheduler.plugins.load_aware.sources.prometheus_args import PrometheusArgs

Query = Callable[[str], Awaitable[bytearray]]

LARGEST_REPLY: Final = 128 * 2**20  # 150,000 pods take 20 MiB


@asynccontextmanager
async def connect(args: PrometheusArgs, timeout: float) -> AsyncIterator[Query]:
    """Opens a session. The token and the CA are read each time, since they are rotated."""
    token, tls = await asyncio.to_thread(_credentials, args)
    try:
        async with aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"} if token else None,
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(),  # the whole read has a deadline
        ) as session:
            yield partial(_query, session, f"{args.url.rstrip('/')}/api/v1/query", token, timeout)
    except aiohttp.ClientResponseError:  # its text has the request's headers
        raise SourceError(f"{args.url} does not answer in HTTP") from None
    except (aiohttp.ClientError, OSError) as error:
        raise SourceError(f"cannot query {args.url}: {error}") from None


def _credentials(args: PrometheusArgs) -> tuple[str, ssl.SSLContext | bool]:
    token = ""
    if path := args.bearer_token_file:
        try:
            token = Path(path).read_text("utf-8-sig", "replace").strip()
        except OSError as error:
            raise SourceError(f"cannot read bearerTokenFile {path}: {error.strerror}") from None
        if not re.fullmatch("[!-~]+", token):
            raise SourceError(
                f"bearerTokenFile {path} must be UTF-8 with one token, without spaces"
            )
    try:
        return token, _tls_context(args.ca_file) if args.ca_file else True
    except ssl.SSLError:
        raise SourceError(f"caFile {args.ca_file} must be UTF-8 with PEM certificates") from None
    except OSError as error:
        raise SourceError(f"cannot read caFile {args.ca_file}: {error.strerror}") from None


def _tls_context(ca_file: str) -> ssl.SSLContext:
    """Verifies as Go does: the file need not hold a root, and key identifiers are optional."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


async def _query(
    session: aiohttp.ClientSession, url: str, token: str, timeout: float, query: str
) -> bytearray:
    form = {"query": query, "timeout": f"{timeout}s"}
    async with session.post(url, data=form, allow_redirects=False) as response:
        body = bytearray()
        async for piece in response.content.iter_any():
            body += piece
            if len(body) > LARGEST_REPLY:
                raise SourceError(f"the reply to {query!r} is over {LARGEST_REPLY >> 20} MiB")
    if response.status == HTTPStatus.OK:
        return body
    why = ""
    with suppress(ValueError, KeyError, RecursionError):  # a proxy's page may echo the request
        why = f": {msgspec.json.decode(body, type=dict[str, object])['error']}"
    why = why.replace(token, "...") if token else why
    raise SourceError(f"{url} answered {response.status} to {query!r}{why:.300}")
