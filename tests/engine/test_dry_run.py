"""The engine's dry run: whole cycles that leave nothing behind."""

import asyncio
import gc
import random

import pytest
from prometheus_client import CollectorRegistry

from scheduler.engine.clock import Clock
from scheduler.engine.dry_run import DryRun
from scheduler.engine.scheduling.exhaustive import FINDINGS
from scheduler.offline.diagnosis.cluster import as_pod
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import NODES, PODS, ApiError, Code, Decision, Hold, Plugin, Rejected, Tally
from tests.support.explaining import gang, inquiry, stored
from tests.support.harness import merged
from tests.support.plugins import plugin


def dry(scenario, *manifests, **options):
    """Runs the scenario on a settled dry run that holds these objects."""
    given = inquiry(*manifests, **options)

    async def run():
        async with DryRun(given.settings, CollectorRegistry(), Clock(), random.Random(0)) as engine:
            for kind in engine.kinds:
                for obj in given.cluster.objects[kind].values():
                    engine.put(kind, obj)
            assert not await engine.settle(patience=60)
            return await scenario(engine)

    return asyncio.run(run())


def pending(manifest):
    return as_pod(stored(manifest))


def state_of(engine):
    return (
        [
            (each.name, [p.uid for p in engine.cache.pods_on(each.name)])
            for each in engine.cache.nodes
        ],
        {
            each.pod.uid: (each.state, engine.queue.nominations.node_of(each.pod))
            for each in engine.queue
        },
        list(engine.cache.leaving.pods),
    )


FULL = pod("low", nodeName="a", cpu=4)
CYCLES = {
    "a pod fits": ([pod("p", cpu=4)], [], (["p"], [], [])),
    "a nominee fits": ([merged(pod("p"), status={"nominatedNodeName": "a"})], [], (["p"], [], [])),
    "a pod is too large": ([pod("p", cpu=5)], [], ([], ["p"], [])),
    "a pod is gated": ([pod("p", schedulingGates=[{"name": "x"}])], [], ([], ["p"], [])),
    "a pod preempts": ([pod("p", cpu=4, priority=9)], [FULL], ([], ["p"], ["low"])),
    "a gang fits": (gang(2, 2, cpu=2), [], (["m0", "m1"], [], [])),
    "a gang waits": (gang(2, 2, cpu=2), [FULL], ([], ["m0", "m1"], [])),
    "a gang preempts": (gang(2, 2, cpu=2, priority=9), [FULL], ([], ["m0", "m1"], ["low"])),
}


@pytest.mark.parametrize(("pods", "others", "expected"), CYCLES.values(), ids=CYCLES)
def test_an_attempt_can_be_repeated_and_changes_nothing(pods, others, expected):
    async def scenario(engine):
        before = state_of(engine)
        for _ in range(5):  # more rounds than would start the pause of a preemptor
            outcome = await engine.attempt(pending(pods[0]))
            placed, failed = (
                sorted(uid.removeprefix("uid-") for uid in each)
                for each in (outcome.decisions, outcome.failures)
            )
            victims = [victim.name for each in outcome.preemptions for victim in each.victims]
            assert (placed, failed, victims) == expected
            assert state_of(engine) == before

    dry(scenario, node("a"), *pods, *others)


def test_no_hook_from_reserve_on_runs_and_no_write_gets_out():
    seen = []

    def note(name):
        return lambda self, first, second: seen.append(name)

    class Writes(Plugin):
        async def pre_filter(self, cycle):
            with pytest.raises(ApiError, match="a dry run changes nothing"):
                await self.handle.request("DELETE", PODS.path("default", "low"))
            seen.append(self.handle.is_dry_run)

    names = "reserve", "unreserve", "permit", "pre_bind", "bind", "post_bind", "on_failure"
    acts = type("Acts", (Plugin,), {name: note(name) for name in names})

    async def scenario(engine):
        assert (await engine.attempt(pending(pod("p")))).decisions
        assert (await engine.attempt(pending(pod("q", cpu=5)))).failures

    dry(scenario, node("a"), plugins=[Writes, acts])
    assert seen == [True, True]


@pytest.mark.parametrize("fields", [{"cpu": 1}, {"cpu": 9}, {"cpu": 4, "priority": 9}], ids=str)
def test_deciding_one_foreign_pod_after_another_takes_no_more_memory(fields):
    async def objects_after(engine, numbers):
        for number in numbers:
            visitor = pending(pod(f"p{number}", **fields))
            outcome = await engine.attempt(visitor)
            assert visitor.uid in outcome.decisions | outcome.failures
            engine.put(PODS, visitor.replace(node_name="a", scheduler_name="other", json=b""))
            engine.delete(PODS, visitor)
            await engine.settle(patience=60)
        await asyncio.sleep(0)  # the loop drops its cancelled timers
        gc.collect()
        return len(gc.get_objects())

    async def scenario(engine):
        warm = await objects_after(engine, range(50))
        assert await objects_after(engine, range(50, 250)) - warm < 100
        assert not list(engine.queue)

    dry(scenario, node("a"), pod("low", nodeName="a", cpu=2))


def test_a_placed_pod_is_refused_and_stays():
    async def scenario(engine):
        with pytest.raises(ValueError, match="default/low is not a pending pod"):
            await engine.attempt(pending(pod("low")))
        assert engine.cache.pod("uid-low")

    dry(scenario, node("a"), FULL)


def test_settling_waits_for_a_chain_of_reconciles_and_runs_an_endless_one_once():
    ran = []

    class Rebuilds(Plugin):
        watches = (NODES,)

        def on_change(self, event):
            self.handle.reconcile(self, 0)

        async def reconcile(self, key):
            await asyncio.sleep(0)
            ran.append(key)
            if key < 49:
                self.handle.reconcile(self, key + 1)
            return 0

    async def scenario(engine):
        assert ran == list(range(50))

    dry(scenario, node("a"), plugins=[Rebuilds])


def test_settling_names_the_plugin_that_it_gave_up_on():
    class Hangs(Plugin):
        async def reconcile(self, key):
            await asyncio.Event().wait()

    async def scenario(engine):
        plugin = engine.profiles["berth"].plugins["Hangs"]
        plugin.handle.reconcile(plugin, "key")
        return await engine.settle(patience=0)

    assert dry(scenario, plugins=[Hangs]) == {"Hangs"}


def test_an_exhaustive_decision_is_the_ordinary_one_and_goes_past_each_failure():
    class Refuses(Plugin):
        def pre_filter(self, cycle):
            return Rejected("no", Code.UNRESOLVABLE)

    class Too(Refuses):
        pass

    class NeedsALabel(Plugin):
        def filter(self, cycle, node):
            return Rejected(node.labels["rack"])

    async def scenario(engine):
        large = pending(pod("p", cpu=5))
        return await engine.decide(large), await engine.decide(large, exhaustive=True)

    nodes = node("a"), node("b", cpu=8, labels={"rack": "1"})
    ordinary, exhaustive = dry(scenario, *nodes, plugins=[Refuses, Too, NeedsALabel])
    assert (exhaustive.failure, ordinary.cycle.get(FINDINGS)) == (ordinary.failure, None)
    found = {
        p: mask.tolist() for p, each in exhaustive.cycle[FINDINGS].results for mask in each.values()
    }
    assert found == {
        "Refuses": [True, True],
        "Too": [True, True],
        "NodeResourcesFit": [True, False],
        "NeedsALabel": [False, True],
    }


def test_a_reconcile_hook_whose_write_is_refused_is_not_retried():
    class Writing(Plugin):
        def __init__(self, args, handle):
            super().__init__(args, handle)
            handle.reconcile(self, "key")

        def filter(self, cycle, node):
            return None

        async def reconcile(self, key):
            await self.handle.request("PATCH", "/api/v1/nodes/a", {})

    async def scenario(engine):
        return engine.reconciler.next_deadline()

    assert dry(scenario, plugins=[Writing]) is None


def test_a_held_pod_that_is_assumed_counts_once_and_keeps_its_hold():
    async def scenario(engine):
        held = pending(pod("held", cpu=2))
        engine.holds.add(held.replace(node_name="a"), {}, Hold("a test", priority=9))
        first = (await engine.attempt(held)).decisions[held.uid]
        beside = await engine.attempt(pending(pod("p", cpu=2)), after=[first])
        too_large = await engine.attempt(pending(pod("q", cpu=3)))
        return len(beside.decisions), len(too_large.decisions)

    assert dry(scenario, node("a"), pod("held", cpu=2)) == (1, 0)


def test_a_nominee_keeps_what_its_attempt_found_that_it_would_claim():
    tally = Tally()
    claiming = plugin(
        tallies=(tally,), filter=lambda *_: None, claim=lambda *_: {tally: {"device": 1}}
    )
    nominee = merged(pod("p", cpu=4, priority=9), status={"nominatedNodeName": "a"})

    async def scenario(engine):
        await engine.attempt(pending(nominee))
        await engine.attempt(pending(pod("q")), after=[Decision(pending(nominee), None, "a")])
        return [each.claims for each in engine.cache.holds_on("a")]

    assert dry(scenario, node("a"), FULL, nominee, plugins=[claiming]) == [{tally: {"device": 1}}]
