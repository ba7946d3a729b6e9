"""The inbox, through which other tasks reach the owner: the task that changes cache and queue."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Final, TypeVarTuple

log = logging.getLogger(__name__)

Ts = TypeVarTuple("Ts")

# This many calls keep the owner busy, and can be drained in some tens of milliseconds.
_FULL: Final = 1000


class Inbox:
    """A queue of calls for the owner. `post` never blocks; informers call `wait_for_room` first."""

    def __init__(self) -> None:
        self._messages = deque[tuple[Callable[..., object], tuple[Any, ...]]]()
        self._posted = asyncio.Event()
        self._drained = asyncio.Event()
        self._is_draining = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.get_ident()

    @property
    def is_on_its_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def __len__(self) -> int:
        return len(self._messages)

    def post(self, action: Callable[[*Ts], object], *args: *Ts) -> None:
        """Asks the owner to call `action` between cycles, in posting order. Thread-safe."""
        self._messages.append((action, args))
        if self._posted.is_set():
            return  # `wait` checks for messages after it clears the event
        if self.is_on_its_thread or self._loop is None:
            self._posted.set()
        else:
            self._loop.call_soon_threadsafe(self._posted.set)

    def resume(self, action: Callable[[*Ts], object], *args: *Ts) -> None:
        """Makes `action` the next call of the running drain, ahead of all posted calls."""
        self._messages.appendleft((action, args))

    async def wait_for_room(self) -> None:
        """Waits until the inbox is not full and any running drain has ended.

        Without the second condition, a flood of events would keep a drain going forever.
        """
        must_wait = self._is_draining
        while must_wait or len(self._messages) >= _FULL:
            self._drained.clear()
            await self._drained.wait()
            must_wait = False

    def drain(self) -> None:
        """Makes the posted calls without yielding to the event loop."""
        for _ in self.drain_in_steps():
            pass

    def drain_in_steps(self) -> Iterator[None]:
        """Makes one call per step: the calls posted so far, and any that these calls post.

        Only a bounded number of the calls that other tasks post between steps are included.
        """
        messages, left = self._messages, len(self._messages) + _FULL
        self._is_draining = True
        try:
            while messages and left:
                action, args = messages.popleft()
                waiting = len(messages)
                try:
                    action(*args)
                except Exception:
                    log.exception("could not process an event about %s", " ".join(map(str, args)))
                left = max(left - 1, len(messages)) if len(messages) > waiting else left - 1
                yield
        finally:
            self._is_draining = False
            self._drained.set()

    async def wait(self, timeout: float | None) -> None:
        """Returns when there is something to drain, or after the timeout."""
        loop = self._loop = asyncio.get_running_loop()
        self._posted.clear()
        if self._messages:
            return
        timer = None if timeout is None else loop.call_later(timeout, self._posted.set)
        try:
            await self._posted.wait()
        finally:
            if timer:
                timer.cancel()
