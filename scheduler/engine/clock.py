"""The engine's only source of time."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

# Yielding after every cycle would cost a poll of the sockets each time.
_LONGEST_RUN: Final = 0.015


@dataclass
class Clock:
    monotonic: Callable[[], float] = time.monotonic
    wall: Callable[[], float] = time.time
    _yield_at: float = 0

    async def yield_if_due(self) -> None:
        """Lets watches, binds and probes run, if the caller has held the event loop for 15 ms."""
        if self.monotonic() >= self._yield_at:
            await asyncio.sleep(0)
            self._yield_at = self.monotonic() + _LONGEST_RUN
