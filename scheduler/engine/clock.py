"""The engine's only source of time."""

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
        """Lets watches, binds and probes run, if the caller has held the event loop for 15 ms."""
        if self.monotonic() >= self._yield_at:
            await asyncio.sleep(0)
            self._yield_at = self.monotonic() + LONGEST_RUN

    async def pace(self, steps: Iterable[object]) -> None:
        """Runs all the steps, and lets other tasks run every 5 ms.

        After long work the caller gets a whole run, so that such work cannot crowd out the cycles.
        """
        began = slice_began = self.monotonic()
        for _ in steps:
            if self.monotonic() - slice_began >= _LONGEST_SLICE:
                await asyncio.sleep(0)
                slice_began = self.monotonic()
        if slice_began != began:
            self._yield_at = self.monotonic() + LONGEST_RUN
