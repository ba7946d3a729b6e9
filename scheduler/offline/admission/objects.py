"""Checks objects of any kind, and sets their defaults."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Final

import msgspec

from scheduler.model.files.documents import without_nulls
from scheduler.model.frozen import Frozen
from scheduler.model.kind import Kind
from scheduler.model.pod import Owner
from scheduler.model.quantity import Quantity, to_nanos
from scheduler.model.selectors import LabelSelector
from scheduler.offline.store import Manifest, merged

POD: Final = ("v1", "Pod")
NAMESPACED: Final = frozenset({
    *("Pod", "Deployment", "ReplicaSet", "StatefulSet", "Job", "ReplicationController", "PodGroup"),
    *("Service", "ConfigMap", "LimitRange", "PodDisruptionBudget"),
    *("DaemonSet", "CronJob", "JobSet", "LeaderWorkerSet", "RayCluster", "RayJob", "RayService"),
    *("PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob"),
    *("ResourceClaim", "ResourceClaimTemplate", "ElasticQuota"),
    *("PersistentVolumeClaim", "CSIStorageCapacity"),
})  # fmt: skip
CLUSTER_WIDE: Final = frozenset({
    *("Node", "Namespace", "PriorityClass", "RuntimeClass", "Reservation", "NodeMetric"),
    *("PersistentVolume", "StorageClass", "CSINode", "CSIDriver", "VolumeAttachment"),
    *("DeviceClass", "ResourceSlice", "DeviceTaintRule"),
})  # fmt: skip

LONGEST_NAME: Final = 253

Time = Annotated[datetime, msgspec.Meta(tz=True)]
_Name = Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)]


class Metadata(Frozen, frozen=True):
    name: _Name = ""
    generate_name: _Name = ""
    namespace: _Name = ""
    uid: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()
    creation_timestamp: Time | None = None


class _Object(Frozen, frozen=True):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: dict[str, Any] = msgspec.field(default_factory=dict)
    status: dict[str, Any] = msgspec.field(default_factory=dict)


class _Size(Frozen, frozen=True):
    storage: Quantity = 0

    def __post_init__(self) -> None:
        to_nanos(self.storage)


class _StorageSpec(Frozen, frozen=True):
    capacity: _Size | None = None
    resources: dict[str, _Size] | None = None
    selector: LabelSelector | None = None


class _Storage(Frozen, frozen=True):
    spec: _StorageSpec | None = None


def fault(path: str, problem: str) -> ValueError:
    """Returns an error worded like msgspec's, so that `Entry.error_context` finds the line."""
    return ValueError(f"{problem} - at `$.{path}`")


def normalized(manifest: Manifest, serial: int, namespace: str) -> Manifest:
    """Returns a copy without nulls, with a name, and with a namespace only if its kind has one."""
    normal: Manifest = without_nulls(manifest)
    given = msgspec.convert(normal, _Object).metadata
    if not (given.name or given.generate_name):
        raise fault("metadata", "it needs a `name`")
    metadata = normal["metadata"]
    metadata.pop("managedFields", None)
    metadata["name"] = given.name or f"{given.generate_name}{serial}"
    if normal["kind"] in NAMESPACED:
        metadata["namespace"] = given.namespace or namespace
    elif normal["kind"] in CLUSTER_WIDE:
        metadata.pop("namespace", None)
    return normal


def set_defaults(manifest: Manifest) -> None:
    """Sets the defaults of a normalized object that is neither a pod nor a workload."""
    match manifest["kind"]:
        case "Node":
            status = manifest.setdefault("status", {})
            status.setdefault("allocatable", status.get("capacity", {}))
        case "Namespace":
            metadata = manifest["metadata"]
            metadata.setdefault("labels", {})["kubernetes.io/metadata.name"] = metadata["name"]
        case "PersistentVolume":
            manifest.setdefault("status", {}).setdefault("phase", "Available")


def check(manifest: Manifest, kinds: Iterable[Kind[Any]]) -> None:
    """Raises `ValueError` unless the engine can decode every field that it needs."""
    for kind in kinds:
        if problem := getattr(kind.decode(msgspec.json.encode(manifest)), "problem", ""):
            raise ValueError(problem)
    if manifest["kind"] in ("PersistentVolume", "PersistentVolumeClaim"):
        msgspec.convert(manifest, _Storage)  # the engine decodes these fields lazily
    elif manifest["kind"] in ("ResourceClaim", "ResourceClaimTemplate") and kinds:
        _check_requests(manifest)


def _check_requests(manifest: Manifest) -> None:
    """Rejects `deviceClassName` directly in a request, which earlier API versions allowed."""
    path = "spec" if manifest["kind"] == "ResourceClaim" else "spec.spec"
    for step in (*path.split("."), "devices"):
        manifest = manifest.get(step, {})
    for place, request in enumerate(manifest.get("requests", ())):
        if not (request.get("exactly") or request.get("firstAvailable")):
            problem = "it needs `exactly` or `firstAvailable`, with `deviceClassName` inside"
            raise fault(f"{path}.devices.requests[{place}]", problem)


def uid_for(manifest: Manifest) -> str:
    """Returns a UID that is the same in every run, for an object that has none."""
    metadata = manifest["metadata"]
    return f"{manifest['kind']}.{metadata.get('namespace', '')}.{metadata['name']}"


def owned_by(owner: Manifest) -> list[Manifest]:
    """Returns the `ownerReferences` of an object that `owner` controls."""
    identity = {name: owner["metadata"][name] for name in ("name", "uid")}
    kind = {name: owner[name] for name in ("apiVersion", "kind")}
    return [{**kind, **identity, "controller": True}]


def is_active(pod: Manifest) -> bool:
    has_finished = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return not (has_finished or "deletionTimestamp" in pod["metadata"])


def as_new(manifest: Manifest) -> Manifest:
    """Returns an exported object as it would be if it were created again."""
    cleared = {"metadata": {"uid": None, "deletionTimestamp": None}, "status": None}
    new: Manifest = merged(manifest, cleared)
    return new
