"""Runs the webhook in a separate process, so that a busy scheduler cannot delay its answers."""

import asyncio
import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Final

import aiohttp
from aiohttp import web

from scheduler.server.certificate import ServingCertificate
from scheduler.server.listener import Address, listening
from scheduler.server.signals import stop_on_signal

log = logging.getLogger(__name__)

PERIOD: Final = 0.5
PROBE_TIMEOUT: Final = 5


async def serve_until_signalled(
    routes: Callable[[], web.Application],
    address: Address,
    certificate: ServingCertificate,
    scheduler: Address,
) -> None:
    serving = asyncio.create_task(_serve(routes, address, certificate, scheduler))
    stop_on_signal(serving.cancel)
    gc.freeze()  # a full collection would delay an answer for too long
    with suppress(asyncio.CancelledError):
        await serving


async def _serve(
    routes: Callable[[], web.Application],
    address: Address,
    certificate: ServingCertificate,
    scheduler: Address,
) -> None:
    """Listens only while the scheduler is ready.

    The Service drops a pod that is not ready, but the API server keeps using its open connections.
    The webhook would then assign pods to a scheduler that is down.
    """
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(PROBE_TIMEOUT)) as session:

        async def until(is_ready: bool) -> None:
            while await _is_ready(session, scheduler) != is_ready:
                await asyncio.sleep(PERIOD)
                certificate.refresh()

        while True:
            log.info("waiting for the scheduler on %s to be ready", scheduler)
            await until(is_ready=True)
            async with listening(routes(), address, certificate.context):
                log.info("serving the webhook on %s", address)
                await until(is_ready=False)


async def _is_ready(session: aiohttp.ClientSession, scheduler: Address) -> bool:
    try:
        async with session.get(f"http://{scheduler}/readyz", allow_redirects=False) as reply:
            await reply.read()
            return reply.status == 200
    except (aiohttp.ClientError, TimeoutError):
        return False
