"""Groups the queue's pods by the reason why they are pending."""

import heapq
import re
from collections import Counter, defaultdict
from functools import lru_cache
from typing import Final

from scheduler.engine.scheduler import Scheduler
from scheduler.queue.entry import Entry, State
from scheduler.sdk import Pod, paced
from scheduler.server.page_data import Json
from scheduler.server.page_data.plugins import RESERVATIONS
from scheduler.server.page_data.references import reference

MOST_GROUPS: Final = 30
MOST_NAMED: Final = 12
_FROM_POST_FILTER: Final = " (?:no new claims to deallocate|preemption: ).*"
_NO_NODE_FITS: Final = re.compile(
    rf"0/\d+ nodes are available: (.+?)[.,]?(?:{_FROM_POST_FILTER})?", re.DOTALL
)


async def pending_groups(scheduler: Scheduler, find: str) -> Json:
    """Returns the largest groups of pods whose names contain `find`, without Reservations."""
    failures = {record.uid: record.failure for record in scheduler.recorder.ring}
    counts, named = Counter[str](), defaultdict[str, list[Pod]](list)
    async for entry in paced(list(scheduler.queue)):
        pod = entry.pod
        is_listed = pod.stand_in_of != RESERVATIONS and pod.uid not in scheduler.cache.assumed
        if is_listed and find in str(pod):
            reason = reason_in(why_pending(scheduler, entry, failures.get(pod.uid)))
            counts[reason] += 1
            if counts[reason] <= MOST_NAMED:
                named[reason].append(pod)
    largest = heapq.nsmallest(MOST_GROUPS, counts, key=lambda each: (-counts[each], each))
    return {
        "count": counts.total(),
        "reasons": len(counts),
        "groups": [
            {"reason": each, "count": counts[each], "pods": list(map(reference, named[each]))}
            for each in largest
        ],
    }


def why_pending(scheduler: Scheduler, entry: Entry, recorded: str | None) -> str:
    """Returns why a pod is pending. Without a record, as on a standby, its condition is used."""
    if entry.state is State.GATED:
        return f"held back by {', '.join(sorted(entry.listens_to))}"
    if awaited := scheduler.prefetcher.awaited_by(entry):
        return f"waiting for an answer to {', '.join(awaited)}"
    if recorded:
        return recorded
    if (condition := entry.pod.scheduled_condition) and condition.message:
        return condition.message
    if plugins := sorted(filter(None, entry.listens_to)):
        return f"waiting for news from {', '.join(plugins)}"
    return (
        "waiting for its turn" if scheduler.races.is_scheduling else "the leader has not said why"
    )


@lru_cache(maxsize=1024)
def reason_in(message: str) -> str:
    """Returns the message without its node counts, so that pods with one cause group together."""
    if found := _NO_NODE_FITS.fullmatch(message):
        if found[1][0].isdecimal():
            return ", ".join(sorted(filter(None, re.split(r"(?:^|, )\d+ ", found[1])))) or message
        return found[1]
    return message
