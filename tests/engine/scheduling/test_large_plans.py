"""A plan of many pods does not hold the event loop, and stays all or none."""

import asyncio

import pytest

from scheduler.sdk import Plugin, Rejected
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.work import metered

MEMBERS = [pod(f"m{number}") for number in range(150)]


class Planner(Plugin):
    """Plans all members together. `ending` says how that ends."""

    timeouts = {"plan": 1000}  # noqa: RUF012
    ending = ""

    def __init__(self, args, handle):
        super().__init__(args, handle)
        self.members, self.reserved = {}, set()

    def pre_enqueue(self, pod):
        self.members[pod.uid] = pod

    async def plan(self, cycle):
        members, self.members = list(self.members.values()), {}
        if len(members) < len(MEMBERS):
            return Rejected("once is enough")
        taken = list(map(self.handle.take, members))
        if self.ending == "rejected":
            return Rejected("no")
        view, decisions = cycle.view.overlay(), []
        for each in taken:
            decisions.append(await self.handle.decide(each, view))
            view.add_pod(each, "a")
        await self.handle.commit(decisions)
        return None

    def reserve(self, cycle, node):
        self.meter.spend(0.001)
        self.reserved.add(cycle.pod.name)
        if self.ending == "timed out" and len(self.reserved) == 100:
            self.meter.run_out()

    def permit(self, cycle, node):
        self.meter.spend(0.001)
        return Rejected("no") if self.ending == "refused" and cycle.pod.name == "m149" else None

    def unreserve(self, cycle, node):
        self.meter.spend(0.001)
        self.reserved.discard(cycle.pod.name)

    def on_failure(self, pod, failure):
        self.meter.spend(0.001)


@pytest.mark.parametrize("ending", ["bound", "rejected", "refused", "timed out"])
def test_a_large_plan_yields_and_is_all_or_none(ending):
    with Cluster(node("a", pods=200), plugins=[Planner]) as cluster, metered(cluster) as meter:
        planner, loop = cluster.plugin(Planner), cluster._run.loop
        planner.ending, planner.meter = ending, meter
        meter.run_out = lambda: setattr(loop, "_now", loop._now + 1000)
        cluster.add(*MEMBERS)
        placed = len(MEMBERS) * (ending == "bound")
        assert (len(cluster.view.pods_on("a")), len(planner.reserved)) == (placed, placed)
        assert cluster._run.scheduler.queue.sizes["in flight"] == 0
    assert meter.longest_turn < 0.1


def test_a_plan_for_other_pods_is_not_charged_to_the_pod_that_it_runs_under():
    class Meddler(Plugin):
        def pre_enqueue(self, pod):
            if pod.name == "other":
                self.other = pod
                return Rejected("it waits for a plan")
            return None

        async def plan(self, cycle):
            await self.handle.decide(self.other, cycle.view)
            await asyncio.sleep(5)

    with Cluster(node("a"), pod("other"), pod("head", cpu=100), plugins=[Meddler]) as cluster:
        cluster.advance(6)
        assert [reason for reason, _ in cluster.events("head")] == ["FailedScheduling"]
        assert cluster.metric("berth_costly_attempt_seconds_total") == pytest.approx(5)
