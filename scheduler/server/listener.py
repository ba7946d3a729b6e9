"""Serves an aiohttp application on an address."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web

from scheduler.model.errors import BerthError


class Address(NamedTuple):
    host: str
    """Empty for every interface."""
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@asynccontextmanager
async def listening(
    app: web.Application, address: Address, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
        except OSError as error:
            cause = str(error.strerror or error).rpartition(": ")[2]  # asyncio repeats the address
            raise BerthError(f"cannot listen on {address}: {cause}") from error
        yield
    finally:
        await runner.cleanup()
