"""Attempts that burn time get a fifth of it while other pods are queued."""

import asyncio

import pytest

from scheduler.sdk import Plugin, Rejected
from scheduler.sdk.testing import Cluster, node, pod

NODE = node("a", pods=10_000)
COSTLY_SECONDS = "berth_costly_attempt_seconds_total"


class Slow(Plugin):
    """Takes as many seconds as a pod's annotation says. It gets ten before it times out."""

    def __init__(self, args, handle):
        super().__init__(args, handle)
        self.tried = []

    async def pre_filter(self, cycle):
        self.tried.append(cycle.pod.name)
        if seconds := float(cycle.pod.annotations.get("takes", 0)):
            await asyncio.sleep(seconds)


class Planner(Plugin):
    """Plans the pods named `member` together, and times out."""

    timeouts = {"plan": 10}  # noqa: RUF012

    def __init__(self, args, handle):
        super().__init__(args, handle)
        self.members = {}

    def pre_enqueue(self, pod):
        if pod.name.startswith("member"):
            self.members[pod.uid] = pod

    async def plan(self, cycle):
        if cycle.pod.uid in self.members:
            for each in self.members.values():
                self.handle.take(each)
            await asyncio.sleep(1000)


def taking(seconds, name, count=1, **spec):
    annotations = {"takes": str(seconds)}
    return [pod(f"{name}{number}", annotations=annotations, **spec) for number in range(count)]


def test_a_hook_that_hangs_for_two_pods_lets_one_of_lower_priority_be_bound():
    hanging = taking(1000, "slow", 2, priority=1)
    with Cluster(NODE, *hanging, pod("plain"), plugins=[Slow]) as cluster:
        cluster.advance(31)
        assert cluster.node_of("plain") == "a"
        assert [reason for reason, _ in cluster.events("slow0")].count("CostlyAttempt") == 1


@pytest.mark.parametrize(
    "costly",
    [
        pytest.param(taking(1000, "slow", 2, priority=1), id="two pods that come back"),
        pytest.param(taking(1000, "slow", 1000, priority=1), id="a thousand new pods"),
        pytest.param(taking(9, "slow", 100, priority=1), id="pods that are bound in the end"),
        pytest.param(taking(0, "member", 20, priority=1), id="a plan that times out"),
        pytest.param(
            [taking(1000, f"s{n}-", namespace="other", labels={"n": str(n)})[0] for n in range(99)],
            id="unlike pods of another namespace that came first",
        ),
    ],
)
def test_costly_pods_get_a_fifth_of_the_time(costly):
    ordinary = taking(0.099, "p", 2000)
    with Cluster(NODE, *costly, *ordinary, plugins=[Slow, Planner]) as cluster:
        cluster.advance(95)  # by now Berth has learnt which pods are costly
        before = cluster.metric(COSTLY_SECONDS)
        cluster.advance(100)
        assert 9 <= cluster.metric(COSTLY_SECONDS) - before <= 21
        assert len(cluster.view.pods_on("a")) > 1300
        assert cluster.metric("berth_deferred_pods") > 0 or len(costly) <= 20


def test_costly_pods_do_not_wait_when_no_other_is_queued():
    with Cluster(NODE, *taking(2, "slow", 20), plugins=[Slow]) as cluster:
        cluster.advance(40.1)
        assert cluster.plugin(Slow).tried == [f"slow{number}" for number in range(20)]
        assert len(cluster.view.pods_on("a")) == 20


def test_pods_that_trickle_in_seldom_find_a_costly_attempt_under_way():
    with Cluster(NODE, *taking(1000, "slow", 2, priority=1), plugins=[Slow]) as cluster:
        cluster.advance(60)
        waited = 0
        for number in range(200):
            cluster.add(pod(f"p{number}"))
            waited += not cluster.node_of(f"p{number}")
            cluster.advance(1)
        assert 20 <= waited <= 50


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(taking(0.02, "high", 200, priority=1), id="as slow as preemptors"),
        pytest.param(
            [*taking(0.4, "paused", 2, priority=1), *taking(0, "high", 5, priority=1)],
            id="after two pauses of the machine",
        ),
    ],
)
def test_ordinary_pods_keep_their_order(first):
    with Cluster(NODE, pod("low", namespace="other"), *first, plugins=[Slow]) as cluster:
        cluster.advance(10)
        assert cluster.plugin(Slow).tried == [*(each["metadata"]["name"] for each in first), "low"]


def test_a_large_gang_that_is_placed_is_not_costly():
    class Reserving(Plugin):
        async def reserve(self, cycle, node):
            await asyncio.sleep(0.015)

    gang = "gang.scheduling.koordinator.sh"
    terms = {f"{gang}/name": "g", f"{gang}/min-available": "100"}
    members = (pod(f"m{number}", annotations=terms) for number in range(100))
    with Cluster(NODE, *members, plugins=[Reserving]) as cluster:
        cluster.advance(5)
        assert (cluster.node_of("m99"), cluster.metric(COSTLY_SECONDS)) == ("a", 0)


def test_a_pod_has_its_priority_again_after_a_cheap_attempt():
    class Closed(Plugin):
        def filter(self, cycle, node):
            return Rejected("closed") if "open" not in node.labels else None

    (slow,) = taking(5, "slow", priority=1)
    with Cluster(NODE, slow, plugins=[Slow, Closed]) as cluster:
        cluster.advance(5)
        cluster.patch(slow, {"metadata": {"annotations": None}})
        cluster.advance(3)
        cluster.add(node("b", labels={"open": ""}), pod("low"))
        assert cluster.plugin(Slow).tried == ["slow0", "slow0", "slow0", "low"]


def test_retries_that_fail_just_under_the_limit_let_others_go_first():
    with Cluster(NODE, *taking(0.09, "big", 200, priority=1, cpu=8), plugins=[Slow]) as cluster:
        cluster.advance(20)
        assert cluster.metric(COSTLY_SECONDS) == 0
        cluster.advance(285)  # by now all are being retried
        cluster.add(pod("later"))
        cluster.advance(1)
        assert cluster.node_of("later") == "a"
        assert len(cluster.plugin(Slow).tried) < 400
