"""The snapshot file."""

import json
from pathlib import Path

import pytest

from scheduler.model.errors import BerthError
from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.inputs.entry import Entry, Inputs, Origin
from scheduler.offline.inputs.scrub import scrubbed, without_data
from scheduler.offline.inputs.snapshot import Snapshot
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Kind, Object, decoder_for
from tests.support.harness import merged
from tests.support.simulating import manifest, workload

FIRST_VERSION = Path(__file__).parents[1] / "surface/stored/0.1.0/snapshot.json"


def test_the_first_version_is_what_is_written(tmp_path):
    fields = json.loads(FIRST_VERSION.read_text())
    Snapshot(1798235991, fields["items"], fields["notes"]).save(tmp_path / "new")
    assert (tmp_path / "new").read_text() == FIRST_VERSION.read_text()
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o600


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    (file := tmp_path / "cluster.json").write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(BerthError, match="cannot be written: No space left"):
        Snapshot(0, [node("a")]).save(file)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(file, "old")]


def test_a_custom_resource_that_cannot_be_read_costs_only_a_note():
    class Window(Object, frozen=True, kw_only=True):
        hours: int

    kind = Kind("example.com/v1", "Window", "windows", decoder_for(Window))
    items = [manifest(kind.api_version, kind.name, n, hours=h) for n, h in (("a", 1), ("b", "x"))]
    entries = [Entry(each, Origin("test"), is_from_snapshot=True) for each in items]
    inventory = Inventory(Inputs(entries), [kind])
    assert [key.name for key in inventory.objects] == ["a"]
    (omission,) = inventory.left_out
    assert omission.reason == "Window b is left out: Expected `int`, got `str` - at `$.hours`"


RUNS = {"exec": {"command": ["SECRET"]}}
CONTAINER = {
    "name": "main",
    "env": [{"name": "A", "value": "SECRET"}],
    "command": ["SECRET"],
    "args": ["SECRET"],
    "volumeMounts": [{"mountPath": "SECRET"}, {"subPath": "SECRET", "bindMountOptions": ["nodev"]}],
    "lifecycle": {"preStop": RUNS},
    "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "Authorization", "value": "SECRET"}]}},
}
LISTS = ("containers", "initContainers", "ephemeralContainers")
VOLUME = {"name": "v", "flexVolume": {"options": {"password": "SECRET"}}}
POD = pod("p", volumes=[VOLUME], **{name: [CONTAINER] for name in LISTS})
COPIES = {
    "kubectl.kubernetes.io/last-applied-configuration": "SECRET",
    "kapp.k14s.io/original": "SECRET",
    "kopf.zalando.org/last-handled-configuration": "SECRET",
    "kubernetes.io/change-cause": "kubectl set env deploy/web TOKEN=SECRET --record",
    "example.com/spec": json.dumps(CONTAINER),
}
LEAKY = [
    merged(POD, status={"containerStatuses": [{"state": {"terminated": {"message": "SECRET"}}}]}),
    merged(node("a"), metadata={"annotations": COPIES, "managedFields": ["SECRET"]}),
    workload("ReplicaSet", "r", POD),
    manifest("scheduling.koordinator.sh/v1alpha1", "Reservation", "r", spec={"template": POD}),
    manifest("example.com/v1", "Task", "t", spec={"steps": [{"env": {"A": "SECRET"}}]}),
    manifest("example.com/v1", "Work", "w", spec=[manifest("v1", "Secret", "s", data="SECRET")]),
    manifest("storage.k8s.io/v1", "StorageClass", "s", parameters={"restuserkey": "SECRET"}),
]


@pytest.mark.parametrize("leaky", LEAKY, ids=lambda each: each["kind"])
def test_what_may_be_secret_is_left_out(leaky):
    assert "SECRET" not in json.dumps(scrubbed(leaky))


def test_an_annotation_that_selects_by_the_label_env_stays():
    affinity = json.dumps({"reservationSelector": {"env": "prod"}})
    chooser = pod("p", annotations={"scheduling.koordinator.sh/reservation-affinity": affinity})
    assert scrubbed(chooser)["metadata"] == chooser["metadata"]


def test_labels_with_the_names_of_such_fields_stay():
    labels = {"env": "prod", "command": "x", "options": "y"}
    service = manifest("v1", "Service", "s", spec={"selector": labels})
    labelled = pod("p", cpu=1, labels=labels, annotations=labels, nodeSelector=labels)
    for each in (service, labelled, workload("ReplicaSet", "r", selector={"matchLabels": labels})):
        assert scrubbed(each) == each


def test_what_newer_clusters_schedule_by_stays():
    container = {
        "restartPolicyRules": [{"action": "RestartAllContainers"}],
        "volumeMounts": [{"name": "v", "bindMountOptions": ["noexec"]}],
    }
    amounts = {"cpu": "1"}
    status = {
        "resources": {"requests": amounts},
        "allocatedResources": amounts,
        "nodeAllocatableResourceClaimStatuses": [{"containers": ["c"], "resources": amounts}],
    }
    spec = {"containers": [container], "hostUsers": False, "schedulingGroup": {"podGroupName": "g"}}
    for each in (
        merged(pod("p", annotations={"scheduler.berth/waits-on": "a"}), spec=spec, status=status),
        merged(node("a"), status={"declaredFeatures": ["VolumeBindMountOptions"]}),
        manifest(
            "storage.k8s.io/v1", "CSIDriver", "d", spec={"preventPodSchedulingIfMissing": True}
        ),
    ):
        assert scrubbed(each) == each


MAP = manifest("v1", "ConfigMap", "m", data={"a": "SECRET"}, binaryData={"b": "SECRET"})
WITH_DATA = [
    merged(MAP, metadata={"annotations": {"example.com/before": json.dumps(MAP)}}),
    manifest("apps/v1", "ControllerRevision", "r", data={"a": "SECRET"}),
    manifest("example.com/v1", "Work", "w", spec={"manifests": [MAP]}),
]


@pytest.mark.parametrize("holder", WITH_DATA, ids=lambda each: each["kind"])
def test_data_is_dropped_wherever_an_object_has_it(holder):
    assert "SECRET" not in json.dumps(without_data(holder))


def test_a_field_that_is_only_called_data_stays():
    custom = manifest("example.com/v1", "Set", "s", {"labels": {"data": "x"}}, spec={"data": 1})
    assert without_data(custom) == custom
