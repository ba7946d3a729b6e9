"""Ends a command with a clear message before it reaches its memory limit.

At a container's limit, the kernel kills the process silently. At a `ulimit`, a `MemoryError` may be
raised inside a plugin, and would then be reported as the reason why a pod is pending.
"""

import os
import resource
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final, NamedTuple

from scheduler.model.errors import BerthError

_MIB: Final = 1 << 20
_MARGIN: Final = 32 * _MIB
_PERIOD: Final = 0.02
"""Seconds of CPU between two checks. Python allocates less than the margin in that time."""
_BYTES_PER_BYTE_READ: Final = 6
"""The least memory that a parsed file needs. No check can run during parsing."""
_SIZE, _RESIDENT, _DATA = 0, 1, 5
"""Columns of /proc/self/statm."""
_FOR_LIBRARIES: Final = {_SIZE: 256 * _MIB, _RESIDENT: 48 * _MIB, _DATA: 128 * _MIB}
_USAGE: Final = Path("/proc/self/statm")
_CGROUP_LIMITS: Final = ("memory.max", "memory/memory.limit_in_bytes")


class _Cap(NamedTuple):
    limit: int
    column: int

    def room(self) -> int:
        return self.limit - int(_USAGE.read_bytes().split()[self.column]) * resource.getpagesize()


def _caps() -> Iterator[_Cap]:
    for kind, column in (resource.RLIMIT_AS, _SIZE), (resource.RLIMIT_DATA, _DATA):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield _Cap(limit, column)
    for name in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # the file holds `max` if there is no limit
            yield _Cap(int(Path("/sys/fs/cgroup", name).read_text()), _RESIDENT)


def _refusal(cap: _Cap | None) -> str:
    limit = f": the limit is {cap.limit // _MIB:,} MiB" if cap else ""
    return f"not enough memory for this input{limit}. Allow more, or give fewer nodes and pods"


@contextmanager
def within_memory_cap(files: Sequence[Path]) -> Iterator[None]:
    """Enforces the limit. Enter the block before importing libraries or reading `files`."""
    caps = list(_caps()) if _USAGE.exists() else []
    sizes = [each.stat().st_size for each in files if os.path.isfile(each)]  # noqa: PTH113
    for cap in caps:
        if cap.room() < _FOR_LIBRARIES[cap.column] + _BYTES_PER_BYTE_READ * max(sizes, default=0):
            raise BerthError(_refusal(cap))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each thread would reserve memory
    try:
        with _checking(caps):
            yield
    except MemoryError:
        raise BerthError(_refusal(min(caps, default=None))) from None


@contextmanager
def _checking(caps: Sequence[_Cap]) -> Iterator[None]:
    if not caps or threading.current_thread() is not threading.main_thread():
        yield
        return

    def check(*_: object) -> None:
        for cap in caps:
            if cap.room() < _MARGIN:
                # An exception could be mistaken for a plugin's error, and nothing needs cleanup.
                os.write(sys.stderr.fileno(), f"Error: {_refusal(cap)}\n".encode())
                os._exit(1)

    usual = signal.signal(signal.SIGVTALRM, check)
    signal.setitimer(signal.ITIMER_VIRTUAL, _PERIOD, _PERIOD)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)
