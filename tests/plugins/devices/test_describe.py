"""What the debug services say of devices."""

import pytest

from scheduler.plugins.devices import DynamicResources
from scheduler.plugins.devices.describe import DeviceReport
from scheduler.sandbox.manifests import node
from tests.support.devices import (
    PROTECTED,
    allocation,
    claim,
    counter_set,
    device_class,
    gpu,
    mig,
    resource_slice,
    shared_gpu,
    using,
    with_claim,
)
from tests.support.gangs import GANG
from tests.support.harness import Harness, merged

SHARE = {"shareID": "s", "consumedCapacity": {"memory": "20Gi"}}
PARTITIONS = [mig(0, "2g.20gb", 0, 2), mig(0, "4g.40gb", 0, 4), mig(0, "4g.40gb", 4, 4)]


def taken(name, device, **terms):
    status = allocation("a", device)
    status["allocation"]["devices"]["results"][0] |= terms
    return claim(name) | {"status": status}


@pytest.mark.parametrize(
    ("published", "claims", "states", "totals"),
    [
        pytest.param(
            resource_slice("a", 2),
            [taken("c", "gpu-1")],
            ["free", "in use"],
            (2, 1),
            id="whole devices are counted",
        ),
        pytest.param(
            resource_slice("a", [shared_gpu(0)]),
            [taken("c", "gpu-0", **SHARE), taken("d", "gpu-0", **SHARE)],
            ["in use"],
            (1, 0.5),
            id="shares add up to a part of their device",
        ),
        pytest.param(
            resource_slice("a", PARTITIONS, sharedCounters=[counter_set(0)]),
            [taken("c", PARTITIONS[0]["name"])],
            ["in use", "overlapped", "free"],
            (1, 0.25),
            id="partitions are one device together",
        ),
        pytest.param(
            resource_slice("a", 1),
            [taken("c", "gpu-0", adminAccess=True)],
            ["free"],
            (1, 0),
            id="admin access uses nothing",
        ),
        pytest.param(
            resource_slice("a", 1),
            [taken("c", "gpu-0"), taken("d", "gpu-0")],
            ["over-allocated"],
            (1, 2),
            id="a device that two claims have stands out",
        ),
    ],
)
async def test_a_nodes_devices_and_their_totals(published, claims, states, totals):
    async with Harness(node("a"), published) as harness:
        plugin = harness.plugin(DynamicResources)
        assert (await plugin.devices_by_node())["items"][0]["used"] == 0
        harness.put(*claims)
        await harness.settle()
        (total,) = (await plugin.devices_by_node())["items"]
        devices = (await plugin.devices_of_node("a"))["items"]
    assert (total["devices"], total["used"]) == totals
    assert [each["state"] for each in devices] == states
    assert sum(len(each["holders"]) for each in devices) == len(claims)


async def test_only_the_nodes_that_changed_are_added_up_again(monkeypatch):
    scene = *map(node, "ab"), *(resource_slice(name, 2) for name in "ab")
    async with Harness(*scene) as harness:
        plugin = harness.plugin(DynamicResources)
        await plugin.devices_by_node()
        again = []
        monkeypatch.setattr(DeviceReport, "_add_up", lambda _, site: again.append(site.name) or [])
        harness.put(taken("c", "gpu-0"))
        await harness.settle()
        await plugin.devices_by_node()
    assert again == ["a"]


async def test_a_node_lists_the_networks_devices_that_it_reaches_and_incomplete_pools():
    in_rack = {"matchExpressions": [{"key": "rack", "operator": "Exists"}]}
    reach = {"nodeSelector": {"nodeSelectorTerms": [in_rack]}}
    fabric = resource_slice("", [gpu(0)], pool="fabric", count=2, **reach)
    async with Harness(node("a", labels={"rack": "1"}), node("b"), fabric) as harness:
        near, far = [await harness.plugin(DynamicResources).devices_of_node(each) for each in "ab"]
    assert [(each["pool"], each["isOnNetwork"]) for each in near["items"]] == [("fabric", True)]
    assert near["problems"] == ["pool gpu.nvidia.com/fabric lacks some slices"]
    assert far == {"items": [], "problems": []}


async def test_a_device_that_is_held_for_a_gang_names_it():
    user = {"resource": "pods", "name": "old", "uid": "default/old"}
    theirs = merged(taken("old", "gpu-0"), metadata=PROTECTED, status={"reservedFor": [user]})
    old = theirs, using("old", nodeName="a")
    gang = {f"{GANG}/name": "g", f"{GANG}/min-available": "2"}
    members = [each for n in range(2) for each in with_claim(f"g-{n}", annotations=gang)]
    async with Harness(
        node("a"), resource_slice("a", 2), device_class(), *old, *members
    ) as harness:
        devices = (await harness.plugin(DynamicResources).devices_of_node("a"))["items"]
    assert [each["state"] for each in devices] == ["in use", "held"]
    assert [each["heldFor"] for each in devices[1]["holders"]] == ["gang default/g"]
