"""Indexes all Reservations, with the state that the scheduler keeps beside each stored object."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Final, NamedTuple

from scheduler.plugins.reservation.allocation import Allocation
from scheduler.plugins.reservation.args import ReservationArgs
from scheduler.plugins.reservation.model.objects import RESERVATIONS, ReservationObject
from scheduler.plugins.reservation.model.owners import OwnerIndex, OwnerRule
from scheduler.plugins.reservation.use import ASSIGNMENTS, UNUSED, Use
from scheduler.sdk import Cycle, Failure, Kind, Plugin, Pod, Resources, View

_CHANGES_KEPT: Final = 4096


class Profile(NamedTuple):
    plugin: Plugin
    args: ReservationArgs


class Shortage(NamedTuple):
    """Why a Reservation is displaced. `reason` and `message` go into its `Ready` condition."""

    reason: str
    message: str
    lacking: Resources
    """The part of the Reservation's unused room that the node no longer has."""


@dataclass(eq=False, slots=True)
class Entry:
    """One Reservation's state, which is kept across versions of the object with the same UID."""

    reservation: ReservationObject
    template: Pod
    """The Reservation's stand-in, with what admission adds to it."""
    refusal: str = ""
    """Why admission would refuse the template, if it would. `template` is then unchanged."""
    stand_in: Pod | None = None
    """The stand-in pod that was last queued or held."""
    use: Use = UNUSED
    """The current use, assumed owners included."""
    used_up_by: Sequence[Pod] = ()
    """The bound owner of an `allocateOnce`, kept in case it is deleted before the status write."""
    failure: Failure | None = None
    listed: frozenset[str] = field(default_factory=frozenset)
    """The UIDs in `status.currentOwners`. Empty while that field only marks a bind in flight."""
    allocation: Allocation = field(default_factory=Allocation)
    shortage: Shortage | None = None
    """Set while the Reservation is displaced."""
    mover: Pod | None = None
    """A second stand-in, queued to find another node for a displaced Reservation."""
    move: Cycle | None = None
    """The mover's cycle, from Reserve until it fails or the cache shows the new node."""

    @property
    def is_used_up(self) -> bool:
        return self.reservation.terms.allocate_once and bool(self.used_up_by or self.listed)

    def remains_of(self, use: Use) -> Use:
        """Returns `use` with `left` reduced by what a displaced Reservation lacks."""
        if self.shortage is None:
            return use
        lacking = self.shortage.lacking
        return use._replace(left={k: max(n - lacking.get(k, 0), 0) for k, n in use.left.items()})

    def use_in(self, view: View, pods: Mapping[str, Pod]) -> Use:
        """Returns the use in a view that may add or evict owners. `pods` are the node's, by UID."""
        assigned = view.keys(ASSIGNMENTS, self.reservation.uid)
        known = [pod.uid for pod in self.use.owners]
        there = dict.fromkeys(filter(pods.__contains__, known + [c.pod_uid for c in assigned]))
        if list(there) == known:
            return self.use
        return Use.of(self.reservation, map(pods.__getitem__, there))


class ReservationCache:
    """All profiles share this `Summary`, since a pod may own another profile's Reservation."""

    kinds: ClassVar[tuple[Kind[Any], ...]] = (RESERVATIONS,)

    def __init__(self) -> None:
        self.profiles: dict[str, Profile] = {}
        """The profiles in which the plugin is enabled, by name."""
        self.entries: dict[str, Entry] = {}
        self.on_node: dict[str, dict[Entry, None]] = {}
        """The Reservations on each node. Ended ones stay, to be deleted sooner if the node goes."""
        self.by_owner = OwnerIndex[Entry]()
        """The Reservations that accept owners, by owner rule."""
        self.by_pod: dict[str, Entry] = {}
        """The Reservation that each bound or assumed owner is in, by the pod's UID."""
        self.just_failed: dict[str, Entry] = {}
        """By pod UID, the Reservation in which a bind just failed, until `on_failure` says why."""
        self._marked: dict[str, dict[Entry, None]] = {}
        self.changes = 0
        self.changed_nodes = deque[str](maxlen=_CHANGES_KEPT)
        """The node of each of the latest `changes`."""

    def touch(self, entry: Entry) -> None:
        """Records a change to the entry. Without this call, owners would see its earlier state."""
        if node_name := entry.reservation.status.node_name:
            self.changes += 1
            self.changed_nodes.append(node_name)

    def is_kept_for(self, pod: Pod) -> bool:
        """Whether a Reservation's status marks a bind of this pod whose outcome is not known."""
        return any(pod.uid not in each.allocation.failed for each in self._marked.get(pod.uid, ()))

    def end_bind(self, entry: Entry, pod: Pod) -> None:
        if entry.allocation.in_flight == pod.uid:
            self._forget_failure(entry)
            entry.allocation.end()
            if self.entries.get(entry.reservation.uid) is entry:
                self.just_failed[pod.uid] = entry
            self.touch(entry)

    def _forget_failure(self, entry: Entry) -> None:
        if self.just_failed.get(entry.allocation.ended) is entry:
            del self.just_failed[entry.allocation.ended]

    def update(self, old: ReservationObject | None, new: ReservationObject | None) -> None:
        """Reindexes an entry from the version that it holds, which may differ from `old`."""
        if old and not (new and new.uid == old.uid):
            entry = self.entries.get(old.uid)
            if entry and entry.reservation.name == old.name:  # a copied manifest shares its UID
                self._reindex(self.entries.pop(old.uid), entry.reservation, None)
                self._forget_failure(entry)
        if new:
            known = self.entries.get(new.uid)
            entry = self.entries[new.uid] = known or Entry(new, new.stand_in)
            self._reindex(entry, known.reservation if known else None, new)
            entry.reservation = new
            owners = () if new.marked_owner else new.status.current_owners
            entry.listed = frozenset(each.uid for each in owners)
            self.touch(entry)

    def set_shortage(self, entry: Entry, shortage: Shortage | None) -> None:
        entry.shortage = shortage
        self.touch(entry)

    def holding_on(self, node_name: str) -> list[Entry]:
        return [each for each in self.on_node.get(node_name, ()) if each.reservation.held_node]

    def _reindex(
        self, entry: Entry, old: ReservationObject | None, new: ReservationObject | None
    ) -> None:
        if (before := _rules(old)) != (after := _rules(new)):
            self.by_owner.remove(entry, before)
            self.by_owner.add(entry, after)
        self.touch(entry)
        left, joined = (each.status.node_name if each else "" for each in (old, new))
        _refile(self.on_node, entry, left, joined)
        marks = (each.marked_owner if each else None for each in (old, new))
        _refile(self._marked, entry, *(mark.uid if mark else "" for mark in marks))


def _refile(index: dict[str, dict[Entry, None]], entry: Entry, left: str, joined: str) -> None:
    if left and left != joined:
        del index[left][entry]
        if not index[left]:
            del index[left]
    if joined:
        index.setdefault(joined, {})[entry] = None


def _rules(reservation: ReservationObject | None) -> Sequence[OwnerRule]:
    return reservation.terms.owners if reservation and reservation.takes_owners else ()
