"""Members on different nodes that mount one claim, whose volume is yet to be provisioned."""

import pytest

from scheduler.sdk.testing import Cluster
from tests.plugins.volumes.storage import (
    BOUND,
    SELECTED_NODE,
    ZONE,
    claim,
    dynamic_class,
    only_in,
    reference,
    three_nodes,
    volume,
)
from tests.plugins.volumes.storage import pod as pod_with
from tests.support.gangs import bound, declared, places

SHARED = claim("x", "dynamic", accessModes=["ReadWriteMany"])


def gang(size):
    mount = {"name": "data", "persistentVolumeClaim": {"claimName": "x"}}
    return declared("w", size, size, cpu=3, volumes=[mount])


def selected_node(cluster):
    return cluster.get(SHARED)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def provision(cluster, *terms):
    cluster.add(volume("pv", *terms, class_name="dynamic", claimRef=reference("x"), phase="Bound"))
    cluster.patch(SHARED, {"metadata": {"annotations": BOUND}, "spec": {"volumeName": "pv"}})
    cluster.advance(10)


def test_they_wait_together_for_one_volume():
    with Cluster(*three_nodes(), dynamic_class(), SHARED, *(pods := gang(3))) as cluster:
        cluster.advance(2)
        assert (bool(selected_node(cluster)), bound(cluster, pods)) == (True, 0)
        provision(cluster)
        assert sorted(places(cluster, pods)) == ["a", "b", "c"]


def test_none_is_bound_if_the_volume_is_out_of_reach_of_one():
    with Cluster(*three_nodes(), dynamic_class(), SHARED, *(pods := gang(3))) as cluster:
        provision(cluster, {ZONE: "east"})
        assert bound(cluster, pods) == 0
        assert "didn't match PersistentVolume's node affinity" in cluster.why_pending("w-0")


@pytest.mark.parametrize(
    "objects",
    [
        [dynamic_class(), claim("x", "dynamic")],
        [dynamic_class(allowedTopologies=only_in("east")), SHARED],
    ],
    ids=["a claim for one node", "a class for one zone"],
)
def test_nothing_is_provisioned_that_all_could_not_mount(objects):
    with Cluster(*three_nodes(), *objects, *gang(3)) as cluster:
        assert "didn't find available persistent volumes" in cluster.why_pending("w-0")
        assert selected_node(cluster) is None


def test_a_lone_pod_still_follows_the_first_to_its_node():
    with Cluster(*three_nodes(), dynamic_class(), SHARED, pod_with("first", "x")) as cluster:
        assert cluster.decide(pod_with("second", "x")).feasible_nodes() == [selected_node(cluster)]
