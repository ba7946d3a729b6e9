"""Permit and the binding cycle. What each failure frees is shown end to end."""

import asyncio

import pytest

from scheduler.engine.binding import cycle
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Plugin, Rejected, Wait
from tests.support.harness import Harness, merged
from tests.support.plugins import Gate, Stall, plugin, witnesses
from tests.support.waiting import eventually

A = node("a")
WAITER = pod("p", cpu=4, labels={"wait": "600"})


async def test_a_pod_waits_until_every_plugin_has_allowed_it():
    other = plugin("Other", permit=lambda cycle, node: Wait(600))
    async with Harness(A, WAITER, plugins=[Gate, other]) as harness:
        waiting = harness.plugin(Gate).waiting("p")
        assert (waiting.pod.node_name, set(waiting.waiting_for)) == ("a", {"Gate", "Other"})
        for allower, bound in (Gate, {}), (Gate, {}), (other, {"p": "a"}):
            waiting.allow(harness.plugin(allower))
            await harness.settle()
            assert harness.bound == bound
        assert harness.plugin(Gate).handle.waiting_pods() == []


async def test_each_plugin_has_its_own_timer():
    hasty = plugin("Hasty", permit=lambda cycle, node: Wait(0.02), wake_ups=tuple)
    async with Harness(A, WAITER, plugins=[Gate, hasty]) as harness:
        report = await eventually(lambda: harness.reports.get("p"), "the timeout")
    assert (report.reason, report.message) == (
        "Unschedulable",
        "0/1 nodes are available: 1 rejected due to timeout after waiting 20ms at plugin Hasty.",
    )


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ("reserve", "0/1 nodes are available: 1 no."),
        ("permit", "0/1 nodes are available: 1 no."),
        ("pre_bind", "no"),
    ],
)
async def test_a_rejection_unreserves_every_plugin_in_reverse(hook, message):
    log = []
    first, second = witnesses(log)
    refuser = plugin(**{hook: lambda cycle, node: Rejected("no")})
    async with Harness(A, pod("p", cpu=4), plugins=[first, refuser, second]) as harness:
        assert (harness.reports["p"].message, harness.cache.free("a", "cpu")) == (message, 4000)
    assert log[-2:] == ["Second frees p", "First frees p"]
    assert ("Second reserves p" in log) is (hook != "reserve")


async def test_a_failing_unreserve_or_post_bind_harms_nothing():
    log = []
    faulty = plugin(
        unreserve=lambda *_: 1 / 0,
        post_bind=lambda *_: 1 / 0,
        permit=lambda cycle, node: Rejected("no") if cycle.pod.name == "p" else None,
    )
    async with Harness(
        A, pod("p", cpu=4), pod("q", cpu=4), plugins=[*witnesses(log), faulty]
    ) as harness:
        assert harness.bound == {"q": "a"}
    assert [line for line in log if "frees" in line] == ["Second frees p", "First frees p"]


@pytest.mark.parametrize("stage", [{"wait": "600"}, {"stall": "yes"}], ids=["Permit", "PreBind"])
@pytest.mark.parametrize(
    "update",
    [
        pytest.param({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}, id="terminating"),
        pytest.param({"spec": {"nodeName": "elsewhere"}}, id="bound by someone else"),
        pytest.param({"status": {"phase": "Failed"}}, id="failed"),
        pytest.param(None, id="deleted"),
    ],
)
async def test_a_pod_that_is_no_longer_ours_to_bind_gives_up_its_room(stage, update):
    log, held = [], pod("p", cpu=4, labels=stage)
    async with Harness(
        A, held, pod("next", cpu=4), plugins=[Gate, Stall, *witnesses(log)]
    ) as harness:
        assert harness.bound == {}
        if update:
            harness.put(merged(held, **update))
        else:
            harness.delete(held)
        await harness.settle()
        assert (harness.bound, len(harness.scheduler.bindings)) == ({"next": "a"}, 0)
    calls = [line for line in log if line.startswith("First")]
    assert calls == ["First reserves p", "First frees p", "First reserves next"]


async def test_a_namesake_is_not_mistaken_for_the_waiting_pod():
    async with Harness(A, WAITER, plugins=[Gate]) as harness:
        harness.delete(WAITER)
        harness.put(merged(pod("p", cpu=4), metadata={"uid": "second"}))
        await harness.settle()
        assert [each.uid for each in harness.cache.pods_on("a")] == ["second"]
        assert (harness.bound, harness.reports) == ({"p": "a"}, {})


async def test_an_assumed_pod_is_not_queued_again_and_goes_when_it_is_deleted():
    harness = Harness(A, pod("p", cpu=4))
    binds = []
    harness.bind = lambda pod, *_: asyncio.sleep(0, binds.append(pod.name))  # no watch confirms it
    async with harness:
        harness.put(pod("p", cpu=3, labels={"late": "update"}))
        await harness.settle()
        assert (binds, harness.cache.free("a", "cpu")) == (["p"], 1000)
        harness.delete(pod("p"))
        await harness.settle()
        assert (harness.cache.free("a", "cpu"), harness.cache.assumed) == (4000, {})


async def test_deciding_does_not_run_far_ahead_of_slow_binds(monkeypatch):
    monkeypatch.setattr(cycle, "MOST_BINDS_AHEAD", 3)
    harness = Harness(A)
    harness.clock.yield_if_due = lambda: asyncio.sleep(0)
    api_is_back, bind = asyncio.Event(), harness.bind

    async def slow_bind(*args):
        await api_is_back.wait()
        await bind(*args)

    harness.bind = slow_bind
    async with harness:
        for batch in [pod(f"p{number}") for number in range(10)], [pod("urgent", priority=1)]:
            harness.put(*batch)
            await harness.settle()
        api_is_back.set()
        await harness.settle()
        assert (list(harness.bound).index("urgent"), len(harness.bound)) == (3, 11)


async def test_stopping_unreserves_waiting_pods():
    log = []
    async with Harness(A, WAITER, plugins=[Gate, *witnesses(log)]) as harness:
        assert harness.plugin(Gate).waiting("p")
    assert (log[-1], harness.cache.assumed, harness.reports) == ("First frees p", {}, {})


async def test_two_pods_that_keep_timing_out_do_not_spin_the_scheduler():
    impatient = plugin(permit=lambda cycle, node: Wait(0))
    async with Harness(
        A, pod("p"), pod("q"), plugins=[impatient], podInitialBackoffSeconds=10
    ) as harness:
        await eventually(lambda: len(harness.reports) == 2, "both timeouts")
        await harness.settle()
        assert (harness.attempts("p"), harness.attempts("q")) == (1, 1)


async def test_stopping_during_post_bind_does_not_unreserve_the_bound_pod():
    log = []
    slow = plugin(post_bind=lambda cycle, node: asyncio.Event().wait())
    async with Harness(A, pod("p"), plugins=[slow, *witnesses(log)]) as harness:
        assert harness.bound == {"p": "a"}
    assert log == ["First reserves p", "Second reserves p"]


async def test_an_unforeseen_fault_in_the_binding_cycle_frees_the_room():
    labeller = plugin(pre_bind=lambda cycle, node: cycle.labels.update(team="x"))
    harness = Harness(A, pod("p", cpu=4), plugins=[labeller])
    harness.on_request = lambda *_: 1 / 0
    async with harness:
        assert (harness.cache.free("a", "cpu"), len(harness.scheduler.bindings)) == (4000, 0)
        assert harness.reports["p"].message.startswith("internal error: ZeroDivisionError")


async def test_late_news_of_a_nomination_does_not_count_an_assumed_pod_twice():
    waiter = pod("p", cpu=2, labels={"wait": "600"})
    async with Harness(A, waiter, plugins=[Gate]) as harness:
        harness.put(merged(waiter, status={"nominatedNodeName": "a"}), pod("q", cpu=2))
        await harness.settle()
        assert harness.bound == {"q": "a"}


async def test_a_bind_that_outlasts_a_stop_is_logged(caplog):
    class Endless(Plugin):
        async def post_bind(self, cycle, node):
            await asyncio.Event().wait()

    async with Harness(node("a"), pod("p"), plugins=[Endless]) as harness:
        harness.scheduler.stop(0.01)
        await eventually(lambda: caplog.messages, "the warning")
    assert caplog.messages == ["interrupted 1 binding cycle(s) that outlasted 0.01 s"]
