import sys

import pytest

from scheduler.queue.entry import State
from scheduler.queue.heap import Heap
from scheduler.queue.nominations import Nominations
from scheduler.queue.queue import LONGEST_PARKING, Queue
from scheduler.sdk import (
    ITSELF,
    NODES,
    PODS,
    Change,
    ClusterEvent,
    Code,
    Failure,
    Node,
    Pod,
    WakeUp,
)

NODE_ADDED = ClusterEvent(NODES, Change.ADDED, None, Node(name="a"))
ERROR = Failure("broken")


def rejected(*plugins, code=Code.UNSCHEDULABLE):
    return Failure("no", dict.fromkeys(plugins, code))


def pod(name, **fields):
    return Pod(name=name, uid=name, **fields)


class World:
    """A queue on a clock that the test moves, with plugins named after what wakes their pods."""

    def __init__(self, *pods):
        self.now = 0.0
        self.queue = Queue(self, Nominations(lambda old, new: None), lambda: self.now, 1, 10)
        for each in pods:
            self.queue.add(each)

    def sort_key(self, pod, queued_at):
        return -pod.priority, queued_at

    def gate(self, pod):
        return rejected("itself") if pod.scheduling_gates else None

    def wake_ups(self, profile, plugin):
        return {
            "nodes": [WakeUp(NODES, Change.ADDED)],
            "pods": [WakeUp(PODS, Change.DELETED)],
            "itself": [WakeUp(ITSELF)],
            "never": [WakeUp(NODES, hint=lambda pod, event: False)],
            "broken": [WakeUp(NODES, hint=lambda pod, event: 1 / 0)],
            "exits": [WakeUp(NODES, hint=lambda pod, event: sys.exit())],
        }[plugin]

    def pop(self):
        list(self.queue.catch_up())
        return self.queue.pop()

    def fail_next(self, failure):
        entry = self.pop()
        self.queue.fail(entry, failure)
        return entry

    def drain(self):
        return [entry.pod.name for entry in iter(self.pop, None)]


def test_higher_priority_goes_first_and_then_the_earlier_pod():
    assert World(pod("a"), pod("b", priority=1), pod("c")).drain() == ["b", "a", "c"]


def test_backoff_after_errors_doubles_up_to_the_limit_and_is_always_served():
    world, waits = World(pod("p")), []
    for _ in range(6):
        world.fail_next(ERROR)
        world.queue.notify(NODE_ADDED)
        assert world.pop() is None
        waits.append(world.queue.next_deadline() - world.now)
        world.now += waits[-1]
    assert waits == [1, 2, 4, 8, 10, 10]


@pytest.mark.parametrize(
    ("plugins", "woken"),
    [
        pytest.param(["nodes"], True, id="by a plugin that named the event"),
        pytest.param(["pods"], False, id="not by one that named another"),
        pytest.param(["pods", "nodes"], True, id="by any one of several"),
        pytest.param(["never"], False, id="not if its hint says no"),
        pytest.param(["broken"], True, id="by one whose hint raises"),
        pytest.param(["exits"], True, id="by one whose hint exits"),
    ],
)
def test_a_parked_pod_is_woken(plugins, woken):
    world = World(pod("p"))
    world.fail_next(rejected(*plugins))
    assert world.drain() == []
    world.queue.notify(NODE_ADDED)
    assert world.drain() == ["p"] * woken


@pytest.mark.parametrize(
    ("code", "later", "order"),
    [
        pytest.param(Code.UNSCHEDULABLE, 0, ["low", "high"], id="yields while in backoff"),
        pytest.param(Code.UNSCHEDULABLE, 1, ["high", "low"], id="has its rank again afterwards"),
        pytest.param(Code.PENDING, 0, ["high", "low"], id="has no backoff if it was pending"),
    ],
)
def test_a_woken_pod(code, later, order):
    world = World(pod("high", priority=1), pod("low"))
    world.fail_next(rejected("nodes", code=code))
    world.queue.notify(NODE_ADDED)
    world.now += later
    assert world.drain() == order


@pytest.mark.parametrize(("rejecter", "state"), [("nodes", State.BACKOFF), ("pods", State.PARKED)])
def test_an_event_during_a_permit_wait_counts_for_the_plugin_that_named_it(rejecter, state):
    world = World(pod("p"))
    entry = world.queue.pop()
    world.queue.listen(entry, ["nodes", "pods"])
    world.queue.notify(NODE_ADDED)
    assert world.drain() == []
    world.queue.fail(entry, rejected(rejecter))
    assert entry.state is state


def test_a_hint_that_raises_for_one_pod_wakes_it_and_is_still_asked_about_the_others():
    world = World(pod("odd"), pod("helped"), pod("stuck"))
    for _ in range(3):
        world.fail_next(rejected("never"))
    answers = {"helped": True, "stuck": False}
    world.queue.wake(pod("").scheduler_name, "never", lambda pod: answers[pod.name])
    assert world.drain() == ["odd", "helped"]


def test_a_forgotten_pod_is_retried_in_the_end():
    world = World(pod("p"))
    world.fail_next(rejected("never"))
    world.now = LONGEST_PARKING - 1
    assert world.drain() == []
    world.now = LONGEST_PARKING
    assert world.drain() == ["p"]


def test_nothing_gets_a_pod_past_its_gate():
    world = World(gated := pod("p", scheduling_gates=("g",)))
    world.queue.activate("p")
    world.now = LONGEST_PARKING
    assert world.drain() == []
    world.queue.update(world.queue.get("p"), ClusterEvent(ITSELF, Change.OTHER, gated, pod("p")))
    assert world.drain() == ["p"]


def test_activation_in_flight_takes_effect_when_the_attempt_fails():
    world = World(pod("p"))
    entry = world.queue.pop()
    world.queue.activate("p")
    world.queue.fail(entry, rejected("never"))
    assert world.drain() == ["p"]


def test_the_earliest_delayed_activation_wins():
    world = World(pod("p"))
    world.fail_next(rejected("never"))
    for after in 7, 5, 9:
        world.queue.activate("p", after)
    assert (world.drain(), world.queue.next_deadline()) == ([], 5)
    world.now = 5
    assert world.drain() == ["p"]


def test_deleting_a_nominated_pod_wakes_those_that_wanted_its_room():
    world = World(pod("other"))
    world.fail_next(rejected("pods"))
    world.queue.add(nominee := pod("nominee", nominated_node="a"))
    assert [each.name for each in world.queue.nominations.on("a")] == ["nominee"]
    world.queue.remove(nominee.uid)
    assert (world.drain(), world.queue.nominations.on("a")) == (["other"], [])


def test_a_nominated_pod_keeps_its_turn():
    world = World(pod("nominee", nominated_node="a"))
    world.now = 1
    world.queue.add(pod("next"))
    world.now = 2
    world.fail_next(rejected("nodes"))
    world.queue.notify(NODE_ADDED)
    assert world.drain() == ["nominee", "next"]


def test_a_removed_pod_leaves_no_trace():
    world = World(pod("a"), pod("b"), pod("c"), pod("d", scheduling_gates=("g",)))
    world.fail_next(ERROR)
    world.fail_next(rejected("nodes"))
    world.queue.activate("b", after=3)
    assert set(world.queue.sizes.elements()) == set(State) - {State.IN_FLIGHT}
    for name in "abcd":
        world.queue.remove(name)
    world.queue.notify(NODE_ADDED)
    assert (world.drain(), world.queue.next_deadline(), +world.queue.sizes) == ([], None, {})


def test_the_heap_keeps_its_order_and_its_size_through_churn():
    heap = Heap()
    for step in range(10_000):
        heap.push(step % 10, key=-step)
    assert (len(heap), heap.first()) == (10, (9, -9999))
    assert len(heap._heap) < 100


def team(pod):
    return [pod.labels["team"]]


def parked_on(wake_up, *pods):
    world = World()
    world.wake_ups = lambda profile, plugin: [wake_up]
    world.queue = Queue(world, Nominations(lambda old, new: None), lambda: world.now, 1, 10)
    for each in pods:
        world.queue.add(each)
        world.fail_next(rejected("plugin"))
    return world


def deleted(**labels):
    return ClusterEvent(PODS, Change.DELETED, pod("gone", labels=labels), None)


BY_TEAM = WakeUp(PODS, pod_keys=team, event_keys=lambda event: team(event.latest))
TEAMS = pod("a", labels={"team": "x"}), pod("b", labels={"team": "y"}), pod("keys raise")


@pytest.mark.parametrize(
    ("event", "woken"),
    [
        pytest.param(deleted(team="x"), ["a", "keys raise"], id="those with its key"),
        pytest.param(deleted(), ["a", "b", "keys raise"], id="all if its keys raise"),
    ],
)
def test_an_event_wakes(event, woken):
    world = parked_on(BY_TEAM, *TEAMS)
    world.queue.notify(event)
    assert world.drain() == woken


def test_a_changed_pod_waits_under_its_new_keys():
    world = parked_on(BY_TEAM, TEAMS[0])
    change = ClusterEvent(ITSELF, Change.LABELS, TEAMS[0], pod("a", labels={"team": "y"}))
    world.queue.update(world.queue.get("a"), change)
    world.queue.notify(deleted(team="x"))
    assert world.drain() == []
    world.queue.notify(deleted(team="y"))
    assert world.drain() == ["a"]


def test_a_hint_is_asked_once_for_pods_that_are_alike_and_can_spare_one_of_them():
    asked = []

    def hint(pod, event):
        asked.append(pod.name)
        return pod.priority

    pods = pod("a", priority=1), pod("b", priority=1), pod("c", priority=1), pod("d"), pod("e")
    world = parked_on(WakeUp(PODS, hint=hint, alike=lambda pod: pod.priority), *pods)
    world.queue.notify(deleted(), but_not="b")
    assert (asked, world.drain()) == (["a", "d"], ["a", "c"])
    world.queue.notify(deleted())
    assert world.drain() == ["b"]


def test_a_pod_that_is_rejected_between_an_event_and_the_moves_does_not_miss_it():
    world = World(pod("p"))
    entry = world.pop()
    world.queue.listen(entry, ["nodes"])
    assert world.drain() == []
    world.queue.notify(NODE_ADDED)
    world.queue.fail(entry, rejected("nodes"))
    assert world.drain() == ["p"]


def test_keys_come_in_pairs():
    with pytest.raises(ValueError, match="both `pod_keys` and `event_keys`"):
        WakeUp(PODS, pod_keys=team)
