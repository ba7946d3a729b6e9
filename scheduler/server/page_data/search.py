"""Finds pods by name. An index would slow every bind, so the cache is scanned in slices."""

import heapq
from collections.abc import AsyncIterator, Sequence
from typing import Final

from scheduler.engine.scheduler import Scheduler
from scheduler.sdk import Pod, paced

MOST_FOUND: Final = 30
_AT_ONCE: Final = 1000


async def pod_named(scheduler: Scheduler, name: str) -> Pod | None:
    """Returns the pod called `namespace/name`. Stand-ins have no such name."""
    namespace, _, own = name.partition("/")
    async for pods in _in_parts(scheduler):
        for each in pods:
            if each.name == own and each.namespace == namespace and not each.stand_in_of:
                return each
    return None


async def pods_matching(scheduler: Scheduler, text: str) -> tuple[int, list[Pod]]:
    """Returns the number of matches, and the shortest names, so that an exact match is first."""
    count, shortest = 0, list[tuple[int, str, str, Pod]]()
    async for pods in _in_parts(scheduler):
        found = [
            (len(name), name, each.uid, each)
            for each in pods
            if text in (name := str(each)) and not each.stand_in_of
        ]
        count += len(found)
        shortest = heapq.nsmallest(MOST_FOUND, shortest + found, key=lambda each: each[:3])
    return count, [pod for *_, pod in shortest]


async def _in_parts(scheduler: Scheduler) -> AsyncIterator[Sequence[Pod]]:
    """Yields each placed or queued pod once, as it was at the call."""
    placed, queued = list(scheduler.cache.placed_pods.own.values()), list(scheduler.queue)
    assumed = set(scheduler.cache.assumed)
    async for start in paced(range(0, max(len(placed), len(queued)), _AT_ONCE)):
        part = slice(start, start + _AT_ONCE)
        yield [
            *(each.pod for each in placed[part] if each),
            *(each.pod for each in queued[part] if each.pod.uid not in assumed),
        ]
