"""Serves metrics and probes, on the address that the cluster can reach."""

import asyncio
from collections.abc import Callable

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler


def public_routes(
    registry: CollectorRegistry, is_ready: Callable[[], bool], is_alive: Callable[[], bool]
) -> web.Application:
    """Returns routes that any loop may serve. Metrics are collected on the caller's loop."""
    engine_loop, scrape = asyncio.get_running_loop(), make_aiohttp_handler(registry)

    async def collect(request: web.Request) -> web.StreamResponse:
        return await scrape(request)

    async def metrics(request: web.Request) -> web.StreamResponse:
        reply = asyncio.run_coroutine_threadsafe(collect(request), engine_loop)
        return await asyncio.wrap_future(reply)

    async def alive(request: web.Request) -> web.Response:
        if is_alive():
            return web.Response(text="ok")
        return web.Response(status=503, text="the scheduling loop is stuck")

    async def ready(request: web.Request) -> web.Response:
        return web.Response(text="ok") if is_ready() else web.Response(status=503, text="not ready")

    app = web.Application()
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/healthz", alive)
    app.router.add_get("/livez", alive)
    app.router.add_get("/readyz", ready)
    return app
