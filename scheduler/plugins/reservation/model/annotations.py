"""The labels and annotations that Koordinator defines for Reservations."""

from typing import Final

import msgspec

from scheduler.sdk import Frozen, Object, Pod, Tally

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
    """The Reservation that the pod says it is in. Whoever made the pod could have written it."""
    text = pod.annotations.get(ALLOCATED)
    try:
        return msgspec.json.decode(text, type=_Link).uid if text else ""
    except (msgspec.DecodeError, RecursionError):
        return ""


def is_bound(placed: Pod) -> bool:
    """An assumed pod is still the pending one, which keeps its manifest."""
    return not placed.json


LINKED: Final = Tally(
    lambda pod: {None: 1} if ALLOCATED in pod.annotations and is_bound(pod) else None
)
"""How many bound pods say that they are in a Reservation."""
