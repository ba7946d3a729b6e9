"""The queue's pods, grouped by why they are not bound."""

import heapq
import re
from functools import lru_cache
from typing import Any, Final

from scheduler.engine.scheduler import Scheduler
from scheduler.queue.entry import Entry, State
from scheduler.sdk import paced

MOST_GROUPS: Final = 30
MOST_NAMED: Final = 12
_FROM_POST_FILTER: Final = " (?:no new claims to deallocate|preemption: ).*"
_NO_NODE_FITS: Final = re.compile(
    rf"0/\d+ nodes are available: (.+?)[.,]?(?:{_FROM_POST_FILTER})?", re.DOTALL
)


async def pending_groups(scheduler: Scheduler, find: str) -> dict[str, Any]:
    """The largest groups of the pods whose names contain `find`. Scheduling goes on meanwhile."""
    failures = {record.pod: record.failure for record in scheduler.recorder.ring}
    groups: dict[str, list[str]] = {}
    async for entry in paced(list(scheduler.queue)):
        name = str(entry.pod)
        if find in name and entry.pod.uid not in scheduler.cache.assumed:
            groups.setdefault(reason_in(why_pending(entry, failures.get(name))), []).append(name)
    largest = heapq.nsmallest(MOST_GROUPS, groups, key=lambda each: (-len(groups[each]), each))
    return {
        "count": sum(map(len, groups.values())),
        "reasons": len(groups),
        "groups": [
            {"reason": each, "count": len(groups[each]), "pods": groups[each][:MOST_NAMED]}
            for each in largest
        ],
    }


def why_pending(entry: Entry, recorded: str | None) -> str:
    """Returns why a pod is pending. Without a record, as on a standby, its condition is used."""
    if entry.state is State.GATED:
        return f"held back by {', '.join(sorted(entry.listens_to))}"
    if recorded and entry.attempts:  # or else the record is of an earlier pod of this name
        return recorded
    if (condition := entry.pod.scheduled_condition) and condition.message:
        return condition.message
    if plugins := sorted(filter(None, entry.listens_to)):
        return f"waiting for news from {', '.join(plugins)}"
    return "waiting for its turn"


@lru_cache(maxsize=1024)
def reason_in(message: str) -> str:
    """Returns the message less its counts of nodes, so that pods with one cause group together."""
    if found := _NO_NODE_FITS.fullmatch(message):
        if found[1][0].isdecimal():
            return ", ".join(sorted(filter(None, re.split(r"(?:^|, )\d+ ", found[1])))) or message
        return found[1]
    return message
