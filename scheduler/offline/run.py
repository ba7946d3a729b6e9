"""Runs a scheduler on an in-memory store and a virtual clock, and can restart it."""

import asyncio
import random
from contextlib import suppress

from prometheus_client import CollectorRegistry

from scheduler.engine.clock import Clock
from scheduler.engine.framework.attachments import controllers
from scheduler.engine.ports import ExtenderTransport
from scheduler.engine.scheduler import Scheduler
from scheduler.engine.settings import Settings
from scheduler.offline.controllers import Controllers
from scheduler.offline.store import Store
from scheduler.offline.virtual_time import VirtualTimeLoop
from scheduler.offline.writer import MemoryWriter


class OfflineRun:
    """Runs one scheduler. Fill `store`, call `start`, and let time pass with `run_for`."""

    scheduler: Scheduler
    registry: CollectorRegistry

    def __init__(
        self, settings: Settings, *, epoch: float, seed: int = 0, clock: type[Clock] = Clock
    ) -> None:
        self._clock = clock
        self._settings = settings
        self._epoch = epoch
        self._chance = random.Random(seed)
        self.loop = VirtualTimeLoop()
        self.store = Store(self.now)
        self.writer = MemoryWriter(self.store)

    def now(self) -> float:
        return self._epoch + self.loop.time()

    def start(self, extenders: ExtenderTransport | None = None) -> None:
        """Starts a scheduler. Any earlier scheduler ends as in a crash: only the store survives."""
        self.connect(extenders)
        self.open()

    def connect(self, extenders: ExtenderTransport | None = None) -> None:
        """The first half of `start`: sends every object to a new scheduler, but does not run it."""
        self._crash()
        self.registry = CollectorRegistry(auto_describe=True)  # a metric can then be read alone
        clock = self._clock(self.loop.time, self.now)
        scheduler = Scheduler(
            self._settings, self.writer, self.registry, clock, self._chance, extenders
        )
        listeners = Controllers(controllers(scheduler.plugins), self.loop, self.now)
        self.store.connect(scheduler, scheduler.kinds, listeners.tell)
        self.scheduler = scheduler

    def open(self) -> None:
        self.scheduler.open()
        self._owner = self.loop.create_task(self.scheduler.run())

    def run_for(self, seconds: float) -> None:
        self.loop.run_for(seconds)
        if self._owner.done():
            self._owner.result()

    def close(self) -> None:
        self._crash()
        self.loop.close()

    def _crash(self) -> None:
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            with suppress(asyncio.CancelledError):
                self.loop.run_until_complete(asyncio.wait(tasks))
