"""Counts the devices that exist and are in use, and simulates drivers that never fail."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Final

from scheduler.offline.admission.resource_claims import CLAIM, claims_of, devices_in
from scheduler.offline.store import Key, Manifest, Store

SLICE: Final = ("resource.k8s.io/v1", "ResourceSlice")

DeviceId = tuple[str, str, str]
"""The driver, the pool and the device."""


def published(objects: Mapping[Key, Manifest]) -> set[DeviceId]:
    """Returns the devices of each pool's newest generation, except those on cordoned nodes."""
    pools = defaultdict[tuple[str, str], dict[int, list[str]]](dict)
    for spec in (each["spec"] for key, each in objects.items() if key[:2] == SLICE):
        generations = pools[spec["driver"], spec["pool"]["name"]]
        generations.setdefault(spec["pool"].get("generation", 0), []).extend(
            device["name"]
            for device in spec.get("devices", ())
            if _is_open(objects, device.get("nodeName") or spec.get("nodeName"))
        )
    return {(*pool, name) for pool, each in pools.items() for name in each[max(each)]}


def in_use(objects: Mapping[Key, Manifest], among: set[DeviceId]) -> Counter[str]:
    """Counts, by driver, the devices that are allocated to a claim in whole or in part."""
    claims = (each for key, each in objects.items() if key[:2] == CLAIM) if among else ()
    used = {
        _id(each) for claim in claims for each in devices_in(claim) if not each.get("adminAccess")
    }
    return Counter(driver for driver, _, _ in used & among)


def of_pod(pod: Manifest, objects: Mapping[Key, Manifest]) -> list[str]:
    claims = filter(None, map(objects.get, dict.fromkeys(claims_of(pod))))
    return ["/".join(_id(each)) for claim in claims for each in devices_in(claim)]


def attach(written: Manifest, store: Store) -> None:
    """Meets the binding conditions of a claim's devices, as their drivers would."""
    key = Key.of(written)
    waiting = (
        [e for e in devices_in(written) if e.get("bindingConditions")] if key[:2] == CLAIM else []
    )
    if waiting and not written["status"].get("devices"):
        statuses = [
            {name: each[name] for name in ("driver", "pool", "device")}
            | {
                "conditions": [
                    {"type": name, "status": "True"} for name in each["bindingConditions"]
                ]
            }
            for each in waiting
        ]
        store.patch(key, {"status": {"devices": statuses}})


def _id(result: Manifest) -> DeviceId:
    return result["driver"], result["pool"], result["device"]


def _is_open(objects: Mapping[Key, Manifest], node_name: str | None) -> bool:
    if not node_name:
        return True
    node = objects.get(Key("v1", "Node", "", node_name))
    return node is not None and not node.get("spec", {}).get("unschedulable")
