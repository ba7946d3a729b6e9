"""What happens when most nodes have no fresh report."""

import asyncio
import logging
import time
from collections import Counter

import pytest

from scheduler.plugins.load_aware import monitor
from scheduler.plugins.load_aware.plugin import STALE
from scheduler.sdk import ApiError
from scheduler.sdk.testing import pod
from tests.plugins.load_aware.loads import (
    CPU_EXCEEDED,
    EXPIRED,
    NOW,
    Polling,
    big,
    koordinated,
    limited,
    node_metric,
    node_metrics,
    p,
    placed,
    pod_metrics,
    running,
    verdict,
)
from tests.support.harness import reasons
from tests.support.waiting import eventually

OLD = NOW - 3600
ON_A = {"kubernetes.io/hostname": "a"}


def burst(count):
    """Each is estimated at 1.7 cores, so that seven fit under a big node's threshold."""
    return [p(f"p{number}") for number in range(count)]


def told(caplog):
    return [each.message for each in caplog.records if each.name.endswith("load_aware.health")]


def refuse(*_):
    raise ApiError("GET got 503", 503)


def go_down(harness):
    harness.on_request = refuse


def answer_with_nothing(harness):
    harness.nodes = []


def answer_with_old_samples(harness):
    harness.nodes = [node_metrics(name, 1000, time.time() - 3600) for name in "ab"]


@pytest.mark.parametrize("was_up", [True, False], ids=["after reports", "from the start"])
@pytest.mark.parametrize("fail", [go_down, answer_with_nothing, answer_with_old_samples])
async def test_a_burst_is_spread_and_held_to_the_thresholds(fail, was_up, caplog):
    caplog.set_level(logging.INFO, "scheduler.plugins.load_aware")
    async with Polling(big("a"), big("b")) as harness:
        if was_up:
            harness.nodes = [node_metrics(name, 1000, time.time()) for name in "ab"]
            await harness.poll()
        fail(harness)
        await harness.skip(180)
        for _ in range(3):
            await harness.poll()
        for count, each in ((4, 2), (16, 7)):
            harness.put(*burst(count)[len(harness.bound) :])
            await harness.settle()
            assert Counter(harness.bound.values()) == {"a": each, "b": each}
        assert "goes on by estimates" in (await harness.decide(p())).cycle.results[STALE]
        assert harness.metric("berth_load_outage") == 1
        assert harness.load.source_state()["outage"]
        assert harness.load.one_node("a")["byEstimates"]

        harness.on_request = harness.answer
        harness.nodes = [node_metrics(name, 1000, 2**33) for name in "ab"]
        await harness.poll()
        assert harness.metric("berth_load_outage") == 0
        assert STALE not in (await harness.decide(p())).cycle.results
    begins, ends = told(caplog)
    assert "MetricsAPI has an outage, so placement goes on by estimates" in begins
    assert "fresh again" in ends


async def test_a_rejected_pod_wakes_when_the_outage_begins():
    async with Polling(big("a"), big("b")) as harness:
        harness.nodes = [node_metrics("a", 0, time.time() - 180), node_metrics("b", 0, time.time())]
        await harness.poll()
        harness.put(p(nodeSelector=ON_A))
        await harness.settle()
        go_down(harness)
        await harness.skip(20)
        await harness.poll()
        assert EXPIRED in harness.reports["p"].message
        assert not harness.bound
        await harness.skip(160)
        await harness.poll()
        assert harness.bound == {"p": "a"}


async def test_and_when_it_ends():
    now = int(time.time())
    async with Polling(big(), placed(pod("idle", cpu=14), at=now - 60)) as harness:
        await harness.poll()
        harness.put(p())
        await harness.skip(11)
        assert CPU_EXCEEDED in harness.reports["p"].message
        harness.nodes = [node_metrics("a", 100, now)]
        harness.pods = [pod_metrics("idle", 100, at=now)]
        await harness.poll()
        assert harness.bound == {"p": "a"}


async def test_a_burst_is_held_back_while_the_first_read_hangs(monkeypatch):
    monkeypatch.setattr(monitor, "FIRST_READ_WAIT", 0.01)
    harness = Polling(big(), *burst(8))
    harness.on_request = lambda *_: asyncio.Event().wait()
    async with running(harness.scheduler.run_background()), harness:
        await eventually(lambda: harness.reports and len(harness.bound) == 7, "seven binds")


async def test_one_failed_read_does_not_open_a_new_node_to_a_flood():
    async with Polling(big("a")) as harness:
        harness.nodes = [node_metrics("a", 15000, time.time())]
        await harness.poll()
        go_down(harness)
        await harness.poll()
        harness.put(big("new"), *burst(10))
        await harness.settle()
        assert list(harness.bound.values()) == ["new"] * 7


@pytest.mark.parametrize("source", ["MetricsAPI", "NodeMetric"])
async def test_a_node_that_is_full_by_estimates_opens_again_as_its_pods_age(source):
    async with Polling(big(), placed(pod("new", cpu=14), at=time.time()), source=source) as harness:
        await harness.poll()
        harness.put(p())
        await harness.skip(170)
        await harness.poll()
        assert CPU_EXCEEDED in harness.reports["p"].message
        assert not harness.bound
        await harness.skip(15)
        await harness.poll()
        assert harness.bound == {"p": "a"}


async def test_a_standby_takes_in_node_metrics_and_sees_no_outage():
    async with Polling(big(), source="NodeMetric") as harness:
        await harness.poll()
        harness.load.handle.reconcile = lambda *_: None  # only the leader reconciles
        harness.put(node_metric(at=time.time()))
        await harness.settle()
        await harness.poll()
        assert harness.metric("berth_load_outage") == harness.metric("berth_load_stale_nodes") == 0


def empty(name):
    metric = node_metric(name)
    del metric["status"]["nodeMetric"]
    return metric


NO_FRESH_USAGE = {
    "none": [],
    "old ones": [node_metric(name, 19000, at=OLD) for name in "ab"],
    "empty ones": [empty(name) for name in "ab"],
    "only those of nodes that are gone": [node_metric(name) for name in "xyz"],
}


@pytest.mark.parametrize("metrics", NO_FRESH_USAGE.values(), ids=NO_FRESH_USAGE)
def test_node_metrics_of_which_there_are(metrics):
    with koordinated(big("a"), big("b"), *metrics, *burst(16)) as cluster:
        assert Counter(cluster.node_of(f"p{n}") for n in range(16)) == {"a": 7, "b": 7, None: 2}
        assert "NodeMetric has an outage" in cluster.decide(p()).cycle.results[STALE]


@pytest.mark.parametrize(
    ("fresh", "expired", "unreported", "is_outage", "avoided"),
    [
        pytest.param(9, 1, 0, False, 1, id="one silent node is avoided"),
        pytest.param(5, 5, 0, False, 5, id="so are half"),
        pytest.param(4, 5, 0, True, 0, id="more than half are an outage"),
        pytest.param(1, 1000, 0, True, 0, id="which one straggler does not end"),
        pytest.param(1, 0, 9, True, 0, id="nor after a restart"),
        pytest.param(0, 1, 0, True, 0, id="the only node is not avoided"),
        pytest.param(3, 1, 20, True, 1, id="a silent node in the only measured pool is"),
    ],
)
def test_where_an_outage_begins(fresh, expired, unreported, is_outage, avoided):
    nodes = [big(f"n{number}") for number in range(fresh + expired + unreported)]
    metrics = [node_metric(f"n{n}", at=NOW if n < fresh else OLD) for n in range(fresh + expired)]
    with koordinated(*nodes, *metrics) as cluster:
        assert list(reasons(cluster.decide(p())).values()) == [EXPIRED] * avoided
        assert cluster.metric("berth_load_outage", profile="berth") == is_outage


def test_reports_that_expire_one_after_another_never_shut_every_node():
    metrics = [node_metric(f"n{number}", at=NOW + number) for number in range(6)]
    with koordinated(*(big(f"n{number}") for number in range(6)), *metrics) as cluster:
        cluster.advance(179)
        shut = []
        for _ in range(7):
            shut.append(len(reasons(cluster.decide(p()))))
            cluster.advance(1)
        assert shut == [0, 1, 2, 3, 0, 0, 0]


def test_a_fresh_report_still_counts_in_an_outage():
    metrics = node_metric("a", 19000), node_metric("b", at=OLD), node_metric("c", at=OLD)
    with koordinated(*map(big, "abc"), *metrics) as cluster:
        assert reasons(cluster.decide(p())) == {"a": CPU_EXCEEDED}


def test_old_pods_with_high_limits_do_not_stop_placement():
    old = [placed(limited(pod(f"old{n}", cpu="100m"), cpu="2")) for n in range(30)]
    with koordinated(big(), *old, node_metric(cpu=3000, at=OLD), p()) as cluster:
        assert cluster.node_of("p") == "a"


def test_a_node_scores_by_its_pods_or_its_last_report_whichever_is_higher():
    metrics = node_metric("hot", 16000, at=OLD), node_metric("full", at=OLD, pods={"e": 1})
    scene = *map(big, ("idle", "hot", "full")), placed(pod("e", cpu=10), "full"), *metrics
    with koordinated(*scene, resourceWeights={"cpu": 1}) as cluster:
        decision = cluster.decide(p())
        assert [verdict(decision, name) for name in ("idle", "full", "hot")] == [91, 49, 11]


@pytest.mark.parametrize(
    ("args", "count", "said"),
    [
        ({}, 7, "by estimates"),
        ({"enableScheduleWhenNodeMetricsExpired": True}, 10, "skips the load check"),
        ({"enableScheduleWhenNodeMetricsExpired": False}, 0, "rejects expired nodes"),
        ({"filterExpiredNodeMetrics": False}, 4, "by the last reports"),
    ],
)
def test_args_that_are_set_hold_in_an_outage(args, count, said):
    with koordinated(big(), node_metric(cpu=6000, at=OLD), *burst(10), **args) as cluster:
        assert sum(cluster.node_of(f"p{n}") == "a" for n in range(10)) == count
        assert said in cluster.decide(p()).cycle.results[STALE]
