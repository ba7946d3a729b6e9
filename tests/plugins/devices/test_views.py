"""Devices in gangs' plans, in held room and in preemption."""

import pytest

from scheduler.sdk import Hold, Plugin, Rejected
from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.reservation.bookings import reservation
from tests.support import gangs
from tests.support.devices import (
    PROTECTED,
    allocation,
    claim,
    device_class,
    devices_of,
    resource_slice,
    run_claim_controller,
    shared_gpu,
    using,
    wanted,
    with_claim,
)
from tests.support.work import calls_made


def cluster_of(*manifests, **devices):
    slices = [resource_slice(name, count) for name, count in devices.items()]
    return Cluster(*map(node, devices), *slices, device_class(), *manifests)


def gang(size, count=1, **options):
    labels = {gangs.LABELS[gangs.PLUGINS]: "g"}
    members = [with_claim(f"g{i}", wanted(count), labels=labels, **options) for i in range(size)]
    return [gangs.group("g", size), *(each for pair in members for each in pair)]


def taken(cluster, size):
    return sorted(each for index in range(size) for each in devices_of(cluster, f"g{index}"))


def settle(cluster):
    for _ in range(3):
        run_claim_controller(cluster)
        cluster.advance(10)


def test_a_gang_gets_all_its_devices_or_none():
    with cluster_of(*gang(3, count=2), a=4, b=1) as cluster:
        assert taken(cluster, 3) == []
        cluster.add(resource_slice("b", 2))
        cluster.advance(10)
        assert len(set(taken(cluster, 3))) == 6


def test_members_that_share_a_claim_are_planned_onto_its_node():
    labels = {gangs.LABELS[gangs.PLUGINS]: "g"}
    members = [using(f"g{index}", "shared", labels=labels) for index in range(3)]
    with cluster_of(gangs.group("g", 3), claim("shared"), *members, a=1, b=1) as cluster:
        (device,) = devices_of(cluster, "shared")
        assert gangs.places(cluster, members) == [device[0]] * 3


def test_a_gang_preempts_for_devices():
    low = [each for name in "xyz" for each in with_claim(name, wanted(2))]
    with cluster_of(*low, a=2, b=2, c=2) as cluster:
        cluster.add(*gang(2, count=2, priority=9))
        settle(cluster)
        assert len(set(taken(cluster, 2))) == 4
        assert sum(cluster.get(pod(name)) is not None for name in "xyz") == 1


def test_a_pod_evicts_only_the_holders_of_the_devices_that_it_needs():
    low = [*with_claim("x", priority=1), *with_claim("y", priority=2), pod("z", nodeName="a")]
    with cluster_of(*low, a=2) as cluster:
        freed = devices_of(cluster, "x")
        cluster.add(*with_claim("p", priority=9))
        cluster.advance(30)  # the claim controller is slow, and that costs no second victim
        assert [name for name in "xyz" if cluster.get(pod(name))] == ["y", "z"]
        assert cluster.node_of("p") is None
        settle(cluster)
        assert devices_of(cluster, "p") == freed


def test_a_nominee_keeps_the_devices_that_have_come_free():
    with cluster_of(*with_claim("x"), *with_claim("y"), a=2) as cluster:
        cluster.add(*with_claim("p", wanted(2), priority=9))
        cluster.patch(claim("x"), {"status": None})
        cluster.add(*with_claim("small"))
        cluster.advance(20)
        assert cluster.node_of("small") is None
        settle(cluster)
        assert devices_of(cluster, "p") == ["a/gpu-0", "a/gpu-1"]


def test_a_nominee_that_is_read_from_its_status_keeps_its_devices():
    victim = using("x", nodeName="a")
    victim["metadata"] |= {"uid": "x", "deletionTimestamp": "2100-01-01T00:00:00Z"}
    marked = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    victim["status"] = {"conditions": [marked]}
    consumers = {"reservedFor": [{"resource": "pods", "name": "x", "uid": "x"}]}
    held = claim("x") | {"status": allocation("a", "gpu-0") | consumers}
    held["metadata"] |= PROTECTED
    nominee = using("p", priority=9) | {"status": {"nominatedNodeName": "a"}}
    earlier = with_claim("earlier", priority=9, preemptionPolicy="Never")
    with cluster_of(held, victim, *earlier, claim("p", wanted(2)), nominee, a=2) as cluster:
        assert cluster.node_of("earlier") is None
        cluster.delete(victim)
        settle(cluster)
        assert devices_of(cluster, "p") == ["a/gpu-0", "a/gpu-1"]


def test_a_restart_before_the_victims_claim_is_freed_costs_no_second_victim():
    with cluster_of(*with_claim("x"), *with_claim("y", priority=1), a=3) as cluster:
        cluster.add(*with_claim("p", wanted(2), priority=9))
        assert cluster.get(pod("x")) is None
        cluster.restart()
        cluster.add(*with_claim("small"))
        cluster.advance(20)
        assert (cluster.node_of("y"), cluster.node_of("small")) == ("a", None)
        settle(cluster)
        assert devices_of(cluster, "p") == ["a/gpu-1", "a/gpu-2"]


def racks(count, *manifests):
    """Each has four nodes of three GPUs."""
    nodes = [node(f"n{index}", labels={"rack": str(index // 4)}) for index in range(4 * count)]
    slices = [resource_slice(f"n{index}", 3) for index in range(4 * count)]
    return Cluster(*nodes, *slices, device_class(), *manifests)


def in_one_rack(size, *claims, minimum=None, **options):
    """A gang whose members use these claims in turn, or else each its own of two GPUs."""
    claims = claims or [claim(f"g{index}", wanted(2)) for index in range(size)]
    labels = {gangs.LABELS[gangs.PLUGINS]: "g"}
    names = [claims[index % len(claims)]["metadata"]["name"] for index in range(size)]
    members = [using(f"g{i}", name, labels=labels, **options) for i, name in enumerate(names)]
    return [
        gangs.group("g", minimum or size, annotations={gangs.REQUIRED: "rack"}),
        *claims,
        *members,
    ]


def test_racks_with_too_few_devices_for_a_gang_are_not_tried_one_by_one():
    def work(count):
        with racks(count, *with_claim("first")) as cluster:
            calls = calls_made(lambda: cluster.add(*in_one_rack(5)))
            assert "cannot allocate all claims" in cluster.why_pending("g0")
            cluster.add(resource_slice("n5", 4))
            cluster.advance(20)
            assert len(set(taken(cluster, 5))) == 10
            return calls

    assert work(30) < 1.5 * work(3)


@pytest.mark.parametrize(
    ("manifests", "placed"),
    [
        pytest.param(
            in_one_rack(8, *(claim(f"c{i}", wanted(2)) for i in range(4))), 8, id="shared"
        ),
        pytest.param(
            in_one_rack(8, *(claim(f"c{i}", wanted(1 if i else 3)) for i in range(8))),
            8,
            id="unlike",
        ),
        pytest.param(in_one_rack(6, minimum=4), 4, id="with members to spare"),
    ],
)
def test_counting_devices_rules_out_no_rack_that_holds_the_gang(manifests, placed):
    with racks(2, *manifests) as cluster:
        assert gangs.bound(cluster, [m for m in manifests if m["kind"] == "Pod"]) == placed


def test_a_gang_preempts_for_the_devices_of_a_rack():
    low = [each for index in range(8) for each in with_claim(f"x{index}", wanted(3))]
    with racks(2, *low) as cluster:
        cluster.add(*in_one_rack(4, priority=9))
        settle(cluster)
        assert len(set(taken(cluster, 4))) == 8


def test_a_reservation_with_claims_says_that_it_cannot_be_honoured():
    claims = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    with cluster_of(
        booked := reservation(cpu=1, template={"resourceClaims": claims}), a=1
    ) as cluster:
        status = cluster.get(booked)["status"]
    assert status["phase"] == "Pending"
    assert "remove `resourceClaims` from the template" in status["conditions"][0]["message"]


@pytest.mark.parametrize(("other", "survivors"), [(1, ""), (20, "xy")])
def test_a_shared_claim_is_freed_only_with_all_its_pods(other, survivors):
    low = claim("shared"), using("x", "shared"), using("y", "shared", priority=other)
    with cluster_of(*low, a=1) as cluster:
        cluster.add(*with_claim("p", priority=9))
        settle(cluster)
        assert "".join(name for name in "xy" if cluster.get(pod(name))) == survivors
        assert (cluster.node_of("p") is None) == bool(survivors)


def test_a_pod_evicts_no_one_for_a_device_of_its_own_claim():
    with cluster_of(claim("shared"), using("x", "shared"), a=1) as cluster:
        cluster.add(claim("own"), using("p", "shared", "own", priority=9))
        assert cluster.node_of("x") == "a"


def test_a_pod_evicts_for_a_share():
    low = [each for name in "wxyz" for each in with_claim(name, wanted(memory="20Gi"))]
    with cluster_of(*low, a=[shared_gpu(0)]) as cluster:
        cluster.add(*with_claim("p", wanted(memory="30Gi"), priority=9))
        settle(cluster)
        assert cluster.node_of("p") == "a"
        assert sum(cluster.get(pod(name)) is not None for name in "wxyz") == 2


@pytest.mark.parametrize(
    "resource", ["nvidia.com/gpu", "deviceclass.resource.kubernetes.io/gpu.nvidia.com"]
)
def test_a_gang_gets_an_extended_resource_from_nodes_that_left_their_device_plugin(resource):
    members = gangs.members("g", 3, resources={resource: 2})
    former = [node(name, resources={"nvidia.com/gpu": 0}) for name in "ab"]
    plugin = node("c", resources={resource: 2})
    serving = device_class(extendedResourceName="nvidia.com/gpu")
    with cluster_of(*former, plugin, serving, gangs.group("g", 3), *members, a=2, b=2) as cluster:
        assert sorted(gangs.places(cluster, members)) == ["a", "b", "c"]
        assert cluster.metric("berth_overcommits_total") == 0


def test_room_that_is_held_for_a_pod_keeps_its_devices():
    class Keeper(Plugin):
        async def plan(self, cycle):
            if cycle.pod.name == "kept":
                decision = await self.handle.decide(cycle.pod, cycle.view)
                terms = Hold("the kept pod", priority=5, until=self.handle.now() + 60)
                self.handle.hold(self, cycle.pod, decision.node_name, decision.claims, terms)
                return Rejected("not yet")
            return None

        def wake_ups(self):
            return ()

    parts = node("a"), resource_slice("a", 2), device_class(), *with_claim("kept")
    with Cluster(*parts, plugins=[Keeper]) as cluster:
        cluster.add(*with_claim("p"), *with_claim("q"))
        assert devices_of(cluster, "p") == ["a/gpu-1"]
        assert "had room held for the kept pod" in cluster.why_pending("q")
        cluster.delete(pod("kept"))
        cluster.advance(2)
        assert devices_of(cluster, "q") == ["a/gpu-0"]
