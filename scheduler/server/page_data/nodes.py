"""Builds the heat map and a node's details. A stand-in's requests count as held capacity."""

from typing import Final

from scheduler.cache.cache import Cache
from scheduler.cache.placed_pods import STAND_INS
from scheduler.model.formats import format_time
from scheduler.sdk import POD_SLOTS, HeldPod, Node
from scheduler.server.page_data import Json
from scheduler.server.page_data.references import reference

_END_OF_TIME: Final = 253_402_300_800
"""The year 10000, which no timestamp can hold."""
_FIRST_RESOURCES: Final = ("cpu", "memory")
_DEVICES: Final = " devices"
"""The suffix that marks a driver among the resources, whose names never have a space."""


def heat_map(cache: Cache, resource: str, devices: Json | None) -> Json:
    """Returns lists with one entry for each node. An unknown resource falls back to cpu."""
    devices = devices or {}
    drivers = {each["driver"] + _DEVICES for each in devices.get("items", ())}
    others = drivers.union(cache.table.allocatable.keys()).difference(_FIRST_RESOURCES)
    resources = [*_FIRST_RESOURCES, *sorted(others)]
    shown, names = resource if resource in resources else resources[0], cache.table.rows.names
    is_served = shown in devices.get("extendedResources", ())
    return {
        "resources": resources,
        "resource": shown,
        "names": names,
        **(
            _of_driver(cache, shown.removesuffix(_DEVICES), devices["items"])
            if shown in drivers
            else _of_resource(cache, shown, is_served=is_served)
        ),
        "holding": _holding(cache),
        "cordoned": cache.nodes.group_by(_is_cordoned).isin([True]).nonzero()[0].tolist(),
        "note": devices.get("error")
        or (f"Nodes that serve {shown} by devices are under their driver." if is_served else ""),
    }


def _of_resource(cache: Cache, resource: str, *, is_served: bool) -> Json:
    nodes = cache.unheld.nodes
    allocatable = nodes.allocatable(resource)
    requested = nodes.requested(resource) - nodes.tally(STAND_INS, resource)
    held = allocatable - requested - cache.nodes.free(resource)
    return {
        "allocatable": allocatable.tolist(),
        "requested": (requested * (allocatable > 0) if is_served else requested).tolist(),
        "held": held.tolist(),
    }


def _of_driver(cache: Cache, driver: str, totals: list[Json]) -> Json:
    by_node = {each["node"]: each for each in totals if each["driver"] == driver}
    found = list(map(by_node.get, cache.table.rows.names))
    return {
        "allocatable": [each["devices"] if each else 0 for each in found],
        "requested": [each["used"] if each else 0 for each in found],
        "held": [0] * len(found),
    }


def _holding(cache: Cache) -> list[int]:
    """Returns the rows of the nodes on which any room is held."""
    nodes = cache.unheld.nodes
    holding = nodes.free(POD_SLOTS) > cache.nodes.free(POD_SLOTS)
    for resource in cache.keys(STAND_INS):
        holding |= nodes.tally(STAND_INS, resource) > 0
    rows: list[int] = holding.nonzero()[0].tolist()
    return rows


def node(cache: Cache, name: str) -> Json | None:
    found = cache.node(name)
    if found is None:
        return None
    pods = sorted((each for each in cache.pods_on(name) if not each.stand_in_of), key=str)
    resources = []
    for key, amount in sorted(found.allocatable.items()):
        kept = cache.placed_pods.counts(STAND_INS).at(key, name)
        requested = amount - cache.unheld.free(name, key) - kept
        held = amount - requested - cache.free(name, key)
        if amount:
            resources.append(
                {"name": key, "allocatable": amount, "requested": requested, "held": held}
            )
    return {
        "cordoned": found.unschedulable,
        "labels": dict(found.labels),
        "taints": [{"key": t.key, "value": t.value, "effect": t.effect} for t in found.taints],
        "resources": resources,
        "pods": [{**reference(each), "requests": dict(each.requests)} for each in pods],
        "holds": list(map(held_pod, cache.holds_on(name))),
    }


def held_pod(held: HeldPod) -> Json:
    until = held.hold.until
    return {
        "owner": held.hold.owner,
        **reference(held.pod),
        "requests": dict(held.pod.requests),
        "until": format_time(until) if until < _END_OF_TIME else None,
    }


def _is_cordoned(node: Node) -> bool:
    return node.unschedulable
