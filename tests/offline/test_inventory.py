"""Workloads become pods. tests/e2e/test_snapshot.py holds the defaults against a real server."""

import pytest

from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.inputs.entry import Inputs
from scheduler.sandbox.manifests import node, pod, priority_class
from scheduler.sdk import Kind, Object, decoder_for
from tests.support.harness import merged
from tests.support.simulating import entry, inventory_of, manifest, workload


def pods(*manifests):
    objects = inventory_of(*manifests).objects
    return {key.name: each for key, each in objects.items() if key.kind == "Pod"}


def stored(obj, **metadata):
    return merged(obj, metadata={"uid": f"uid-{obj['metadata']['name']}", **metadata})


def owned(obj, kind, name, **labels):
    owners = [{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}]
    return stored(obj, ownerReferences=owners, labels=labels)


DONE = {"conditions": [{"type": "Complete", "status": "True"}]}
COUNTS = {
    "one replica by default": (workload("Deployment", "w"), 1),
    "none when scaled to zero": (workload("Deployment", "w", replicas=0), 0),
    "a ReplicaSet": (workload("ReplicaSet", "w", replicas=3), 3),
    "a StatefulSet": (workload("StatefulSet", "w", replicas=3), 3),
    "a Job runs so many at once": (workload("Job", "w", parallelism=3, completions=9), 3),
    "but no more than it needs": (workload("Job", "w", parallelism=3, completions=2), 2),
    "less those that succeeded": (
        merged(workload("Job", "w", parallelism=3, completions=9), status={"succeeded": 8}),
        1,
    ),
    "a suspended Job, as if it were resumed": (workload("Job", "w", suspend=True), 1),
    "a finished Job": (merged(workload("Job", "w"), status=DONE), 0),
}


@pytest.mark.parametrize("case", COUNTS)
def test_how_many_pods_a_workload_makes(case):
    given, count = COUNTS[case]
    assert list(pods(given)) == [f"w-{index}" for index in range(count)]


RUNNING = owned(pod("w-abc-x", nodeName="a"), "ReplicaSet", "w-abc", **{"pod-template-hash": "abc"})
REPLICA_SET = owned(workload("ReplicaSet", "w-abc", replicas=3), "Deployment", "w")
DEPLOYMENT = workload("Deployment", "w", replicas=3)


@pytest.mark.parametrize("between", [[REPLICA_SET], []], ids=["with its ReplicaSet", "without"])
def test_an_exported_deployment_makes_only_the_pods_that_it_lacks(between):
    found = pods(stored(DEPLOYMENT), *between, RUNNING)
    assert list(found) == ["w-abc-x", "w-0", "w-1"]
    assert found["w-0"]["metadata"]["ownerReferences"][0]["name"] == "w-abc"


def test_a_new_version_of_a_deployment_replaces_its_pods():
    inventory = inventory_of(REPLICA_SET, RUNNING, DEPLOYMENT)
    assert [key.name for key in inventory.objects if key.kind == "Pod"] == ["w-0", "w-1", "w-2"]
    assert inventory.notes == ["Deployment default/w replaces the pods that it had."]


def test_a_stateful_set_fills_its_gaps():
    second = owned(pod("w-1", nodeName="a"), "StatefulSet", "w")
    found = pods(stored(workload("StatefulSet", "w", replicas=3)), second)
    assert {name: each["spec"].get("nodeName") for name, each in found.items()} == {
        "w-0": None,
        "w-1": "a",
        "w-2": None,
    }


def test_a_later_object_is_applied_to_its_namesake():
    change = manifest("v1", "Node", "a", {"labels": {"disk": "ssd"}})
    (result,) = inventory_of(stored(node("a")), change).objects.values()
    assert result["metadata"]["labels"] == {"kubernetes.io/hostname": "a", "disk": "ssd"}
    assert result["status"]["allocatable"]["cpu"] == "4"


def test_a_stored_pod_gets_no_defaults_again():
    default = priority_class("usual", 5, globalDefault=True)
    found = pods(default, stored(pod("old")), pod("new"))
    assert [each["spec"].get("priority") for each in found.values()] == [None, 5]


def test_a_renamed_copy_of_an_exported_pod_is_another_pod():
    found = pods(stored(pod("p")), stored(pod("q"), uid="uid-p"))
    assert len({each["metadata"]["uid"] for each in found.values()}) == 2


def test_a_real_kind_that_no_plugin_watches_is_no_misspelling_of_one_that_is_watched():
    claims = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", decoder_for(Object))
    volumes = [entry(manifest("v1", "PersistentVolume", name)) for name in "ab"]
    assert Inventory(Inputs(volumes), [claims]).skipped == {"PersistentVolume": 2}
