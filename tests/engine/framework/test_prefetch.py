"""`prefetch` runs beside the cycles, and `close` at the stop."""

import asyncio
import random
from itertools import count

import pytest
from prometheus_client import CollectorRegistry

from scheduler import config
from scheduler.config import ConfigError
from scheduler.engine.clock import Clock
from scheduler.engine.dry_run import DryRun
from scheduler.plugins import BUILT_IN
from scheduler.sdk import NODES, Node, Plugin, Pod, Rejected, Tally, depends_on, hook
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.gangs import declared
from tests.support.plugins import plugin
from tests.support.work import growth

BIG = node("a", cpu=1000, pods=10_000)


class Service(Plugin):
    """Asks about a pod's label `key`. A key such as `x-2` takes two seconds, and others 50 ms."""

    prefetches_at_once = 16

    def __init__(self, args, handle):
        super().__init__(args, handle)
        self.calls, self.running, self.most, self.is_open = [], 0, 0, True

    @hook
    def prefetch_key(self, pod):
        return pod.labels.get("key")

    @hook
    async def prefetch(self, key):
        self.calls.append(key)
        self.running += 1
        self.most, was_open = max(self.most, self.running), self.is_open
        try:
            await asyncio.sleep(float(key.partition("-")[2] or 0.05))
        finally:
            self.running -= 1
        return was_open and key

    def pre_filter(self, cycle):
        return Rejected("closed") if cycle.prefetched(self) is False else None

    def signature(self, cycle):
        return cycle.prefetched(self) is False

    def wake_ups(self):
        return ()

    def reserve(self, cycle, node):
        assert cycle.prefetched(self) == cycle.pod.labels.get("key")


def asking(name, key=None, **fields):
    return pod(name, labels={"key": key or name}, **fields)


def bound(cluster):
    return cluster.metric("scheduler_schedule_attempts_total", profile="berth", result="scheduled")


def aside(cluster):
    return cluster.metric("scheduler_pending_pods", queue="prefetch")


def test_calls_overlap_up_to_the_bound_and_each_pod_gets_its_own_answer():
    with Cluster(BIG, node("b"), *(asking(f"p{i}") for i in range(160)), plugins=[Service]) as c:
        assert aside(c) == 160
        c.advance(0.51)
        assert (bound(c), aside(c), c.plugin(Service).most) == (160, 0, 16)
        assert c.plugin(Service).calls == [f"p{i}" for i in range(160)]


def test_pods_with_one_key_share_calls():
    with Cluster(BIG, *(asking(f"p{i}", "k") for i in range(50)), plugins=[Service]) as cluster:
        cluster.advance(0.11)
        assert (bound(cluster), cluster.plugin(Service).calls) == (50, ["k", "k"])


def test_a_hung_service_holds_up_only_the_pods_that_need_it():
    hung = [asking(f"p{i}", f"{i}-1000", priority=5) for i in range(40)]
    with Cluster(BIG, *hung, pod("plain"), plugins=[Service]) as cluster:
        cluster.advance(0.3)
        assert cluster.node_of("plain") == "a"
        cluster.add(pod("later"))
        assert cluster.node_of("later") == "a"
        cluster.advance(10)
        assert 'Prefetch plugin "Service": no answer within 10 s' in cluster.why_pending("p0")


def test_a_pod_does_not_lose_its_room_to_a_lesser_one_with_a_quicker_answer():
    pods = asking("high", "h-0.2", cpu=4, priority=9), asking("low", cpu=4), pod("plain", cpu=4)
    with Cluster(node("a", cpu=4), *pods, plugins=[Service]) as cluster:
        cluster.advance(1)
        assert [each.name for each in cluster.view.pods_on("a")] == ["high"]
        assert cluster.metric("scheduler_preemption_victims_count") == 0


def test_an_urgent_pod_and_another_namespace_need_not_wait_for_a_backlog():
    with Cluster(BIG, *(asking(f"p{i}") for i in range(200)), plugins=[Service]) as cluster:
        cluster.add(asking("other", namespace="team"), asking("urgent", priority=1))
        cluster.advance(0.11)
        assert cluster.node_of("urgent") == cluster.node_of("other", "team") == "a"
        assert bound(cluster) == 32


def test_a_retry_gets_a_new_answer_even_if_the_wake_up_came_during_the_call():
    with Cluster(BIG, plugins=[Service]) as cluster:
        service = cluster.plugin(Service)
        service.is_open = False
        cluster.add(asking("p"))
        service.is_open = True
        service.handle.wake(service)
        cluster.advance(2)
        assert (cluster.node_of("p"), service.calls) == ("a", ["p", "p"])


def test_a_pod_that_changes_or_goes_while_it_waits():
    first = [asking(f"p{i}") for i in range(16)]
    with Cluster(BIG, *first, asking("gone"), plugins=[Service]) as cluster:
        cluster.delete(asking("gone"), first[1])
        cluster.patch(first[0], {"metadata": {"labels": {"key": "new"}}})
        cluster.advance(1)
        assert (bound(cluster), aside(cluster)) == (15, 0)
        assert cluster.plugin(Service).calls[16:] == ["new"]
        assert not cluster._run.scheduler.prefetcher.tickets


def test_an_old_answer_is_not_used():
    async def pre_filter(cycle):
        await asyncio.sleep(9 if cycle.pod.priority else 0)

    slow = plugin(pre_filter=pre_filter)
    with Cluster(BIG, asking("p"), plugins=[Service, slow]) as cluster:
        cluster.add(*(pod(f"urgent{i}", priority=1) for i in range(30)))
        cluster._run.scheduler.queue.active.is_resting = lambda: False
        cluster.advance(300)
        assert (cluster.node_of("p"), cluster.plugin(Service).calls) == ("a", ["p", "p"])


@pytest.mark.parametrize("key", ["k", None], ids=["one key", "a key each"])
def test_a_gang_waits_for_all_its_answers_without_holding_up_others(key):
    keys = [*(key or f"k{i}" for i in range(40)), "last-5"]
    members = [declared("g", [i], 41, labels={"key": each})[0] for i, each in enumerate(keys)]
    with Cluster(BIG, node("b"), *members, plugins=[Service]) as cluster:
        cluster.advance(1)
        cluster.add(pod("plain"))
        assert (bound(cluster), aside(cluster), cluster.why_pending("g-0")) == (1, 41, None)
        cluster.advance(5)
        assert bound(cluster) == 42
        assert len(cluster.plugin(Service).calls) <= (3 if key else 41)


def test_a_half_bound_gang_whose_service_hangs_holds_up_no_other_pod():
    members = [declared("g", [i], 9, labels={"key": f"{i}-1000"})[0] for i in range(9)]
    members[0]["spec"]["nodeName"] = "a"
    with Cluster(BIG, node("b"), *members, plugins=[Service]) as cluster:
        for second in range(25):
            cluster.add(pod(f"p{second}"))
            cluster.advance(1)
            assert cluster.node_of(f"p{second}")


def test_a_half_bound_gang_is_completed_with_a_slow_service():
    members = [declared("g", [i], 3, labels={"key": f"{i}-3"})[0] for i in range(3)]
    members[0]["spec"]["nodeName"] = "a"
    with Cluster(BIG, node("b"), *members, pod("plain"), plugins=[Service]) as cluster:
        cluster.advance(10)
        assert bound(cluster) == 3


def test_a_decision_outside_an_attempt_makes_the_call_itself():
    with Cluster(BIG, plugins=[Service]) as cluster:
        assert cluster.decide(asking("p")).node_name == "a"
        cluster.plugin(Service).is_open = False
        assert "closed" in cluster.decide(asking("p")).failure.message


def test_a_backlog_costs_linear_work():
    def prepare(size):
        def run():
            with Cluster(BIG, *(asking(f"p{i}") for i in range(size)), plugins=[Service]) as c:
                c.advance(10)
                assert bound(c) == size

        return run

    assert growth(prepare, 30) < 11


@pytest.mark.parametrize(
    ("key", "message"),
    [(lambda pod: 1 / 0, "ZeroDivisionError"), (lambda pod: ([],), "a key must be hashable")],
)
def test_a_bad_key_fails_the_attempt(key, message):
    broken = plugin(prefetch_key=hook(key), prefetch=hook(lambda key: None))
    with Cluster(BIG, pod("p"), plugins=[broken]) as cluster:
        assert f'PrefetchKey plugin "Custom": {message}' in cluster.why_pending("p")


def test_a_key_that_never_repeats_does_not_keep_the_pod_waiting():
    keys = count()
    restless = plugin(prefetch_key=hook(lambda pod: next(keys)), prefetch=hook(lambda key: key))
    with Cluster(BIG, pod("p"), *declared("g", 2, 2), plugins=[restless]) as cluster:
        assert bound(cluster) == 3


def test_one_hook_without_the_other_is_refused():
    with pytest.raises(ConfigError, match="it needs both `prefetch_key"):
        Cluster(plugins=[plugin(prefetch=hook(lambda key: None))])


def test_close_comes_last_and_one_that_hangs_stops_no_other(caplog):
    log = []

    async def until_cancelled(*key):
        try:
            await asyncio.Event().wait()
        finally:
            log.append("prefetch" if key else "background")

    plugins = [
        plugin("Hung", close=hook(lambda: asyncio.Event().wait())),
        plugin("Helper", close=lambda: log.append("a helper of that name")),
        plugin(
            prefetch_key=hook(lambda pod: pod.name),
            prefetch=hook(lambda key: until_cancelled(key)),
            background=lambda: until_cancelled(),
            close=hook(lambda: log.append("close")),
        ),
    ]
    with Cluster(BIG, pod("p"), plugins=plugins) as cluster:
        cluster._run.scheduler.stop(1)
        cluster.advance(3)
        assert (sorted(log[:2]), log[2:]) == (["background", "prefetch"], ["close"])
    assert 'Close plugin "Hung": no answer within 2 s' in caplog.text


async def test_a_dry_run_asks_once_for_all_its_trials_and_closes_the_plugin():
    closed = []
    closing = plugin(close=hook(lambda: closed.append(True)))
    known = {**BUILT_IN, "Service": Service, "Custom": closing}
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Service"}, {"name": "Custom"}]}}}
    settings = config.parse({"profiles": [profile]}, known).settings
    async with DryRun(settings, CollectorRegistry(), Clock(), random.Random(0)) as engine:
        engine.put(NODES, Node(name="a", allocatable={"pods": 9}))
        for name in "pq":
            pending = Pod(name=name, uid=name, scheduler_name="berth", labels={"key": "k-0"})
            assert (await engine.attempt(pending)).decisions[name].node_name == "a"
        assert engine.profiles["berth"].plugins["Service"].calls == ["k-0"]
    assert closed


@pytest.mark.parametrize("seconds", [0.05, 0.2])
def test_lesser_pods_do_not_take_the_room_of_a_backlog_while_the_service_answers(seconds):
    backlog = [asking(f"p{i}", f"{i}-{seconds}", cpu=1, priority=9) for i in range(96)]
    narrow = type("Narrow", (Service,), {"prefetches_at_once": 2})
    with Cluster(node("a", cpu=96), *backlog, pod("low", cpu=1), plugins=[narrow]) as cluster:
        cluster.advance(12)
        assert (bound(cluster), cluster.node_of("low")) == (96, None)


def test_a_backlog_makes_lesser_pods_wait_for_a_limited_time():
    backlog = [asking(f"p{i}", f"{i}-0.2", priority=9) for i in range(250)]
    narrow = type("Narrow", (Service,), {"prefetches_at_once": 1})
    with Cluster(BIG, *backlog, pod("low"), plugins=[narrow]) as cluster:
        cluster.advance(35)
        assert cluster.node_of("low")
        assert aside(cluster)


def test_a_service_that_is_known_to_take_most_of_a_second_is_waited_for():
    with Cluster(node("a", cpu=4), asking("first", "f-0.8"), plugins=[Service]) as cluster:
        cluster.advance(1)
        cluster.add(asking("high", "h-0.8", cpu=4, priority=9), pod("low", cpu=4))
        cluster.advance(1)
        assert (bound(cluster), cluster.node_of("high")) == (2, "a")


def test_a_pod_does_not_lose_its_room_to_a_lesser_one_that_asked_for_its_key_first():
    with Cluster(node("a", cpu=4), asking("low", "k", cpu=4), plugins=[Service]) as cluster:
        cluster.add(asking("high", "k", cpu=4, priority=9), pod("plain", cpu=4))
        cluster.advance(1)
        assert (bound(cluster), cluster.node_of("high")) == (1, "a")


def test_a_plan_hook_gets_the_answer_too():
    seen = []

    class Planning(Service):
        def plan(self, cycle):
            seen.append(cycle.prefetched(self))

    with Cluster(BIG, asking("p"), pod("plain"), plugins=[Planning]) as cluster:
        cluster.advance(1)
        assert (seen, bound(cluster)) == ([None, "p"], 2)


def test_a_nominee_keeps_its_claims_after_a_restart_without_waiting_for_the_service():
    seats, claimed = Tally(), []
    seating = plugin(tallies=(seats,), claim=lambda cycle, node: claimed.append(cycle.pod.name))
    nominee = asking("nominee", "n-1000") | {"status": {"nominatedNodeName": "a"}}
    with Cluster(BIG, nominee, pod("plain"), plugins=[Service, seating]):
        assert claimed == ["nominee", "plain"]


@pytest.mark.parametrize("make", [dict, type("Mutable", (dict,), {"__hash__": object.__hash__})])
def test_a_rule_sees_what_a_later_call_has_changed_in_the_same_object(make):
    catalog = make()

    class Near(Plugin):
        @hook
        def prefetch_key(self, pod):
            return pod.name

        @hook
        def prefetch(self, key):
            catalog["node"] = key
            return catalog

        @depends_on("prefetched", "node.name")
        def filter(self, cycle, node):
            return None if cycle.prefetched(self)["node"] == node.name else Rejected("far")

    with Cluster(node("a"), node("b"), pod("a"), plugins=[Near]) as cluster:
        cluster.add(pod("b"))
        assert (cluster.node_of("a"), cluster.node_of("b")) == ("a", "b")


@pytest.mark.parametrize("is_fetched_ahead", [True, False])
def test_a_trial_does_not_pause_the_scheduler_for_a_slow_call(is_fetched_ahead):
    async def trial(scheduler):
        slow = Pod(name="s", uid="s", scheduler_name="berth", labels={"key": "s-5"})
        await scheduler.prefetcher.fetch_ahead([slow] * is_fetched_ahead)
        async with scheduler.paused():
            return await scheduler.decide(slow)

    with Cluster(BIG, plugins=[Service]) as cluster:
        task = cluster._run.loop.create_task(trial(cluster._run.scheduler))
        cluster.advance(0.3)
        cluster.add(pod("plain"))
        assert cluster.node_of("plain")
        cluster.advance(5)
        failure = task.result().failure
        assert failure is None if is_fetched_ahead else "no answer within 0.25 s" in failure.message
