"""Runs a second event loop, for work that must continue while the main loop is blocked."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any, Final, Self, TypeVar

import uvloop

T = TypeVar("T")

TURN_PERIOD: Final = 0.1
"""The seconds of CPU after which the main thread stops to let the other loop run."""
LONGEST_TURN: Final = 0.02


class LoopThread:
    """A thread with an event loop. Enter it with `with`, from the main loop."""

    def __init__(self, name: str) -> None:
        self._loop = uvloop.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._in_thread, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._loop.set_exception_handler(asyncio.get_running_loop().get_exception_handler())
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Awaits `work` on this thread. If cancelled, it cancels `work` and waits for its end."""
        if threading.current_thread() is self._thread:
            return await work
        started, ended = Future[asyncio.Task[T]](), Future[asyncio.Task[T]]()
        ended.set_running_or_notify_cancel()  # a running future cannot be cancelled

        def start() -> None:
            started.set_result(task := asyncio.create_task(work))
            task.add_done_callback(ended.set_result)

        self._loop.call_soon_threadsafe(start)
        try:
            task = await asyncio.wrap_future(ended)
        except asyncio.CancelledError:
            self._loop.call_soon_threadsafe(lambda: started.result().cancel())
            (await asyncio.wrap_future(ended)).result()
            raise
        return task.result()

    @asynccontextmanager
    async def entered(self, manager: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
        """Enters and leaves `manager` on this thread."""
        value = await self.run(manager.__aenter__())
        try:
            yield value
        finally:
            await self.run(manager.__aexit__(None, None, None))

    @contextmanager
    def never_starved(self) -> Iterator[None]:
        """Makes a busy main thread hand over the GIL regularly. Only the main thread may call it.

        Python forces a switch only after a thread has held the GIL for 5 ms without a break. A
        thread that releases and retakes the GIL more often, as NumPy does, can starve the others
        for seconds. The timer counts CPU time, so it does not wake an idle process.
        """

        def give_a_turn(*_: object) -> None:
            wait([asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self._loop)], LONGEST_TURN)

        signal.signal(signal.SIGVTALRM, give_a_turn)
        signal.siginterrupt(signal.SIGVTALRM, False)
        signal.setitimer(signal.ITIMER_VIRTUAL, TURN_PERIOD, TURN_PERIOD)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, signal.SIG_IGN)

    def _in_thread(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())
