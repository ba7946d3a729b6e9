"""The annotation that ties a bound pod to its Reservation."""

from typing import Final

import msgspec

from scheduler.plugins.reservation import names
from scheduler.sdk import Frozen, Object, Pod, Tally


class _Link(Frozen, frozen=True):
    name: str = ""
    uid: str = ""


def link_to(reservation: Object) -> str:
    return msgspec.json.encode(_Link(reservation.name, reservation.uid)).decode()


def linked_uid(pod: Pod) -> str:
    """The Reservation that the pod says it is in. Whoever made the pod could have written it."""
    text = pod.annotations.get(names.ALLOCATED)
    try:
        return msgspec.json.decode(text, type=_Link).uid if text else ""
    except (msgspec.DecodeError, RecursionError):
        return ""


def is_bound(placed: Pod) -> bool:
    """An assumed pod is still the pending one, which keeps its manifest."""
    return not placed.json


LINKED: Final = Tally(
    lambda pod: {None: 1} if names.ALLOCATED in pod.annotations and is_bound(pod) else None
)
"""How many bound pods say that they are in a Reservation."""
