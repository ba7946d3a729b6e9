import asyncio
import sys
import threading
import time

import pytest

from scheduler.kube import LoopThread
from tests.support.waiting import eventually


async def test_work_runs_on_the_thread_and_its_error_reaches_the_caller():
    async def fail():
        raise LookupError(threading.current_thread().name)

    with LoopThread("other") as thread, pytest.raises(LookupError, match="other"):
        await thread.run(fail())


async def test_a_cancelled_caller_returns_only_when_the_work_has_ended():
    steps, may_end = [], threading.Event()

    async def work():
        try:
            steps.append("began")
            await asyncio.Event().wait()
        finally:
            steps.append("unwinding")
            await eventually(may_end.is_set, "the test")
            steps.append("ended")

    with LoopThread("other") as thread:
        caller = asyncio.create_task(thread.run(work()))
        await eventually(lambda: steps, "the start")
        caller.cancel()
        await eventually(lambda: "unwinding" in steps, "the cancellation")
        assert not caller.done()
        may_end.set()
        await asyncio.wait([caller])
        assert (caller.cancelled(), steps[-1]) == (True, "ended")


async def test_it_gets_turns_from_a_main_thread_that_python_never_switches_from():
    steps, usual = [], sys.getswitchinterval()

    async def work():
        for step in range(3):
            await asyncio.sleep(0.02)
            steps.append(step)

    with LoopThread("other") as thread, thread.never_starved():
        working = asyncio.create_task(thread.run(work()))
        await asyncio.sleep(0)
        sys.setswitchinterval(600)
        try:
            give_up_at = time.monotonic() + 10
            while len(steps) < 3 and time.monotonic() < give_up_at:
                pass
            assert steps == [0, 1, 2]
        finally:
            sys.setswitchinterval(usual)
            await working
