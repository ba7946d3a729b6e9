"""Watches finished pods, which the scheduler's cache omits, and keeps what gangs need of them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Final

import msgspec

from scheduler.plugins.coscheduling.dialects import dialect_of
from scheduler.plugins.coscheduling.dialects.dialect import Dialect
from scheduler.plugins.coscheduling.objects import RUN, controller_of, gang_id
from scheduler.sdk import PODS, Frozen, Kind, Object, Owner, Pod


class FinishedPod(Object, frozen=True, kw_only=True):
    """A Succeeded or Failed pod. To save memory, a pod outside gangs keeps only its identity."""

    gang: str = ""
    run: str = ""
    role: str = ""
    controller: str = ""
    dialect: Dialect[Any] | None = None
    succeeded: bool = False
    lost: Pod | None = None
    """The whole pod, if it failed on a node. Repairs are restored from it after a restart."""
    ended_at: float = 0


class _Metadata(Object, frozen=True, kw_only=True):
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    deletion_timestamp: str | None = None


class _SchedulingGroup(Frozen, frozen=True):
    pod_group_name: str = ""


class _Spec(Frozen, frozen=True):
    node_name: str = ""
    scheduling_group: _SchedulingGroup | None = None


class _Termination(Frozen, frozen=True):
    finished_at: datetime | None = None


class _State(Frozen, frozen=True):
    terminated: _Termination = _Termination()


class _Container(Frozen, frozen=True):
    state: _State = _State()


class _Condition(Frozen, frozen=True):
    last_transition_time: datetime | None = None


class _History(Frozen, frozen=True):
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[_Container, ...] = ()


class _FailedManifest(Frozen, frozen=True):
    status: _History = _History()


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
    is_lost = manifest.status.phase == "Failed" and manifest.spec.node_name
    return msgspec.structs.replace(
        bare,
        gang=gang_id(meta.namespace, dialect, name),
        run=meta.annotations.get(RUN, ""),
        role=dialect.role(pod),
        controller=controller_of(pod.owners),
        dialect=dialect,
        succeeded=manifest.status.phase == "Succeeded",
        lost=PODS.decode(data) if is_lost else None,
        ended_at=_last_change(data) if is_lost else 0,
    )


def _last_change(data: bytes | msgspec.Raw) -> float:
    status = msgspec.json.decode(data, type=_FailedManifest).status
    times = [each.last_transition_time for each in status.conditions]
    times += (each.state.terminated.finished_at for each in status.container_statuses)
    return max((each.timestamp() for each in times if each), default=0)


FINISHED_PODS: Final = Kind(
    "v1",
    "Pod",
    "pods",
    _decode_finished,
    field_selector="status.phase!=Pending,status.phase!=Running,status.phase!=Unknown",
)
