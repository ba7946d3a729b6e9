"""`berth simulate` makes the pods and claims that Kubernetes' own controllers make."""

import json
from collections import Counter

import msgspec
import pytest

from scheduler.offline.admission.resource_claims import claims_of
from scheduler.offline.workloads.owners import workload_of
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import PODS, RESOURCE_CLAIMS
from tests.support import devices
from tests.support.commands import berth
from tests.support.harness import merged
from tests.support.simulating import inventory_of, manifest, report_of, workload
from tests.support.waiting import wait_until

CONTROLLERS = [
    "deployment",
    "replicaset",
    "replicationcontroller",
    "statefulset",
    "daemonset",
    "job",
]
DRAWN = ("pod-template-hash", "controller-revision-hash", "controller-uid")
"""The ends of the labels whose values are hashes or UIDs."""

ONCE = pod("p", cpu=1, restartPolicy="Never")
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
NODES = [
    node("plain", labels={"os": "linux"}),
    node("cordoned", labels={"os": "linux"}, unschedulable=True),
    node("tainted", labels={"os": "linux"}, taints=[{"key": "k", "effect": "NoSchedule"}]),
    node("other"),
]
WORKLOADS = [
    workload("Deployment", "web", replicas=2),
    workload("ReplicaSet", "set"),
    manifest(
        "v1",
        "ReplicationController",
        "old",
        spec={"replicas": 2, "template": workload("ReplicaSet", "old")["spec"]["template"]},
    ),
    workload(
        "StatefulSet",
        "db",
        replicas=2,
        ordinals={"start": 3},
        podManagementPolicy="Parallel",
        volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": CLAIM}],
    ),
    workload("DaemonSet", "agent", pod("p", hostNetwork=True, nodeSelector={"os": "linux"})),
    workload("Job", "queue", ONCE, parallelism=2),
    workload("Job", "indexed", ONCE, parallelism=3, completions=2, completionMode="Indexed"),
]


def essence(stored):
    """All that the engine sees of a pod, less what is drawn at random or by the clock."""
    seen = PODS.decode(msgspec.json.encode(stored))
    labels = {key: "" if key.endswith(DRAWN) else value for key, value in seen.labels.items()}
    fields = msgspec.structs.asdict(seen) | {
        "name": workload_of(stored),
        "owners": seen.controller.kind,
        "labels": sorted(labels.items()),
        "annotations": sorted(seen.annotations.items()),
        "tolerations": sorted(map(repr, seen.tolerations)),
    }
    return repr(
        {
            k: v
            for k, v in fields.items()
            if k not in ("uid", "resource_version", "generation", "json")
        }
    )


def test_manifests_give_the_pods_that_the_real_controllers_make(cluster):
    objects = inventory_of(*NODES, *WORKLOADS).objects
    ours = Counter(essence(each) for key, each in objects.items() if key.kind == "Pod")
    cluster.api.create_all([*NODES, *WORKLOADS])

    def theirs():
        pods = cluster.api.list(PODS.path())
        return len(pods) >= ours.total() and Counter(map(essence, pods))

    with cluster.controller_manager(CONTROLLERS):
        assert sorted(wait_until(theirs, "the controllers' pods").items()) == sorted(ours.items())


@pytest.mark.usefixtures("device_api")
def test_a_snapshot_has_devices_and_new_pods_get_the_real_controller_s_claims(cluster, tmp_path):
    config = [{"opaque": {"driver": devices.DRIVER, "parameters": {"token": "SECRET"}}}]
    template = devices.template("one", config=config)
    template = merged(template, spec={"metadata": {"labels": {"a": "b"}}})
    published = [devices.device_class(config=config), devices.resource_slice("a", 2), template]
    cluster.api.create_all([node("a"), *published, old := devices.from_template("old", "one")])
    with cluster.controller_manager(["resourceclaim-controller"]):
        wait_until(lambda: list(claims_of(cluster.api.get(cluster.api.path(old)))), "its claim")
    (real,) = cluster.api.list(RESOURCE_CLAIMS.path())
    (made,) = (
        e for k, e in inventory_of(template, old).objects.items() if k.kind == "ResourceClaim"
    )
    theirs, ours = (RESOURCE_CLAIMS.decode(msgspec.json.encode(each)) for each in (real, made))
    assert (ours.spec, made["metadata"]["labels"]) == (theirs.spec, real["metadata"]["labels"])

    berth("snapshot", file := tmp_path / "cluster.json", "--kubeconfig", cluster.kubeconfig)
    assert "SECRET" not in file.read_text()
    new = workload("Deployment", "new", devices.from_template("p", "one"), replicas=2)
    report = report_of(file, "-", stdin=json.dumps(new))
    assert (len(report["placed"]), len(report["pending"]), report["leftOut"]) == (2, 1, [])
