"""Asks an HTTP service about every pod. It takes 50 ms, and runs in the scheduler's process."""

import asyncio
from typing import Final

from aiohttp import ClientSession, web

from scheduler.sandbox.ports import HOST
from scheduler.sdk import Cycle, Node, Plugin, Pod, depends_on, hook

_LATENCY: Final = 0.05


async def _answer(request: web.Request) -> web.Response:
    await asyncio.sleep(_LATENCY)
    return web.Response(text="zone-0")


class SlowService(Plugin):
    _client: asyncio.Task[ClientSession] | None = None

    @hook
    def prefetch_key(self, pod: Pod) -> str:
        return pod.uid

    @hook
    async def prefetch(self, key: str) -> str:
        self._client = self._client or asyncio.create_task(self._serve())
        async with (await self._client).get(f"/{key}") as reply:
            return await reply.text()

    @depends_on("prefetched", "node")
    def score(self, cycle: Cycle, node: Node) -> int:
        return int(node.labels["topology.kubernetes.io/zone"] == cycle.prefetched(self))

    @hook
    async def close(self) -> None:
        if self._client:
            await (await self._client).close()
            await self._server.cleanup()

    async def _serve(self) -> ClientSession:
        app = web.Application()
        app.router.add_get("/{key}", _answer)
        self._server = web.AppRunner(app, access_log=None)
        await self._server.setup()
        await web.TCPSite(self._server, HOST, 0).start()
        return ClientSession(f"http://{HOST}:{self._server.addresses[0][1]}")
