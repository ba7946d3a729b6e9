"""Acquires and holds a replica's Leases, on the lease thread."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from scheduler.engine.scheduler import Scheduler
from scheduler.kube import ApiWriter, Elector
from scheduler.model.errors import BerthError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ProcessHooks:
    """The replica's effects on the whole process. The defaults do nothing, for embedded use."""

    on_warm: Callable[[], None] = lambda: None
    exit_soon: Callable[[Exception], None] = lambda _: None
    exit_now: Callable[[], None] = lambda: None


class Tenure:
    """Create this on the main loop. After winning, it never waits for that loop."""

    def __init__(
        self, elector: Elector, writer: ApiWriter, scheduler: Scheduler, process: ProcessHooks
    ) -> None:
        self.has_won = asyncio.Event()
        """An event that belongs to the main loop."""
        self._elector = elector
        self._writer = writer
        self._scheduler = scheduler
        self._process = process
        self._main_loop = asyncio.get_running_loop()
        self._holding: asyncio.Task[object] | None = None

    async def hold(self) -> None:
        """Wins the Leases and renews them until cancelled. Raises if one is refused or lost."""
        self._holding = asyncio.current_task()
        await self._elector.win(self._until_the_main_loop_runs)
        self._main_loop.call_soon_threadsafe(self.has_won.set)
        try:
            await self._elector.keep()
        except Exception as error:
            self._writer.lose_lease()
            self._main_loop.call_soon_threadsafe(self._scheduler.stop, 0)
            self._process.exit_soon(error)
            raise

    async def abandon(self, why: BerthError) -> None:
        """Ends a stuck replica. Writes are fenced first, since the loop may resume at any time."""
        self._writer.lose_lease()
        if self._holding:
            self._holding.cancel()
            await asyncio.wait([self._holding])
        log.error("%s", why)
        if len(self._scheduler.bindings):
            log.warning("the Leases are left to expire, since a bind may be on its way")
        else:
            await self._elector.resign()
        self._process.exit_now()

    async def _until_the_main_loop_runs(self) -> None:
        """Waits for the main loop, so that a blocked standby leaves the Lease to a healthy one."""
        turn = asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self._main_loop)
        await asyncio.wrap_future(turn)
