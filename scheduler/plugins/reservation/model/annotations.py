"""The labels and annotations of Reservations, of their owners, and of their stand-ins."""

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


class Link(Frozen, frozen=True):
    name: str = ""
    uid: str = ""


_NO_LINK: Final = Link()


def link_to(reservation: Object) -> str:
    return msgspec.json.encode(Link(reservation.name, reservation.uid)).decode()


def link_of(pod: Pod) -> Link:
    """The Reservation that the pod's annotation names, if any. The pod's creator could forge it."""
    text = pod.annotations.get(ALLOCATED)
    try:
        return msgspec.json.decode(text, type=Link) if text else _NO_LINK
    except (msgspec.DecodeError, RecursionError):
        return _NO_LINK


def is_bound(placed: Pod) -> bool:
    """Whether a placed pod is bound. Only an assumed pod still has its manifest in `json`."""
    return not placed.json
