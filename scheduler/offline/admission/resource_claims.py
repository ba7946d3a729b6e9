"""Imitates the ResourceClaim controller, which creates claims from templates and releases them."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Final

from scheduler.model.resource_claim import RESOURCE_CLAIMS
from scheduler.offline.admission.objects import POD, is_active, owned_by, uid_for
from scheduler.offline.kinds import CLAIM_TEMPLATES
from scheduler.offline.omissions import Omission
from scheduler.offline.store import Key, Manifest, merged

CLAIM: Final = (RESOURCE_CLAIMS.api_version, RESOURCE_CLAIMS.name)
_TEMPLATE: Final = (CLAIM_TEMPLATES.api_version, CLAIM_TEMPLATES.name)


def create_from_templates(objects: dict[Key, Manifest]) -> list[Omission]:
    """Creates each pod's missing claims. Returns the templates and allocations that are absent."""
    pods = [
        each
        for key, each in objects.items()
        if key[:2] == POD and "resourceClaims" in each["spec"] and is_active(each)
    ]
    absent = {key: None for pod in pods for key in _create_for(pod, objects)}
    omissions = [
        Omission("object", key.title, f"{key.title} is not in the files, so its pods get no claim.")
        for key in absent
    ]
    bound = (Key.of(pod) for pod in pods if pod["spec"].get("nodeName"))
    if unknown := [key for key in bound if not _is_allocated(objects[key], objects)]:
        reason = (
            f"The files have no allocation for the claims of {len(unknown):,} pod(s) with a node, "
            f"such as {unknown[0].title}, so their devices count as free."
        )
        omissions.append(Omission("data", "ResourceClaim", reason))
    return omissions


def claims_of(pod: Manifest) -> Iterator[Key]:
    status = pod.get("status", {})
    extended = status.get("extendedResourceClaimStatus", {})
    generated = status.get("resourceClaimStatuses", ())
    for each in (*pod["spec"].get("resourceClaims", ()), *generated, extended):
        if name := each.get("resourceClaimName"):
            yield Key(*CLAIM, pod["metadata"]["namespace"], name)


def devices_in(claim: Manifest) -> list[Manifest]:
    allocation = claim.get("status", {}).get("allocation", {})
    return list(allocation.get("devices", {}).get("results", ()))


def released_by(pod: Manifest, objects: Mapping[Key, Manifest]) -> Iterator[Manifest]:
    """Yields the pod's claims as they are after its deletion. A claim's last pod deallocates it."""
    for claim in filter(None, map(objects.get, claims_of(pod))):
        consumers = claim.get("status", {}).get("reservedFor", [])
        others = [each for each in consumers if each["name"] != pod["metadata"]["name"]]
        if others != consumers:
            yield merged(claim, {"status": {"reservedFor": others} if others else None})


def release(pod: Manifest, objects: dict[Key, Manifest]) -> None:
    for claim in released_by(pod, objects):
        objects[Key.of(claim)] = claim


def _create_for(pod: Manifest, objects: dict[Key, Manifest]) -> list[Key]:
    """Creates the pod's missing claims, and returns the templates that do not exist."""
    key, absent = Key.of(pod), []
    statuses = list(pod.get("status", {}).get("resourceClaimStatuses", ()))
    made = {each.get("name") for each in statuses}
    for wanted in pod["spec"]["resourceClaims"]:
        name, template_name = wanted.get("name", ""), wanted.get("resourceClaimTemplateName")
        if not template_name or name in made:
            continue
        template_key = Key(*_TEMPLATE, key.namespace, str(template_name))
        if template := objects.get(template_key):
            claim = _from_template(template["spec"], pod, name)
            objects[Key.of(claim)] = claim
            statuses.append({"name": name, "resourceClaimName": claim["metadata"]["name"]})
        else:
            absent.append(template_key)
    if statuses:
        objects[key] = merged(pod, {"status": {"resourceClaimStatuses": statuses}})
    return absent


def _from_template(template: Manifest, pod: Manifest, name: str) -> Manifest:
    key, given = Key.of(pod), template.get("metadata", {})
    metadata = {
        "name": f"{key.name}-{name}-{zlib.crc32(pod['metadata']['uid'].encode()):08x}",
        "namespace": key.namespace,
        "labels": given.get("labels", {}),
        "annotations": given.get("annotations", {}),
        "ownerReferences": owned_by(pod),
    }
    claim = {"apiVersion": CLAIM[0], "kind": CLAIM[1], "metadata": metadata}
    metadata["uid"] = uid_for(claim)
    return {**claim, "spec": template.get("spec", {})}


def _is_allocated(pod: Manifest, objects: Mapping[Key, Manifest]) -> bool:
    return all("allocation" in objects.get(key, {}).get("status", {}) for key in claims_of(pod))
