"""Prints each stall of the event loop, and collects garbage on a signal."""

import asyncio
import gc
import signal
import sys
import time
from typing import Final

from scheduler.sdk import Plugin

_TICK: Final = 0.01


class Stalls(Plugin):
    async def background(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGUSR1, _collect)
        loop.add_signal_handler(signal.SIGUSR2, _thaw_and_collect)
        while True:
            due, used = time.monotonic() + _TICK, time.thread_time()
            await asyncio.sleep(_TICK)
            if (late := time.monotonic() - due) > _TICK:
                _report(late, time.thread_time() - used)


def _collect() -> None:
    began, used = time.monotonic(), time.thread_time()
    gc.collect()
    _report(time.monotonic() - began, time.thread_time() - used)


def _thaw_and_collect() -> None:
    """More than a collection would visit once every pod and node has been replaced."""
    gc.unfreeze()
    _collect()


def _report(seconds: float, cpu: float) -> None:
    sys.stderr.write(f"stall {seconds:.4f} {cpu:.4f}\n")
