"""Work as a count of function calls, which does not vary with the machine as time does."""

import asyncio
import cProfile
import sys
from contextlib import contextmanager
from unittest.mock import patch

from scheduler.sdk import pace

_TURN = asyncio.BaseEventLoop._run_once.__code__


def calls_made(action):
    """Runs `action`, and returns how many Python and built-in functions were called."""
    with cProfile.Profile(subcalls=False) as profile:
        action()
    return sum(each.callcount for each in profile.getstats())


def growth(prepare, size):
    """How many times the work grows with a tenfold size. `prepare(size)` returns the action."""
    small, large = (calls_made(prepare(each)) for each in (size, 10 * size))
    return large / small


class Meter:
    """Counts the calls that a virtual event loop makes, and moves its clock with them."""

    def __init__(self, loop, seconds_per_call):
        self._loop = loop
        self._seconds_per_call = seconds_per_call
        self._now = loop.time()
        self._in_turn = False
        self._turn = 0
        self.calls = 0
        self.longest_turn = 0
        """The most seconds of work between two turns of the loop."""

    def spend(self, seconds):
        """Stands for work that blocks the loop for this long."""
        self._turn += seconds
        self._now = self._loop._now = max(self._now, self._loop._now) + seconds

    def run_for(self, seconds):
        """Unlike `Cluster.advance`, it also returns while the scheduler is busy."""
        self._loop.call_later(seconds, self._loop.stop)
        self._loop.run_forever()

    def _count(self, frame, event, _):
        if frame.f_code is _TURN and event in ("call", "return"):
            self.longest_turn = max(self.longest_turn, self._turn)
            self._in_turn, self._turn = event == "call", 0
        elif self._in_turn and event in ("call", "c_call"):
            self.calls += 1
            self.spend(self._seconds_per_call)


@contextmanager
def metered(cluster, seconds_per_call=1e-6):
    """Makes work take time in a `Cluster` or an `OfflineRun`, and yields the `Meter`.

    The engine then yields, times out and charges attempts as it does live, and alike in every run.
    The default is a slow machine. With a larger value, a small cluster stands for a large one.
    """
    loop = getattr(cluster, "_run", cluster).loop
    meter = Meter(loop, seconds_per_call)
    with patch.object(pace, "perf_counter", loop.time):
        sys.setprofile(meter._count)
        try:
            yield meter
        finally:
            sys.setprofile(None)
