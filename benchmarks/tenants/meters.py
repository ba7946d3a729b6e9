"""What the scheduler uses while a scene is played: CPU time, calls or memory."""

import cProfile
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from scheduler import offline

_NOT_THE_SCHEDULER: Final = (str(Path(offline.__file__).parent), str(Path(__file__).parent))
_DECODING: Final = "decoding.py"
"""This file's allocations count, because the scheduler keeps the objects that it decodes."""


class Meter:
    """The base meter measures nothing, so the clock stands still while the scheduler works."""

    slowdown = 1
    """About how many times as long a scene takes with this meter."""

    def __init__(self) -> None:
        self.total = 0.0
        """Valid once `measuring` has ended."""
        self._is_on = False

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Spans all the stages of a scene."""
        yield

    @contextmanager
    def switched(self, *, on: bool) -> Iterator[None]:
        """The meter is on while the scheduler works, and off for the store and the checks."""
        was_on = self._is_on
        self._switch(on)
        try:
            yield
        finally:
            self._switch(was_on)

    def seconds(self) -> float:
        """How far the scheduler's work has moved the clock."""
        return 0

    def end_turn(self) -> None:
        """The event loop is between two turns."""

    def _switch(self, on: bool) -> None:
        if on != self._is_on:
            self._is_on = on
            (self._start if on else self._stop)()

    def _start(self) -> None: ...

    def _stop(self) -> None: ...


class CpuMeter(Meter):
    def __init__(self) -> None:
        super().__init__()
        self.longest_turn = 0.0
        self._started_at = self._turn_began = 0.0

    def seconds(self) -> float:
        return self.total + (time.thread_time() - self._started_at if self._is_on else 0)

    def end_turn(self) -> None:
        now = self.seconds()
        self.longest_turn = max(self.longest_turn, now - self._turn_began)
        self._turn_began = now

    def _start(self) -> None:
        self._started_at = time.thread_time()

    def _stop(self) -> None:
        self.total += time.thread_time() - self._started_at


class CallMeter(Meter):
    """Calls do not vary with the machine's load, but they miss the work within an array."""

    slowdown = 3

    def __init__(self) -> None:
        super().__init__()
        self._profile = cProfile.Profile()

    @contextmanager
    def measuring(self) -> Iterator[None]:
        yield
        self.total = sum(each.callcount for each in self._profile.getstats())

    def _start(self) -> None:
        self._profile.enable()

    def _stop(self) -> None:
        self._profile.disable()


class MemoryMeter(Meter):
    """The peak of the bytes allocated since the first stage began, less those of the store."""

    slowdown = 5

    @contextmanager
    def measuring(self) -> Iterator[None]:
        tracemalloc.start()
        try:
            yield
            snapshot = tracemalloc.take_snapshot()
        finally:
            tracemalloc.stop()
        for each in snapshot.statistics("filename"):
            file = each.traceback[0].filename
            if file.startswith(_NOT_THE_SCHEDULER) and not file.endswith(_DECODING):
                self.total -= each.size

    def _start(self) -> None:
        tracemalloc.reset_peak()

    def _stop(self) -> None:
        self.total = max(self.total, tracemalloc.get_traced_memory()[1])
