"""The example plugins, tested as their users would test their own."""

import pytest

from examples.maintenance.maintenance import MaintenanceWindows
from examples.package.team_pools import TeamPools
from examples.plugins.approval_gate import APPROVED, ApprovalGate
from examples.plugins.evict_spot import EvictSpot
from examples.plugins.gpu_packer import GPU, GpuPacker
from examples.plugins.headroom import Headroom
from examples.plugins.nightly import Nightly
from examples.plugins.node_number import NodeNumber
from examples.plugins.set_aside import SetAside
from examples.plugins.take_turns import TakeTurns
from examples.plugins.two_per_rack import TwoPerRack
from scheduler.sdk import format_time
from scheduler.sdk.testing import Cluster, node, pod


@pytest.mark.parametrize(
    ("name", "reverse", "scores"),
    [("web-2", False, [0, 100]), ("web-2", True, [100, 0]), ("web", True, [0, 0])],
)
def test_node_number(name, reverse, scores):
    args = {"NodeNumber": {"reverse": reverse}}
    with Cluster(node("n1"), node("n2"), plugins=[NodeNumber], args=args) as cluster:
        decision = cluster.decide(pod(name))
    assert decision.scores_of("NodeNumber") == {"n1": scores[0], "n2": scores[1]}


def test_the_gpu_packer_prefers_the_fuller_node_and_skips_other_pods():
    nodes = [node(name, resources={GPU: 4}) for name in "ab"]
    with Cluster(*nodes, pod("q", nodeName="b", resources={GPU: 2}), plugins=[GpuPacker]) as c:
        assert c.decide(pod("p", resources={GPU: 1})).scores_of("GpuPacker") == {"a": 25, "b": 75}
        assert c.decide(pod("p")).scores_of("GpuPacker") is None


def test_team_pools():
    with Cluster(node("a"), node("b", labels={"team": "ml"}), plugins=[TeamPools]) as cluster:
        assert cluster.decide(pod("p", labels={"team": "ml"})).feasible_nodes() == ["b"]
        assert cluster.decide(pod("p")).feasible_nodes() == ["a", "b"]


@pytest.mark.parametrize(
    ("fields", "reasons"),
    [
        ({"cpu": 9, "memory": 900}, {}),
        ({"cpu": "9001m", "priority": 999}, {"a": "Insufficient cpu"}),
        ({"memory": 901}, {"a": "Insufficient memory"}),
        ({"cpu": 10, "memory": 1000, "priority": 1000}, {}),
    ],
)
def test_only_a_high_priority_may_use_the_headroom(fields, reasons):
    with Cluster(node("a", cpu=10, memory=1000), plugins=[Headroom]) as cluster:
        assert cluster.decide(pod("p", **fields)).reasons_by_node() == reasons


def test_an_urgent_pod_finds_the_headroom_and_evicts_no_one():
    crowd = [pod(f"p{n}", cpu=1) for n in range(10)]
    with Cluster(node("a", cpu=10), *crowd, plugins=[Headroom]) as cluster:
        cluster.add(pod("urgent", cpu=1, priority=1000))
        assert cluster.node_of("urgent") == "a"
        assert [cluster.node_of(f"p{n}") for n in range(10)] == ["a"] * 9 + [None]


@pytest.mark.parametrize("waited", [0, 700], ids=["at once", "after a first wait has run out"])
def test_the_gate_holds_a_node_for_its_pod_until_the_annotation_opens_it(waited):
    held = [pod(name, cpu=1, annotations={APPROVED: "false"}) for name in ("p", "q")]
    with Cluster(node("a"), *held, pod("free"), plugins=[ApprovalGate]) as cluster:
        cluster.advance(waited)
        assert (cluster.node_of("p"), cluster.node_of("free")) == (None, "a")
        assert cluster.view.free("a", "cpu") == 2000
        cluster.patch(pod("p"), {"metadata": {"annotations": {APPROVED: "true"}}})
        assert (cluster.node_of("p"), cluster.node_of("q")) == ("a", None)


@pytest.mark.parametrize(("aside", "free"), [("1500m", 2500), ("9", 0), ("-1", 4000), ("?", 0)])
def test_set_aside(aside, free):
    annotated = node("a", annotations={"example.com/set-aside": aside})
    with Cluster(annotated, node("b"), transformers=[SetAside]) as cluster:
        assert cluster.view.nodes.free("cpu").tolist() == [free, 4000]


def maintenance(until):
    header = {"apiVersion": "example.com/v1", "kind": "Maintenance", "metadata": {"name": "m"}}
    return {**header, "spec": {"nodeName": "a", "until": format_time(until)}}


def test_a_maintenance_closes_its_node_until_its_latest_end_also_across_a_restart():
    with Cluster(node("a"), plugins=[MaintenanceWindows]) as cluster:
        window = maintenance(cluster.now + 60)
        cluster.add(window, pod("p"))
        assert "1 node(s) were under maintenance" in cluster.why_pending("p")
        assert cluster.plugin(MaintenanceWindows).closed_nodes() == ["a"]
        cluster.add(maintenance(cluster.now + 120))
        cluster.advance(90)
        cluster.restart()
        assert cluster.node_of("p") is None
        cluster.advance(31)
        assert (cluster.get(window), cluster.node_of("p")) == (None, "a")


def test_two_per_rack_evicts_the_pod_of_lowest_priority_in_a_full_rack():
    rack = [node(name, labels={"rack": "1"}) for name in "ab"]
    placed = pod("x", nodeName="a", priority=2), pod("y", nodeName="b", priority=1)
    with Cluster(*rack, *placed, pod("urgent", priority=9), plugins=[TwoPerRack]) as cluster:
        assert cluster.node_of("urgent") == "b"
        assert cluster.get(pod("y")) is None


def test_nightly_holds_its_cpus_until_the_hold_expires():
    with Cluster(node("a", cpu=4), plugins=[Nightly]) as cluster:
        cluster.add(pod("p", cpu=2))
        assert "1 node(s) had room held for the backup" in cluster.why_pending("p")
        cluster.advance(601)
        assert cluster.node_of("p") == "a"


@pytest.mark.parametrize(("labels", "node_name"), [({}, "a"), ({"spot": ""}, None)])
def test_evict_spot_gives_way_to_other_pods_of_equal_priority(labels, node_name):
    spot = pod("spot", cpu=4, nodeName="a", labels={"spot": ""})
    with Cluster(node("a", cpu=4), spot, plugins=[EvictSpot]) as cluster:
        cluster.add(pod("p", cpu=1, labels=labels))
        assert cluster.node_of("p") == node_name


def test_take_turns():
    pods = [pod(name, namespace=team, cpu=2) for team in "ab" for name in ("first", "second")]
    with Cluster(node("n", cpu=4), *pods, plugins=[TakeTurns]) as cluster:
        assert (cluster.node_of("first", "b"), cluster.node_of("second", "a")) == ("n", None)
