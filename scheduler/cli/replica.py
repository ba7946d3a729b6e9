"""A replica's life: warm the cache, stand by, lead, and hand over."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Final

from prometheus_client import CollectorRegistry

from scheduler.engine.attachments import controllers
from scheduler.engine.scheduler import Scheduler
from scheduler.kube import ApiWriter, CatchUp, Client, ControllerHost, Elector, Informer
from scheduler.sdk import PODS
from scheduler.server.listener import Address
from scheduler.server.metrics import Vitals
from scheduler.server.pulse import Pulse

log = logging.getLogger(__name__)

BIND_GRACE: Final = 10
STOP_GRACE: Final = 25
"""For the whole stop. Kubernetes gives a pod 30 s."""


class Replica:
    """With no elector it is the only one, and leads as soon as its cache is warm."""

    def __init__(
        self,
        scheduler: Scheduler,
        client: Client,
        writer: ApiWriter,
        elector: Elector | None,
        registry: CollectorRegistry,
        on_warm: Callable[[], None],
        on_lease_lost: Callable[[], None],
    ) -> None:
        self._on_warm = on_warm
        self._on_lease_lost = on_lease_lost
        self.is_warm = False
        self.pulse = Pulse(scheduler.inbox, scheduler.plugins)
        self._scheduler = scheduler
        self._writer = writer
        self._elector = elector
        self._is_scheduling = False
        self._catch_up = CatchUp(client, scheduler, scheduler.profiles)
        sink = self._catch_up if elector else scheduler
        # A replica that left during an outage would sit in its restart backoff when that ends.
        self._informers = {
            kind: Informer(client, kind, sink, patient=bool(elector), lists=scheduler)
            for kind in scheduler.kinds
        }
        if elector:
            self._informers[elector.informer.kind] = elector.informer
        self._host = ControllerHost(
            client,
            controllers(scheduler.plugins),
            lambda kind: self._informers[kind].is_served,
            registry,
        )
        vitals = Vitals(
            is_leader=lambda: self._is_scheduling and writer.may_write,
            loop_lag=self.pulse.loop_lag,
            event_backlog=lambda: writer.event_backlog,
            events_dropped=lambda: writer.events_dropped,
            watch_ages=lambda: [(i.kind, i.age) for i in self._informers.values() if i.is_served],
        )
        registry.register(vitals)

    async def run(self, stopping: asyncio.Event, address: Address) -> None:
        """Raises an ExceptionGroup if it cannot start, or loses its Lease."""
        async with asyncio.TaskGroup() as group:
            owner = group.create_task(self._scheduler.run())
            jobs = (
                self._writer.run(),
                self.pulse.run(),
                self._run_plugins(),
                *(informer.run() for informer in self._informers.values()),
            )
            background = [group.create_task(job) for job in jobs]
            elected = asyncio.Event()
            tenure = group.create_task(self._hold_the_lease(elected))
            leading = group.create_task(self._lead(elected, address))
            await stopping.wait()
            leading.cancel()
            await self._hand_over(owner, tenure)
            for task in background:
                task.cancel()

    async def _until_warm(self) -> None:
        for informer in self._informers.values():
            await informer.synced.wait()

    async def _run_plugins(self) -> None:
        await self._until_warm()
        await self._scheduler.run_background()

    async def _hold_the_lease(self, elected: asyncio.Event) -> None:
        await self._until_warm()
        self.is_warm = True
        self._on_warm()
        if not self._elector:
            elected.set()
            return
        await self._elector.win()
        elected.set()
        try:
            await self._elector.keep()
        except Exception:
            self._writer.lose_lease()
            self._scheduler.stop(0)
            self._on_lease_lost()
            raise

    async def _lead(self, elected: asyncio.Event, address: Address) -> None:
        await elected.wait()
        if self._elector:
            await self._catch_up.wait(self._informers[PODS])
        self._scheduler.open()
        self._is_scheduling = True
        log.info("scheduling as %s; serving on %s", ", ".join(self._scheduler.profiles), address)
        await self._host.run()

    async def _hand_over(self, owner: asyncio.Task[None], tenure: asyncio.Task[None]) -> None:
        """The Lease is renewed for as long as binds are on their way."""
        log.info("stopping: finishing the binds that were sent, then the Events")
        deadline = time.monotonic() + STOP_GRACE
        if self._elector:
            self._writer.leave_unsent_binds()
        self._scheduler.stop(BIND_GRACE)
        await asyncio.wait([owner], timeout=BIND_GRACE + 2)
        owner.cancel()  # it may be in a hook that takes minutes
        tenure.cancel()
        await asyncio.wait([owner, tenure], timeout=2)
        if self._elector:
            self._writer.give_up_lease()
            await self._elector.resign()
        await self._writer.flush(deadline - time.monotonic())
