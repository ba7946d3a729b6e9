"""Runs background writes, with a limit on the requests in flight."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


class Workers(Generic[T]):
    """Handles the items from `take` in up to `limit` tasks, which end when it returns None."""

    def __init__(
        self, limit: int, take: Callable[[], T | None], handle: Callable[[T], Awaitable[None]]
    ) -> None:
        self.busy = 0
        self._limit = limit
        self._take = take
        self._handle = handle
        self._group: asyncio.TaskGroup | None = None
        self._task_ended = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._group:
            try:
                self.wake()
                await asyncio.Future()
            finally:
                self._group = None

    def wake(self) -> None:
        """Starts more tasks. Call this whenever `take` may have a new item."""
        while self._group and self.busy < self._limit and (item := self._take()) is not None:
            self.busy += 1
            self._group.create_task(self._work(item))

    async def until(self, done: Callable[[], bool]) -> None:
        """Waits for a condition that can come true only when a task runs out of work."""
        while not done():
            self._task_ended.clear()
            await self._task_ended.wait()

    async def _work(self, item: T | None) -> None:
        try:
            while item is not None:
                try:
                    await self._handle(item)
                except Exception:  # one write that cannot be made must not stop the scheduler
                    log.exception("a background write failed")
                item = self._take()
                self.wake()
        finally:
            self.busy -= 1
            self._task_ended.set()
