"""The queue serves the lowest weighted share, at a cost that does not grow with the quotas."""

import pytest

from scheduler.queue.groups import MOST_FAILURES_IN_A_ROW
from scheduler.sdk import Plugin
from scheduler.sdk.testing import Cluster
from tests.support.quotas import GPU, gpu_nodes, quota, running, team, with_quotas
from tests.support.work import calls_made


def shares(cluster, teams):
    return [running(cluster, each) for each in teams]


@pytest.mark.parametrize(
    ("last_weight", "expected"), [(80, [5, 20, 35, 40]), (0, [5, 20, 60, 15])], ids=str
)
def test_use_settles_at_water_filling(last_weight, expected):
    terms = zip("abcd", (10, 15, 20, 15), (40, 60, 50, last_weight), strict=True)
    quotas = [
        quota(name, least, 100, weight=weight or {GPU: 0, "cpu": 1})
        for name, least, weight in terms
    ]
    demand = 5, 20, 40 if last_weight else 60, 70
    teams = [team(name, count) for name, count in zip("abcd", demand, strict=True)]
    with with_quotas(*gpu_nodes(10, 10), *quotas, *(p for each in teams for p in each)) as cluster:
        assert shares(cluster, teams) == expected


def test_departments_share_before_their_teams_do():
    parents = [quota(name, max=12, is_parent=True) for name in "de"]
    leaves = [quota(name, max=12, parent=parent) for name, parent in ("ad", "bd", "ce")]
    teams = [team(name, 12) for name in "abc"]
    with with_quotas(*gpu_nodes(6), *parents, *leaves, *(p for t in teams for p in t)) as cluster:
        assert shares(cluster, teams) == [3, 3, 6]


def test_priority_orders_a_team_across_its_namespaces_and_jumps_no_other():
    low, high, other = team("a", 4), team("a2", 4, priority=9), team("b", 4, priority=-9)
    quotas = quota("a", max=4, namespaces=["a2"]), quota("b", max=4)
    with with_quotas(*gpu_nodes(2), *quotas, *low, *high, *other) as cluster:
        assert shares(cluster, [low, high, other]) == [0, 2, 2]


@pytest.mark.parametrize("after", [0, 30], ids=["in backoff", "later"])
def test_freed_room_goes_to_the_lowest_share(after):
    greedy, modest = team("a", 6, priority=9), team("b", 2, preemptionPolicy="Never")
    with with_quotas(*gpu_nodes(2), quota("a", max=9), quota("b", max=9), *greedy) as cluster:
        cluster.add(*modest)
        cluster.advance(after)
        cluster.delete(greedy[0])
        assert running(cluster, modest) == 1


def test_critical_pods_go_first_then_guarantees_then_pods_without_a_quota():
    order = []

    class Spy(Plugin):
        def reserve(self, cycle, node):
            order.append(cycle.pod.name)

    pods = *team("a", 2, priority=9), *team("free", 1), *team("system", 1, priority=2_000_000_000)
    with with_quotas(*gpu_nodes(2), quota("a", 1), *pods, plugins=[Spy]):
        assert order == ["system-0", "a-0", "free-0", "a-1"]


def test_a_backlog_that_cannot_run_does_not_keep_others_waiting():
    tried = []

    class Spy(Plugin):
        def plan(self, cycle):
            tried.append(cycle.pod.namespace)

    flood = team("a", 4 * MOST_FAILURES_IN_A_ROW, nodeSelector={"no": "such"})
    with with_quotas(
        *gpu_nodes(1), quota("a", 1), quota("b"), *flood, *team("b", 1), plugins=[Spy]
    ):
        assert tried.index("b") <= 2 * MOST_FAILURES_IN_A_ROW + 1


def three_levels(leaves):
    """Ten divisions, a tenth as many departments as teams, and the teams."""
    limits = {"cpu": 10**4, "memory": "100Ti", GPU: 10**4}
    departments = max(leaves // 10, 10)
    return [
        *(quota(f"v{i}", max=limits, is_parent=True) for i in range(10)),
        *(
            quota(f"d{i}", max=limits, is_parent=True, parent=f"v{i % 10}")
            for i in range(departments)
        ),
        *(
            quota(f"t{i}", {"cpu": "100m"}, limits, parent=f"d{i % departments}")
            for i in range(leaves)
        ),
    ]


def calls_for_a_pod(leaves, plugins):
    """Each team's pods come together, which is the best case without the plugin."""
    count, nodes = 1800, gpu_nodes(100, 32, memory="1Ti")
    teams = [f"t{i * leaves // count}" for i in range(count)]
    pods = [team(name, [i], cpu="100m", memory="1Gi")[0] for i, name in enumerate(teams)]
    with Cluster(*nodes, *three_levels(leaves), plugins=plugins) as cluster:
        for each in pods:
            cluster._run.store.put(each)
        calls = calls_made(lambda: cluster.advance(0))
        assert running(cluster, pods) == count
    return calls / count


def test_a_thousand_quotas_cost_a_pod_little():
    many = calls_for_a_pod(900, ["ElasticQuota"])
    assert many <= 1.3 * calls_for_a_pod(900, [])
    assert many <= 1.5 * calls_for_a_pod(90, ["ElasticQuota"])
