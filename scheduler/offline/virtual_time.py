"""Provides an event loop with a virtual clock, on which sleeps and real I/O take no time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextvars import Context
from threading import Thread
from typing import Any, TypeVar, TypeVarTuple

from scheduler.offline.real_io import RealIo

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """The clock stands still during work or real I/O, and then jumps to the next timer."""

    def __init__(self) -> None:
        self._now = 0.0
        self._limit: float | None = None
        self.on_busy_turn: Callable[[], object] = lambda: None
        """Called in each iteration of the loop that has work to do, and so passes no time."""
        self.real_io = RealIo(self._pass_time)
        super().__init__(self.real_io)

    def time(self) -> float:
        return self._now

    def run_for(self, seconds: float) -> None:
        """Runs for this much virtual time. With zero, it returns as soon as all tasks wait."""
        self._limit = self._now + seconds
        try:
            self.run_forever()
        finally:
            self._limit = None

    def call_at(
        self,
        when: float,
        callback: Callable[[*Ts], object],
        *args: *Ts,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        timer = super().call_at(when, callback, *args, context=context)
        if isinstance(getattr(callback, "__self__", None), asyncio.Timeout):
            self.real_io.note_timeout(timer, when - self._now)
        return timer

    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*Ts], T], *args: *Ts
    ) -> asyncio.Future[T]:
        job = executor.submit(func, *args) if executor else _in_a_daemon_thread(func, *args)
        future = asyncio.wrap_future(job, loop=self)
        self.real_io.expect(future)
        future.add_done_callback(self.real_io.forget)
        return future

    async def create_connection(self, *args: Any, **options: Any) -> Any:
        return self._watching_writes(*await super().create_connection(*args, **options))

    async def create_unix_connection(self, *args: Any, **options: Any) -> Any:
        return self._watching_writes(*await super().create_unix_connection(*args, **options))

    def _watching_writes(self, transport: Any, protocol: object) -> tuple[Any, object]:
        """Reports writes to `RealIo`, since a transport bypasses the selector when it writes."""
        descriptor = transport.get_extra_info("socket").fileno()

        def expecting(write: Callable[[Any], None]) -> Callable[[Any], None]:
            def write_and_expect(data: Any) -> None:
                self.real_io.expect(descriptor)
                write(data)

            return write_and_expect

        transport.write = expecting(transport.write)
        transport.writelines = expecting(transport.writelines)
        return transport, protocol

    def _pass_time(self, until_next_timer: float | None) -> bool:
        """Advances the clock. Returns False if the loop has no timer and must wait for I/O."""
        if until_next_timer == 0:
            self.on_busy_turn()
            return True
        next_timer = None if until_next_timer is None else self._now + until_next_timer
        if self._limit is not None and (next_timer is None or next_timer > self._limit):
            self._now = self._limit
            self.stop()
        elif next_timer is None:
            return False
        else:
            self._now = next_timer
        return True


def _in_a_daemon_thread(function: Callable[[*Ts], T], *args: *Ts) -> Future[T]:
    """Avoids a thread pool, in which a thread that hangs would keep the process from exiting."""
    job = Future[T]()
    job.set_running_or_notify_cancel()

    def run() -> None:
        try:
            job.set_result(function(*args))
        except BaseException as error:
            job.set_exception(error)

    Thread(target=run, daemon=True).start()
    return job
