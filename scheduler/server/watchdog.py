"""Logs where the event loop is blocked, and ends a process that cannot stop by itself."""

import asyncio
import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Final

log = logging.getLogger(__name__)

TIMEOUT: Final = 5.0
EXIT_TIMEOUT: Final = 15.0


def exit_now() -> None:
    os._exit(1)


def exit_soon(loop: asyncio.AbstractEventLoop, cause: Exception) -> None:
    """Ends the process after `EXIT_TIMEOUT`, even if a task blocks or ignores its cancellation."""

    def give_up() -> None:
        tasks = "; ".join(map(repr, asyncio.all_tasks(loop)))
        log.error("exiting, although these tasks did not end in %g s: %s", EXIT_TIMEOUT, tasks)
        log.error("%s", cause)
        exit_now()

    timer = threading.Timer(EXIT_TIMEOUT, give_up)
    timer.daemon = True
    timer.start()


def stack_of_thread(ident: int) -> str:
    return _in_words(frame for frame, _ in traceback.walk_stack(sys._current_frames()[ident]))


def stack_of_task(task: asyncio.Task[Any]) -> str:
    """Returns a waiting task's whole stack. `Task.get_stack` gives only the outermost frame."""
    frames = []
    awaited: object = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        frames.append(frame)
        awaited = getattr(awaited, "cr_await", None)
    return _in_words(reversed(frames))


def _in_words(frames: Iterable[FrameType]) -> str:
    return " < ".join(f"{f.f_code.co_name} ({f.f_code.co_filename}:{f.f_lineno})" for f in frames)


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
                calls = stack_of_thread(loop_thread)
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
