"""Finds the workload that a pod belongs to."""

from collections.abc import Iterator, Mapping
from typing import Final

from scheduler.offline.store import Key, Manifest
from scheduler.offline.workloads.replicas import HASH
from scheduler.plugins.coscheduling.dialects import operator_keys as keys

_MOST_LEVELS: Final = 4
_BY_LABEL: Final = {
    keys.JOB_SET: ("jobset.x-k8s.io/v1alpha2", "JobSet"),
    keys.LWS_NAME: ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
}


def controller_of(manifest: Manifest) -> Key | None:
    metadata = manifest["metadata"]
    for owner in metadata.get("ownerReferences", ()):
        if owner.get("controller"):
            version, kind, name = (owner.get(each, "") for each in ("apiVersion", "kind", "name"))
            return Key(version, kind, metadata.get("namespace", ""), name)
    return None


def workload_of(pod: Manifest) -> Key | None:
    """Returns the workload that a user would name, as far as the pod itself shows it."""
    labels, owner = pod["metadata"].get("labels", {}), controller_of(pod)
    if owner is None:
        return None
    for label, (version, kind) in _BY_LABEL.items():
        if label in labels:
            return Key(version, kind, owner.namespace, labels[label])
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix := f"-{labels.get(HASH)}"):
        return Key("apps/v1", "Deployment", owner.namespace, owner.name.removesuffix(suffix))
    return owner


def owners_of(pod: Manifest, objects: Mapping[Key, Manifest]) -> Iterator[Key]:
    """Yields the pod's workload, its controller, and that controller's owners. Keys may repeat."""
    if workload := workload_of(pod):
        yield workload
    below: Manifest | None = pod
    for _ in range(_MOST_LEVELS):
        if not (below and (owner := controller_of(below))):
            return
        yield owner
        below = objects.get(owner)
