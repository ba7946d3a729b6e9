import asyncio
import time
from contextlib import closing
from types import MappingProxyType

import pytest

from scheduler.engine.framework import hooks
from scheduler.engine.inbox import Inbox
from scheduler.offline.virtual_time import VirtualTimeLoop
from scheduler.server import liveness
from scheduler.server.liveness import LivenessMonitor
from tests.support.waiting import eventually


class Slow:
    timeouts = MappingProxyType({"plan": 600, "pre_bind": 9000, "prefetch": 9000})


@pytest.mark.parametrize(
    ("plugins", "limit"),
    [([], 150), ([Slow], 630)],
    ids=["longer than a plan may take", "or than a plugin's own limit on the loop"],
)
def test_it_fails_only_when_the_inbox_is_left_alone_for(plugins, limit):
    with closing(VirtualTimeLoop()) as loop:
        inbox = Inbox()
        beat = LivenessMonitor(inbox, plugins)
        task, stuck = loop.create_task(beat.run()), loop.create_task(beat.until_stuck())
        for _ in range(3):
            loop.run_for(limit - 1.5)
            assert beat.is_alive
            inbox.drain()
        loop.run_for(limit + 1.5)
        assert (beat.is_alive, stuck.done(), len(inbox)) == (False, True, 1)
        task.cancel()
        loop.run_for(0)


def test_it_allows_for_the_engines_limit_on_a_plan():
    assert hooks._CONTRACTS["plan"].timeout == liveness.PLAN_TIMEOUT


async def test_a_blocked_loop_shows_as_lag():
    beat = LivenessMonitor(Inbox(), [])
    task = asyncio.create_task(beat.run())
    await asyncio.sleep(0)
    time.sleep(liveness.PERIOD + 0.3)  # noqa: ASYNC251 (this is the stall)
    await eventually(lambda: beat.loop_lag() >= 0.29, "the lag")
    task.cancel()
