"""Computes the merge patches that bring a Reservation's status up to date."""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import msgspec

from scheduler.plugins.reservation.allocation import Outcome
from scheduler.plugins.reservation.cache import Entry
from scheduler.plugins.reservation.model.annotations import is_bound
from scheduler.plugins.reservation.model.objects import ALLOCATING, Phase, ReservationObject
from scheduler.plugins.reservation.model.resources import quantities
from scheduler.plugins.reservation.use import Use
from scheduler.sdk import Pod, Resources, format_time

Patch = dict[str, Any]


class _Condition(NamedTuple):
    type: str
    status: str
    reason: str
    message: str = ""


_SCHEDULED: Final = _Condition("Scheduled", "True", "Scheduled")
_AVAILABLE: Final = _Condition("Ready", "True", "Available")


def placed(reservation: ReservationObject, node_name: str, amounts: Resources, now: float) -> Patch:
    old = reservation.status.allocatable
    return {
        "phase": Phase.AVAILABLE,
        "nodeName": node_name,
        "allocatable": dict.fromkeys(old) | quantities(amounts),
        **_conditions(reservation, now, _SCHEDULED, _AVAILABLE),
    }


def marked(reservation: ReservationObject, owner: Pod, attempt: int, now: float) -> Patch:
    """Marks a bind. `attempt` forces a new version, so that undoing an older mark conflicts."""
    message = f"pod {owner} is being bound (attempt {attempt})"
    ready = _Condition("Ready", "False", ALLOCATING, message)
    return _owners(reservation, [owner]) | _conditions(reservation, now, ready)


def needed_patch(entry: Entry, now: float, mark: Outcome | None, *, node_is_gone: bool) -> Patch:
    """Returns the status patch that a Reservation which has not ended needs. It is often empty.

    `mark` is the outcome of the bind that the status marks, if it marks one.
    """
    reservation = entry.reservation
    if reservation.held_node and (entry.is_used_up or mark is Outcome.USED):
        owners = _owners(reservation, entry.used_up_by) if entry.used_up_by else {}
        return owners | _phase(reservation, now, Phase.SUCCEEDED, "Succeeded")
    if now >= reservation.expires_at or node_is_gone:
        why = f"node {reservation.held_node} is gone" if node_is_gone else "its time is up"
        unmarked = _owners(reservation, ()) if mark is Outcome.FAILED else {}
        return unmarked | _phase(reservation, now, Phase.FAILED, "Expired", why)
    if reservation.held_node:
        return {} if mark is Outcome.OPEN else _held(entry, now)
    waiting = _why_pending(entry)
    changed = (
        _conditions(reservation, now, _Condition("Scheduled", "False", *waiting)) if waiting else {}
    )
    return changed and {"phase": Phase.PENDING, **changed}


def ended_at(reservation: ReservationObject) -> float:
    """When the Reservation ended. Koordinator updates only `lastProbeTime` on success."""
    times = reservation.ready.last_probe_time, reservation.ready.last_transition_time
    return max((time.timestamp() for time in times if time), default=reservation.created_at)


def _held(entry: Entry, now: float) -> Patch:
    reservation, shortage = entry.reservation, entry.shortage
    ready = _AVAILABLE
    if reservation.problem:
        ready = _Condition("Ready", "False", "Invalid", reservation.problem)
    elif shortage:
        stays = f"; it cannot move: {entry.refusal}" if entry.refusal else ""
        stays = "; it cannot move while it has owners" if entry.use.owners else stays
        ready = _Condition("Ready", "False", shortage.reason, shortage.message + stays)
    patch = _owners(reservation, list(filter(is_bound, entry.use.owners)))
    if (phase := Phase.WAITING if shortage else Phase.AVAILABLE) != reservation.status.phase:
        patch["phase"] = phase
    return patch | _conditions(reservation, now, ready)


def _why_pending(entry: Entry) -> tuple[str, str] | None:
    if problem := entry.reservation.problem or entry.refusal:
        return "Invalid", problem
    if gates := entry.reservation.stand_in.scheduling_gates:
        return "SchedulingGated", f"waiting for scheduling gates: [{' '.join(gates)}]"
    if failure := entry.failure:
        reason = "SchedulerError" if failure.is_error else failure.condition or "Unschedulable"
        return reason, failure.message
    return None


def _phase(
    reservation: ReservationObject, now: float, phase: Phase, reason: str, message: str = ""
) -> Patch:
    ended = _Condition("Ready", "False", reason, message)
    return {"phase": phase, **_conditions(reservation, now, ended)}


def _owners(reservation: ReservationObject, pods: Sequence[Pod]) -> Patch:
    status = reservation.status
    used = zip(reservation.reserved, Use.of(reservation, pods).allocated, strict=True)
    allocated = quantities({name: amount for name, amount in used if amount})
    pods = sorted(pods, key=lambda pod: pod.uid)
    same_pods = [pod.uid for pod in pods] == [each.uid for each in status.current_owners]
    if same_pods and allocated == status.allocated:
        return {}
    owners = [{"namespace": pod.namespace, "name": pod.name, "uid": pod.uid} for pod in pods]
    return {
        "currentOwners": owners or None,
        "allocated": dict.fromkeys(status.allocated) | allocated if allocated else None,
    }


def _conditions(reservation: ReservationObject, now: float, *wanted: _Condition) -> Patch:
    """Returns a patch that sets these conditions and keeps the others. Empty if none changes."""
    conditions = {each.type: each for each in reservation.status.conditions}
    changed = {}
    for condition in wanted:
        old = conditions.get(condition.type)
        if old is None or (old.type, old.status, old.reason, old.message) != condition:
            since = old.last_transition_time if old and old.status == condition.status else None
            time = format_time(now)
            times = {"lastProbeTime": time, "lastTransitionTime": since or time}
            changed[condition.type] = condition._asdict() | times
    if not changed:
        return {}
    merged = msgspec.to_builtins(conditions | changed).values()
    return {"conditions": [{key: value for key, value in c.items() if value} for c in merged]}
