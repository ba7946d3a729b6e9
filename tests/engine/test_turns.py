"""No work of the owner holds the event loop, and none crowds out the rest."""

import asyncio

import pytest

from scheduler.queue.listener import LONGEST_DELAY
from scheduler.queue.queue import LONGEST_PARKING
from scheduler.sdk import NODES, PODS, Change, Plugin, Rejected, WakeUp
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.harness import decode
from tests.support.work import metered

LONGEST_TURN = 0.1
SLOW = 1e-5
"""Seconds for a call, at which 500 pods are as much work as 20,000 on a real machine."""


def pods(prefix, count, **spec):
    return [pod(f"{prefix}{number}", **spec) for number in range(count)]


class Gate(Plugin):
    """Holds back the pods named `gated`, and counts how often it is asked about them."""

    asked = 0

    def pre_enqueue(self, pod):
        if not pod.name.startswith("gated"):
            return None
        self.asked += 1
        return Rejected("closed")

    def wake_ups(self):
        return [WakeUp(NODES, Change.ADDED)]


def test_a_long_drain_yields():
    with Cluster(node("a", pods=500)) as cluster, metered(cluster, SLOW) as meter:
        cluster.add(*pods("running", 500, nodeName="a"))
        assert len(cluster.view.pods_on("a")) == 500
    assert meter.longest_turn < LONGEST_TURN < meter.calls * SLOW / 3


@pytest.mark.parametrize(
    "wake",
    [
        pytest.param(lambda cluster, _: cluster.add(node("a")), id="by an event"),
        pytest.param(lambda _, gate: gate.handle.wake(gate), id="by the plugin"),
        pytest.param(lambda _, gate: gate.handle.wake(gate, bool), id="by its hint"),
        pytest.param(lambda cluster, _: cluster.advance(LONGEST_PARKING), id="by time"),
    ],
)
def test_waking_many_pods_yields(wake):
    with Cluster(*pods("gated", 500), plugins=[Gate]) as cluster, metered(cluster, SLOW) as meter:
        wake(cluster, cluster.plugin(Gate))
        cluster.advance(0)
        assert cluster.plugin(Gate).asked == 1000
    assert meter.longest_turn < LONGEST_TURN < meter.calls * SLOW / 2


def test_reconcile_hooks_that_start_together_take_turns():
    done = []

    class Busy(Plugin):
        def reconcile(self, key):
            meter.spend(0.04)
            done.append(key)

    with Cluster(plugins=[Busy]) as cluster, metered(cluster) as meter:
        busy = cluster.plugin(Busy)
        for key in range(8):
            busy.handle.reconcile(busy, key)
        cluster.advance(0)
    assert (done, meter.longest_turn < LONGEST_TURN) == (list(range(8)), True)


@pytest.mark.parametrize("waits_for_room", [True, False], ids=["from a watch", "from a task"])
def test_a_flood_of_events_and_the_cycles_both_go_on(waits_for_room):
    heard = []

    class Listening(Plugin):
        watches = (NODES,)

        def on_change(self, event):
            meter.spend(0.001)
            heard.append(event)

    async def flood(engine):
        while True:
            if waits_for_room:
                await engine.wait_for_room()
            for _ in range(10):
                engine.put(NODES, same_node)
            await asyncio.sleep(0)

    same_node = decode(node("a"), NODES)
    with Cluster(plugins=[Listening]) as cluster, metered(cluster) as meter:
        run = cluster._run
        for each in pods("p", 100):
            run.store.put(each)
        task = run.loop.create_task(flood(run.scheduler))
        run.scheduler.put(NODES, same_node)
        meter.run_for(1 if waits_for_room else 1.5)
        task.cancel()
        assert len(cluster.view.pods_on("a")) >= (100 if waits_for_room else 1)
        assert len(heard) > 100
    assert meter.longest_turn < LONGEST_TURN


def test_what_a_hook_posts_in_a_long_drain_takes_effect_before_the_next_cycle():
    class Keeper(Plugin):
        watches = (PODS,)

        def on_change(self, event):
            meter.spend(0.01)
            if event.latest.name == "last":
                self.handle.hold(self, decode(pod("kept", cpu=4)), "a")

    with Cluster(node("a"), plugins=[Keeper]) as cluster, metered(cluster) as meter:
        cluster.add(pod("p", cpu=1), *pods("running", 20, nodeName="a"), pod("last", nodeName="a"))
        assert "Insufficient cpu" in cluster.why_pending("p")


def test_an_endless_on_change_answers_no_later_call_so_the_replica_is_found_stuck():
    steps, answered = [], []

    class Endless(Plugin):
        watches = (NODES,)

        def on_change(self, event):
            while True:
                steps.append(meter.spend(0.001))
                yield

    with Cluster(plugins=[Endless]) as cluster, metered(cluster) as meter:
        run = cluster._run
        run.store.put(node("a"))
        meter.run_for(0.1)
        run.scheduler.inbox.post(answered.append, "ping")
        meter.run_for(0.1)
        assert (len(steps) > 100, answered) == (True, [])
        run.scheduler.inbox._messages.clear()  # lets the owner stop
    assert meter.longest_turn < LONGEST_TURN


class SlowHint(Gate):
    """Takes a millisecond to say that only the deletion of `key` helps."""

    hints = 0

    def wake_ups(self):
        return [WakeUp(PODS, Change.DELETED, self._helps)]

    def _helps(self, pod, event):
        self.hints += 1
        self.meter.spend(0.001)
        return event.latest.name == "key"


def test_a_slow_hint_lets_pods_be_scheduled_and_is_asked_afterwards():
    running = [*pods("running", 20, nodeName="a"), pod("key", nodeName="a")]
    with (
        Cluster(node("a"), *running, *pods("gated", 200), plugins=[SlowHint]) as cluster,
        metered(cluster) as meter,
    ):
        plugin = cluster.plugin(SlowHint)
        plugin.meter = meter
        for each in pods("p", 50):
            cluster._run.store.put(each)
        for each in running:
            cluster._run.scheduler.delete(PODS, decode(cluster.get(each)))
        meter.run_for(1)
        assert (len(cluster.view.pods_on("a")), plugin.asked) == (50, 200)
        cluster.advance(0)
        assert (plugin.hints, plugin.asked) == (21 * 200, 400)
        assert cluster.metric("berth_wake_up_hint_seconds_total", plugin="SlowHint") > 4
    assert meter.longest_turn < LONGEST_TURN


def test_a_hint_that_falls_too_far_behind_is_skipped(caplog):
    running = pods("running", 400, nodeName="a")
    with (
        Cluster(*running, *pods("gated", 200), plugins=[SlowHint]) as cluster,
        metered(cluster, 1e-4) as meter,
    ):
        plugin = cluster.plugin(SlowHint)
        plugin.meter = meter
        cluster.delete(*running)
    assert plugin.asked == 400
    assert plugin.hints * 0.001 < LONGEST_DELAY
    assert "the wake-up hints of SlowHint are too slow" in caplog.text
