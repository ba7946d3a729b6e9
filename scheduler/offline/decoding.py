"""Decodes manifests into the engine's objects, and only once for all replicas of a workload."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from scheduler.model.decode import PODS
from scheduler.model.kind import Kind, Object

_encode = msgspec.json.Encoder().encode
_decode_template = lru_cache(maxsize=1024)(PODS.decode)


def decoded(kind: Kind[Any], manifest: Mapping[str, Any]) -> Object:
    """Returns the same as `kind.decode` on the manifest's JSON."""
    if kind is PODS and (pod := _replica(manifest)):
        return pod
    obj: Object = kind.decode(_encode(manifest))
    return obj


def _replica(manifest: Mapping[str, Any]) -> Object | None:
    """Builds the pod from a cached pod that differs only in its name, UID, version and node.

    Returns None for a pod that is unreadable, or has started and so has a unique status.
    """
    metadata, spec, status = manifest["metadata"], manifest.get("spec"), manifest.get("status")
    if not spec or "managedFields" in metadata or (status and "startTime" in status):
        return None
    node_name = spec.get("nodeName", "")
    template = {**manifest, "metadata": {**metadata, "name": "", "uid": "", "resourceVersion": ""}}
    if node_name:
        template["spec"] = {**spec, "nodeName": "any"}
    model = _decode_template(_encode(template))
    if model.problem or not isinstance(node_name, str):
        return None
    sections = {"metadata": metadata, "spec": spec, "status": manifest.get("status", {})}
    return msgspec.structs.replace(
        model,
        name=metadata["name"],
        uid=metadata["uid"],
        resource_version=metadata["resourceVersion"],
        node_name=node_name,
        json=b"" if node_name else _encode(sections),
    )
