"""The checks that follow each fault can fail."""

import pytest

from scheduler.sandbox.manifests import node, pod
from tests.support.devices import allocation, claim, resource_slice, using
from tests.support.history import BESIDE, SENDER, ClaimHistory, History, Overcommit, name_of, uid_of
from tests.support.invariants import violations
from tests.support.kubectl import PODS

NODE = node("a", cpu=2)
CLAIMS = "/api/v1/persistentvolumeclaims"


def entry(obj):
    return {f"{name_of(obj)} {uid_of(obj)}": obj["metadata"]["resourceVersion"]}


def test_each_planted_fault_is_named(cluster):
    api = cluster.api
    a, bound, big = api.create_all([NODE, pod("bound", cpu=1, nodeName="a"), pod("big", cpu=2)])
    sound = {
        "profiles": ["berth"],
        "assumed": [],
        "waiting": [],
        "in flight": [],
        "binding cycles": 0,
        "nodes": entry(a),
        "placed": entry(bound),
        "queued": entry(big),
        "free": {"a": [1000, 109]},
        "stores": {CLAIMS: {}, "/apis/example.com/v1/absent": {}},
    }
    assert violations(api, sound) == []
    planted = {
        "pod p is still assumed": {"assumed": ["p"]},
        "pod p is still waiting": {"waiting": ["p"]},
        "pod p is still in flight": {"in flight": ["p"]},
        "1 binding cycles still run": {"binding cycles": 1},
        "nodes: ghost is 1 in the cache and None": {"nodes": entry(a) | {"ghost": "1"}},
        "placed: bound": {"placed": dict.fromkeys(entry(bound), "1")},
        "queued: big": {"queued": {}},
        "free: a": {"free": {"a": [2000, 109]}},
        f"{CLAIMS}: ghost": {"stores": {CLAIMS: {"ghost": "1"}}},
    }
    for complaint, fault in planted.items():
        (found,) = violations(api, sound | fault)
        assert found.startswith(complaint)

    small = api.create(pod("small", cpu=1))
    sound["queued"] |= entry(small)
    assert violations(api, sound) == ["pod small is not bound, but fits a"]


def test_an_overcommit_that_is_over_by_the_end_is_found(cluster):
    history = History(cluster.api)
    history.nodes["a"] = NODE
    with history:
        for name in ("first", "second", "third"):
            cluster.api.create(pod(name, cpu=1, nodeName="a"))
        cluster.api.delete(f"{PODS}/first")
        history.catch_up()
    assert [name_of(each.culprit) for each in history.overcommits] == ["third"]


def test_planted_faults_of_devices_are_named_also_if_they_are_over_by_the_end(cluster):
    api, history = cluster.api, ClaimHistory(cluster.api)
    api.create_all([NODE, resource_slice("a", 2), claim("bound"), claim("waits")])
    pods = api.create_all([using("bound", nodeName="a"), using("waits")])
    idle = {"profiles": ["berth"], "binding cycles": 0, "nodes": {}, "placed": {}, "queued": {}}
    idle |= {"assumed": [], "waiting": [], "in flight": [], "free": {}}

    def after_giving(pod, device):
        consumer = {"resource": "pods", "name": name_of(pod), "uid": uid_of(pod)}
        status = device and allocation("a", device) | {"reservedFor": [consumer]}
        api.patch(f"{api.path(claim(name_of(pod)))}/status", {"status": status})
        return [each for each in violations(api, idle) if "in the cache" not in each]

    fits = "pod waits is not bound, but fits a"
    unmet = "pod bound is bound, but its claim bound has 0 of 1 devices"
    assert after_giving(pods[0], None) == [fits, unmet]
    assert after_giving(pods[0], "gpu-0") == [fits]
    assert after_giving(pods[1], "gpu-0")[1:] == [
        "device a/gpu-0 is allocated to bound and waits",
        "pod waits is not bound, but keeps the devices of waits",
    ]
    assert after_giving(pods[1], None) == [fits]
    assert history.crossings() == [("a/gpu-0", "bound", "waits")]


def sent(name, sender, beside=""):
    manifest = pod(name, cpu=2, annotations={SENDER: sender, BESIDE: beside})
    manifest["metadata"]["uid"] = name
    return manifest


@pytest.mark.parametrize(
    ("second", "is_a_race"),
    [
        pytest.param(sent("second", "two"), True, id="another sender had not heard of the first"),
        pytest.param(sent("second", "two", beside="first"), False, id="another sender knew"),
        pytest.param(sent("second", "one"), False, id="one sender forgot its own pod"),
    ],
)
def test_only_what_no_sender_could_know_is_a_race(second, is_a_race):
    assert Overcommit(NODE, second, [sent("first", "one"), second]).is_a_race is is_a_race
