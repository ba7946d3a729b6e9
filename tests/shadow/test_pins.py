"""A pod's volumes and devices are written before its bind, and must not decide the comparison."""

import pytest

from benchmarks.objects import bound_disk
from scheduler.sandbox.manifests import node, pod
from tests.support import devices
from tests.support.harness import merged

LARGE, SMALL = node("large", cpu=64, memory="256Gi"), node("small")
HOST = "kubernetes.io/hostname"
LOCAL = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "local"},
    "provisioner": "kubernetes.io/no-provisioner",
    "volumeBindingMode": "WaitForFirstConsumer",
}


def disk(node_name, name=None):
    """A volume on the node and a claim of its name: both unbound, and then both bound."""
    pair = bound_disk(name or node_name, HOST, node_name)
    volume, claim = bound = [merged(each, spec={"storageClassName": "local"}) for each in pair]
    free = merged(volume, spec={"claimRef": None}, status={"phase": "Available"})
    return [free, merged(claim, spec={"volumeName": ""}, metadata={"annotations": {}})], bound


def mounting(claim):
    return pod(claim, cpu=1, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": claim}}])


# Each returns the objects, the pod `p`, and the writes that put it on the small node.
# Berth can place it only on the nodes that are given.


def by_a_volume(*node_names):
    (free, claim), bound = disk("small", "p")
    if "small" not in node_names:
        free, bound[0] = (merged(e, spec={"capacity": {"storage": "1"}}) for e in (free, bound[0]))
    other = [disk("large")[0][0]] if "large" in node_names else []
    return [LOCAL, free, claim, *other], mounting("p"), bound


def by_provisioning(*node_names):
    (_, claim), bound = disk("small", "p")
    terms = [{"matchLabelExpressions": [{"key": HOST, "values": list(node_names)}]}]
    storage_class = LOCAL | {"provisioner": "example.com/disks", "allowedTopologies": terms}
    selection = {"annotations": {"volume.kubernetes.io/selected-node": "small"}}
    return [storage_class, claim], mounting("p"), [merged(claim, metadata=selection), *bound]


def by_a_device(*node_names):
    claim, user = devices.with_claim("p", cpu=1)
    slices = [devices.resource_slice(name, 1) for name in node_names]
    consumer = {"resource": "pods", "name": "p", "uid": "default/p"}
    status = devices.allocation("small", "gpu-0") | {"reservedFor": [consumer]}
    return [devices.device_class(), *slices, claim], user, [merged(claim, status=status)]


WAYS = pytest.mark.parametrize("way", [by_a_volume, by_provisioning, by_a_device])


@WAYS
@pytest.mark.parametrize(
    ("node_names", "causes"),
    [(["small"], []), (["large"], ["refused"]), (["large", "small"], ["prefers"])],
)
async def test_a_pod_is_decided_before_its_own_claims_are_written(watched, way, node_names, causes):
    objects, user, writes = way(*node_names)
    shadow = watched(LARGE, SMALL, *objects)
    shadow.put(user, *writes)
    shadow.bind(user, "small")
    found = await shadow.end()
    assert ([cause for cause, _ in found.values()], shadow.report.compared) == (causes, 1)


@WAYS
async def test_another_pods_search_does_not_go_past_those_writes(watched, way):
    objects, user, writes = way("large")
    shadow = watched(LARGE, SMALL, *objects)
    shadow.put(first := pod("first", cpu=1), user, *writes)
    shadow.bind(first, "small")
    shadow.bind(user, "small")
    assert (await shadow.end()).keys() == {"first", "p"}


@WAYS
async def test_a_pod_that_is_bound_long_after_them_is_counted_apart(watched, way):
    objects, user, writes = way("large")
    shadow = watched(LARGE, SMALL, *objects)
    shadow.put(user, *writes)
    await shadow.wait(40)
    shadow.bind(user, "small")
    await shadow.end()
    assert (shadow.report.agreed, shadow.report.skipped) == (0, {"pinned": 1})


async def test_a_nomination_that_only_announces_the_bind_excuses_nothing(watched):
    shadow, user = watched(LARGE, SMALL), pod("p", cpu=1)
    shadow.put(user, merged(user, status={"nominatedNodeName": "small"}))
    shadow.bind(user, "small")
    assert await shadow.end() == {"p": ("prefers", "NodeResourcesFit")}


@pytest.mark.parametrize("is_immediate", [True, False], ids=["immediate", "named by the claim"])
async def test_a_volume_that_the_controller_binds_may_come_before_the_decision(
    watched, is_immediate
):
    (free, claim), bound = disk("small", "p")
    storage_class = LOCAL | {"volumeBindingMode": "Immediate"} if is_immediate else LOCAL
    claim = claim if is_immediate else merged(claim, spec={"volumeName": "p"})
    shadow = watched(LARGE, SMALL, storage_class, free, claim)
    shadow.put(mounting("p"), *bound)
    shadow.bind(mounting("p"), "small")
    assert (await shadow.end(), shadow.report.agreed) == ({}, 1)


async def test_the_second_pod_sees_the_first_ones_volume_taken(watched):
    order = "large", "small"
    shadow = watched(LARGE, SMALL, LOCAL, *disk("large")[0], *disk("small")[0])
    shadow.put(*map(mounting, order))
    for name in order:
        shadow.put(*disk(name)[1])
        shadow.bind(mounting(name), name)
    assert (await shadow.end(), shadow.report.agreed) == ({}, 2)
