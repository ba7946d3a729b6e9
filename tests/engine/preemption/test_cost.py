"""The cost of preemption, by counts of work."""

from collections import Counter
from contextlib import ExitStack

import pytest

from scheduler.plugins import BUILT_IN
from scheduler.sdk import VictimRules
from scheduler.sdk.testing import Cluster, node, pod
from tests.engine.preemption.scenes import evicted, leave_slowly
from tests.support.gangs import declared, nodes
from tests.support.harness import Harness
from tests.support.plugins import plugin
from tests.support.specs import HOST, ZONE, apart, budget, spread, term
from tests.support.work import calls_made, growth, metered


def full(count, pods_each=1, **fields):
    fleet = [node(f"n{i}", labels={ZONE: str(i % 3)}) for i in range(count)]
    fields = {"cpu": f"{4000 // pods_each}m", "labels": {"app": "filler"}, **fields}
    return fleet + [
        pod(f"f{i}", nodeName=f"n{i % count}", **fields) for i in range(count * pods_each)
    ]


def urgent(name="urgent", cpu=4, **fields):
    return pod(name, cpu=cpu, priority=10**6, labels={"app": "w"}, **fields)


def test_distinct_priorities_add_little_to_one_search():
    def calls(priorities):
        placed = [
            pod(f"f{i}", cpu=4, nodeName=f"n{i}", priority=i % priorities) for i in range(300)
        ]
        with Cluster(*nodes(300), *placed) as cluster:
            made = calls_made(lambda: cluster.add(urgent()))
            assert int(evicted(cluster)[0][1:]) % priorities == 0
        return made

    assert calls(300) < 2 * calls(3)


@pytest.mark.parametrize(
    "rule", [apart(term(HOST, "w")), spread(ZONE, "w")], ids=["apart", "spread"]
)
def test_preemptors_cost_the_same_however_many_are_nominated(rule):
    def prepare(count):
        cluster = stack.enter_context(Cluster(*full(150)))
        leave_slowly(cluster)
        clusters.append(cluster)
        return lambda: cluster.add(*(urgent(f"w{i}", **rule) for i in range(count)))

    clusters = []
    with ExitStack() as stack:
        assert growth(prepare, 6) < 12
        assert len(evicted(clusters[-1])) == 60


def test_a_gangs_search_grows_with_its_size():
    def prepare(count):
        cluster = stack.enter_context(Cluster(*full(150)))
        return lambda: cluster.add(*declared("w", count, count, cpu=4, priority=5))

    with ExitStack() as stack:
        assert growth(prepare, 6) < 12


async def test_evictions_under_way_add_nothing_to_a_search():
    reader = plugin(
        judge_victim=lambda cycle, victim: 0 * len(cycle.view.pods_on(victim.node_name))
    )
    args = {"DefaultPreemption": {"neverBreakBudgets": True}}
    async with Harness(*full(200), budget("filler", 999), plugins=[reader], args=args) as harness:
        handle, calls = harness.scheduler.profiles["berth"].handle, []
        for batch in 5, 80:
            harness.put(*(urgent(f"w{batch}-{i}") for i in range(batch)))
            await harness.settle()
            cycle = (await harness.decide(urgent())).cycle
            victims = cycle.view.pods_on("n0")

            def judge(cycle=cycle, victims=victims):
                ranking = handle._ranking(cycle, VictimRules(), True, ())
                ranking.candidates(victims, {pod.uid: 0 for pod in victims})
                ranking.judge.together(victims)

            judge()
            calls.append(calls_made(judge))
        assert len(harness.cache.leaving.pods) == 85
        assert calls[1] < 2 * calls[0]


def test_a_search_with_spread_runs_the_filters_once_a_turn_for_many_nodes():
    runs = []
    counter = plugin(filter_nodes=lambda cycle, nodes: runs.append(len(nodes)), node_local=True)
    with Cluster(*full(56, 10), budget("filler", 1), plugins=[counter]) as cluster:
        cluster.add(urgent(cpu=1, **spread(ZONE, "w")))
        assert len(evicted(cluster)) == 3
    assert len(runs) < 56


@pytest.mark.parametrize("at_once", [True, False], ids=["all nodes at once", "node by node"])
def test_a_search_that_runs_out_of_time_yields_and_keeps_its_best_answer(at_once, monkeypatch):
    monkeypatch.setattr(BUILT_IN["DefaultPreemption"], "timeouts", {"post_filter": 0.5})
    judged = set()

    def judge_victim(cycle, victim):
        judged.add(victim.node_name)

    hooks = {"filter_nodes": lambda cycle, nodes: None, "judge_victim": judge_victim}
    slow = plugin(**hooks, node_local=at_once)
    with Cluster(*full(150, 10), budget("filler", 1), plugins=[slow]) as cluster:
        with metered(cluster, seconds_per_call=1e-5) as meter:
            cluster.add(urgent(cpu=1, **spread(ZONE, "w")))
            cluster.advance(20)
        assert cluster.node_of("urgent")
    assert len(judged) < 150
    assert meter.longest_turn < 0.1


async def test_a_preemptor_is_tried_again_only_when_its_last_victim_has_gone():
    fleet = full(1, 4)
    async with Harness(*fleet, urgent()) as harness:
        for victim in fleet[1:]:
            assert harness.attempts("urgent") == 1
            harness.delete(victim)
            await harness.settle()
        assert harness.bound == {"urgent": "n0"}


def test_preemptors_with_spread_do_not_crowd_one_zone_and_evict_in_vain():
    with Cluster(*full(200)) as cluster:
        leave_slowly(cluster)
        cluster.add(*(urgent(f"w{i}", **spread(ZONE, "w")) for i in range(30)))
        assert Counter(int(name[1:]) % 3 for name in evicted(cluster)) == {0: 10, 1: 10, 2: 10}
        for name in sorted(evicted(cluster), key=lambda name: int(name[1:]) % 3):  # zone by zone
            cluster.delete(pod(name))
        assert len(evicted(cluster)) == 30
        assert all(cluster.node_of(f"w{i}") for i in range(30))
