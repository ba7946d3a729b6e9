"""Classifies an update to a pod or a node as a `Change`. Heartbeats are no change."""

from collections.abc import Callable, Mapping
from itertools import chain
from operator import attrgetter
from typing import Any, Final

import msgspec

from scheduler.explain import keys
from scheduler.model.change_digest import is_heartbeat
from scheduler.sdk import Change, Node, Pod

_NOTHING: Final = Change(0)
_NODE_FIELDS: Final = {
    Change.LABELS: ("labels",),
    Change.ANNOTATIONS: ("annotations",),
    Change.TAINTS: ("taints", "unschedulable"),
    Change.RESOURCES: ("allocatable",),
    Change.CONDITIONS: ("conditions",),
    Change.OTHER: ("images", "addresses", "problem"),
}
_POD_FIELDS: Final = {
    Change.LABELS: ("labels",),
    Change.ANNOTATIONS: ("annotations",),
    Change.RESOURCES: ("requests",),
    Change.TOLERATIONS: ("tolerations",),
    Change.OTHER: (
        *("scheduling_gates", "node_selector", "affinity"),
        *("owners", "terminating", "problem", "images", "claim_refs"),
    ),
}


class _Metadata(msgspec.Struct, rename="camel"):
    finalizers: Any = None
    owner_references: Any = None
    deletion_timestamp: Any = None


class _NodeManifest(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


class _PodManifest(msgspec.Struct):
    """A pod's manifest without its status, which the scheduler writes after each failure."""

    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: msgspec.Raw = msgspec.Raw(b"{}")


_NOT_OTHER: Final = {"status": None, "lastHeartbeatTime": None}
"""The fields of a node's condition that do not count as `Change.OTHER`."""
_decode_node: Final = msgspec.json.Decoder(_NodeManifest).decode
_decode_pod: Final = msgspec.json.Decoder(_PodManifest).decode
_decode_spec: Final = msgspec.json.Decoder(dict[str, Any]).decode


def _readers(fields: Mapping[Change, tuple[str, ...]]) -> dict[Change, Callable[[Any], object]]:
    """Returns a getter for each change. Berth's own annotations are omitted, to wake no pod."""
    readers = {change: attrgetter(*names) for change, names in fields.items()}
    return {**readers, Change.ANNOTATIONS: lambda obj: keys.without_results(obj.annotations)}


_OF_NODES: Final = _readers(_NODE_FIELDS)
_OF_PODS: Final = _readers(_POD_FIELDS)
_all_of_a_pod: Final = attrgetter(*chain(*_POD_FIELDS.values()))


def change_between(old: Node | Pod, new: Node | Pod) -> Change:
    """Returns what changed. Fields that the model lacks count too, as plugins can read them."""
    if isinstance(old, Node) and isinstance(new, Node):
        if is_heartbeat(old, new):
            return _NOTHING
        return _compare(_OF_NODES, old, new) | _other(_rest_of_node_differs, old, new)
    is_same = _all_of_a_pod(old) == _all_of_a_pod(new)  # the common case, after a bind
    change = _NOTHING if is_same else _compare(_OF_PODS, old, new)
    return change | _other(_rest_of_pod_differs, old, new) if new.json else change


def _other(differs: Callable[[bytes, bytes], bool], old: Node | Pod, new: Node | Pod) -> Change:
    try:
        return Change.OTHER if old.json and new.json and differs(old.json, new.json) else _NOTHING
    except (msgspec.DecodeError, RecursionError):
        return _NOTHING  # a manifest that cannot be read is compared by its `problem`


def _compare(readers: Mapping[Change, Callable[[Any], object]], old: object, new: object) -> Change:
    return Change(sum(change for change, read in readers.items() if read(old) != read(new)))


def _rest_of_node_differs(old: bytes, new: bytes) -> bool:
    """Whether the manifests differ in a field that has no `Change` of its own."""
    nodes = _decode_node(old), _decode_node(new)
    for node in nodes:
        node.spec.pop("taints", None)
        node.spec.pop("unschedulable", None)
        node.status.pop("allocatable", None)
        conditions = msgspec.convert(node.status.get("conditions") or (), list[dict[str, Any]])
        node.status["conditions"] = [each | _NOT_OTHER for each in conditions]
    return nodes[0] != nodes[1]


def _rest_of_pod_differs(old: bytes, new: bytes) -> bool:
    """Whether a pending pod's metadata or spec changed, ignoring tolerations."""
    one, other = _decode_pod(old), _decode_pod(new)
    if one.metadata != other.metadata or one.spec == other.spec:
        return one.metadata != other.metadata
    ignored = {"tolerations": None}
    return _decode_spec(one.spec) | ignored != _decode_spec(other.spec) | ignored
