"""What a replica says of its picture. tests/page has real outages."""

import asyncio
from types import SimpleNamespace

import pytest

from scheduler.cli import freshness
from scheduler.engine.inbox import Inbox
from scheduler.sdk import PODS
from scheduler.server.liveness import LivenessMonitor


def informer(*, is_synced=True, **fields):
    usual = {"kind": PODS, "is_served": True, "lag": 0, "age": 0, "problem": ""}
    return SimpleNamespace(synced=SimpleNamespace(is_set=lambda: is_synced), **usual | fields)


@pytest.mark.parametrize(
    ("state", "age", "words"),
    [
        pytest.param({"lag": 1}, 0, None, id="a watch that is being renewed is current"),
        pytest.param({"lag": 99, "is_served": False}, 0, None, id="an absent kind cannot lag"),
        pytest.param({"lag": 1, "problem": "403"}, 1, "pods: 403", id="a failure counts at once"),
        pytest.param({"lag": 30}, 30, "not following pods.", id="a long list makes it old"),
        pytest.param({"is_synced": False}, 0, "partial", id="before the first list it is partial"),
    ],
)
async def test_the_informer_that_lags_most_decides(state, age, words):
    informers = [informer(), informer(**state)]
    found, problem = await freshness.staleness(None, informers, LivenessMonitor(Inbox(), []))
    assert found == age
    assert words in problem if words else not problem


async def test_news_that_the_scheduling_loop_leaves_in_its_inbox_makes_it_old(monkeypatch):
    monkeypatch.setattr(freshness, "TOLERATED_LAG", 0)
    inbox = Inbox()
    liveness = LivenessMonitor(inbox, [])
    pinging = asyncio.create_task(liveness.run())
    await inbox.wait(None)
    pinging.cancel()
    assert "loop is busy" in (await freshness.staleness(None, [informer()], liveness))[1]
    inbox.drain()
    assert await freshness.staleness(None, [informer()], liveness) == (0, "")
