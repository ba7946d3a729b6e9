"""Builds the bodies of requests to extenders.

Pods and nodes keep the JSON that they were read from, so requests need not encode them again.
"""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Raw
from msgspec.json import encode

from scheduler.sdk import Node, Pod


def with_names(pod: Pod, names: Sequence[str]) -> bytes:
    """Returns a `filter` or `prioritize` request for an extender that is `nodeCacheCapable`."""
    return encode({"Pod": Raw(_manifest(pod)), "Nodes": None, "NodeNames": names})


def with_nodes(pod: Pod, nodes: Iterable[Node]) -> bytes:
    """Returns a `filter` or `prioritize` request for any other extender."""
    items = b",".join([node.json or _manifest(node) for node in nodes])
    before = b'{"Pod":%b,"Nodes":{"metadata":{},"items":[' % _manifest(pod)
    return b"".join([before, items, b']},"NodeNames":null}'])


def preempt(pod: Pod, victims: Mapping[str, object], *, by_uid: bool) -> bytes:
    return encode(
        {
            "Pod": Raw(_manifest(pod)),
            "NodeNameToVictims": None if by_uid else victims,
            "NodeNameToMetaVictims": victims if by_uid else None,
        }
    )


def bind(pod: Pod, node_name: str) -> bytes:
    return encode(
        {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node_name}
    )


def _manifest(obj: Pod | Node) -> bytes:
    """Returns the object's JSON, or only metadata for a stand-in that has none."""
    metadata = {"name": obj.name, "namespace": obj.namespace, "uid": obj.uid, "labels": obj.labels}
    return obj.json or encode({"metadata": metadata})
