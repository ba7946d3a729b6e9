import asyncio

import pytest

from scheduler.engine.framework import reconciler
from scheduler.sdk import Plugin, PluginError
from scheduler.sdk.testing import Cluster
from tests.support.harness import Harness
from tests.support.plugins import plugin


class Worker(Plugin):
    """Notes when each run starts. It takes `duration`, and gives the `answers` in turn."""

    duration = 0

    def __init__(self, args, handle):
        super().__init__(args, handle)
        self.born = handle.now()
        self.runs = []
        self.answers = []

    def ask(self, key="key", after=0):
        self.handle.reconcile(self, key, after=after)

    async def reconcile(self, key):
        self.runs.append((key, round(self.handle.now() - self.born, 2)))
        await asyncio.sleep(self.duration)
        answer = self.answers.pop(0) if self.answers else None
        if isinstance(answer, Exception):
            raise answer
        return answer

    @property
    def times(self):
        return [time for _, time in self.runs]


@pytest.fixture
def offline():
    with Cluster(plugins=[Worker]) as cluster:
        yield cluster


@pytest.fixture
def worker(offline):
    return offline.plugin(Worker)


def test_requests_for_one_key_are_merged_and_the_earliest_counts(offline, worker):
    for key, after in [("a", 9), ("b", 4), ("a", 2), ("a", 5)]:
        worker.ask(key, after)
    offline.advance(60)
    assert worker.runs == [("a", 2), ("b", 4)]


def test_a_key_never_runs_twice_at_once_and_a_request_meanwhile_is_not_lost(offline, worker):
    worker.duration = 5
    for _ in range(3):
        worker.ask()
        offline.advance(1)
    offline.advance(60)
    assert worker.times == [0, 5]


def test_only_so_many_keys_run_at_once(offline, worker):
    worker.duration = 5
    for key in range(reconciler.MOST_AT_ONCE + 1):
        worker.ask(key)
    offline.advance(60)
    assert worker.times == [0] * reconciler.MOST_AT_ONCE + [5]


def test_it_runs_again_after_the_seconds_that_it_returns(offline, worker):
    worker.answers = [10, 0.5, float("inf")]
    worker.ask()
    offline.advance(3600)
    assert worker.times == [0, 10, 10.5]


def test_a_failure_is_retried_ever_more_slowly_until_a_success(offline, worker, caplog):
    worker.answers = [OSError("down")] * 3 + [1, OSError("down")]
    worker.ask()
    offline.advance(60)
    assert worker.times == [0, 0.1, 0.3, 0.7, 1.7, 1.8]
    assert 'key will be tried again (failure 1): running Reconcile plugin "Worker"' in caplog.text


def test_retries_are_at_most_half_a_minute_apart(offline, worker):
    worker.answers = [OSError("down")] * 20
    worker.ask()
    offline.advance(3600)
    assert worker.times[-1] - worker.times[-2] == pytest.approx(30)


@pytest.mark.parametrize("answer", [False, True, -1, float("nan"), "soon"])
def test_an_answer_that_is_no_time_is_a_failure(offline, worker, answer, caplog):
    worker.answers = [answer]
    worker.ask()
    offline.advance(60)
    assert worker.times == [0, 0.1]
    assert f"it returned {answer!r}, not None or seconds" in caplog.text


def test_a_run_that_hangs_is_cut_off_and_retried(offline, worker):
    worker.duration = 1000
    worker.ask()
    offline.advance(61)
    assert worker.times == [0, 60.1]


async def test_a_standby_reconciles_nothing_and_keeps_the_newest_requests(monkeypatch):
    monkeypatch.setattr(reconciler, "MOST_WHILE_STANDING_BY", 2)
    harness = Harness(plugins=[Worker])
    take_over, harness.scheduler.open = harness.scheduler.open, lambda: None
    async with harness:
        worker = harness.plugin(Worker)
        for key in "abc":
            worker.ask(key)
        await harness.skip(60)
        assert worker.runs == []
        take_over()
        await harness.settle()
        assert [key for key, _ in worker.runs] == ["b", "c"]


def test_a_bad_request_fails_where_it_is_made(worker):
    with pytest.raises(TypeError, match="unhashable"):
        worker.ask(["a", "list"])
    with pytest.raises(PluginError, match="Idle has no `reconcile` hook"):
        worker.handle.reconcile(plugin("Idle")(worker.args, worker.handle), "key")


def test_slow_keys_hold_up_no_key_of_another_type(offline, worker):
    worker.duration = 5
    for key in (*range(3 * reconciler.MOST_AT_ONCE), "timer"):
        worker.ask(key)
    offline.advance(1)
    assert ("timer", 0) in worker.runs


def test_slow_keys_hold_up_no_other_plugin():
    other = type("Other", (Worker,), {})
    with Cluster(plugins=[Worker, other]) as cluster:
        slow = cluster.plugin(Worker)
        slow.duration = 50
        for key in range(3 * reconciler.MOST_AT_ONCE):
            slow.ask(key)
        cluster.plugin(other).ask(0, after=1)
        cluster.advance(2)
        assert cluster.plugin(other).runs == [(0, 1)]


def test_equal_keys_of_two_types_are_one_key(offline, worker):
    worker.duration = 5
    for key in 1, 1.0, 1:
        worker.ask(key)
        offline.advance(1)
    offline.advance(60)
    assert worker.times == [0, 5]
