"""Taking loans back. The first seven tests come from other schedulers' bug reports."""

import pytest

from scheduler.plugins.elastic_quota.cooldowns import FIRST_PAUSE
from scheduler.sdk import DISRUPTION_BUDGETS, Plugin, Preemption
from scheduler.sdk.testing import Cluster, node
from tests.support import gangs
from tests.support.quotas import (
    GPU,
    Q,
    condition,
    gone,
    gpu_nodes,
    in_gang,
    quota,
    running,
    slow_deletions,
    team,
    with_quotas,
)
from tests.support.work import calls_made

LONG = 600


def test_exactly_one_borrower_is_evicted_and_its_replacement_waits():
    borrowers, claimant = team("a", 6, priority=9), team("b", 1)
    with with_quotas(*gpu_nodes(3), quota("a", 4, 6), quota("b", 2), *borrowers) as cluster:
        cluster.add(*claimant)
        [victim] = gone(cluster, borrowers)
        [(_, note)] = [e for e in cluster.events(victim["metadata"]["name"]) if e[0] == "Preempted"]
        assert note.endswith(": quota b/b reclaims borrowed room, for b/b-0")
        cluster.add(victim)
        cluster.advance(LONG)
        assert (running(cluster, borrowers), running(cluster, claimant)) == (5, 1)
        assert not gone(cluster, borrowers)


def test_a_borrower_under_a_budget_is_spared_for_another():
    guarded = team("a", 1, priority=-9, labels={"app": "db"})
    others = team("a", [1, 2])
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "db", "namespace": "a"},
        "spec": {"selector": {"matchLabels": {"app": "db"}}},
        "status": {"disruptionsAllowed": 0},
    }
    with with_quotas(*gpu_nodes(1, 3), quota("a"), quota("b", 1), budget, *guarded, *others) as c:
        c.add(*team("b", 1))
        assert (len(gone(c, guarded)), len(gone(c, others))) == (0, 1)


def test_a_gang_above_its_minimum_loses_one_member():
    gang, claimant = team("a", 8, gpus=0, cpu=1, **in_gang(2)), team("b", 1, gpus=0, cpu=1)
    with with_quotas(node("n", cpu=8), quota("a"), quota("b", {"cpu": 1}), *gang) as cluster:
        cluster.add(*claimant)
        assert (running(cluster, gang), running(cluster, claimant)) == (7, 1)


def test_a_gang_that_is_all_minimum_is_evicted_and_takes_nothing_back():
    gang, claimant = team("a", 4, priority=9, **in_gang(4)), team("b", 1)
    with with_quotas(*gpu_nodes(2), quota("a", 2), quota("b", 2), *gang) as cluster:
        cluster.add(*claimant)
        assert running(cluster, claimant) == 1
        cluster.add(*gone(cluster, gang))
        cluster.advance(LONG)
        assert (running(cluster, gang), running(cluster, claimant)) == (3, 1)


def test_a_higher_priority_takes_nothing_from_a_team_that_borrows_less():
    more, less = team("a", 4, priority=9), team("c", 2)
    with with_quotas(*gpu_nodes(3), quota("a", 1), quota("c", 1), *more, *less) as cluster:
        cluster.add(*(urgent := team("a", [4], priority=9)))
        cluster.advance(LONG)
        assert (running(cluster, urgent), running(cluster, less)) == (0, 2)


def test_a_team_outside_the_department_is_neither_taken_nor_a_reason_to_give_up():
    tree = quota("d", 3, is_parent=True), quota("a", 1, parent="d"), quota("b", 2, parent="d")
    outsider, borrowers = team("x", 1, priority=-9), team("a", 3)
    with with_quotas(*gpu_nodes(1, 4), *tree, quota("x", 1), *outsider, *borrowers) as cluster:
        cluster.add(*(claimants := team("b", 2)))
        assert [running(cluster, each) for each in (outsider, borrowers, claimants)] == [1, 1, 2]


def test_a_burst_of_claimants_takes_no_more_than_the_guarantee():
    borrowers, claimants = team("a", 8), team("b", 8)
    with with_quotas(*gpu_nodes(4), quota("a", 5), quota("b", 3), *borrowers) as cluster:
        slow_deletions(cluster)
        cluster.add(*claimants)
        cluster.advance(LONG)
        assert len(terminating(cluster, borrowers)) == 3


@pytest.mark.parametrize(
    "protected",
    [
        team("a", 2, nodeName="n0", scheduler_name="other"),
        team("none", 2, nodeName="n0"),
        team("koordinator-system-quota", 2, nodeName="n0"),
    ],
    ids=["other schedulers' pods", "pods without a quota", "the system's pods"],
)
def test_some_pods_are_never_reclaimed(protected):
    quotas = quota("a"), quota("b", 2), quota("koordinator-system-quota")
    with with_quotas(*gpu_nodes(1), *quotas, *protected, *team("b", 1, priority=9)) as cluster:
        cluster.advance(LONG)
        assert not gone(cluster, protected)


@pytest.mark.parametrize(("count", "lost"), [(1, 0), (2, 1)], ids=["within the min", "beyond it"])
def test_the_non_preemptible_label_protects_only_within_the_min(count, lost):
    pinned = team("a", count, nodeName="n0", priority=-9, labels={f"{Q}preemptible": "false"})
    rest = team("a", range(count, 2), nodeName="n0")
    with with_quotas(*gpu_nodes(1), quota("a", 1), quota("b", 1), *pinned, *rest) as cluster:
        cluster.add(*(claimant := team("b", 1)))
        assert (len(gone(cluster, pinned)), running(cluster, claimant)) == (lost, 1)


def test_nothing_is_evicted_unless_the_claimant_then_fits_a_node():
    borrowers = [*team("a", 1, nodeName="n0"), *team("a", [1], nodeName="n1")]
    fixed = [*team("none", 1, nodeName="n0"), *team("none", [1], nodeName="n1")]
    [claimant] = team("b", 1, 2)
    with with_quotas(*gpu_nodes(2), quota("a"), quota("b", 2), *borrowers, *fixed) as cluster:
        cluster.add(claimant)
        assert not gone(cluster, borrowers)
        assert (
            f"uses 0 of its guaranteed 2 {GPU} (borrowed: 2 by a/a)"
            in condition(cluster, claimant)[1]
        )
        cluster.delete(fixed[0])
        cluster.advance(2)
        assert (gone(cluster, borrowers), running(cluster, [claimant])) == (borrowers[:1], 1)


def test_victims_may_not_together_take_a_team_below_its_guarantee():
    borrowers = team("a", 4, nodeName="n0")
    quotas = quota("a", 3), quota("b", 2)
    with with_quotas(*gpu_nodes(1, 4), node("x", resources={GPU: 1}), *quotas, *borrowers) as c:
        c.add(*team("b", 1, 2))
        c.advance(LONG)
        assert not gone(c, borrowers)


def test_borrowing_cpu_costs_a_team_none_of_its_guaranteed_gpus():
    owners = team("a", 2, cpu=2)
    quotas = quota("a", {GPU: 2, "cpu": 1}), quota("b", {"cpu": 8})
    with with_quotas(*gpu_nodes(1, cpu=16), *quotas, *owners) as cluster:
        cluster.add(*team("b", 1, cpu=1))
        cluster.advance(LONG)
        assert not gone(cluster, owners)


def test_a_departments_max_is_reclaimed_from_any_node():
    tree = quota("d", 2, 2, is_parent=True), quota("a", 1, parent="d"), quota("b", 1, parent="d")
    borrowers = team("a", 2, nodeName="n0")
    claimant = team("b", 1, nodeSelector={"kubernetes.io/hostname": "n1"})
    with with_quotas(*gpu_nodes(2), *tree, *borrowers, *claimant) as cluster:
        assert (running(cluster, borrowers), running(cluster, claimant)) == (1, 1)


def test_a_fair_share_is_reclaimed_only_after_the_minimum_runtime():
    first, second = team("a", 6), team("b", 6)
    quotas = quota("a", max=6), quota("b", max=6)
    with with_quotas(*gpu_nodes(3), *quotas, *first, minRuntime="100s") as cluster:
        cluster.add(*second)
        cluster.advance(99)
        assert not gone(cluster, first)
        cluster.advance(3)
        assert (running(cluster, first), running(cluster, second)) == (3, 3)


def test_an_evicted_workload_pauses_twice_as_long_each_time_before_it_evicts():
    replicas = *team("a", 1, priority=9, nodeName="n0"), *team("a", [1], priority=9)
    borrower, again = gangs.owned(replicas, "job")
    humble = team("a", ["low"], nodeName="n1")
    claimant = team("b", 1, nodeSelector={"kubernetes.io/hostname": "n0"})
    with with_quotas(*gpu_nodes(2, 1), quota("a", 1), quota("b", 1)) as cluster:
        for pause in FIRST_PAUSE, 2 * FIRST_PAUSE:
            cluster.add(borrower, *humble, *claimant)
            assert gone(cluster, [borrower])
            cluster.add(again)
            cluster.advance(pause - 1)
            assert "recently lost a pod to reclaim" in condition(cluster, again)[1]
            cluster.advance(2)
            assert gone(cluster, humble)
            cluster.delete(again, *claimant)


def terminating(cluster, pods):
    return [each for each in pods if "deletionTimestamp" in cluster.get(each)["metadata"]]


@pytest.mark.parametrize("restarts", [False, True], ids=["", "after a restart"])
@pytest.mark.parametrize("rival", [{}, in_gang(1, "r")], ids=["a pod", "a gang"])
@pytest.mark.parametrize(
    "claimant", [team("b", 1, 2), team("b", 2, **in_gang(2))], ids=["pod", "gang"]
)
def test_the_freed_room_is_held_against_every_priority(claimant, rival, restarts):
    borrowers = team("a", 2, priority=5)
    [urgent] = team("a", [2], priority=10**9, **rival)
    with with_quotas(*gpu_nodes(1), quota("a"), quota("b", 2), *borrowers) as cluster:
        slow_deletions(cluster)
        cluster.add(*claimant)
        assert terminating(cluster, borrowers) == borrowers
        if restarts:
            cluster.restart()
        cluster.add(urgent)
        for victim in borrowers:
            cluster.delete(victim)
            cluster.advance(15)
        assert (running(cluster, claimant), running(cluster, [urgent])) == (len(claimant), 0)


def test_the_freed_quota_is_held_against_every_priority():
    tree = quota("d", 2, 2, is_parent=True), quota("a", parent="d"), quota("b", 2, parent="d")
    borrowers, claimant, urgent = team("a", 2), team("b", 1, 2), team("a", [2], priority=10**9)
    with with_quotas(*gpu_nodes(4), *tree, *borrowers) as cluster:
        slow_deletions(cluster)
        cluster.add(*claimant)
        cluster.add(*urgent)
        for victim in terminating(cluster, borrowers):
            cluster.delete(victim)
            cluster.advance(15)
        assert (running(cluster, claimant), running(cluster, urgent)) == (1, 0)


@pytest.mark.parametrize(("size", "evicted"), [(3, 3), (4, 0)], ids=["within", "beyond"])
def test_a_gang_reclaims_only_if_it_is_within_the_guarantee_as_a_whole(size, evicted):
    borrowers, gang = team("a", 6, priority=9), team("b", size, **in_gang(size))
    with with_quotas(*gpu_nodes(3), quota("a"), quota("b", 3), *borrowers) as cluster:
        cluster.add(*gang)
        cluster.advance(30)
        assert (len(gone(cluster, borrowers)), running(cluster, gang)) == (evicted, evicted)


@pytest.mark.parametrize("more", [{}, in_gang(1)], ids=["a pod", "a gang"])
@pytest.mark.parametrize("namespace", ["a", "none"], ids=["in a quota", "without one"])
def test_priority_preempts_only_within_a_quota(namespace, more):
    own, other = team(namespace, 1), team("b", 1, priority=-9)
    urgent = team(namespace, [1], priority=9, **more)
    with with_quotas(*gpu_nodes(1), quota("a", 1), quota("b", 1), *own, *other) as cluster:
        cluster.add(*urgent)
        cluster.advance(5)
        assert (gone(cluster, own + other), running(cluster, urgent)) == (own, 1)


def test_quota_that_an_earlier_victim_frees_costs_no_further_victim():
    """The third urgent pod needs a second node, while the first victim is still charged."""
    nodes = [node(f"n{index}", resources={GPU: 2}) for index in range(3)]
    low = team("a", 3, 2)
    with with_quotas(*nodes, quota("a", 6, 6), *low) as cluster:
        slow_deletions(cluster)
        cluster.add(*team("a", [3, 4, 5], priority=9))
        cluster.advance(5)
        assert sum("deletionTimestamp" in cluster.get(each)["metadata"] for each in low) == 2


def test_a_critical_pod_without_a_quota_takes_only_from_borrowers():
    within, borrower = team("a", 1, priority=-9), team("b", 1)
    with with_quotas(*gpu_nodes(1), quota("a", 1), quota("b"), *within, *borrower) as cluster:
        cluster.add(*team("system", 2, priority=2_000_000_000))
        cluster.advance(LONG)
        assert gone(cluster, within + borrower) == borrower


def test_a_reservation_reclaims():
    made, borrowers = gangs.reservation(0), team("a", 4, gpus=0, cpu=1)
    made["spec"]["template"]["metadata"] = {"namespace": "b"}
    manifests = node("n"), quota("a"), quota("b", {"cpu": 2}), *borrowers
    args = {"Reservation": {"enablePreemption": True}}
    with Cluster(*manifests, plugins=["ElasticQuota"], args=args) as cluster:
        cluster.add(made)
        assert (running(cluster, borrowers), cluster.get(made)["status"]["nodeName"]) == (2, "n")


def test_a_raised_guarantee_is_reclaimed_for_pods_that_already_wait():
    borrowers, claimants = team("a", 40), team("b", 40)
    with with_quotas(*gpu_nodes(5, 8), quota("a", 40), quota("b"), *borrowers, *claimants) as c:
        c.advance(20)
        c.add(quota("a", 10), quota("b", 30))
        assert running(c, claimants) == 30


@pytest.mark.parametrize(("gpus", "evicted"), [(1, 0), (2, 1)], ids=["free room", "borrowed room"])
def test_room_held_for_a_borrowing_gang_yields_to_a_guarantee(gpus, evicted):
    borrower, gang = team("c", 1), team("a", 2, priority=9, **in_gang(2))
    with with_quotas(*gpu_nodes(1), quota("a"), quota("b", 2), quota("c"), *borrower) as cluster:
        cluster.add(*gang)
        cluster.advance(5)
        assert gangs.holds(cluster)
        cluster.add(*(another := team("c", [1])))
        cluster.add(*(claimant := team("b", 1, gpus)))
        assert (running(cluster, claimant), running(cluster, another)) == (1, 0)
        assert len(gone(cluster, borrower)) == evicted


def test_a_workload_that_was_reclaimed_from_takes_its_own_guarantee_at_once():
    first, again = gangs.owned([*team("a", 1, 2), *team("a", [1])], "job")
    quotas = quota("a", 1), quota("b", 1)
    with with_quotas(*gpu_nodes(1), *quotas, first) as cluster:
        cluster.add(*(others := team("b", 2)))
        cluster.advance(2)
        assert (gone(cluster, [first]), running(cluster, others)) == ([first], 2)
        cluster.add(again)
        assert (running(cluster, [again]), running(cluster, others)) == (1, 1)


def test_a_workload_that_keeps_losing_what_it_took_back_waits_for_its_guarantee_too():
    large, small = gangs.owned([*team("a", 1, 2), *team("a", [1])], "job")
    others = team("b", 2)
    with with_quotas(*gpu_nodes(1), quota("a", 1), quota("b", 1)) as cluster:
        for is_at_once in True, False:
            cluster.add(large)
            cluster.add(*others)
            cluster.advance(2)
            cluster.add(small)
            assert running(cluster, [small]) == is_at_once
            cluster.advance(0 if is_at_once else FIRST_PAUSE)
            assert running(cluster, [small]) == 1
            cluster.delete(small, *filter(cluster.get, others))


def test_a_pod_within_its_guarantee_is_safe_from_a_share_of_another_resource():
    owners = team("a", 2, cpu=2)
    quotas = quota("a", 2, {"cpu": 9}), quota("b", max={"cpu": 9})
    with with_quotas(*gpu_nodes(1), *quotas, *owners) as cluster:
        cluster.add(*team("b", 1, gpus=0, cpu=1))
        cluster.advance(LONG)
        assert not gone(cluster, owners)


@pytest.mark.parametrize("namespace", ["a", "none"], ids=["with only a max", "without a quota"])
def test_the_non_preemptible_label_is_no_way_to_keep_room_that_is_not_guaranteed(namespace):
    pinned = team(namespace, 2, nodeName="n0", labels={f"{Q}preemptible": "false"})
    with with_quotas(*gpu_nodes(1), quota("a", max=2), *pinned) as cluster:
        cluster.add(*(critical := team("system", 1, priority=2_000_000_000)))
        assert running(cluster, critical) == 1


@pytest.mark.parametrize(("guarantee", "evicted"), [(0, 2), (1, 0)])
def test_no_plugin_takes_a_team_below_its_guarantee(guarantee, evicted):
    class Clearer(Plugin):
        watches = (DISRUPTION_BUDGETS,)

        def after_post_filter(self, cycle, decision):
            self.handle.evict(cycle.pod, Preemption("n0", cycle.view.pods_on("n0")))

    owners, quotas = team("a", 2), (quota("a", guarantee), quota("b", 1))
    with with_quotas(*gpu_nodes(1), *quotas, *owners, plugins=[Clearer]) as cluster:
        cluster.add(*team("none", 1))
        assert len(gone(cluster, owners)) == evicted


def test_among_many_kinds_of_borrower_the_lowest_priority_goes():
    borrowers = [team("a", [index], priority=index)[0] for index in range(90)]
    with with_quotas(*gpu_nodes(10, 9), quota("a"), quota("b", 1), *borrowers) as cluster:
        cluster.add(*team("b", 1))
        assert gone(cluster, borrowers) == borrowers[:1]


def calls_for_a_newcomer(teams, guarantee):
    """Every team of a flat tree has just borrowed a node, and one more team asks for one."""
    names = [f"t{index}" for index in range(teams)]
    borrowers = [team(name, 1, 2, nodeName=f"n{i}")[0] for i, name in enumerate(names)]
    quotas = [*(quota(name, max=4) for name in names), quota("b", guarantee, 400)]
    with with_quotas(*gpu_nodes(teams), *quotas, *borrowers) as cluster:
        cluster.add(*team("b", 1))
        calls = calls_made(lambda: cluster.add(*team("b", [1], 2)))
        assert len(gone(cluster, borrowers)) == (2 if guarantee else 0)
    return calls


def test_a_failed_pod_costs_the_same_beside_four_times_the_siblings():
    assert calls_for_a_newcomer(480, 0) < 1.1 * calls_for_a_newcomer(120, 0)


def test_a_reclaim_tries_few_nodes():
    assert calls_for_a_newcomer(480, 4) < 2 * calls_for_a_newcomer(120, 4)
