"""Runs a follower on a live cluster, with a client that only reads."""

import asyncio
import gc
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Final

from scheduler.engine.clock import Clock
from scheduler.engine.framework.background import run_in_background
from scheduler.engine.framework.hooks import hooks_of
from scheduler.engine.settings import Settings
from scheduler.kube import Client, Informer, LoopThread, connect, log_absent_kinds
from scheduler.kube.extenders import extender_client
from scheduler.model.errors import BerthError
from scheduler.server.listener import Address, listening
from scheduler.server.liveness import LivenessMonitor
from scheduler.server.metrics import new_registry
from scheduler.server.routes import public_routes
from scheduler.server.signals import stop_on_signal
from scheduler.server.watchdog import watching_the_loop
from scheduler.shadow.follower import Follower
from scheduler.shadow.replay import REORDER_WINDOW
from scheduler.shadow.report import Report

log = logging.getLogger(__name__)

_SHOW_PERIOD: Final = 0.5


@dataclass
class Session:
    settings: Settings
    scheduler_names: Sequence[str]
    namespaces: Sequence[str]
    kubeconfig: Path | None
    context: str | None
    qps: float | None
    burst: int | None
    listen: Address | None
    duration: float | None
    """Seconds from the end of the first lists. With None, it runs until it is signalled."""
    show: Callable[[Report], None]
    """Gets the report so far, twice a second."""

    async def run(self) -> Report:
        stopping, settings, registry = asyncio.Event(), self.settings, new_registry()
        stop_on_signal(stopping.set)
        gc.set_threshold(10_000)  # at 700, unplayed changes would reach the oldest generation
        async with AsyncExitStack() as stack:
            stack.enter_context(watching_the_loop())
            thread = stack.enter_context(LoopThread("probes"))
            stack.enter_context(thread.never_starved())
            connecting = connect(
                self.kubeconfig,
                context=self.context,
                qps=self.qps,
                burst=self.burst,
                only_reads=True,
            )
            client = await stack.enter_async_context(connecting)
            follower = Follower(
                settings,
                self.scheduler_names,
                self.namespaces,
                registry,
                Clock(),
                partial(client.request, "GET"),
                await stack.enter_async_context(extender_client(settings.extenders)),
            )
            liveness = LivenessMonitor(follower.engine.inbox, follower.engine.plugins)
            if self.listen:
                probes = (lambda: follower.has_started), (lambda: liveness.is_alive)
                serving = listening(public_routes(registry, *probes), self.listen)
                await stack.enter_async_context(thread.entered(serving))
            try:
                async with asyncio.TaskGroup() as group:
                    checks = liveness.run(), thread.run(liveness.until_stuck())
                    tasks = [group.create_task(each) for each in checks]
                    await self._follow(follower, client, stopping, group)
                    for task in tasks:
                        task.cancel()
            except* BerthError as failures:  # every informer fails for the same reason
                raise failures.exceptions[0] from None
        return follower.report

    async def _follow(
        self, follower: Follower, client: Client, stopping: asyncio.Event, group: asyncio.TaskGroup
    ) -> None:
        informers = [Informer(client, k, follower, lists=follower) for k in follower.engine.kinds]
        follower.misses_changes = lambda: any(e.problem and e.is_served for e in informers)
        owner = group.create_task(follower.run())
        jobs = *(each.run() for each in informers), self._start(follower, informers, stopping)
        tasks = [group.create_task(job) for job in jobs]
        await stopping.wait()
        await asyncio.sleep(REORDER_WINDOW)  # lets the watch deliver the last binds
        for task in tasks:
            task.cancel()
        follower.replay.stop()
        await owner

    async def _start(
        self, follower: Follower, informers: Sequence[Informer], stopping: asyncio.Event
    ) -> None:
        for informer in informers:
            await informer.synced.wait()
        log_absent_kinds(informers)
        engine, is_read = follower.engine, asyncio.Event()
        engine.inbox.post(is_read.set)
        await is_read.wait()
        follower.start()
        gc.freeze()
        log.info("comparing the pods of %s", ", ".join(self.scheduler_names))
        with suppress(TimeoutError):
            async with asyncio.timeout(self.duration):
                background = run_in_background(hooks_of(engine.plugins, "background"), engine.clock)
                await asyncio.gather(background, self._keep_showing(follower.report))
        stopping.set()

    async def _keep_showing(self, report: Report) -> None:
        while True:
            self.show(report)
            await asyncio.sleep(_SHOW_PERIOD)
