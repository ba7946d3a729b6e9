from datetime import UTC, datetime
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import ApiError, Rejected
from tests.support.harness import Harness, merged
from tests.support.plugins import Gate, plugin
from tests.support.specs import HOST, ZONE, apart, budget, host_port, spread, term

A, B = node("a"), node("b")
WAITING = "preemption: not eligible due to a terminating pod on the nominated node."


def low(name, cpu=4, priority=0, started=0, **fields):
    """A pod on the node that its name begins with."""
    fields = {"nodeName": name.partition("-")[0], "labels": {"app": name}, **fields}
    manifest = pod(name, cpu=cpu, priority=priority, **fields)
    return merged(manifest, status={"startTime": f"2020-01-01T00:00:{started:02}Z"})


def urgent(name="urgent", **fields):
    return pod(name, **{"cpu": 4, "priority": 100, **fields})


def evicted(harness):
    calls = [(method, path.split("/")[6:]) for method, path, _ in harness.requests]
    return sorted(path[0] for method, path in calls if method == "DELETE" or "eviction" in path)


@pytest.mark.parametrize(
    ("placed", "spec", "victims"),
    [
        pytest.param(
            [low("a", priority=2), low("b", priority=1)], {}, ["b"], id="the lowest top priority"
        ),
        pytest.param(
            [low("a"), low("b-1", 2), low("b-2", 2)], {}, ["a"], id="then the fewest victims"
        ),
        pytest.param(
            [low("a", started=2), low("b", started=1)], {}, ["a"], id="then the latest start"
        ),
        pytest.param(
            [low("a"), low("b", priority=9), budget("a", 0)], {}, ["b"], id="budgets before all"
        ),
        pytest.param(
            [low("a"), low("b", priority=9), budget("a", 0, disruptedPods={"a": ""})],
            {},
            ["a"],
            id="a budget that has already counted the pod",
        ),
        pytest.param(
            [low("a"), low("b", priority=100), budget("a", 0)],
            {},
            ["a"],
            id="a budget is only a wish",
        ),
        pytest.param(
            [low("a-1", 2, priority=1), low("a-2", 2, priority=2), low("b", priority=100)],
            {"cpu": 2},
            ["a-1"],
            id="the more important pod is spared",
        ),
        pytest.param(
            [
                low("a-port", **host_port(80)),
                low("a-other", 1),
                low("b", priority=100, **host_port(80)),
            ],
            host_port(80),
            ["a-port"],
            id="for a port",
        ),
        pytest.param(
            [low("a-rival", 1), low("a-other", 1), low("b", priority=100)],
            {"cpu": 1, **apart(term(HOST, "a-rival"))},
            ["a-rival"],
            id="for anti-affinity",
        ),
    ],
)
async def test_the_victims(placed, spec, victims):
    async with Harness(A, B, *placed, urgent(**spec)) as harness:
        assert evicted(harness) == victims
        assert harness.reports["urgent"].nominated_node == victims[0][0]
        harness.delete(*(each for each in placed if each["metadata"]["name"] in victims))
        await harness.settle()
        assert harness.bound == {"urgent": victims[0][0]}


async def test_when_nothing_helps_each_node_says_why():
    cluster = (
        A,
        B,
        node("c", cpu=1),
        low("a", priority=100),
        low("b-1", 1, priority=100),
        low("b-2", 1),
    )
    async with Harness(*cluster, urgent()) as harness:
        assert harness.requests == []
        assert harness.reports["urgent"].message == (
            "0/3 nodes are available: 3 Insufficient cpu. no new claims to deallocate, preemption: "
            "0/3 nodes are available: 1 Insufficient cpu, 1 No preemption victims found for "
            "incoming pod, 1 Preemption is not helpful for scheduling."
        )


async def test_a_pod_may_forgo_preemption():
    async with Harness(A, low("a"), urgent(preemptionPolicy="Never")) as harness:
        assert harness.reports["urgent"].message.endswith("due to preemptionPolicy=Never.")
        assert harness.requests == []


async def test_nobody_is_evicted_for_a_pod_that_a_pre_filter_will_go_on_refusing():
    refuser = plugin(pre_filter=lambda cycle: Rejected("over quota"))
    async with Harness(A, low("a"), urgent(), plugins=[refuser]) as harness:
        assert (harness.requests, harness.reports["urgent"].nominated_node) == ([], "")


@pytest.mark.parametrize("verdict", [Rejected("precious"), 1], ids=["a veto", "a cost"])
async def test_another_plugin_can_protect_a_victim(verdict):
    guard = plugin(judge_victim=lambda cycle, victim: verdict if victim.name == "a" else None)
    async with Harness(A, B, low("a"), low("b", priority=9), urgent(), plugins=[guard]) as harness:
        assert evicted(harness) == ["b"]


async def test_other_schedulers_pods_can_be_spared():
    args = {"DefaultPreemption": {"spareOtherSchedulersPods": True}}
    placed = low("a", scheduler_name="default-scheduler"), low("b", priority=9)
    async with Harness(A, B, *placed, urgent(), args=args) as harness:
        assert evicted(harness) == ["b"]


@pytest.mark.parametrize(("allowed", "victims"), [(0, []), (1, ["a"])])
async def test_budgets_can_be_made_binding(allowed, victims):
    args = {"DefaultPreemption": {"neverBreakBudgets": True}}
    everything = merged(budget("all", allowed), spec={"selector": {}})
    async with Harness(A, low("a"), everything, urgent(), args=args) as harness:
        assert [path.split("/")[6:] for _, path, _ in harness.requests] == [
            [v, "eviction"] for v in victims
        ]
        assert ("would break a disruption budget" in harness.reports["urgent"].message) is (
            not victims
        )


@pytest.mark.parametrize(("binding", "victims"), [(True, ["b"]), (False, ["a"])])
async def test_a_pod_under_two_budgets_cannot_be_evicted_within_them(binding, victims):
    args = {"DefaultPreemption": {"neverBreakBudgets": binding}}
    budgets = budget("a", 5), merged(budget("a", 5), metadata={"name": "again"})
    placed = low("a"), low("b", priority=9)
    async with Harness(A, B, *placed, *budgets, urgent(), args=args) as harness:
        assert [path.split("/")[6] for _, path, _ in harness.requests][:1] == victims


async def test_a_pod_that_a_budget_held_back_wakes_when_the_budget_allows():
    args = {"DefaultPreemption": {"neverBreakBudgets": True}}
    async with Harness(A, low("a"), budget("a", 0), urgent(), args=args) as harness:
        for allowed, attempts, victims in (0, 1, []), (1, 2, ["a"]):
            harness.put(budget("a", allowed))
            await harness.settle()
            assert (harness.attempts("urgent"), evicted(harness)) == (attempts, victims)


async def test_a_victim_that_waits_on_permit_is_sent_back_and_not_deleted():
    async with Harness(A, pod("waiter", cpu=4, labels={"wait": "600"}), plugins=[Gate]) as harness:
        harness.put(urgent())
        await harness.settle()
        assert (harness.bound, harness.requests) == ({"urgent": "a"}, [])
        assert "0/1 nodes are available: 1 preempted." in [event.note for event in harness.events]
        harness.put(B)
        await harness.skip(1)
        assert harness.bound == {"urgent": "a", "waiter": "b"}


async def test_the_room_is_kept_while_the_victim_leaves_and_a_slow_one_is_named():
    victim = low("a", 2)
    async with Harness(A, victim, urgent(), pod("small", cpu=2)) as harness:
        assert (harness.bound, evicted(harness)) == ({}, ["a"])
        harness.put(merged(victim, metadata={"deletionTimestamp": datetime.now(UTC).isoformat()}))
        await harness.skip(20)
        assert "grace period" not in harness.reports["urgent"].message
        await harness.skip(20)
        report = harness.reports["urgent"]
        assert report.message.endswith(f"{WAITING} Still there after the grace period: default/a.")
        assert (report.nominated_node, evicted(harness)) == ("a", ["a"])


@pytest.mark.parametrize(
    ("change", "subject"),
    [
        pytest.param("delete", urgent(), id="its pod is deleted"),
        pytest.param("put", node("a", cpu=3), id="its node shrinks"),
        pytest.param(
            "put", low("a-boss", 1, priority=200), id="a greater pod takes part of the room"
        ),
    ],
)
async def test_a_nomination_ends_when(change, subject):
    async with Harness(A, low("a", 1), urgent(), pod("small", cpu=2)) as harness:
        assert harness.bound == {}
        getattr(harness, change)(subject)
        await harness.settle()
        assert (harness.bound, harness.scheduler.queue.nominations.on("a")) == ({"small": "a"}, [])


async def test_nobody_is_evicted_for_a_pod_that_was_deleted_during_its_attempt():
    deleter = plugin(pre_filter=lambda cycle: harness.delete(urgent()))
    harness = Harness(A, low("a"), urgent(), plugins=[deleter])
    async with harness:
        assert (harness.requests, harness.scheduler.queue.nominations.on("a")) == ([], [])


async def test_a_greater_preemptor_takes_the_nomination_over():
    async with Harness(A, low("a"), urgent()) as harness:
        harness.put(urgent("greater", priority=200))
        await harness.settle()
        assert {name: r.nominated_node for name, r in harness.reports.items()} == {
            "urgent": "",
            "greater": "a",
        }


async def test_a_refused_eviction_is_shown_and_tried_again_later():
    def refuse(*_):
        raise ApiError("may not patch pods/status", 403)

    harness = Harness(A, low("a"), urgent())
    harness.on_request = refuse
    async with harness:
        report = harness.reports["urgent"]
        assert report.message.endswith("could not evict pod default/a: may not patch pods/status")
        assert (report.nominated_node, len(harness.requests)) == ("", 1)
        harness.on_request = lambda *_: b"{}"
        await harness.skip(11)
        assert evicted(harness) == ["a"]


async def test_a_pod_whose_room_keeps_being_taken_stops_evicting_for_a_while():
    rivals = [low(f"a-{n}", scheduler_name="default-scheduler") for n in range(4)]
    async with Harness(A, rivals[0], urgent()) as harness:
        for gone, robber in pairwise(rivals):
            harness.delete(gone)
            harness.put(robber)
            await harness.settle()
        report = harness.reports["urgent"]
        assert (evicted(harness), report.nominated_node) == (["a-0", "a-1", "a-2"], "")
        assert report.message.endswith(
            "as 3 rounds of evictions for it led to no bind. "
            "The room on node a was taken by default-scheduler."
        )
        await harness.skip(61)
        assert evicted(harness)[-1] == "a-3"


async def test_in_a_large_cluster_the_one_cheap_node_is_found_without_trying_them_all():
    judged = []
    counter = plugin(judge_victim=lambda cycle, victim: judged.append(victim))
    cluster = [node(f"n{n}") for n in range(1000)]
    placed = [low(f"n{n}", priority=1 if n == 617 else 2) for n in range(1000)]
    async with Harness(*cluster, *placed, urgent(), plugins=[counter]) as harness:
        assert evicted(harness) == ["n617"]
    assert len(judged) < 100


RULES = [{}, apart(term(ZONE, "x")), apart(term(HOST, "y")), spread(ZONE, "x")]
residents = st.tuples(
    st.sampled_from("abc"),
    st.integers(0, 3),
    st.sampled_from([0, 100]),
    st.sampled_from("xy"),
    st.sampled_from(RULES),
)


@given(st.lists(residents, min_size=3, max_size=9), st.integers(1, 4), st.sampled_from(RULES))
async def test_the_array_shortcuts_never_change_the_outcome(placed, cpu, rule):
    cluster = [node(name, labels={ZONE: zone}) for name, zone in ("a1", "b1", "c2")]
    for number, (name, size, priority, app, spec) in enumerate(placed):
        cluster.append(low(f"{name}-{number}", size, priority, number, labels={"app": app}, **spec))
    outcomes = []
    for shortcuts in True, False:
        harness = Harness(*cluster, urgent(cpu=cpu, labels={"app": "x"}, **rule))
        if not shortcuts:
            harness.scheduler.profiles["berth"].beyond_eviction.clear()
        async with harness:
            outcomes.append((harness.reports, evicted(harness)))
    assert outcomes[0] == outcomes[1]
