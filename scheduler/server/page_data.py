"""What the web page shows. It has no annotations of pods, since one may hold a whole manifest."""

from itertools import islice
from typing import Any, Final

from scheduler.cache.cache import Cache
from scheduler.engine.scheduler import Scheduler
from scheduler.explain import summary
from scheduler.explain.record import Record
from scheduler.model.formats import format_time
from scheduler.queue.entry import Entry
from scheduler.sdk import HeldPod, Node, Pod
from scheduler.server.pending import why_pending

MOST_WAITING: Final = 50
MOST_ATTEMPTS: Final = 10
_END_OF_TIME: Final = 253_402_300_800
"""The year 10000, which no timestamp can hold."""
_FIRST_RESOURCES: Final = ("cpu", "memory")


def overview(scheduler: Scheduler, find: str) -> dict[str, Any]:
    """Returns the recently bound pods and the waiting pods whose names contain `find`."""
    waiting = [each for each in scheduler.bindings.waiting_pods() if find in str(each.pod)]
    bound = (each for each in reversed(scheduler.recorder.ring) if not each.failure)
    latest = islice((each for each in bound if find in each.pod), MOST_ATTEMPTS)
    return {
        "profiles": list(scheduler.profiles),
        "bound": list(map(_in_brief, latest)),
        "waiting": {
            "count": len(waiting),
            "items": [
                {"pod": str(w.pod), "node": w.pod.node_name, "waitsOn": sorted(w.waiting_for)}
                for w in waiting[:MOST_WAITING]
            ],
        },
    }


def heat_map(cache: Cache, resource: str) -> dict[str, Any]:
    """Returns lists with one entry for each node. An unknown resource falls back to cpu."""
    others = set(cache.table.allocatable.keys()).difference(_FIRST_RESOURCES)
    resources = [*_FIRST_RESOURCES, *sorted(others)]
    shown, nodes = resource if resource in resources else resources[0], cache.nodes
    return {
        "resources": resources,
        "resource": shown,
        "names": cache.table.rows.names,
        "allocatable": nodes.allocatable(shown).tolist(),
        "requested": nodes.requested(shown).tolist(),
        "held": (cache.unheld.nodes.free(shown) - nodes.free(shown)).tolist(),
        "cordoned": nodes.group_by(_is_cordoned).isin([True]).nonzero()[0].tolist(),
    }


def node(cache: Cache, name: str) -> dict[str, Any] | None:
    found = cache.node(name)
    if found is None:
        return None
    unrequested = cache.unheld.free
    return {
        "cordoned": found.unschedulable,
        "labels": dict(found.labels),
        "taints": [{"key": t.key, "value": t.value, "effect": t.effect} for t in found.taints],
        "resources": [
            {
                "name": key,
                "allocatable": amount,
                "requested": amount - unrequested(name, key),
                "held": unrequested(name, key) - cache.free(name, key),
            }
            for key, amount in sorted(found.allocatable.items())
            if amount
        ],
        "pods": [
            {"pod": str(each), "requests": dict(each.requests)}
            for each in sorted(cache.pods_on(name), key=str)
            if not each.stand_in_of
        ],
        "holds": list(map(held_pod, cache.holds_on(name))),
    }


def held_pod(held: HeldPod) -> dict[str, Any]:
    until = held.hold.until
    return {
        "owner": held.hold.owner,
        "pod": str(held.pod),
        "requests": dict(held.pod.requests),
        "until": format_time(until) if until < _END_OF_TIME else None,
    }


def pod(scheduler: Scheduler, name: str, node_name: str) -> dict[str, Any] | None:
    """Returns a pod's details. `node_name` locates a bound pod, as the cache is keyed by UID."""
    records = scheduler.recorder.ring.of(name)[-MOST_ATTEMPTS:]
    entry = next((each for each in scheduler.queue if str(each.pod) == name), None)
    if entry:
        found: Pod | None = scheduler.cache.pod(entry.pod.uid) or entry.pod
        if not entry.attempts:
            records = []  # they are of an earlier pod of this name
    else:
        node_names = [node_name, *(each.node_name for each in records if each.node_name)]
        placed = (each for each_node in node_names for each in scheduler.cache.pods_on(each_node))
        found = next((each for each in placed if str(each) == name), None)
    if not (found or records):
        return None
    return {
        "pod": _facts(found) if found else None,
        "queued": _queued(scheduler, entry, records) if entry else None,
        "latest": summary.as_json(records[-1]) if records else None,
        "earlier": list(map(_in_brief, reversed(records[:-1]))),
    }


def _facts(pod: Pod) -> dict[str, Any]:
    return {
        "node": pod.node_name,
        "profile": pod.scheduler_name,
        "priority": pod.priority,
        "requests": dict(pod.requests),
        "labels": dict(pod.labels),
    }


def _queued(scheduler: Scheduler, entry: Entry, records: list[Record]) -> dict[str, Any]:
    waiting = scheduler.bindings.waiting_pod(entry.pod.uid)
    return {
        "state": entry.state,
        "attempts": entry.attempts,
        "why": why_pending(entry, records[-1].failure if records else None),
        "nominatedNode": scheduler.queue.nominations.node_of(entry.pod),
        "waitsOn": sorted(waiting.waiting_for) if waiting else [],
    }


def _in_brief(record: Record) -> dict[str, Any]:
    return {
        "pod": record.pod,
        "time": format_time(record.at),
        "node": record.node_name,
        "failure": record.failure,
    }


def _is_cordoned(node: Node) -> bool:
    return node.unschedulable
