"""Checks leadership just before each write is sent, because the API server does not."""

import asyncio
import math
import time
from contextlib import suppress
from http import HTTPStatus

from scheduler.model.errors import ApiError


class FencedError(ApiError):
    """The write was not sent. The status is 423, which no caller retries."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"not sent, since {reason}", HTTPStatus.LOCKED)


class Fence:
    """Allows writes until a deadline, so that a process that resumes after a freeze cannot write.

    Any thread may call `open_until` or `shut`. They set separate fields, so a renewal cannot undo a
    `shut`.
    """

    def __init__(self, until: float = math.inf, *, may_reopen: bool = False) -> None:
        """With `may_reopen`, a write past the deadline fails as in an outage, and is retried."""
        self._until = until
        self._may_reopen = may_reopen
        self._why_shut = ""
        self._shut = asyncio.Event()
        self._pausing_loop: asyncio.AbstractEventLoop | None = None

    @property
    def is_open(self) -> bool:
        """Whether writes are worth starting: they would pass now, or when the fence reopens."""
        if self._why_shut:
            return False
        return time.monotonic() < self._until or (self._may_reopen and self._until > -math.inf)

    def open_until(self, deadline: float) -> None:
        self._until = deadline

    def shut(self, reason: str) -> None:
        """Closes the fence permanently."""
        self._why_shut = reason
        if self._pausing_loop:
            self._pausing_loop.call_soon_threadsafe(self._shut.set)

    def check(self) -> None:
        if not self.is_open:
            raise FencedError(self._why_shut or "this replica does not hold the Lease")
        if self._may_reopen and time.monotonic() >= self._until:
            raise ApiError("not sent, since the Lease of the scheduler name is not renewed yet")

    async def pause(self, seconds: float) -> None:
        """Sleeps before a write. Raises as soon as that write can no longer be sent."""
        self._pausing_loop = asyncio.get_running_loop()
        self.check()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._shut.wait()
        self.check()
