"""A first look at a pod or a node, which tells a kubelet's routine report from a change."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from scheduler.model import wire
from scheduler.model.decode import CONDITIONS_READ, NODES, PODS, build_pod, decode_node, decode_pod
from scheduler.model.frozen import Frozen
from scheduler.model.kind import Json, Kind, Object


class Glance(Object, frozen=True, kw_only=True):
    digest: int | None
    """Equal for two versions with only routine between them. None if every version counts."""
    decode: Callable[[], Object]


class _PodOutline(Frozen, frozen=True):
    metadata: wire.Metadata
    spec: msgspec.Raw
    status: wire.PodStatus = wire.PodStatus()


_POD_OUTLINE: Final = msgspec.json.Decoder(_PodOutline)
_POD_SPEC: Final = msgspec.json.Decoder(wire.PodSpec)
_SECTIONS: Final = msgspec.json.Decoder(wire.Sections)
_TEXT: Final = msgspec.json.Decoder(str)
_HEARTBEAT: Final = re.compile(rb'"lastHeartbeatTime":"[^"]*"')
_encode: Final = msgspec.json.Encoder().encode


def glance_at(kind: Kind[Any], data: Json) -> Glance | None:
    """For the API server's JSON. None for other kinds, and for what cannot be read."""
    try:
        return _at_pod(data) if kind is PODS else _at_node(data) if kind is NODES else None
    except (ValueError, msgspec.DecodeError):
        return None


def _at_pod(data: Json) -> Glance:
    pod = _POD_OUTLINE.decode(data)
    meta, status = pod.metadata, pod.status
    digest = None
    if status.start_time:  # until a kubelet has the pod, our own writes depend on its version
        read = tuple([each for each in status.conditions if each.type in CONDITIONS_READ])
        parts = replace(meta, resource_version=""), pod.spec, replace(status, conditions=read)
        digest = hash(_encode(parts))
    return Glance(
        name=meta.name,
        namespace=meta.namespace,
        resource_version=meta.resource_version,
        digest=digest,
        decode=partial(_finish_pod, pod, data),
    )


def _finish_pod(pod: _PodOutline, data: Json) -> Object:
    try:
        return build_pod(wire.Pod(pod.metadata, _POD_SPEC.decode(pod.spec), pod.status), data)
    except (ValueError, msgspec.ValidationError):
        return decode_pod(data)


def _at_node(data: Json) -> Glance:
    """Plugins can read all of a node's manifest, so only the times of heartbeats are left out."""
    node = _SECTIONS.decode(data)
    node.metadata.pop("managedFields", None)
    version = _TEXT.decode(node.metadata.pop("resourceVersion", b""))
    parts = _encode(node.metadata), bytes(node.spec), _HEARTBEAT.sub(b"", bytes(node.status))
    return Glance(
        name=_TEXT.decode(node.metadata.get("name", b"")),
        resource_version=version,
        digest=hash(parts),
        decode=partial(decode_node, data),
    )
