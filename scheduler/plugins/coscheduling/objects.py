"""Which gang a pod is in, and what is kept of finished pods."""

from collections.abc import Mapping
from typing import Any, Final

import msgspec

from scheduler.plugins.coscheduling.dialects import dialect_of
from scheduler.plugins.coscheduling.dialects.dialect import Dialect
from scheduler.sdk import Frozen, Kind, Object, Owner, Pod

RUN: Final = "scheduler.berth/gang-run"
"""Set with each member's Binding, to tell its gang from an earlier gang of the same name."""


def gang_of(pod: Pod) -> str:
    """The gang's id, such as `ml/train` or `ml/volcano:train`. Empty for a pod outside gangs."""
    found = dialect_of(pod)
    return gang_id(pod.namespace, *found) if found else ""


def gang_id(namespace: str, dialect: Dialect[Any], name: str) -> str:
    return f"{namespace}/{dialect.prefix}{name}"


def is_marked_alike(one: Pod, other: Pod) -> bool:
    """Whether two versions of a pod say the same of their gang. Its spec cannot change that."""
    return (one.labels, one.annotations, one.owners) == (
        other.labels,
        other.annotations,
        other.owners,
    )


def controller_of(owners: tuple[Owner, ...]) -> str:
    return next((owner.uid for owner in owners if owner.controller), "")


class FinishedPod(Object, frozen=True, kw_only=True):
    """A Succeeded or Failed pod. To save memory, a pod outside gangs keeps only its identity."""

    gang: str = ""
    run: str = ""
    role: str = ""
    controller: str = ""
    dialect: Dialect[Any] | None = None
    succeeded: bool = False


class _Metadata(Object, frozen=True, kw_only=True):
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    deletion_timestamp: str | None = None


class _SchedulingGroup(Frozen, frozen=True):
    pod_group_name: str = ""


class _Spec(Frozen, frozen=True):
    scheduling_group: _SchedulingGroup | None = None


class _Status(Frozen, frozen=True):
    phase: str = ""


class _Manifest(Frozen, frozen=True):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


_DECODER: Final = msgspec.json.Decoder(_Manifest)


def _decode_finished(data: bytes | msgspec.Raw) -> FinishedPod:
    manifest = _DECODER.decode(data)
    meta, group = manifest.metadata, manifest.spec.scheduling_group
    bare = FinishedPod(
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid,
        resource_version=meta.resource_version,
    )
    pod = Pod(
        name=meta.name,
        labels=meta.labels,
        annotations=meta.annotations,
        owners=meta.owner_references,
        scheduling_group=group.pod_group_name if group else "",
    )
    if meta.deletion_timestamp or not (found := dialect_of(pod)):
        return bare
    dialect, name = found
    return msgspec.structs.replace(
        bare,
        gang=gang_id(meta.namespace, dialect, name),
        run=meta.annotations.get(RUN, ""),
        role=dialect.role(pod),
        controller=controller_of(pod.owners),
        dialect=dialect,
        succeeded=manifest.status.phase == "Succeeded",
    )


FINISHED_PODS: Final = Kind(
    "v1",
    "Pod",
    "pods",
    _decode_finished,
    field_selector="status.phase!=Pending,status.phase!=Running,status.phase!=Unknown",
)
