"""The API objects that describe gangs: PodGroups, pods' labels, and finished pods."""

from collections.abc import Mapping
from typing import Annotated, Any, Final

import msgspec

from scheduler.sdk import Frozen, Kind, Object, Owner, Pod, Quantity, decoder_for

RUN: Final = "scheduler.berth/gang-run"
"""Set with each member's Binding, to tell its gang from an earlier gang of the same name."""


class PodGroupSpec(Frozen, frozen=True):
    min_member: int = 0
    min_resources: Mapping[str, Quantity] = {}
    schedule_timeout_seconds: Annotated[int, msgspec.Meta(lt=2**31)] = 0


class PodGroup(Object, frozen=True, kw_only=True):
    annotations: Mapping[str, str] = {}
    spec: PodGroupSpec = PodGroupSpec()
    status: Mapping[str, Any] = {}


PLUGINS_GROUPS: Final = Kind(
    "scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups", decoder_for(PodGroup), optional=True
)
KOORDINATOR_GROUPS: Final = Kind(
    "scheduling.sigs.k8s.io/v1alpha1", "PodGroup", "podgroups", decoder_for(PodGroup), optional=True
)
_PLUGINS_LABEL: Final = "scheduling.x-k8s.io/pod-group"
_KOORDINATOR_LABEL: Final = "pod-group.scheduling.sigs.k8s.io"


class _Metadata(Frozen, frozen=True):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    deletion_timestamp: str | None = None


def gang_of(pod: Pod | _Metadata) -> str:
    """The gang's id, `namespace/name`. It is empty for a pod outside gangs."""
    labels = pod.labels
    name = (
        labels.get(_PLUGINS_LABEL)
        or labels.get(_KOORDINATOR_LABEL)
        or labels.get("pod-group.scheduling.sigs.k8s.io/name")
        or pod.annotations.get("gang.scheduling.koordinator.sh/name")
    )
    return f"{pod.namespace}/{name}" if name else ""


def kind_named_by(labels: Mapping[str, str]) -> Kind[PodGroup] | None:
    """The kind of PodGroup that a pod's labels name, or None if they name no PodGroup."""
    if labels.get(_PLUGINS_LABEL):
        return PLUGINS_GROUPS
    return KOORDINATOR_GROUPS if labels.get(_KOORDINATOR_LABEL) else None


def controller_of(owners: tuple[Owner, ...]) -> str:
    return next((owner.uid for owner in owners if owner.controller), "")


class FinishedPod(Object, frozen=True, kw_only=True):
    """A Succeeded or Failed pod. To save memory, a pod outside gangs keeps only its identity."""

    gang: str = ""
    run: str = ""
    controller: str = ""
    kind: Kind[PodGroup] | None = None
    succeeded: bool = False


class _Status(Frozen, frozen=True):
    phase: str = ""


class _Manifest(Frozen, frozen=True):
    metadata: _Metadata
    status: _Status = _Status()


_DECODER: Final = msgspec.json.Decoder(_Manifest)


def _decode_finished(data: bytes | msgspec.Raw) -> FinishedPod:
    pod = _DECODER.decode(data)
    meta = pod.metadata
    bare = FinishedPod(
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid,
        resource_version=meta.resource_version,
    )
    if meta.deletion_timestamp or not (gang := gang_of(meta)):
        return bare
    return msgspec.structs.replace(
        bare,
        gang=gang,
        run=meta.annotations.get(RUN, ""),
        controller=controller_of(meta.owner_references),
        kind=kind_named_by(meta.labels),
        succeeded=pod.status.phase == "Succeeded",
    )


FINISHED_PODS: Final = Kind(
    "v1",
    "Pod",
    "pods",
    _decode_finished,
    field_selector="status.phase!=Pending,status.phase!=Running,status.phase!=Unknown",
)
