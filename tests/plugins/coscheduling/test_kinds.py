"""Which members a gang starts with, when it has more than its minimum."""

import pytest

from scheduler.sdk.testing import Cluster, node, pod
from tests.support.dialects import volcano, volcano_pods
from tests.support.gangs import REQUIRED, bound, declared, holds, nodes, places, reasons

HOSTNAME = "kubernetes.io/hostname"
ON_CPU_POOL = {"nodeSelector": {"pool": "cpu"}}


def job(workers=4, minimum=3, annotations=None, **fields):
    master = declared("w", ["master"], minimum, annotations, cpu=1, **ON_CPU_POOL, **fields)
    return master + declared("w", workers, minimum, annotations, cpu=4, **fields)


def cpu_node(**labels):
    return node("cpu", cpu=1, labels={"pool": "cpu", **labels})


def test_workers_do_not_start_without_their_master():
    with Cluster(*nodes(4), *(pods := job())) as cluster:
        assert (bound(cluster, pods), holds(cluster)) == (0, {})
        assert reasons(cluster, pods) == {
            "gang default/w: room for 2 of 3, but it needs one like w-master: 0/4 nodes are "
            "available: 4 node(s) didn't match Pod's node affinity/selector."
        }
        cluster.add(cpu_node())
        cluster.advance(5)
        assert bound(cluster, pods) == 5


def test_a_gang_evicts_for_its_master_though_enough_workers_fit():
    low, pods = pod("low", cpu=1, nodeName="cpu"), job(priority=5)
    with Cluster(*nodes(4), cpu_node(), low, *pods) as cluster:
        cluster.advance(5)
        assert (cluster.get(low), bound(cluster, pods)) == (None, 5)


def test_a_gang_evicts_and_holds_room_for_the_minimum_of_each_role():
    terms, _ = volcano("w", 3, {"minTaskMember": {"ps": 2, "worker": 1}})
    servers = volcano_pods("w", "ps", 2, cpu=2, priority=5, **ON_CPU_POOL)
    workers = volcano_pods("w", "worker", 3, cpu=4, priority=5)
    pool = nodes(2, "cpu", cpu=2, labels={"pool": "cpu"})
    low, high = pod("low", cpu=2, nodeName="cpu0"), pod("high", cpu=2, nodeName="cpu1", priority=9)
    with Cluster(*nodes(3), *pool, low, high, *terms, *servers, *workers) as cluster:
        cluster.advance(5)
        (hold,) = holds(cluster).values()
        assert (bound(cluster, [low, *servers, *workers]), len(hold["nodes"])) == (1, 3)
        assert {"w-ps-0", "w-ps-1"} < hold["nodes"].keys()
        cluster.delete(high)
        cluster.advance(10)
        assert (cluster.get(low), bound(cluster, servers + workers)) == (None, 5)


def test_room_is_held_for_a_master_that_comes_late():
    master, *workers = job(workers=3)
    old = pod("old", cpu=1, nodeName="n0"), pod("older", cpu=1, nodeName="cpu")
    with Cluster(*nodes(3), cpu_node(), *old, *workers) as cluster:
        assert list(holds(cluster)["w"]["nodes"]) == ["w-0", "w-1", "w-2"]
        cluster.add(master)
        cluster.advance(5)
        assert holds(cluster)["w"]["nodes"]["w-master"] == "cpu"


def test_the_domain_has_room_for_the_master():
    fleet = [*nodes(4, "a", labels={"rack": "a"}), *nodes(2, "b", labels={"rack": "b"})]
    pods = job(annotations={REQUIRED: "rack"})
    with Cluster(*fleet, cpu_node(rack="b"), *pods) as cluster:
        assert set(places(cluster, pods)) == {"cpu", "b0", "b1", None}


@pytest.mark.parametrize(
    ("odd", "is_a_kind"),
    [
        ({"cpu": "4100m"}, False),
        ({"cpu": 4, "nodeSelector": {HOSTNAME: "gone"}}, False),
        ({"cpu": 4, "volumes": [{"name": "v", "ephemeral": {}}]}, False),
        ({"cpu": 8}, True),
        ({"cpu": "4100m", "image": "other"}, True),
        ({"cpu": "4100m", "labels": {"spark-role": "driver"}}, True),
        ({"cpu": 4, "resources": {"nvidia.com/gpu": 1}}, True),
    ],
    ids=["a sidecar", "a host", "a volume", "a size", "an image", "a role's label", "a GPU"],
)
def test_what_makes_a_member_that_cannot_run_a_kind_of_its_own(odd, is_a_kind):
    pods = declared("w", 2, 2, cpu=4) + declared("w", ["odd"], 2, **odd)
    with Cluster(*nodes(3), *pods) as cluster:
        assert bound(cluster, pods) == (0 if is_a_kind else 2)


def test_with_more_kinds_than_the_minimum_the_rarest_go_first():
    pods = [
        each
        for image, count in [("a", 3), ("b", 2), ("master", 1)]
        for each in declared("w", [f"{image}{i}" for i in range(count)], 2, cpu=4, image=image)
    ]
    with Cluster(*nodes(2), *pods) as cluster:
        started = [each["metadata"]["name"] for each in pods if bound(cluster, [each])]
        assert started == ["w-b0", "w-master0"]


@pytest.mark.parametrize("is_named", [True, False])
def test_with_more_kinds_than_the_minimum_the_master_is_still_needed(is_named):
    labels = {"ray.io/node-type": "head"} if is_named else {}
    pods = declared("w", ["master"], 2, cpu=1, labels=labels, **ON_CPU_POOL)
    for image in "ab":
        indexes = [f"{image}{index}" for index in range(1 if is_named else 2)]
        pods += declared("w", indexes, 2, cpu=4, image=image)
    with Cluster(*nodes(4), *pods) as cluster:
        assert bound(cluster, pods) == 0
        assert "it needs one like w-master" in cluster.why_pending("w-master")
        cluster.add(cpu_node())
        cluster.advance(5)
        assert bound(cluster, pods) == len(pods)
