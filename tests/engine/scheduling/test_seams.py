"""What gangs and reservations are built from, each shown by a small plugin."""

import pytest

from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import SKIP, Plugin, PluginError, Pod, Rejected, Tally, Transformed, Wait
from tests.support.harness import Harness, decode
from tests.support.plugins import plugin, witnesses

A, B = node("a"), node("b")


class Pair(Plugin):
    """Places the pods `left` and `right` together, or not at all."""

    sees_its_own_plan = True

    async def plan(self, cycle):
        if cycle.pod.name not in ("left", "right"):
            return None
        members = [self.handle.take(decode(pod(name))) for name in ("left", "right")]
        if None in members:
            return Rejected("a member is missing")
        view, decisions = cycle.view.overlay(), []
        for member in members:
            decision = await self.handle.decide(member, view)
            if decision.failure:
                return Rejected(f"no room for {member.name}")
            decisions.append(decision)
            if self.sees_its_own_plan:
                view.add_pod(member, decision.node_name, decision.claims)
        await self.handle.commit(decisions)
        return None


PAIR = pod("left", cpu=3), pod("right", cpu=3)


async def test_deciding_changes_nothing():
    async with Harness(A, B) as harness:
        version = harness.cache.version
        assert (await harness.decide(pod("p", cpu=4))).node_name
        assert (harness.cache.version, harness.bound, harness.events) == (version, {}, [])


async def test_a_plan_places_its_pods_around_each_other():
    async with Harness(A, B, *PAIR, plugins=[Pair]) as harness:
        assert sorted(harness.bound.values()) == ["a", "b"]


async def test_a_plan_that_does_not_fit_holds_nothing_and_is_tried_again():
    async with Harness(A, *PAIR, pod("single", cpu=4), plugins=[Pair]) as harness:
        assert harness.bound == {"single": "a"}
        first_try = {event.regarding.name: event.note for event in harness.events[:2]}
        assert first_try == {"left": "no room for right", "right": "no room for right"}
        harness.put(node("big", cpu=6))
        await harness.settle()
        assert harness.bound == {"single": "a", "left": "big", "right": "big"}


async def test_a_commit_is_for_all_or_none():
    log = []

    def permit(cycle, node):
        return Rejected("no") if cycle.pod.name == "right" else Wait(600)

    plugins = [Pair, witnesses(log)[0], plugin(permit=permit, wake_ups=tuple)]
    async with Harness(A, B, *PAIR, plugins=plugins) as harness:
        assert (harness.bound, harness.cache.assumed, set(harness.reports)) == (
            {},
            {},
            {"left", "right"},
        )
        assert harness.plugin(Pair).handle.waiting_pods() == []
    assert log == [
        "First reserves left",
        "First reserves right",
        "First frees right",
        "First frees left",
    ]


async def test_a_careless_plan_cannot_overcommit():
    careless = type("Careless", (Pair,), {"sees_its_own_plan": False})
    async with Harness(A, *PAIR, plugins=[careless]) as harness:
        assert (harness.bound, harness.cache.assumed) == ({}, {})
        assert harness.reports["left"].message.startswith("Careless invented room")


async def test_pods_that_a_plan_took_and_left_go_back_to_the_queue():
    class Undecided(Plugin):
        def plan(self, cycle):
            self.handle.take(decode(pod("right")))

    async with Harness(A, B, *PAIR, plugins=[Undecided]) as harness:
        assert (set(harness.bound), harness.reports) == ({"left", "right"}, {})


async def test_planning_calls_are_refused_outside_the_cycle():
    async with Harness(A, plugins=[Pair]) as harness:
        with pytest.raises(PluginError, match="only in a hook of the scheduling cycle"):
            await harness.plugin(Pair).handle.commit([])


class Licences(Plugin):
    """Each node has the licences x and y, and every pod needs one."""

    taken = Tally()
    tallies = (taken,)

    def free(self, view, node):
        return [name for name in "xy" if node.name not in view.tally(self.taken, name)]

    def filter(self, cycle, node):
        return None if self.free(cycle.view, node) else Rejected("no licence")

    def claim(self, cycle, node):
        cycle.annotations["licence"] = self.free(cycle.view, node)[0]
        return {self.taken: {cycle.annotations["licence"]: 1}}


async def test_a_plugins_state_follows_nested_views():
    nesting = plugin(before_filter=lambda cycle: Transformed(view=cycle.view.overlay().overlay()))
    async with Harness(A, pod("left"), pod("right"), plugins=[Pair, Licences, nesting]) as harness:
        assert [harness.annotations[name]["licence"] for name in ("left", "right")] == ["x", "y"]


class Booking(Plugin):
    """Books room with stand-ins, and gives it back to pods labelled `guest`."""

    def __init__(self, args, handle):
        super().__init__(args, handle)
        self.booked, self.refused = {}, []

    def bind(self, cycle, node):
        if not cycle.pod.stand_in_of:
            return SKIP
        self.booked[cycle.pod.name] = cycle.pod
        return None

    def on_failure(self, pod, failure):
        self.refused.append(pod.name)

    def before_pre_filter(self, cycle):
        view = cycle.view.overlay()
        for stand_in in self.booked.values() if "guest" in cycle.pod.labels else ():
            view.remove_pod(stand_in)
        return Transformed(view=view)


async def test_a_stand_in_is_scheduled_without_a_write_and_its_room_can_be_given_back():
    async with Harness(node("small", cpu=1), plugins=[Booking]) as harness:
        booking = harness.plugin(Booking)
        booking.handle.enqueue(booking, decode(pod("room", cpu=4)))
        await harness.settle()
        assert booking.refused == ["room"]
        harness.put(A)
        await harness.settle()
        assert booking.booked["room"].node_name == "a"
        assert (harness.bound, harness.reports, harness.events) == ({}, {}, [])

        harness.put(
            pod("stranger", cpu=4, priority=9), pod("owner", cpu=4, labels={"guest": "yes"})
        )
        await harness.settle()
        assert (harness.bound, harness.requests) == ({"owner": "a"}, [])


async def test_held_room_keeps_pods_out_until_it_is_released():
    async with Harness(A, plugins=[Booking]) as harness:
        booking, wanting = harness.plugin(Booking), pod("p", cpu=3)
        held = booking.handle.hold(booking, decode(wanting), "a")
        harness.put(wanting)
        await harness.settle()
        assert (harness.bound, harness.cache.free("a", "cpu")) == ({}, 1000)
        booking.handle.release(held)
        await harness.settle()
        assert harness.bound == {"p": "a"}
        with pytest.raises(PluginError, match="is a real pod"):
            booking.handle.release(decode(wanting))


async def test_a_stand_in_can_be_made_from_plain_dicts():
    async with Harness(A, B, plugins=[Booking]) as harness:
        booking = harness.plugin(Booking)
        booking.handle.enqueue(booking, Pod(name="room", labels={"a": "b"}, requests={"cpu": 1000}))
        await harness.settle()
        assert harness.cache.free(booking.booked["room"].node_name, "cpu") == 3000
