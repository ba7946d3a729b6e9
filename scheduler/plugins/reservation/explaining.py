"""Answers the questions of `berth explain` about Reservations."""

from typing import Final

from scheduler.plugins.reservation.cache import ReservationCache
from scheduler.plugins.reservation.model.annotations import AFFINITY, link_of
from scheduler.plugins.reservation.model.objects import reservation_uid_of
from scheduler.plugins.reservation.use import ASSIGNMENTS
from scheduler.sdk import AboutPod, AboutRejection, Decision, Edit, Explanation, Question

_DROP_AFFINITY: Final = Edit(
    f"remove the annotation {AFFINITY}",
    lambda pod: pod["metadata"].get("annotations", {}).pop(AFFINITY, None),
)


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
            return Explanation(reservation=link_of(pod).name)
    return None
