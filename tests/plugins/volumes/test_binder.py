"""From the choice of volumes to the bind. The tests play the API server and the controllers."""

import json

import pytest

from scheduler.sandbox.manifests import node
from scheduler.sdk import ApiError
from tests.plugins.volumes.storage import (
    BOUND,
    HOST,
    SELECTED_NODE,
    ZONE,
    claim,
    dynamic_class,
    pod,
    reference,
    storage_class,
    three_nodes,
    volume,
)
from tests.support.harness import Harness, decode, feasible, merged
from tests.support.plugins import Gate
from tests.support.waiting import eventually

REF = reference("x", uid="default/x")
STATIC = [storage_class(), claim("x"), volume("1", "a")]
DYNAMIC = [dynamic_class(), claim("x", "dynamic")]


def later(manifest, version="3"):
    return merged(manifest, metadata={"resourceVersion": version})


def bound_claim(volume_name="1", **annotations):
    return later(claim("x", volumeName=volume_name, meta={"annotations": BOUND | annotations}))


def cluster(*objects, **options):
    """Objects are at version 1 and writes make version 2, which the watch never brings."""
    harness = Harness(*(later(each, "1") for each in objects), **options)

    def answer(method, path, body):
        (target,) = [
            each
            for each in objects
            if path.endswith(f"/{each['kind'].lower()}s/{each['metadata']['name']}")
        ]
        meta = target["metadata"]
        uid = {"uid": f"{meta.get('namespace', '')}/{meta['name']}"}
        return json.dumps(later(merged(merged(target, **body), metadata=uid), "2")).encode()

    harness.on_request = answer
    return harness


async def start(harness, *pods):
    harness.put(*pods)
    await harness.settle()


async def failure(harness, name="p"):
    return (await eventually(lambda: harness.reports.get(name), "a failure")).message


async def test_the_smallest_volume_is_reserved_and_the_pod_waits_for_its_claim():
    async with cluster(node("a"), *STATIC, volume("0", "a", size="2Gi")) as harness:
        await start(harness, pod("p", "x"))
        ref = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "resourceVersion": "1", **REF}
        annotations = {"pv.kubernetes.io/bound-by-controller": "yes"}
        patch = {
            "metadata": {"resourceVersion": "1", "annotations": annotations},
            "spec": {"claimRef": ref},
        }
        assert harness.requests == [("PATCH", "/api/v1/persistentvolumes/1", patch)]
        assert not harness.bound
        harness.put(later(volume("1", "a", claimRef=REF)), bound_claim())
        assert await eventually(lambda: harness.bound, "the bind") == {"p": "a"}
        assert not harness.reports


async def test_a_user_s_reservation_is_not_marked_as_the_controller_s():
    objects = [node("a"), storage_class(), claim("x"), volume("1", claimRef=reference("x"))]
    async with cluster(*objects) as harness:
        await start(harness, pod("p", "x"))
        ((_, _, patch),) = harness.requests
        assert patch["metadata"] == {"resourceVersion": "1"}
        assert patch["spec"]["claimRef"]["uid"] == "default/x"


@pytest.mark.parametrize(("objects", "put", "delete", "cause"), [
    pytest.param(STATIC, [later(volume("1", "a"))], [], 'ClaimRef got reset for pv "1"',
                 id="the volume is unbound again"),
    pytest.param(STATIC, [later(volume("1", "a", claimRef=reference("y", uid="y")))], [],
                 'ClaimRef got reset for pv "1"', id="the volume goes to another claim"),
    pytest.param(STATIC, [], [volume("1")],
                 'failed to check binding: could not find v1.PersistentVolume "1"',
                 id="the volume is deleted"),
    pytest.param(STATIC, [claim("x", meta={"uid": "new"})], [],
                 'failed to check binding: could not find v1.PersistentVolumeClaim "default/x"',
                 id="the claim is replaced"),
    pytest.param(STATIC, [later(volume("1", "a", claimRef=REF)), node("a", labels={HOST: "z"})], [],
                 'pv "1" node affinity doesn\'t match node "a": no matching NodeSelectorTerms',
                 id="the node is relabelled"),
    pytest.param(DYNAMIC, [later(claim("x", "dynamic"))], [], 'provisioning failed for PVC "x"',
                 id="the provisioner gives the node up"),
    pytest.param(DYNAMIC, [volume("2", "b"), bound_claim("2", **{SELECTED_NODE: "a"})], [],
                 'pv "2" node affinity doesn\'t match node "a": no matching NodeSelectorTerms',
                 id="the new volume is out of reach"),
    pytest.param(DYNAMIC, [], [claim("x")], "failed to check provisioning pvc: "
                 'could not find v1.PersistentVolumeClaim "default/x"', id="the claim is deleted"),
])  # fmt: skip
async def test_the_wait_ends_when(objects, put, delete, cause):
    async with cluster(node("a"), *objects) as harness:
        await start(harness, pod("p", "x"))
        assert not harness.reports
        harness.put(*put)
        harness.delete(*delete)
        prefix = 'running PreBind plugin "VolumeBinding": binding volumes: '
        assert await failure(harness) == prefix + cause
        assert not harness.bound


@pytest.mark.parametrize(("selected", "fails"), [("a", False), ("b", True)])
async def test_a_conflict_is_harmless_only_if_the_other_write_agrees(selected, fails):
    current = later(claim("x", meta={"uid": "default/x", "annotations": {SELECTED_NODE: selected}}))

    def answer(method, path, body):
        if method == "PATCH":
            raise ApiError("the object has been modified", 409)
        return json.dumps(current).encode()

    async with cluster(node("a"), *DYNAMIC) as harness:
        harness.on_request = answer
        await start(harness, pod("p", "x"))
        assert [method for method, _, _ in harness.requests] == ["PATCH", "GET"]
        assert ("p" in harness.reports) == fails


async def test_a_burst_never_gets_one_volume_twice_and_an_undone_choice_is_free_again():
    claims = [claim(name) for name in "xyz"]
    objects = *three_nodes(), storage_class(), *claims, *map(volume, "123")
    async with cluster(*objects, claim("w"), plugins=[Gate]) as harness:
        await start(harness, pod("w", "w", labels={"wait": "600"}))
        await start(harness, *(pod(name, name) for name in "xyz"))

        def grants():
            return [(path[-1], p["spec"]["claimRef"]["name"]) for _, path, p in harness.requests]

        assert grants() == [("2", "x"), ("3", "y")]
        assert "didn't find available persistent volumes" in await failure(harness, "z")
        harness.delete(pod("w"))
        await harness.settle()
        assert grants()[2:] == [("1", "z")]


async def test_the_pods_of_one_plan_see_each_other_s_choices():
    objects = [storage_class(), claim("x"), claim("y"), volume("1", "a"), volume("2", "b")]
    async with cluster(*three_nodes(), *objects) as harness:
        decide, plan = harness.scheduler.deciders["berth"].decide, harness.cache.overlay()
        first = await decide(decode(pod("p", "x")), plan)
        plan.add_pod(first.pod, first.node_name, first.claims)
        second = await decide(decode(pod("q", "y")), plan)
        assert sorted([first.node_name, *feasible(second)]) == ["a", "b"]
        assert feasible(await harness.decide(pod("q", "y"))) == ["a", "b"]


async def test_pods_that_share_a_claim_agree_on_the_node_to_provision_for():
    async with cluster(*three_nodes(), *DYNAMIC) as harness:
        await start(harness, pod("p", "x", nodeSelector={HOST: "b"}))
        assert feasible(await harness.decide(pod("q", "x"))) == ["b"]


async def test_pods_that_share_a_claim_agree_on_its_volume():
    volumes = [volume(zone, {ZONE: zone}, class_name="dynamic") for zone in ("east", "west")]
    async with cluster(*three_nodes(), *DYNAMIC, *volumes) as harness:
        await start(harness, pod("p", "x", nodeSelector={HOST: "b"}))
        assert feasible(await harness.decide(pod("q", "x"))) == ["a", "b"]
        await start(harness, pod("q", "x"))
        assert [path for _, path, _ in harness.requests] == ["/api/v1/persistentvolumes/east"]
