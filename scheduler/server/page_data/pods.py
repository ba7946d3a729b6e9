"""Builds the details of one pod or stand-in."""

from typing import Final

from scheduler.engine.scheduler import Scheduler
from scheduler.explain import summary
from scheduler.explain.record import Record
from scheduler.model.formats import format_time
from scheduler.queue.entry import Entry
from scheduler.sdk import Pod
from scheduler.server.page_data import Json
from scheduler.server.page_data.pending import why_pending
from scheduler.server.page_data.plugins import RESERVATIONS, Plugins
from scheduler.server.page_data.references import reference
from scheduler.server.page_data.search import pod_named

MOST_ATTEMPTS: Final = 10


async def pod(scheduler: Scheduler, plugins: Plugins, name: str, uid: str) -> Json | None:
    """Returns the pod's details. Without a UID, the latest pod of this name is used."""
    namesake = None if _known(scheduler, uid) else await pod_named(scheduler, name)
    if not uid:
        latest = [namesake] if namesake else scheduler.recorder.ring.of(name)
        uid = latest[-1].uid if latest else ""
    found, records = _known(scheduler, uid), scheduler.recorder.ring.of_uid(uid)
    if not (uid and (found or records or namesake)):
        return None
    entry = scheduler.queue.get(uid)
    return {
        "uid": uid,
        "kind": reference(found or records[-1])["kind"] if found or records else "Pod",
        "queued": _queued(scheduler, entry, records) if entry else None,
        "successor": reference(namesake) if namesake and not found else None,
        **_attempts(records),
        "pod": await _facts(scheduler, plugins, found) if found else None,
    }


async def reservation(scheduler: Scheduler, plugins: Plugins, name: str) -> Json | None:
    """Returns a Reservation, with the attempts to place its stand-in."""
    found = await plugins.reservation(name)
    if found is None or "error" in found:
        return found
    records = scheduler.recorder.ring.of_uid(f"{RESERVATIONS}/{found['uid']}")
    return found | _attempts(records)


def in_brief(record: Record) -> Json:
    return {
        **reference(record),
        "time": format_time(record.at),
        "node": record.node_name,
        "failure": record.failure,
    }


def _known(scheduler: Scheduler, uid: str) -> Pod | None:
    entry = scheduler.queue.get(uid)
    return scheduler.cache.pod(uid) or (entry.pod if entry else None)


def _attempts(records: list[Record]) -> Json:
    return {
        "latest": summary.as_json(records[-1]) if records else None,
        "earlier": list(map(in_brief, reversed(records[-MOST_ATTEMPTS:-1]))),
    }


async def _facts(scheduler: Scheduler, plugins: Plugins, pod: Pod) -> Json:
    return {
        "node": pod.node_name,
        "profile": pod.scheduler_name,
        "isOurs": pod.scheduler_name in scheduler.profiles,
        "terminating": pod.terminating,
        "priority": pod.priority,
        "requests": dict(pod.requests),
        "labels": dict(pod.labels),
        "claims": await plugins.claims_of(pod),
        **await plugins.links_of(pod),
    }


def _queued(scheduler: Scheduler, entry: Entry, records: list[Record]) -> Json:
    waiting = scheduler.bindings.waiting_pod(entry.pod.uid)
    return {
        "state": entry.state,
        "attempts": entry.attempts,
        "why": why_pending(scheduler, entry, records[-1].failure if records else None),
        "nominatedNode": scheduler.queue.nominations.node_of(entry.pod),
        "waitsOn": sorted(waiting.waiting_for) if waiting else [],
    }
