"""The labels and annotations of Reservations, and the one that links a pod to its Reservation."""

from typing import Final

import msgspec

from scheduler.sdk import Frozen, Object, Pod

PLUGIN: Final = "Reservation"
GROUP: Final = "scheduling.koordinator.sh"

# On pods
AFFINITY: Final = f"{GROUP}/reservation-affinity"
ALLOCATED: Final = f"{GROUP}/reservation-allocated"
EXACT_MATCH: Final = f"{GROUP}/exact-match-reservation"

# On Reservations
ORDER: Final = f"{GROUP}/reservation-order"
PRIORITY: Final = "koordinator.sh/priority"
RESTRICTED_OPTIONS: Final = f"{GROUP}/reservation-restricted-options"

# On stand-ins
IS_STAND_IN: Final = f"{GROUP}/reserve-pod"
NAME: Final = f"{GROUP}/reservation-name"
NODE: Final = f"{GROUP}/reservation-node"
POLICY: Final = "scheduler.berth/allocate-policy"


class _Link(Frozen, frozen=True):
    name: str = ""
    uid: str = ""


def link_to(reservation: Object) -> str:
    return msgspec.json.encode(_Link(reservation.name, reservation.uid)).decode()


def linked_uid(pod: Pod) -> str:
    """The Reservation UID in the pod's annotation, or "". The pod's creator could forge it."""
    text = pod.annotations.get(ALLOCATED)
    try:
        return msgspec.json.decode(text, type=_Link).uid if text else ""
    except (msgspec.DecodeError, RecursionError):
        return ""


def is_bound(placed: Pod) -> bool:
    """Tells a bound pod from an assumed one, which still has the pending pod's manifest."""
    return not placed.json
