"""Runs one replica, which fills its cache, stands by, leads, and finally hands over.

Every replica runs the informers and plugins' `background` hooks. One thread handles the Leases,
credentials and probes, and another logs the stack of any call that blocks the main loop.

Only the leader runs the scheduling and binding cycles, the `prefetch` and `reconcile` hooks, and
plugins' controllers. Other tasks change the cache and the queue only through the owner's inbox.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Iterable
from typing import Any, Final

from prometheus_client import CollectorRegistry

from scheduler.cli.freshness import staleness
from scheduler.cli.tenure import ProcessHooks, Tenure
from scheduler.engine.framework.attachments import controllers
from scheduler.engine.scheduler import Scheduler
from scheduler.kube import (
    ApiWriter,
    CatchUp,
    Client,
    ControllerHost,
    Elector,
    Informer,
    LoopThread,
    log_absent_kinds,
)
from scheduler.model.errors import BerthError
from scheduler.offline.diagnosis.running import Explainer
from scheduler.sdk import PODS
from scheduler.server.listener import Address
from scheduler.server.liveness import LivenessMonitor
from scheduler.server.metrics import ReplicaMetrics
from scheduler.server.page_data.status import Status
from scheduler.server.watchdog import stack_of_task, stack_of_thread

log = logging.getLogger(__name__)

BIND_GRACE: Final = 10
STOP_GRACE: Final = 25
"""The seconds that the whole shutdown may take. Kubernetes gives a pod 30 s."""


class Replica:
    """With an election, a replica fills its cache first, and catches up after it has won.

    Without an election, it takes its scheduler names' Leases first, so that its lists show every
    earlier bind. The elector, its client and its informers are used only on `lease_thread`.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        client: Client,
        writer: ApiWriter,
        elector: Elector,
        registry: CollectorRegistry,
        lease_thread: LoopThread,
        process: ProcessHooks,
    ) -> None:
        self._lease_thread = lease_thread
        self._process = process
        self.is_warm = False
        self.liveness = LivenessMonitor(scheduler.inbox, scheduler.plugins)
        self._scheduler = scheduler
        self._client = client
        self._explainer = Explainer(scheduler)
        self._writer = writer
        self._elector = elector
        self._is_scheduling = False
        self._catch_up = CatchUp(client, scheduler, scheduler.profiles)
        self._tenure = Tenure(elector, writer, scheduler, process)
        sink = self._catch_up if elector.has_standbys else scheduler
        # A replica waits out an outage, or it would be in CrashLoopBackOff when the outage ends.
        self._informers = {
            kind: Informer(client, kind, sink, patient=elector.has_standbys, lists=scheduler)
            for kind in scheduler.kinds
        }
        watches = [*self._informers.values(), *elector.informers]
        self._host = ControllerHost(
            client,
            controllers(scheduler.plugins),
            lambda kind: self._informers[kind].is_served,
            registry,
        )
        vitals = ReplicaMetrics(
            is_leader=lambda: self._is_scheduling and writer.may_write,
            loop_lag=self.liveness.loop_lag,
            event_backlog=lambda: writer.event_backlog,
            events_dropped=lambda: writer.events_dropped,
            watch_ages=lambda: [(i.kind, i.age) for i in watches if i.is_served],
        )
        registry.register(vitals)

    async def status(self) -> Status:
        age, problem = await staleness(self._client, self._informers.values(), self.liveness)
        return Status("leader" if self._is_scheduling else "standby", age, problem)

    async def explain(self, uid: str) -> dict[str, Any] | None:
        return await self._explainer.explain(uid)

    async def run(self, stopping: asyncio.Event, address: Address) -> None:
        """Runs until `stopping`. Raises if the replica cannot start, loses a Lease, or is stuck."""
        try:
            await self._run_until(stopping, address)
        except Exception:
            if not self._is_scheduling:  # no bind is in flight, so the Leases can be released
                await self._resign()
            raise

    async def _run_until(self, stopping: asyncio.Event, address: Address) -> None:
        async with asyncio.TaskGroup() as group:
            owner = group.create_task(self._scheduler.run())
            jobs = (
                self._writer.run(),
                self.liveness.run(),
                self._lease_thread.run(self._stop_when_stuck(owner, threading.get_ident())),
                self._run_plugins(),
                *map(self._run_informer, self._informers.values()),
                *(self._lease_thread.run(each.run()) for each in self._elector.informers),
            )
            background = [group.create_task(job) for job in jobs]
            tenure = group.create_task(self._hold_the_leases())
            leading = group.create_task(self._lead(address))
            await stopping.wait()
            leading.cancel()
            await self._hand_over(owner, tenure)
            for task in background:
                task.cancel()

    async def _run_informer(self, informer: Informer) -> None:
        if not self._elector.has_standbys:
            await self._tenure.has_won.wait()
        await informer.run()

    async def _run_plugins(self) -> None:
        await self._lease_thread.run(_until_synced(self._elector.informers))
        await _until_synced(self._informers.values())
        log_absent_kinds(self._informers.values())
        self.is_warm = True
        self._process.on_warm()
        await self._scheduler.run_background()

    async def _hold_the_leases(self) -> None:
        await self._lease_thread.run(_until_synced(self._elector.informers))
        if self._elector.has_standbys:
            await _until_synced(self._informers.values())
        await self._lease_thread.run(self._tenure.hold())

    async def _stop_when_stuck(self, owner: asyncio.Task[None], main_thread: int) -> None:
        await self.liveness.until_stuck()
        error = BerthError(
            f"the scheduling loop is stuck, so this replica stops: it has made no progress for "
            f"{self.liveness.timeout:g} s. Its task is in {stack_of_task(owner)}. "
            f"Its thread is in {stack_of_thread(main_thread)}"
        )
        await self._tenure.abandon(error)
        raise error

    async def _lead(self, address: Address) -> None:
        await self._tenure.has_won.wait()
        await _until_synced(self._informers.values())
        if self._elector.has_standbys:
            await self._catch_up.wait(self._informers[PODS])
        self._scheduler.open()
        self._is_scheduling = True
        log.info("scheduling as %s; serving on %s", ", ".join(self._scheduler.profiles), address)
        await self._host.run()

    async def _hand_over(self, owner: asyncio.Task[None], tenure: asyncio.Task[None]) -> None:
        """Stops gracefully. The Leases are renewed for as long as binds are in flight."""
        log.info("stopping: finishing the binds that were sent, then the Events")
        deadline = time.monotonic() + STOP_GRACE
        self._writer.leave_unsent_binds()
        self._scheduler.stop(BIND_GRACE)
        await asyncio.wait([owner], timeout=BIND_GRACE + 2)
        owner.cancel()  # the scheduling loop may be in a hook that takes minutes
        tenure.cancel()
        await asyncio.wait([owner, tenure], timeout=2)
        self._writer.give_up_lease()
        await self._resign()
        await self._writer.flush(deadline - time.monotonic())

    async def _resign(self) -> None:
        await self._lease_thread.run(self._elector.resign())


async def _until_synced(informers: Iterable[Informer]) -> None:
    for informer in informers:
        await informer.synced.wait()
