"""Stops the virtual clock while a plugin waits for a real socket or thread.

An open socket does not mean that a call is in progress, since clients keep idle connections. The
clock stops when a socket is opened or written to, and resumes shortly after the reply. The wait
never exceeds the call's own `asyncio.timeout`, so a call that hangs still times out.
"""

import asyncio
import math
import selectors
import time
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

WITHOUT_A_TIMEOUT: Final = 10
"""Real seconds for a call that no `asyncio.timeout` limits, as in a `background` hook."""
_LONG_PAUSE: Final = 2
_SHORT_PAUSE: Final = 0.1
"""Real seconds to wait for more of a reply: long for a call under a timeout, or else short."""
_MARGIN: Final = 4
"""After a hang, a call may take this many times as long as the slowest call that was answered."""

Events = list[tuple[selectors.SelectorKey, int]]


class _Timeout(NamedTuple):
    timer: weakref.ref[asyncio.TimerHandle]
    """A weak reference, since a timer keeps its context alive, and so all earlier timeouts."""
    due: float

    @property
    def is_in_force(self) -> bool:
        """Checks the time too, since a timer that has fired is not marked as cancelled."""
        timer, now = self.timer(), asyncio.get_running_loop().time()
        return timer is not None and timer.when() > now and not timer.cancelled()


_TIMEOUTS: Final = ContextVar[tuple[_Timeout, ...]]("timeouts", default=())


def _timeouts_in_force() -> tuple[_Timeout, ...]:
    return tuple(each for each in _TIMEOUTS.get() if each.is_in_force)


@dataclass
class _Call:
    timeouts: tuple[_Timeout, ...]
    began: float
    due: float
    awaited_until: float
    is_silent: bool = True

    @property
    def has_returned(self) -> bool:
        return bool(self.timeouts) and not self.timeouts[0].is_in_force


class RealIo(selectors.DefaultSelector):
    """The selector of `VirtualTimeLoop`. `_waited` counts the real seconds spent on waiting."""

    def __init__(self, pass_time: Callable[[float | None], bool]) -> None:
        """`pass_time` is given the time to the next timer, and returns False to wait for I/O."""
        super().__init__()
        self._pass_time = pass_time
        self._waited = 0.0
        self._calls: dict[object, _Call] = {}
        """The calls in progress, by file descriptor or by the future of a thread's job."""
        self._slowest = 0.0
        self.hangs = 0
        """How many calls got no reply in time."""
        self.patience_after_a_hang = math.inf
        """After a hang, the real seconds that a call may take, unless earlier calls were slower."""

    def note_timeout(self, timer: asyncio.TimerHandle, seconds: float) -> None:
        _TIMEOUTS.set((*_timeouts_in_force(), _Timeout(weakref.ref(timer), self._waited + seconds)))

    def expect(self, source: object) -> None:
        timeouts = _timeouts_in_force()
        due = min((each.due for each in timeouts), default=self._waited + WITHOUT_A_TIMEOUT)
        if self.hangs:
            due = min(due, self._waited + max(self.patience_after_a_hang, _MARGIN * self._slowest))
        self._calls[source] = _Call(timeouts, self._waited, due, due)

    def forget(self, source: object) -> None:
        if call := self._calls.pop(source, None):
            self._hear(call)

    def register(self, fileobj: Any, events: int, data: Any = None) -> selectors.SelectorKey:
        key = super().register(fileobj, events, data)
        if len(self.get_map()) > 1:  # the first file is the loop's own wake-up socket
            self.expect(key.fd)
        return key

    def unregister(self, fileobj: Any) -> selectors.SelectorKey:
        key = super().unregister(fileobj)
        if call := self._calls.get(key.fd):  # a child process ends just after its pipes
            self._hear(call)
            call.awaited_until = min(call.awaited_until, self._waited + _SHORT_PAUSE)
        return key

    def select(self, timeout: float | None = None) -> Events:
        if timeout == 0:
            self._pass_time(0)
            return self._poll(0) if len(self.get_map()) > 1 else []
        if self._calls and (events := self._poll(self._patience())):
            return events
        for call in self._calls.values():
            self.hangs += call.is_silent and bool(call.timeouts) and not call.has_returned
            call.is_silent = False
        return [] if self._pass_time(timeout) else self._poll(None)

    def _hear(self, call: _Call) -> None:
        if call.is_silent:
            call.is_silent, self._slowest = False, max(self._slowest, self._waited - call.began)

    def _patience(self) -> float:
        calls = (each for each in self._calls.values() if not each.has_returned)
        return max(0, max((each.awaited_until for each in calls), default=0) - self._waited)

    def _poll(self, seconds: float | None) -> Events:
        began = time.monotonic()
        events = super().select(seconds)
        self._waited += time.monotonic() - began
        for key, mask in events:
            if mask & selectors.EVENT_READ and (call := self._calls.get(key.fd)):
                self._hear(call)
                pause = _LONG_PAUSE if call.timeouts else _SHORT_PAUSE
                call.awaited_until = min(call.due, self._waited + pause)
        return events
