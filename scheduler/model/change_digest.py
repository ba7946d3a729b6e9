"""Detects a kubelet's routine status updates by a hash, so that they need no full decode."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from scheduler.model import api_types
from scheduler.model.decode import CONDITIONS_READ, NODES, PODS, build_pod, decode_node, decode_pod
from scheduler.model.frozen import Frozen
from scheduler.model.kind import Json, Kind, Object
from scheduler.model.node import Node


class ChangeDigest(Object, frozen=True, kw_only=True):
    digest: int | None
    """Equal for versions that differ only by routine updates. None if every version counts."""
    decode: Callable[[], Object]


class _PodOutline(Frozen, frozen=True):
    metadata: api_types.Metadata
    spec: msgspec.Raw
    status: api_types.PodStatus = api_types.PodStatus()


_POD_OUTLINE: Final = msgspec.json.Decoder(_PodOutline)
_POD_SPEC: Final = msgspec.json.Decoder(api_types.PodSpec)
_SECTIONS: Final = msgspec.json.Decoder(api_types.Sections)
_TEXT: Final = msgspec.json.Decoder(str)
_HEARTBEAT: Final = re.compile(rb'"lastHeartbeatTime":"[^"]*"')
_encode: Final = msgspec.json.Encoder().encode


def digest_of(kind: Kind[Any], data: Json) -> ChangeDigest | None:
    """Returns the digest of a pod or a node. None for other kinds, and for unreadable JSON."""
    try:
        return _of_pod(data) if kind is PODS else _of_node(data) if kind is NODES else None
    except (ValueError, msgspec.DecodeError):
        return None


def _of_pod(data: Json) -> ChangeDigest:
    pod = _POD_OUTLINE.decode(data)
    meta, status = pod.metadata, pod.status
    digest = None
    # Until a kubelet starts the pod, Berth's own writes need its latest version.
    if status.start_time:
        read = tuple([each for each in status.conditions if each.type in CONDITIONS_READ])
        parts = replace(meta, resource_version=""), pod.spec, replace(status, conditions=read)
        digest = hash(_encode(parts))
    return ChangeDigest(
        name=meta.name,
        namespace=meta.namespace,
        resource_version=meta.resource_version,
        digest=digest,
        decode=partial(_finish_pod, pod, data),
    )


def _finish_pod(pod: _PodOutline, data: Json) -> Object:
    try:
        return build_pod(api_types.Pod(pod.metadata, _POD_SPEC.decode(pod.spec), pod.status), data)
    except (ValueError, msgspec.ValidationError):
        return decode_pod(data)


def _of_node(data: Json) -> ChangeDigest:
    node = _SECTIONS.decode(data)
    return ChangeDigest(
        name=_TEXT.decode(node.metadata.get("name", b"")),
        resource_version=_TEXT.decode(node.metadata.get("resourceVersion", b"")),
        digest=hash(_without_heartbeat(node)),
        decode=partial(decode_node, data),
    )


def is_heartbeat(old: Node, new: Node) -> bool:
    """Whether two versions of a node differ in nothing but the times of their heartbeats."""
    if old.replace(resource_version=new.resource_version, json=new.json) != new:
        return False
    try:
        return old.json == new.json or (
            _without_heartbeat(_SECTIONS.decode(old.json))
            == _without_heartbeat(_SECTIONS.decode(new.json))
        )
    except msgspec.DecodeError:
        return False


def _without_heartbeat(node: api_types.Sections) -> tuple[bytes, ...]:
    """Returns the node without the fields that a heartbeat changes."""
    node.metadata.pop("managedFields", None)
    node.metadata.pop("resourceVersion", None)
    return _encode(node.metadata), bytes(node.spec), _HEARTBEAT.sub(b"", bytes(node.status))
