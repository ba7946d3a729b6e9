"""minResources as operators write it."""

import pytest

from scheduler.sdk.testing import Cluster, node
from tests.support import devices, dialects
from tests.support.gangs import bound, nodes, told

GPU = "nvidia.com/gpu"


@pytest.mark.parametrize("plain", [{"cpu": "6"}, {}], ids=["beside plain names", "alone"])
def test_the_names_of_a_resource_quota_count_as_requests_or_not_at_all(plain):
    amounts = {"count/pods": "2", "pods": "2", "requests.cpu": "6", "limits.cpu": "64", **plain}
    spec = {"minResources": amounts | {"requests.storage": "1Gi"}}
    objects, pods = dialects.volcano("w", 2, spec, cpu=1)
    with Cluster(*nodes(1), *objects, *pods) as cluster:
        assert "the cluster is 2 cpu short of minResources" in told(cluster, pods)
        cluster.add(node("more"))
        cluster.advance(5)
        assert bound(cluster, pods) == 2


def test_an_extended_resource_that_devices_serve_counts():
    served = devices.device_class()
    served["spec"]["extendedResourceName"] = GPU
    objects, pods = dialects.volcano("w", 2, {"minResources": {GPU: "2"}}, resources={GPU: 1})
    with Cluster(node("a"), served, devices.resource_slice("a", 2), *objects, *pods) as cluster:
        assert bound(cluster, pods) == 2
