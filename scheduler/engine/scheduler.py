"""Runs the owner: the one task that changes the cache and the queue."""

import asyncio
import random
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from prometheus_client import CollectorRegistry

from scheduler.engine.assembly import Engine
from scheduler.engine.clock import Clock
from scheduler.engine.framework.background import run_in_background
from scheduler.engine.framework.hooks import hooks_of
from scheduler.engine.metrics.plugins import IS_TRIAL
from scheduler.engine.ports import Event, ExtenderTransport, Writer
from scheduler.engine.settings import Settings
from scheduler.engine.tasks import cancel
from scheduler.queue.entry import Entry
from scheduler.sdk import PODS


class Scheduler(Engine):
    """The live engine. Start `run`, `put` the objects of `kinds`, and call `open` once synced."""

    def __init__(
        self,
        settings: Settings,
        writer: Writer,
        registry: CollectorRegistry,
        clock: Clock,
        chance: random.Random,
        extender_transport: ExtenderTransport | None = None,
    ) -> None:
        """Without a transport, extenders are left out."""
        super().__init__(settings, writer, registry, clock, chance, extender_transport)
        self._is_open = False
        self._grace: float | None = None
        """The seconds that binds get to finish. None until `stop` is called."""
        self._pauses = deque[tuple[asyncio.Event, asyncio.Event]]()
        self._background: list[asyncio.Task[None]] = []

    # Called from any task

    def open(self) -> None:
        """Starts scheduling and reconciling, once all earlier events have been applied."""
        self.inbox.post(self._open)

    async def run_background(self) -> None:
        """Runs the plugins' `background` hooks. A standby replica runs them too."""
        hooks = hooks_of(self.plugins, "background", self.metrics.meters(""))
        self._background.append(task := asyncio.create_task(run_in_background(hooks, self.clock)))
        await task

    def stop(self, grace: float) -> None:
        """Makes `run` return after the current cycle. Binds get `grace` seconds to finish."""
        self.outcomes.is_stopping = True
        self.inbox.post(self._stop, grace)

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Pauses the owner, so that no cycle runs and no event is applied. Keep the block short."""
        began, ended = asyncio.Event(), asyncio.Event()
        self.inbox.post(self._pauses.append, (began, ended))
        token = IS_TRIAL.set(True)
        try:
            await began.wait()
            yield
        finally:
            ended.set()
            IS_TRIAL.reset(token)

    # Called by the owner

    async def run(self) -> None:
        self.become_owner()
        try:
            await self.clock.pace(self._apply_events())
            while self._grace is None:
                await self._step()
                if self.inbox or self.queue.listeners.with_woken:
                    await self.clock.pace(self._apply_events())
        finally:
            grace = self._grace or 0
            parts = self.bindings.stop(grace), self.evictor.stop(grace), self.reconciler.stop()
            await asyncio.gather(*parts, self.prefetcher.stop(), cancel(self._background))
            self.inbox.drain()
            await asyncio.gather(self.recorder.stop(min(grace, 1)), self.close_plugins())

    def _open(self) -> None:
        self._is_open = self.races.is_scheduling = True

    def _stop(self, grace: float) -> None:
        self._grace = grace

    def _apply_events(self) -> Iterator[None]:
        yield from self.queue.move_woken()
        for _ in self.inbox.drain_in_steps():
            if self.queue.listeners.with_woken:
                yield from self.queue.move_woken()
            yield

    async def _step(self) -> None:
        if self._pauses:
            began, ended = self._pauses.popleft()
            began.set()
            await ended.wait()
            return
        if not self._is_open:
            await self._idle()
            return
        self.reconciler.start_due()
        if self.bindings.is_saturated:
            await self._idle(self.reconciler.next_deadline())
            return
        await self.clock.pace(self.queue.catch_up())
        if self.prefetcher.fetchers:
            await self._step_with_prefetching()
        elif entry := self.queue.pop():
            await self._attempt(entry)
            await self.clock.yield_if_due()
        else:
            await self._idle(self.queue.next_deadline(), self.reconciler.next_deadline())

    async def _step_with_prefetching(self) -> None:
        """Runs one step. While pods are queued it starts one call, so answers do not go stale."""
        prefetcher = self.prefetcher
        await self.clock.pace(prefetcher.return_answered())
        if (entry := self.queue.pop()) is None:
            prefetcher.start_calls()
            await self._idle(self.queue.next_deadline(), self.reconciler.next_deadline())
        elif prefetcher.sets_aside(entry):
            prefetcher.start_calls(1)
        elif wait := prefetcher.reason_to_wait(entry.pod):
            (until, share), began = wait, self.clock.monotonic()
            self.queue.put_back(entry)
            prefetcher.start_calls()
            await self._idle(until, self.queue.next_deadline(), self.reconciler.next_deadline())
            share.charge(began, self.clock.monotonic())
        else:
            prefetcher.start_calls(1)
            with prefetcher.attempt(entry):
                await self._attempt(entry)
        await self.clock.yield_if_due()

    async def _attempt(self, entry: Entry) -> None:
        was_costly, started = entry.is_costly, self.clock.monotonic()
        await self.cycles.run(entry)
        self.queue.charge(started)
        pod = entry.pod
        if entry.is_costly and not (was_costly or pod.stand_in_of or pod.uid in self.cache.assumed):
            note = (
                f"The scheduling attempt took {self.clock.monotonic() - started:.2f} s. While "
                "other pods are queued, slow attempts get a fifth of Berth's time, at any priority."
            )
            self.writer.record(
                Event(pod.scheduler_name, PODS, pod, "Warning", "CostlyAttempt", "Scheduling", note)
            )

    async def _idle(self, *deadlines: float | None) -> None:
        """Runs postponed wake-up hints, or else sleeps until an event or the first deadline."""
        if self.queue.listeners.with_backlog:
            self.queue.listeners.ask_for_free()
            await asyncio.sleep(0)
            return
        deadline = min((each for each in deadlines if each is not None), default=None)
        # A timer may fire a little early: sleep at least 1 ms so as not to spin.
        seconds = None if deadline is None else max(deadline - self.clock.monotonic(), 0.001)
        await self.inbox.wait(seconds)
