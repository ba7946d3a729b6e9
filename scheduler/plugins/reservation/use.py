"""Computes how much of a Reservation its owners use, and the stand-in that holds the rest."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Final, NamedTuple

import msgspec

from scheduler.plugins.reservation.model.annotations import ALLOCATED, is_bound
from scheduler.plugins.reservation.model.objects import ReservationObject
from scheduler.plugins.reservation.model.resources import requested
from scheduler.sdk import POD_SLOTS, Pod, Resources, Tally


class Assignment(NamedTuple):
    reservation_uid: str
    pod_uid: str


ASSIGNMENTS: Final = Tally[Assignment](index=lambda each: (each.reservation_uid,))
"""The owners that are planned or assumed, and not yet seen to be bound."""


def digest(owner: Hashable) -> dict[None, int]:
    return {None: hash(owner) % 2**52 + 1}


OWNERS: Final = Tally(
    lambda pod: digest(pod.uid) if ALLOCATED in pod.annotations and is_bound(pod) else None
)
"""Sums a hash of each bound or assigned owner, to find the nodes whose owners differ in a view."""


class Use(NamedTuple):
    owners: Sequence[Pod]
    allocated: tuple[int, ...]
    """The owners' total requests, in the order of the reserved resources, which they may exceed."""
    left: Resources
    """The unused room. It includes one pod slot, unless the template requests more `pods`."""

    @classmethod
    def of(cls, reservation: ReservationObject, pods: Iterable[Pod]) -> "Use":
        owners = tuple(pods)
        reserved = {**reservation.reserved, POD_SLOTS: reservation.reserved.get(POD_SLOTS, 1)}
        used = {name: sum(requested(pod.requests, name) for pod in owners) for name in reserved}
        left = {name: max(amount - used[name], 0) for name, amount in reserved.items()}
        return cls(owners, tuple(used[name] for name in reservation.reserved), left)

    def share_of(self, pod: Pod) -> Resources:
        """What one more owner would take of the room that is left."""
        shares = {name: min(requested(pod.requests, name), n) for name, n in self.left.items()}
        return {name: amount for name, amount in shares.items() if amount}


UNUSED: Final = Use((), (), {})
"""The use of a Reservation that holds no room."""


def holder_of(reservation: ReservationObject, use: Use) -> Pod:
    """Returns the stand-in that holds the unused room. The owners are counted separately."""
    scored = reservation.stand_in.replace(requests=use.left, json=b"")
    return msgspec.structs.replace(scored, requests=use.left)  # this keeps a `pods` request of 0
