"""Times a profile's extension points."""

from collections.abc import Callable
from time import perf_counter
from typing import Final

from scheduler.engine.metrics.histogram import Series
from scheduler.sdk import Code

Timers = Callable[[str, Code], Series]
"""Returns the histogram series for an extension point and a status."""

_SUCCESS: Final = Code.SUCCESS


def status_name(status: Code) -> str:
    """Returns the status as kube-scheduler's metrics spell it."""
    return "UnschedulableAndUnresolvable" if status is Code.UNRESOLVABLE else status.name.title()


class Timed:
    """Times one extension point. If the block raises before it sets a status, that is an error."""

    __slots__ = ("_point", "_started", "_timers", "status")

    def __init__(self, timers: Timers, point: str) -> None:
        self._timers = timers
        self._point = point
        self.status: Code = _SUCCESS

    def __enter__(self) -> "Timed":
        self._started = perf_counter()
        return self

    def __exit__(self, error: type[BaseException] | None, value: object, trace: object) -> None:
        status = (self.status or Code.ERROR) if error else self.status
        self._timers(self._point, status).observe(perf_counter() - self._started)
