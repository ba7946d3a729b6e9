"""The plugin's answers to `berth explain`."""

from typing import Final

import msgspec

from scheduler.plugins.reservation.cache import ReservationCache
from scheduler.plugins.reservation.model.annotations import AFFINITY, ALLOCATED
from scheduler.plugins.reservation.model.objects import reservation_uid_of
from scheduler.plugins.reservation.use import ASSIGNMENTS
from scheduler.sdk import AboutPod, AboutRejection, Decision, Edit, Explanation, Pod, Question

_DROP_AFFINITY: Final = Edit(
    f"remove the annotation {AFFINITY}",
    lambda pod: pod["metadata"].get("annotations", {}).pop(AFFINITY, None),
)


class _Named(msgspec.Struct):
    name: str


def explanation(question: Question, cache: ReservationCache) -> Explanation | None:
    match question:
        case AboutRejection(cycle) if AFFINITY in cycle.pod.annotations:
            return Explanation(edits=[_DROP_AFFINITY])
        case AboutPod(_, Decision() as decision):
            used = [cache.entries[e.reservation_uid] for e in decision.claims.get(ASSIGNMENTS, ())]
            return Explanation(reservation=used[0].reservation.name) if used else None
        case AboutPod(pod) if pod.stand_in_of:
            entry = cache.entries.get(reservation_uid_of(pod))
            return Explanation(until=entry.reservation.expires_at) if entry else None
        case AboutPod(pod) if pod.node_name:
            return Explanation(reservation=_linked_name(pod))
    return None


def _linked_name(pod: Pod) -> str:
    try:
        return msgspec.json.decode(pod.annotations.get(ALLOCATED, ""), type=_Named).name
    except (msgspec.DecodeError, RecursionError):
        return ""
