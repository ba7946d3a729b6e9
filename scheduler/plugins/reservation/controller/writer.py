"""Writes Reservations. Each write is conditional on the UID and version that it was based on."""

import asyncio
import math
from collections.abc import Callable
from http import HTTPStatus
from typing import Final

from scheduler.plugins.reservation.allocation import RECHECK_SECONDS, Outcome
from scheduler.plugins.reservation.args import ReservationArgs
from scheduler.plugins.reservation.cache import Entry
from scheduler.plugins.reservation.controller import status
from scheduler.plugins.reservation.model.objects import RESERVATIONS, Phase, ReservationObject
from scheduler.sdk import MERGE_PATCH, ApiError, Handle, Pod, Rejected, exponential_backoff

INACTIVE: Final = Rejected("reservation is not active")
_EDITED: Final = Rejected("the reservation was edited while it was being placed")
_ALLOCATED: Final = Rejected("the reservation is already allocated")
_FIRST_PAUSE: Final = 0.1
_LONGEST_PAUSE: Final = 5
_WATCH_LAG: Final = 1


async def place(handle: Handle, entry: Entry, node_name: str) -> Rejected | None:
    """Binds a stand-in or a mover, by making its Reservation Available on the node."""
    decided, move = entry.reservation, entry.move
    amounts = decided.reserved if move else entry.template.requests

    def change(latest: ReservationObject) -> status.Patch | Rejected:
        if latest.held_node == node_name:
            return {}  # an earlier try succeeded
        is_displaced = latest.status.phase == Phase.WAITING and not latest.status.current_owners
        if not (is_displaced and entry.move is move if move else latest.is_pending):
            return INACTIVE
        if handle.now() >= latest.expires_at or latest.terminating:
            return INACTIVE
        if latest.stand_in != decided.stand_in or latest.problem:
            return _EDITED
        return status.placed(latest, node_name, amounts, handle.now())

    reply = await _patch_with_retry(handle, decided, change)
    if isinstance(reply, Rejected):
        return reply
    note = f"Successfully assigned {decided} to {node_name}"
    origin = f", in place of {decided.held_node}" if move else ""
    handle.record_event(RESERVATIONS, decided, "Scheduled", note + origin)
    if reply:  # an owner that was created after this write may arrive before its watch event
        await handle.assume(RESERVATIONS, RESERVATIONS.decode(reply))
    return None


async def mark(handle: Handle, entry: Entry, owner: Pod) -> Rejected | None:
    """Records in an `allocateOnce` Reservation that this assumed pod is about to be bound."""
    allocation = entry.allocation
    allocation.begin(owner.uid)

    def change(latest: ReservationObject) -> status.Patch | Rejected:
        if latest.held_node != owner.node_name:
            return INACTIVE
        has_owner = latest.status.current_owners and not latest.marked_owner
        if has_owner or entry.used_up_by or not allocation.is_open_to(owner.uid, latest):
            return _ALLOCATED
        return status.marked(latest, owner, allocation.attempts, handle.now())

    reply = await _patch_with_retry(handle, entry.reservation, change)
    return reply if isinstance(reply, Rejected) else None


async def _patch_with_retry(
    handle: Handle,
    decided: ReservationObject,
    change: Callable[[ReservationObject], status.Patch | Rejected],
) -> bytes | Rejected:
    """Applies `change` to the latest version, and keeps trying while the outcome is unknown.

    Returns the API server's last reply, which is empty if no request was needed.
    """
    latest, reply, retries = decided, b"", 0
    must_read = False
    while True:
        try:
            if must_read:
                reply = await handle.request("GET", _path(decided))
                latest = RESERVATIONS.decode(reply)
            patch = change(latest) if latest.uid == decided.uid else INACTIVE
            if isinstance(patch, Rejected):
                return patch
            return await _patch(handle, latest, patch) if patch else reply
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return INACTIVE
            if not _is_retryable(error):
                raise
            if must_read or error.status != HTTPStatus.CONFLICT:
                await asyncio.sleep(exponential_backoff(retries, _FIRST_PAUSE, _LONGEST_PAUSE))
                retries += 1
            must_read = True


async def reconcile(handle: Handle, entry: Entry, args: ReservationArgs) -> float:
    """Updates, expires or deletes the Reservation. Returns the seconds until it is due again."""
    reservation, now = entry.reservation, handle.now()
    node_name = reservation.status.node_name
    node_is_gone = bool(node_name) and handle.cluster.node(node_name) is None
    try:
        if reservation.has_ended:
            if args.disable_garbage_collection or reservation.terminating:
                return math.inf
            due = status.ended_at(reservation) + args.keep_for(node_is_gone=node_is_gone)
            if now < due:
                return due - now
            options = {"preconditions": _identity(reservation)}
            await handle.request("DELETE", _path(reservation), options)
            return math.inf
        outcome = None
        if reservation.marked_owner and not entry.is_used_up:
            outcome = await entry.allocation.outcome(reservation, handle)
            if entry.reservation is not reservation:
                return 0
        if patch := status.needed_patch(entry, now, outcome, node_is_gone=node_is_gone):
            await _patch(handle, reservation, patch)
            _record_phase_change(handle, reservation, patch)
        if outcome is Outcome.OPEN:
            return RECHECK_SECONDS
    except ApiError as error:
        if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
            raise
        return _WATCH_LAG
    return reservation.expires_at - now if now < reservation.expires_at else math.inf


def _record_phase_change(handle: Handle, old: ReservationObject, patch: status.Patch) -> None:
    """Records an Event if the patch changed the phase of a placed or expired Reservation."""
    ready: dict[str, str] = next(
        (c for c in patch.get("conditions", ()) if c["type"] == "Ready"), {}
    )
    match patch.get("phase"):
        case Phase.FAILED:
            handle.record_event(RESERVATIONS, old, "Expired", ready.get("message", ""))
        case Phase.WAITING if ready:
            handle.record_event(RESERVATIONS, old, "Displaced", ready["message"], warning=True)
        case Phase.AVAILABLE:
            note = f"it has all its room on node {old.held_node} again"
            handle.record_event(RESERVATIONS, old, "Restored", note)


async def _patch(handle: Handle, reservation: ReservationObject, changes: status.Patch) -> bytes:
    path = f"{_path(reservation)}/status"
    body = {"metadata": _identity(reservation), "status": changes}
    return await handle.request("PATCH", path, body, content_type=MERGE_PATCH)


def _path(reservation: ReservationObject) -> str:
    return RESERVATIONS.path(name=reservation.name)


def _identity(reservation: ReservationObject) -> dict[str, str]:
    return {"uid": reservation.uid, "resourceVersion": reservation.resource_version}


def _is_retryable(error: ApiError) -> bool:
    again = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
    return error.status in again or not 400 <= error.status < 500
