"""What `berth explain` says of devices."""

import pytest

from scheduler.sandbox.manifests import node
from tests.support.devices import (
    allocation,
    attribute,
    claim,
    device_class,
    gpu,
    mig,
    resource_slice,
    using,
    wanted,
)
from tests.support.explaining import asked

ROOT = "resource.kubernetes.io/pcieRoot"
H100 = f"{attribute('productName')} == 'NVIDIA H100'"
NEW = f"{attribute('uuid')} != 'GPU-0'"
TAINTED = {"taints": [{"key": "broken", "effect": "NoSchedule"}]}
NEEDS = "request r0 of claim default/p needs"


def about(own_claim, devices, *others):
    return asked(
        using("p"), own_claim, node("n"), device_class(), resource_slice("n", devices), *others
    )


def holder(name, node_name, *devices):
    return claim(name) | {"status": allocation(node_name, *devices)}, using(
        name, nodeName=node_name
    )


CASES = {
    "each selector": (
        claim("p", wanted(2, H100, NEW)),
        [gpu(0), gpu(1), gpu(2, model="A100"), mig(3, "1g", 0, 1)],
        f"{NEEDS} 2: of 4 device(s), 3 are of the class gpu.nvidia.com, 2 match `{H100}`, "
        f"1 match `{NEW}`",
    ),
    "too few": (claim("p", wanted(3)), 2, f"{NEEDS} 3: there are 2 device(s)"),
    "a taint": (
        claim("p"),
        [gpu(0, **TAINTED)],
        f"{NEEDS} 1: of 1 device(s), 0 have no untolerated taint",
    ),
    "a capacity": (
        claim("p", wanted(memory="90Gi")),
        2,
        f"{NEEDS} 1: of 2 device(s), 0 can give 90Gi memory",
    ),
    "a constraint": (
        claim("p", wanted(3), constraints=[{"matchAttribute": ROOT}]),
        [gpu(n, root=n % 2) for n in range(4)],
        f"{NEEDS} 3: there are 4 device(s), and at most 2 have the same {ROOT}",
    ),
    "a constraint across requests": (
        claim("p", wanted(), wanted(), constraints=[{"matchAttribute": ROOT}]),
        [gpu(n, root=n) for n in range(2)],
        "has devices for each request, but no set of them that serves all together "
        f"with the same {ROOT}",
    ),
}


@pytest.mark.parametrize(("own_claim", "devices", "expected"), CASES.values(), ids=CASES)
def test_a_node_shows_what_left_how_many_devices(own_claim, devices, expected):
    answer = about(own_claim, devices)
    assert (answer.nearest[0].details, answer.missing) == ([expected], [])


def test_each_alternative_is_counted():
    answer = about(claim("p", [wanted(4), wanted(1, kind="mig")]), 2, device_class("mig"))
    assert [each.split()[1] for each in answer.nearest[0].details] == ["r0/s0", "r0/s1"]


def test_the_holders_are_named_and_free_devices_on_many_nodes_are_fragmentation():
    others = node("a-bare"), node("o"), resource_slice("o", 2), *holder("r", "o", "gpu-1")
    answer = about(claim("p", wanted(2)), 2, *holder("q", "n", "gpu-0"), *others)
    assert [(each.node, each.details, each.pods) for each in answer.nearest] == [
        ("n", [f"{NEEDS} 2: of 2 device(s), 1 are free"], ["default/q"]),
        ("o", [f"{NEEDS} 2: of 2 device(s), 1 are free"], ["default/r"]),
        ("a-bare", ["has no devices"], []),
    ]
    assert answer.causes == [
        f"In the whole cluster, {NEEDS} 2: of 4 device(s), 2 are free. "
        "The cause is fragmentation: at most 1 are free on one node."
    ]


def test_a_claim_that_has_its_devices_on_another_node_says_so():
    answer = about(claim("p") | {"status": allocation("gone", "gpu-0")}, 1)
    assert answer.nearest[0].details == [
        "cannot reach the devices that claim default/p has in pool gone"
    ]
