"""How every other task reaches the one that owns the cache and the queue."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Final, TypeVarTuple

log = logging.getLogger(__name__)

Ts = TypeVarTuple("Ts")

# Enough to keep the owner busy, and few enough that one drain takes some tens of milliseconds.
_FULL: Final = 1000


class Inbox:
    """A queue of calls for the owner. `post` never blocks; informers call `wait_for_room` first."""

    def __init__(self) -> None:
        self._messages = deque[tuple[Callable[..., object], tuple[Any, ...]]]()
        self._posted = asyncio.Event()
        self._drained = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.get_ident()

    @property
    def is_on_its_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def __len__(self) -> int:
        return len(self._messages)

    def post(self, action: Callable[[*Ts], object], *args: *Ts) -> None:
        """Has the owner call `action` between cycles, after everything that was posted before.

        Any thread may call it.
        """
        self._messages.append((action, args))
        if self.is_on_its_thread or self._loop is None:
            self._posted.set()
        else:
            self._loop.call_soon_threadsafe(self._posted.set)

    async def wait_for_room(self) -> None:
        while len(self._messages) >= _FULL:
            self._drained.clear()
            await self._drained.wait()

    def drain(self) -> None:
        while self._messages:
            action, args = self._messages.popleft()
            try:
                action(*args)
            except Exception:
                log.exception("could not take in news of %s", " ".join(map(str, args)))
        self._posted.clear()
        self._drained.set()

    async def wait(self, timeout: float | None) -> None:
        """Returns when there is something to drain, or after the timeout."""
        loop = self._loop = asyncio.get_running_loop()
        timer = None if timeout is None else loop.call_later(timeout, self._posted.set)
        try:
            await self._posted.wait()
        finally:
            if timer:
                timer.cancel()
