"""Builds the ResourceClaim for a pod's extended resources that DeviceClasses serve."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Final, NamedTuple

import msgspec

from scheduler.plugins.devices.objects import DeviceClass
from scheduler.sdk import RESOURCE_CLAIMS, Pod, Resources, parse_resources

_ANNOTATION: Final = "resource.kubernetes.io/extended-resource-claim"
_LONGEST_PREFIX: Final = 220


class ExtendedClaim(NamedTuple):
    manifest: dict[str, Any]
    mappings: Sequence[Mapping[str, str]]
    """Which request serves which container, for the pod's status."""


@lru_cache(maxsize=4096)
def extended_names(requests: Resources) -> tuple[str, ...]:
    """Returns the resource names that have a domain. Only these can be served by a DeviceClass."""
    return tuple(name for name in requests if "/" in name)


def extended_claim(pod: Pod, classes: Mapping[str, DeviceClass]) -> ExtendedClaim:
    """Builds the claim. Its name is a hash of its requests, so a retry finds the same claim."""
    spec = pod.manifest()["spec"]
    init = spec.get("initContainers") or []
    containers = [*init, *spec["containers"]]
    is_brief = [
        i < len(init) and c.get("restartPolicy") != "Always" for i, c in enumerate(containers)
    ]
    requests: list[dict[str, Any]] = []
    mappings: list[dict[str, str]] = []
    made: list[tuple[int, str, str, int]] = []
    # An init container ends before later containers start, so it can reuse their devices.
    for index in sorted(range(len(containers)), key=is_brief.__getitem__):
        container = containers[index]
        amounts = parse_resources((container.get("resources") or {}).get("requests") or {})
        for position, (resource, wanted) in enumerate(sorted(amounts.items())):
            if resource not in classes:
                continue
            names = []
            for owner, theirs, name, count in made if is_brief[index] else ():
                if wanted > 0 and theirs == resource and (owner > index or is_brief[owner]):
                    names.append(name)
                    wanted -= count
            if wanted > 0:
                names.append(name := f"container-{index}-request-{position}")
                made.append((index, resource, name, wanted))
                exactly = {"deviceClassName": classes[resource].name, "count": wanted}
                requests.append({"name": name, "exactly": exactly})
            mappings += [
                {"containerName": container["name"], "resourceName": resource, "requestName": each}
                for each in names
            ]
    suffix = hashlib.sha256(msgspec.json.encode([pod.uid, requests])).hexdigest()[:8]
    owner_reference = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
    metadata = {
        "name": f"{pod.name[:_LONGEST_PREFIX].rstrip('.')}-extended-resources-{suffix}",
        "namespace": pod.namespace,
        "annotations": {_ANNOTATION: "true"},
        "ownerReferences": [owner_reference | {"controller": True}],
    }
    header = {"apiVersion": RESOURCE_CLAIMS.api_version, "kind": RESOURCE_CLAIMS.name}
    manifest = {**header, "metadata": metadata, "spec": {"devices": {"requests": requests}}}
    return ExtendedClaim(manifest, mappings)
