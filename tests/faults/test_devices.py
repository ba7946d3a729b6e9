"""No device twice: claims' writes are cut short, land late, and cross another scheduler's."""

import math

import pytest

from benchmarks.allocations import CLAIMS, holders
from scheduler.sandbox.manifests import priority_class
from tests.support.devices import device_class, from_template, resource_slice, template
from tests.support.history import ClaimHistory, name_of
from tests.support.kubectl import PODS
from tests.support.proxy import Hold, LoseReply, LoseRequest
from tests.support.scene import until

ALLOCATIONS = r"PATCH .*/resourceclaims/.*/status"
DEVICES = 8


@pytest.fixture
def claims(scene):
    scene.cluster.controller_manager(["resourceclaim-controller"])
    scene.add_pool("gpus", nodes=2)
    slices = [resource_slice(f"gpus-{index}", DEVICES // 2) for index in range(2)]
    scene.api.create_all([*slices, device_class(), template("one")])
    return ClaimHistory(scene.api)


def add_pods(scene, app, count, node=None, **fields):
    where = {"kubernetes.io/hostname": node} if node else {"pool": "gpus"}
    names = (f"{app}-{index}" for index in range(count))
    scene.api.create_all(from_template(name, "one", nodeSelector=where, **fields) for name in names)


def bound(scene):
    """The names of the bound pods that have claims."""
    pods = (each for each in scene.api.list(PODS) if each["spec"].get("resourceClaims"))
    return {name_of(each) for each in pods if each["spec"].get("nodeName")}


def lacks_devices(pod):
    return "cannot allocate all claims" in str(pod["status"].get("conditions"))


def pod_of(claim_name):
    return claim_name.partition("-gpu-")[0]


def users(scene):
    """The pods whose claims have each device."""
    return {
        each: set(map(pod_of, names)) for each, names in holders(scene.api.list(CLAIMS)).items()
    }


def test_the_leader_is_killed_between_its_claims_writes_and_the_binds(scene, claims):
    leader = scene.berth()
    until(lambda: leader.metric("berth_leader"), "the first one to lead")
    standby = scene.berth()
    scene.start_churn()
    scene.api.create(priority_class("first", 10, preemptionPolicy="Never"))
    leader.proxy.inject(Hold(), "early.*/binding", times=math.inf)
    leader.proxy.inject(None, ALLOCATIONS, times=4)  # these get through
    late_writes = leader.proxy.inject(Hold(), ALLOCATIONS, times=math.inf)
    add_pods(scene, "early", DEVICES)
    until(lambda: len(leader.proxy.seen(ALLOCATIONS)) == DEVICES, "every claim's write")
    until(lambda: len(leader.proxy.seen("early.*/binding")) == 4, "four binds on their way")
    written = users(scene)
    add_pods(scene, "urgent", 6, priorityClassName="first")
    until(lambda: sum(map(lacks_devices, scene.api.list(PODS))) == 6, "the urgent pods' attempts")

    scene.fail_over(leader, standby)
    placed = until(lambda: len(names := bound(scene)) == DEVICES and names, "eight bound pods")
    assert written.items() <= users(scene).items()
    assert claims.crossings() == []

    late_writes.release()
    until(lambda: all(each.status for each in leader.proxy.seen(ALLOCATIONS)), "the late writes")
    scene.check(standby)
    assert bound(scene) == placed
    assert {pod_of(later) for _, _, later in claims.crossings()}.isdisjoint(placed)
    assert claims.crossings()


def test_claims_writes_and_their_replies_are_lost(scene, claims):
    berth = scene.begin()
    for fault in LoseReply(), LoseRequest():
        berth.proxy.inject(fault, ALLOCATIONS, times=4, share=0.4)
        berth.proxy.inject(fault, "PATCH .*/resourceclaims/[^/]*$", times=2, share=0.3)
        berth.proxy.inject(fault, "trainer.*/binding", times=2, share=0.3)
    berth.proxy.inject(LoseRequest(), ALLOCATIONS)  # chance alone may spare them all
    add_pods(scene, "trainer", DEVICES + 6)
    first = until(lambda: len(names := bound(scene)) == DEVICES and names, "eight bound pods")
    for name in sorted(first)[:4]:
        scene.api.delete(f"{PODS}/{name}")
    until(lambda: len(bound(scene) - first) == 4, "four more pods to get the freed devices")
    scene.check(berth)
    assert berth.answered(ALLOCATIONS, 0)
    assert claims.crossings() == []


def test_kube_scheduler_allocates_the_same_devices(scene, claims):
    rival, theirs = scene.cluster.kube_scheduler(), {"scheduler_name": "default-scheduler"}
    berth = scene.begin()
    in_flight = berth.proxy.inject(Hold(), ALLOCATIONS)
    add_pods(scene, "ours-slow", 1, "gpus-0")
    until(lambda: berth.proxy.seen(ALLOCATIONS), "the claim's write to be on its way")
    add_pods(scene, "theirs-quick", 1, "gpus-0", **theirs)
    scene.bound("theirs-quick-0")
    in_flight.release()
    scene.bound("ours-slow-0")
    assert [pod_of(later) for _, _, later in claims.crossings()] == ["ours-slow-0"]
    assert users(scene) == {"gpus-0/gpu-0": {"theirs-quick-0"}, "gpus-0/gpu-1": {"ours-slow-0"}}

    for index in range(DEVICES):
        add_pods(scene, f"ours-{index}", 1)
        add_pods(scene, f"theirs-{index}", 1, **theirs)
    until(lambda: len(bound(scene)) >= DEVICES, "the devices to be taken")
    rival.stop()
    # Berth cannot help it if the other scheduler writes later, once Berth's pod is bound.
    placed, sharing = bound(scene), users(scene)
    latest = {each: pod_of(later) for each, _, later in claims.crossings()}
    assert not [d for d, pods in sharing.items() if len(pods & placed) > 1 and "ours" in latest[d]]
    for name in {pod_of(later) for _, _, later in claims.crossings() if "theirs" in later}:
        scene.api.delete(f"{PODS}/{name}")
    scene.check(berth)
