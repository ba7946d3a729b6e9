"""What the debug port, the status and the metrics say of quotas."""

import pytest

from scheduler.plugins.elastic_quota.metrics import MOST_SERIES
from scheduler.plugins.elastic_quota.status import DELAY, MOST_WRITES
from tests.support.quotas import (
    GPU,
    KOORDINATOR,
    PLUGINS,
    figures,
    gpu_nodes,
    in_gang,
    quota,
    team,
    with_quotas,
)

TREE = quota("d", 8, is_parent=True), quota("a", 2, 3, parent="d"), quota("b", 2, parent="d")


def test_the_debug_port_has_the_tree_in_figures():
    foreign = team("a", ["foreign"], scheduler_name="other")
    gated = team("a", ["gated"], schedulingGates=[{"name": "wait"}])
    pods = *team("a", 5), *foreign, *gated
    with with_quotas(*gpu_nodes(2), quota("x", 2, 1), *TREE, *pods) as cluster:
        found = figures(cluster)
    assert [(name, each["depth"]) for name, each in found.items()] == [
        ("d", 0),
        ("a", 1),
        ("b", 1),
        ("x", 0),
    ]
    a, d = found["a"], found["d"]
    keys = "min", "guarantee", "max", "used", "borrowed", "pending"
    assert [a[key][GPU] for key in keys] == ["2", "2", "3", "3", "1", "2"]
    assert (a["parent"], a["pendingPods"], d["pendingPods"]) == (d["uid"], 2, 2)
    assert a["share"] > found["b"]["share"] == 0
    assert "is scaled to 4" in d["notes"][0]
    assert found["x"]["problems"] == [f"its min of 2 {GPU} is above its max of 1"]


def status(cluster, manifest):
    return cluster.get(manifest).get("status", {}).get("used")


def version(cluster, manifest):
    return cluster.get(manifest)["metadata"]["resourceVersion"]


@pytest.mark.parametrize("dialect", [PLUGINS, KOORDINATOR])
def test_the_status_follows_the_use_and_is_written_only_when_that_changes(dialect):
    own, pods = quota("a", 1, {GPU: 3, "cpu": 4}, dialect=dialect), team("a", 2, cpu="250m")
    with with_quotas(*gpu_nodes(2), own, *pods) as cluster:
        cluster.advance(DELAY)
        assert status(cluster, own) == {GPU: "2", "cpu": "500m"}
        written = version(cluster, own)
        cluster.restart()
        cluster.advance(100)
        assert version(cluster, own) == written
        cluster.patch(own, {"spec": {"max": {"cpu": None}}})
        cluster.delete(pods[0])
        cluster.advance(DELAY)
        assert status(cluster, own) == {GPU: "1"}


def test_another_controllers_figure_stays_until_the_use_changes_but_a_lost_one_returns():
    own, pods = quota("a", 1), team("a", 2)
    with with_quotas(*gpu_nodes(2), own, *pods) as cluster:
        cluster.advance(DELAY)
        cluster.patch(own, {"status": {"used": {GPU: "7"}}})
        cluster.advance(100)
        assert status(cluster, own) == {GPU: "7"}
        cluster.delete(pods[0])
        cluster.advance(DELAY)
        assert status(cluster, own) == {GPU: "1"}
        cluster.add(own)
        cluster.advance(DELAY)
        assert status(cluster, own) == {GPU: "1"}


def test_many_statuses_are_written_a_few_at_a_time():
    quotas = [quota(f"t{index}", max=1) for index in range(2 * MOST_WRITES + 1)]
    with with_quotas(*quotas) as cluster:
        for count in MOST_WRITES, 2 * MOST_WRITES, len(quotas):
            cluster.advance(DELAY + 0.01)
            assert sum(bool(status(cluster, each)) for each in quotas) == count


def gauge(cluster, figure, name, resource=GPU):
    labels = {"quota": f"{name}/{name}", "resource": resource}
    return cluster.metric(f"berth_quota_{figure}_resources", **labels)


def test_the_metrics_follow_the_quotas():
    first, invalid = quota("a", 1, {GPU: 3, "cpu": "1500m"}), quota("x", 2, 1)
    with with_quotas(*gpu_nodes(1), first, quota("b", 1), invalid, *team("a", 2)) as cluster:
        cluster.add(*team("b", 1))
        cluster.advance(DELAY)
        assert [gauge(cluster, each, "a") for each in ("used", "guarantee", "max")] == [1, 1, 3]
        assert gauge(cluster, "max", "a", "cpu") == 1.5
        assert cluster.metric("berth_quota_reclaimed_pods_total") == 1
        assert cluster.metric("berth_quotas_invalid") == 1
        cluster.delete(first)
        cluster.advance(DELAY)
        assert gauge(cluster, "used", "a") is None


@pytest.mark.parametrize(
    ("pods", "unmet"),
    [
        (team("b", 1), 1),
        (team("b", 5), 2),
        (team("b", 2, **in_gang(2)), 2),
        (team("b", 3, **in_gang(3)), 0),
        (team("b", 1, nodeSelector={"no": "such"}), 0),
    ],
    ids=["a pod", "a backlog", "a gang", "a gang beyond it", "a pod that suits no node"],
)
def test_a_guarantee_is_unmet_while_pods_within_it_find_no_room(pods, unmet):
    squatters = team("none", 4)
    with with_quotas(*gpu_nodes(2), quota("b", 2), *squatters) as cluster:
        cluster.add(*pods)
        cluster.advance(10)
        assert gauge(cluster, "unmet", "b") == unmet
        cluster.delete(*squatters)
        cluster.advance(30)
        assert gauge(cluster, "unmet", "b") == 0


def test_the_series_are_bounded_and_an_unmet_guarantee_has_one():
    quotas = [quota(f"t{index:03}", max=1) for index in range(MOST_SERIES + 9)]
    with with_quotas(*gpu_nodes(1), *quotas, quota("z", 1), *team("none", 2)) as cluster:
        cluster.add(*team("z", 1))
        cluster.advance(DELAY)
        shown = [gauge(cluster, "used", each["metadata"]["name"]) is not None for each in quotas]
        assert (sum(shown), gauge(cluster, "unmet", "z")) == (MOST_SERIES - 1, 1)
        assert cluster.metric("berth_quota_series_omitted") == 10
