"""Logs the stack of a blocked event loop. While it is blocked, health probes fail."""

import asyncio
import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

log = logging.getLogger(__name__)

TIMEOUT: Final = 5.0
EXIT_TIMEOUT: Final = 15.0


def exit_soon_whatever_happens() -> None:
    """Ends the process after `EXIT_TIMEOUT`, even if a plugin's task ignores its cancellation."""

    def give_up() -> None:
        tasks = "; ".join(map(repr, asyncio.all_tasks()))
        log.error("exiting, although these tasks did not end in %g s: %s", EXIT_TIMEOUT, tasks)
        os._exit(1)

    asyncio.get_running_loop().call_later(EXIT_TIMEOUT, give_up)


@contextmanager
def watching_the_loop() -> Iterator[None]:
    """Watches from a separate thread, since a blocked loop cannot report itself."""
    loop, loop_thread = asyncio.get_running_loop(), threading.get_ident()
    stopped, answered = threading.Event(), threading.Event()

    def watch() -> None:
        while not stopped.wait(TIMEOUT / 5):
            answered.clear()
            loop.call_soon_threadsafe(answered.set)
            if not answered.wait(TIMEOUT) and not stopped.is_set():
                stack = traceback.extract_stack(sys._current_frames()[loop_thread])
                calls = " < ".join(f"{f.name} ({f.filename}:{f.lineno})" for f in reversed(stack))
                log.error(
                    "nothing has run for %g s, because of a call that blocks: %s", TIMEOUT, calls
                )
                while not (answered.wait(TIMEOUT) or stopped.is_set()):
                    pass  # one report for each stall

    thread = threading.Thread(target=watch, name="watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        answered.set()
        thread.join()
