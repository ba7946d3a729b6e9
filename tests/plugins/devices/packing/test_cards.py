"""GpuPacking through claims, where it chooses the card too."""

import pytest

from scheduler.plugins.devices.packing.waste import Waste
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.devices import (
    attribute,
    claim,
    counter_set,
    device_class,
    devices_of,
    gpu,
    mig,
    resource_slice,
    run_claim_controller,
    shared_gpu,
    using,
    wanted,
    with_claim,
)
from tests.support.gangs import declared, places
from tests.support.work import calls_made

ON = {"plugins": ["GpuPacking"]}
CLASSES = device_class(), device_class("mig")


def machines(count, devices, prefix="n", **spec):
    names = [f"{prefix}{index}" for index in range(count)]
    nodes = [node(name, cpu=64, memory="256Gi") for name in names]
    return [*nodes, *(resource_slice(name, devices, **spec) for name in names)]


def place(cluster, name, *requests, **fields):
    """Returns the pod's devices, each as `node/device`."""
    cluster.add(*with_claim(name, *requests, cpu=1, **fields))
    return devices_of(cluster, name)


def on(name):
    return {"nodeSelector": {"kubernetes.io/hostname": name}}


def test_whole_gpus_fill_one_node_after_another():
    with Cluster(*CLASSES, *machines(4, 4), **ON) as cluster:
        taken = [each for i in range(8) for each in place(cluster, f"p{i}")]
        assert len({each.partition("/")[0] for each in taken}) == 2
        assert len(place(cluster, "large", wanted(4))) == 4


def test_an_extended_resource_that_a_class_serves_is_packed():
    pods = [pod(f"p{index}", cpu=1, resources={"nvidia.com/gpu": 1}) for index in range(4)]
    served = device_class(extendedResourceName="nvidia.com/gpu")
    with Cluster(served, *machines(4, 4), *pods, **ON) as cluster:
        assert len({*places(cluster, pods)} - {None}) == 1


@pytest.mark.parametrize("capacity", ["memory", "example.com/cores"])
@pytest.mark.parametrize(("nodes", "cards"), [(1, 3), (3, 1)], ids=["one node", "three nodes"])
def test_a_share_goes_to_the_card_that_it_fills(capacity, nodes, cards):
    def share(amount):
        return wanted(capacity={"requests": {capacity: str(amount)}})

    fields = {"allowMultipleAllocations": True, "capacity": {capacity: {"value": "100"}}}
    devices = [gpu(index, **fields) for index in range(cards)]
    with Cluster(*CLASSES, *machines(nodes, devices), **ON) as cluster:
        first, second = place(cluster, "a", share(60)), place(cluster, "b", share(70))
        assert place(cluster, "c", share(30)) == second
        assert place(cluster, "d", share(40)) == first
        assert place(cluster, "whole", wanted())


def test_a_share_leaves_a_remainder_that_waiting_pods_can_use():
    """The tightest card would have 15Gi left, which no pod asks for."""
    waiting = [
        each
        for index in range(8)
        for each in with_claim(f"w{index}", wanted(memory="25Gi"), schedulingGates=[{"name": "g"}])
    ]
    with Cluster(*CLASSES, *machines(1, [shared_gpu(0), shared_gpu(1)]), *waiting, **ON) as cluster:
        looser = place(cluster, "a", wanted(memory="45Gi"))
        assert place(cluster, "b", wanted(memory="55Gi")) != looser
        cluster.advance(60)
        assert place(cluster, "c", wanted(memory="10Gi")) == looser


PROFILES = {"1g": (1, range(7)), "2g": (2, (0, 2, 4)), "3g": (4, (4, 0)), "4g": (4, (0,))}


def partition(profile):
    return wanted(1, f"{attribute('profile')} == '{profile}'", kind="mig")


@pytest.mark.parametrize(("plugins", "fits"), [([], False), (["GpuPacking"], True)])
def test_small_partitions_leave_room_for_large_ones(plugins, fits):
    devices = [
        mig(card, profile, start, size)
        for card in range(2)
        for profile, (size, starts) in PROFILES.items()
        for start in starts
    ]
    nodes = machines(2, devices, sharedCounters=[counter_set(0), counter_set(1)])
    with Cluster(*CLASSES, *nodes, plugins=plugins) as cluster:
        for index in range(3):
            assert place(cluster, f"small{index}", partition("1g"))
        large = [place(cluster, f"large{index}", partition("4g")) for index in range(4)]
        assert all(large) == fits


def test_a_model_that_claims_select_is_left_to_them():
    t4 = wanted(1, f"{attribute('productName')} == 'NVIDIA T4'")
    nodes = *machines(2, [gpu(index, model="T4") for index in range(4)], "t"), *machines(3, 4)
    with Cluster(*CLASSES, *nodes, **ON) as cluster:
        assert place(cluster, "picky", t4)
        cluster.advance(60)
        assert place(cluster, "any")[0].startswith("n")


def test_the_subrequest_that_a_node_can_meet_is_the_one_that_counts():
    with Cluster(*CLASSES, *machines(2, 4), **ON) as cluster:
        place(cluster, "a", wanted(3), **on("n1"))
        assert place(cluster, "b", [wanted(5), wanted(1)]) == ["n1/gpu-3"]


def test_devices_that_come_free_or_go_are_noticed():
    with Cluster(*CLASSES, *machines(3, 4), **ON) as cluster:
        place(cluster, "a", wanted(), wanted(), **on("n0"))
        place(cluster, "b", **on("n1"))
        cluster.add(claim("p"))
        assert cluster.decide(using("p")).node_name == "n0"
        cluster.delete(using("a"))
        assert cluster.decide(using("p")).node_name == "n0"
        run_claim_controller(cluster)
        assert cluster.decide(using("p")).node_name == "n1"
        cluster.add(resource_slice("n1", [gpu(8), gpu(9)]), resource_slice("n2", 1))
        assert cluster.decide(using("p")).node_name == "n2"


@pytest.mark.parametrize("args", [{}, {"drivers": ["gpu.*"]}])
def test_a_pod_without_claims_keeps_off_gpu_nodes_though_every_node_has_a_network_card(args):
    names = "n0", "n1", "small"
    cards = [resource_slice(n, [{"name": "nic"}], name=n, driver="dra.net") for n in names]
    objects = *CLASSES, *machines(2, 4), node("small"), *cards
    with Cluster(*objects, args={"GpuPacking": args}, **ON) as cluster:
        cluster.add(pod("p", cpu=1))
        assert cluster.node_of("p") == "small"


def test_like_pods_notice_that_a_node_has_got_devices():
    with Cluster(*CLASSES, node("a", cpu=64), node("b"), node("c"), **ON) as cluster:
        cluster.add(pod("p", cpu=1))
        cluster.add(resource_slice("a", 1), pod("q", cpu=1))
        assert cluster.node_of("p") == "a" != cluster.node_of("q")


def test_a_gang_is_planned_onto_the_fewest_cards():
    uses = [[{"name": "gpu", "resourceClaimName": f"c{index}"}] for index in range(8)]
    gang = [declared("g", [i], 8, cpu=1, resourceClaims=used)[0] for i, used in enumerate(uses)]
    claims = [claim(f"c{index}", wanted(memory="20Gi")) for index in range(8)]
    nodes = machines(4, [shared_gpu(0), shared_gpu(1)])
    with Cluster(*CLASSES, *nodes, *claims, *gang, **ON) as cluster:
        assert len(set(places(cluster, gang))) == 1
        assert len({devices_of(cluster, f"c{index}")[0] for index in range(8)}) == 2


# Cost


def test_only_the_nodes_that_changed_are_computed_again(monkeypatch):
    sizes, rise = [], Waste.rise
    monkeypatch.setattr(Waste, "rise", lambda *a: sizes.append(len(a[-1])) or rise(*a))
    pods = [each for index in range(20) for each in with_claim(f"p{index}", cpu=1)]
    with Cluster(*CLASSES, *machines(30, 4), *pods, **ON):
        assert sizes[0] == 30
        assert max(sizes[1:]) == 1


def test_ten_times_as_many_odd_shapes_cost_no_more_to_learn():
    def work(shapes):
        with Cluster(*CLASSES, *machines(3, [shared_gpu(0)]), **ON) as cluster:
            odd = []
            for i in range(shapes):
                asked = wanted(1 + i % 2, *[f"{i} > 0"] * (i % 2), memory=f"{100 + 20 * i}Mi")
                fields = {"cpu": f"{i + 1}m", "schedulingGates": [{"name": "g"}]}
                odd += with_claim(f"odd{i}", asked, **fields)
            cluster.add(*odd)
            place(cluster, "first", wanted(memory="1Gi"))  # which reads each new pod, once
            cluster.advance(60)
            return calls_made(lambda: place(cluster, "second", wanted(memory="1Gi")))

    assert work(2600) < 1.3 * work(260)


def test_absurd_amounts_harm_no_other_pod():
    huge = {"cpu": "9e15", "memory": "7Ei", "resources": {"nvidia.com/gpu": 2**62}}
    vast = node("vast", cpu=64, resources={"nvidia.com/gpu": 10**9})
    crowded = pod("over", nodeName="n0", **huge)
    odd = pod("huge", **huge), *with_claim("tiny", wanted(memory="1m"), cpu="1m"), crowded
    with Cluster(*CLASSES, vast, *machines(3, [shared_gpu(0)]), *odd, **ON) as cluster:
        assert place(cluster, "p", wanted(memory="40Gi")) == devices_of(cluster, "tiny")
        cluster.add(pod("q", resources={"nvidia.com/gpu": 1}), pod("r"))
        assert cluster.node_of("q") == "vast"
        assert cluster.node_of("r")
