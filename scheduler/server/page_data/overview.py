"""Builds the lists of pods: search results, pending, waiting on Permit, and recently bound."""

from itertools import islice
from typing import Final

from scheduler.engine.framework.waiting_pods import Waiting
from scheduler.engine.scheduler import Scheduler
from scheduler.server.page_data import Json
from scheduler.server.page_data.pending import pending_groups
from scheduler.server.page_data.pods import MOST_ATTEMPTS, in_brief
from scheduler.server.page_data.references import reference
from scheduler.server.page_data.search import pods_matching

MOST_WAITING: Final = 50


async def overview(scheduler: Scheduler, find: str) -> Json:
    """Every list has only the pods whose names contain `find`."""
    waiting = [each for each in scheduler.bindings.waiting_pods() if find in str(each.pod)]
    bound = (each for each in reversed(scheduler.recorder.ring) if not each.failure)
    latest = islice((each for each in bound if find in each.pod), MOST_ATTEMPTS)
    return {
        "profiles": list(scheduler.profiles),
        "bound": list(map(in_brief, latest)),
        "waiting": {"count": len(waiting), "items": list(map(waiting_pod, waiting[:MOST_WAITING]))},
        "pending": await pending_groups(scheduler, find),
        "found": await _found(scheduler, find) if find else None,
    }


def waiting_pod(waiting: Waiting) -> Json:
    where = {"node": waiting.pod.node_name, "waitsOn": sorted(waiting.waiting_for)}
    return {**reference(waiting.pod), **where}


async def _found(scheduler: Scheduler, find: str) -> Json:
    count, pods = await pods_matching(scheduler, find)
    items = [{**reference(e), "node": e.node_name, "requests": dict(e.requests)} for e in pods]
    return {"count": count, "items": items}
