"""The engine's source of time, and helpers that keep long work from blocking the event loop."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Final

# Yielding after every cycle would cost a poll of the sockets each time.
LONGEST_RUN: Final = 0.015
_LONGEST_SLICE: Final = 0.005


@dataclass
class Clock:
    monotonic: Callable[[], float] = time.monotonic
    wall: Callable[[], float] = time.time
    _yield_at: float = 0

    async def yield_if_due(self) -> None:
        """Lets watches and binds run, if the caller has held the event loop for 15 ms."""
        if self.monotonic() >= self._yield_at:
            await asyncio.sleep(0)
            self._yield_at = self.monotonic() + LONGEST_RUN

    async def pace(self, steps: Iterable[object]) -> None:
        """Exhausts the iterator, and lets other tasks run every 5 ms.

        After long work the caller gets a full 15 ms, so that scheduling cycles are not starved.
        """
        began = slice_began = self.monotonic()
        for _ in steps:
            if self.monotonic() - slice_began >= _LONGEST_SLICE:
                await asyncio.sleep(0)
                slice_began = self.monotonic()
        if slice_began != began:
            self._yield_at = self.monotonic() + LONGEST_RUN
