"""Describes a Reservation for the debug port."""

import msgspec

from scheduler.plugins.reservation.cache import Entry
from scheduler.plugins.reservation.model.objects import Phase
from scheduler.plugins.reservation.model.resources import quantities


def describe(entry: Entry) -> dict[str, object]:
    reservation, use = entry.reservation, entry.use
    is_ready = reservation.status.phase == Phase.AVAILABLE and not entry.shortage
    is_open = is_ready and not (reservation.problem or reservation.marked_owner)
    is_taken = entry.is_used_up or (reservation.terms.allocate_once and bool(use.owners))
    return {
        "name": reservation.name,
        "uid": reservation.uid,
        "schedulerName": reservation.scheduler_name,
        "phase": reservation.status.phase or Phase.PENDING,
        "nodeName": reservation.status.node_name,
        "available": is_open and not is_taken,
        "allocateOnce": reservation.terms.allocate_once,
        "allocatePolicy": reservation.terms.allocate_policy,
        "allocatable": quantities(reservation.reserved),
        "allocated": quantities(dict(zip(reservation.reserved, use.allocated, strict=False))),
        "held": quantities(use.left),
        "allocatablePorts": reservation.stand_in.host_ports,
        "owners": msgspec.to_builtins(reservation.terms.owners),  # omits unset fields
        "assignedPods": [str(pod) for pod in use.owners],
        "assignedPodUids": [pod.uid for pod in use.owners],
        "problem": reservation.problem,
        "status": msgspec.to_builtins(reservation.status),
    }
