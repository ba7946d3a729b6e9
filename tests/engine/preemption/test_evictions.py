"""Vetoes and a profile's limits bind every eviction, whoever asks for it."""

import pytest

from scheduler.kube.extenders import extender_client
from scheduler.sdk import (
    DISRUPTION_BUDGETS,
    ApiError,
    Nomination,
    Plugin,
    PluginError,
    Preemption,
    Rejected,
    Tally,
)
from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.reservation.bookings import reservation
from tests.support.extender import ExtenderServer
from tests.support.gangs import GANG, declared, nodes
from tests.support.harness import Harness, decode
from tests.support.plugins import Gate
from tests.support.specs import budget
from tests.support.waiting import eventually

APPS = Tally(lambda pod: None if pod.terminating else {pod.labels.get("app"): 1})
BUDGETS, SPARE = {"neverBreakBudgets": True}, {"spareOtherSchedulersPods": True}


class KeepOne(Plugin):
    tallies = (APPS,)

    def judge_victim(self, cycle, victim):
        is_last = sum(cycle.view.tally(APPS, "db").values()) <= 1
        return Rejected("it is the last") if is_last and victim.labels["app"] == "db" else None


class Searcher(Plugin):
    """A user's own preemption, which knows nothing of the limits."""

    watches = (DISRUPTION_BUDGETS,)

    async def post_filter(self, cycle, decision):
        if options := (await self.handle.find_victims(decision)).options:
            self.eviction = self.handle.evict(decision.pod, options[0])
            return Nomination(options[0].node_name)
        return None


class Chooser(Plugin):
    """It empties the first node without a search."""

    def post_filter(self, cycle, decision):
        self.eviction = self.handle.evict(decision.pod, Preemption("n0", cycle.view.pods_on("n0")))
        return Nomination("n0")


def db(name, on, cpu=2, app="db", **fields):
    return pod(name, cpu=cpu, nodeName=on, labels={"app": app}, **fields)


def urgent(name="urgent", cpu=4):
    return pod(name, cpu=cpu, priority=10)


def harness(*objects, own=None, plugins=(), args=None, **options):
    """With `own`, that plugin preempts in place of DefaultPreemption."""
    plugins = [*plugins, *([own] if own else [])]
    profile = {
        "plugins": {
            "multiPoint": {"enabled": [{"name": each.name} for each in plugins]},
            "postFilter": {"disabled": [{"name": "DefaultPreemption"}] if own else []},
        },
        "pluginConfig": [{"name": name, "args": each} for name, each in (args or {}).items()],
    }
    return Harness(*objects, plugins=plugins, profiles=[profile], **options)


def evicted(h, through=("DELETE", "POST")):
    return sorted({path.split("/")[6] for method, path, _ in h.requests if method in through})


GROUP = {f"{GANG}/groups": '["default/x", "default/y"]'}
ONE_NODE, TWO_NODES = [db("v0", "n0"), db("v1", "n0")], [db("v0", "n0", 4), db("v1", "n1", 4)]
ROUTES = {  # each needs both victims gone
    "a lone pod": (ONE_NODE, [urgent()], None),
    "two lone pods": (TWO_NODES, [urgent("p"), urgent("q")], None),
    "a gang on one node": (ONE_NODE, declared("g", 2, 2, cpu=2, priority=10), None),
    "a gang on two nodes": (TWO_NODES, declared("g", 2, 2, cpu=4, priority=10), None),
    "a gang group": (
        TWO_NODES,
        [each for name in "xy" for each in declared(name, 1, 1, GROUP, cpu=4, priority=10)],
        None,
    ),
    "a gang, where a plugin replaces DefaultPreemption": (
        TWO_NODES,
        declared("g", 2, 2, cpu=4, priority=10),
        Searcher,
    ),
    "a Reservation": (ONE_NODE, [reservation(cpu=4, template={"priority": 10})], None),
    "a plugin's search": (ONE_NODE, [urgent()], Searcher),
    "a plugin's own choice": (ONE_NODE, [urgent()], Chooser),
}


def on_route(route, *objects, foreign=False, args=None, **options):
    victims, preemptors, own = ROUTES[route]
    if foreign:
        victims = [victims[0], {**victims[1], "spec": victims[1]["spec"] | {"schedulerName": "x"}}]
    cluster = nodes(len({each["spec"]["nodeName"] for each in victims}))
    args = {"Reservation": {"enablePreemption": True}, **(args or {})}
    return harness(*cluster, *victims, *objects, *preemptors, own=own, args=args, **options)


def assert_not_both(h, route):
    """Of two lone pods the first may have its victim. All others need both, or take none."""
    assert len(evicted(h)) == (route == "two lone pods")


@pytest.mark.parametrize("route", ROUTES)
async def test_without_limits_both_victims_go(route):
    async with on_route(route, budget("db", 1), foreign=True) as h:
        assert evicted(h, ["DELETE"]) == ["v0", "v1"]


@pytest.mark.parametrize("route", ROUTES)
async def test_a_veto_holds_for_all_victims_together(route):
    async with on_route(route, plugins=[KeepOne]) as h:
        assert_not_both(h, route)


@pytest.mark.parametrize("plugin", ["DefaultPreemption", "Coscheduling"])
@pytest.mark.parametrize("route", ROUTES)
async def test_a_budget_holds_for_all_victims_together_until_it_allows_them(route, plugin):
    async with on_route(route, budget("db", 1), args={plugin: BUDGETS}) as h:
        assert_not_both(h, route)
        h.put(budget("db", 2))
        await h.skip(11)
        await h.skip(2)
        assert (evicted(h, ["POST"]), evicted(h, ["DELETE"])) == (["v0", "v1"], [])


@pytest.mark.parametrize("plugin", ["DefaultPreemption", "Coscheduling"])
@pytest.mark.parametrize("route", ROUTES)
async def test_another_schedulers_pod_is_spared(route, plugin):
    async with on_route(route, foreign=True, args={plugin: SPARE}) as h:
        assert_not_both(h, route)
        assert "v1" not in evicted(h)


@pytest.mark.parametrize(
    ("options", "victims"),
    [
        pytest.param({}, ["v0", "v1"], id="no limit"),
        pytest.param({"plugins": [KeepOne]}, [], id="a veto"),
        pytest.param({"args": {"DefaultPreemption": BUDGETS}}, [], id="a budget"),
        pytest.param({"args": {"Coscheduling": SPARE}}, [], id="another scheduler"),
    ],
)
async def test_an_extenders_victims_are_bound_too(options, victims):
    both = {"Pods": [{"UID": "default/v0"}, {"UID": "default/v1"}], "NumPDBViolations": 0}
    objects = node("n0"), db("v0", "n0"), db("v1", "n0", scheduler_name="x"), budget("db", 1)
    with ExtenderServer(preempt=lambda _: {"NodeNameToMetaVictims": {"n0": both}}) as server:
        extenders = [server.config(nodeCacheCapable=True)]
        async with (
            extender_client(()) as transport,
            harness(*objects, extenders=extenders, transport=transport, **options) as h,
        ):
            h.put(urgent(cpu=2))
            await eventually(lambda: "urgent" in h.reports, "the attempt")
            await h.settle()
            assert evicted(h) == victims
            assert ("the extenders accept no node" in h.reports["urgent"].message) != bool(victims)


async def test_after_a_veto_other_victims_on_the_node_are_tried():
    placed = db("v0", "n0", 1), db("v1", "n0", 1, priority=1), db("w", "n0", 1, "web", priority=5)
    async with harness(node("n0", cpu=3), *placed, urgent(cpu=2), plugins=[KeepOne]) as h:
        assert evicted(h) == ["v0", "w"]


async def test_a_pod_that_a_veto_holds_back_is_told_so():
    async with on_route("a lone pod", plugins=[KeepOne]) as h:
        assert h.reports["urgent"].message.endswith(
            "0/1 nodes are available: 1 A plugin forbids evicting all the victims needed."
        )


async def test_options_that_were_judged_apart_are_judged_together_when_both_are_used():
    class Both(Searcher):
        async def post_filter(self, cycle, decision):
            options = (await self.handle.find_victims(decision)).options
            self.errors = [self.handle.evict(decision.pod, each).error for each in options]

    async with harness(*nodes(2), *TWO_NODES, urgent(), own=Both, plugins=[KeepOne]) as h:
        assert h.plugin(Both).errors == ["", "must not evict pod default/v1: it is the last"]
        assert evicted(h) == ["v0"]


async def test_a_refused_eviction_keeps_no_room_and_is_not_counted(caplog):
    async with on_route("a plugin's own choice", plugins=[KeepOne]) as h:
        assert h.plugin(Chooser).handle.nominated_pods("n0") == []
        assert h.registry.get_sample_value("scheduler_preemption_victims_count") == 0
        assert "nothing is evicted for pod default/urgent: must not evict" in caplog.text


@pytest.mark.parametrize(("undeletable", "is_v1_evicted"), [("w", False), ("v0", True)])
async def test_when_one_victim_cannot_be_evicted_the_others_still_count_as_gone(
    undeletable, is_v1_evicted
):
    def refuse(method, path, body):
        if path.split("/")[6] == undeletable:
            raise ApiError("a webhook denied the request", 400)
        return b"{}"

    placed = db("v0", "n0"), db("w", "n0", app="web"), db("v1", "n1", 4, priority=1)
    cluster = node("n0"), node("n1", labels={"pool": "b"})
    async with harness(*cluster, *placed, plugins=[KeepOne]) as h:
        h.on_request = refuse
        h.put(urgent("p"))
        await h.settle()
        assert evicted(h) == sorted({"v0", "w"} - {undeletable})
        h.put(pod("q", cpu=4, priority=10, nodeSelector={"pool": "b"}))  # the watch still lags
        await h.settle()
        assert ("v1" in evicted(h)) == is_v1_evicted


async def test_a_victim_that_was_sent_back_and_placed_again_counts_again():
    waiter = pod("v0", cpu=4, labels={"app": "db", "wait": "600"})
    async with harness(node("n0"), waiter, plugins=[Gate]) as h:
        h.put(urgent(), db("v1", "gone"))
        await h.settle()
        h.put(node("n1"))
        await h.skip(11)
        assert h.bound == {"urgent": "n0", "v0": "n1"}
        assert h.cache.leaving.pods == {}


def test_an_eviction_for_a_pod_that_is_not_queued_fails_and_says_so():
    victim = db("v", "n0")
    with Cluster(node("n0"), victim, plugins=[Chooser]) as cluster:
        preemption = Preemption("n0", cluster.view.pods_on("n0"))
        eviction = cluster.plugin(Chooser).handle.evict(decode(urgent()), preemption)
        cluster.advance(1)
        assert eviction.error.startswith("pod default/urgent is not queued")
        assert cluster.get(victim)
        assert cluster.metric("scheduler_preemption_victims_count") == 0


async def test_a_stand_in_cannot_be_evicted():
    async with harness(node("n0"), own=Chooser) as h:
        chooser = h.plugin(Chooser)
        chooser.handle.hold(chooser, decode(pod("room", cpu=4)), "n0")
        h.put(urgent())
        await h.settle()
        assert ("it is a stand-in" in chooser.eviction.error, h.requests) == (True, [])


async def test_a_judge_that_raises_lets_no_one_be_evicted():
    class Broken(Plugin):
        def judge_victim(self, cycle, victim):
            raise ValueError("no idea")

    async with on_route("a plugin's own choice", plugins=[Broken]) as h:
        assert ('"Broken": ValueError' in h.plugin(Chooser).eviction.error, h.requests) == (
            True,
            [],
        )


async def test_limits_are_set_at_the_start_and_for_one_profile():
    careful = {"name": "DefaultPreemption", "args": BUDGETS}
    profiles = [{"schedulerName": "careful", "pluginConfig": [careful]}, {"schedulerName": "berth"}]
    async with Harness(node("n0"), *ONE_NODE, budget("db", 0), urgent(), profiles=profiles) as h:
        assert evicted(h) == ["v0", "v1"]
        with pytest.raises(PluginError, match="only in a plugin's `__init__`"):
            h.scheduler.profiles["berth"].handle.limit_evictions(within_budgets=True)
