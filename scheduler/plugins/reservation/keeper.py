"""Keeps each Reservation's stand-in in step with the Reservation and its owners.

The cache holds what a stranger should see: every owner in full, and a stand-in for what is left.
A displaced Reservation keeps that stand-in while a second one, its mover, looks for another node.
"""

from typing import Any

from scheduler.plugins.reservation.admission import admitted
from scheduler.plugins.reservation.audit import Audit
from scheduler.plugins.reservation.book import Book, Entry, Profile
from scheduler.plugins.reservation.link import is_bound, linked_uid
from scheduler.plugins.reservation.metrics import Metrics
from scheduler.plugins.reservation.objects import Phase, ReservationObject, mover_of
from scheduler.plugins.reservation.use import UNUSED, Use, holder_of
from scheduler.sdk import ClusterEvent, Cycle, Node, Plugin, Pod


class Keeper:
    """It runs between cycles or in a commit, and what it asks for is done before the next cycle."""

    def __init__(self, book: Book, lead: Plugin) -> None:
        self._book = book
        self._lead = lead
        self._handle = lead.handle
        self._metrics = Metrics(lead.handle, book)
        self._audit = Audit(book, lead.handle)
        self._kept: dict[str, Entry] = {}  # the book has forgotten one before its deletion is heard

    def reservation_changed(
        self, old: ReservationObject | None, new: ReservationObject | None
    ) -> None:
        if old and old.uid not in self._book.entries and (gone := self._kept.pop(old.uid, None)):
            self._drop(gone)
        if new:
            entry = self._kept[new.uid] = self._book.entries[new.uid]
            self._read_template(entry)

    def policy_changed(self, event: ClusterEvent[Any]) -> None:
        for entry in self._book.entries.values():
            if entry.reservation.needs.include(event.kind, event.latest):
                self._read_template(entry)

    def pod_changed(self, event: ClusterEvent[Pod]) -> None:
        if not self._book.on_node:
            return
        pod, to_check = event.latest, self._audit.note_pod(event)
        if home := self._book.homes.get(pod.uid):
            self._settle(home)
        elif pod.node_name in self._book.on_node:
            for entry in self._book.holding_on(pod.node_name):
                if self._is_inside(entry, pod):
                    self._settle(entry)
        self._check(to_check)

    def node_changed(self, event: ClusterEvent[Node]) -> None:
        self._check(self._audit.note_node(event))
        if event.new is None:
            for entry in self._book.on_node.get(event.latest.name, ()):
                self.report(entry)

    def begin_move(self, entry: Entry, cycle: Cycle, node: Node) -> bool:
        """Closes the Reservation to owners. False if it would be short on that node too."""
        if self._audit.would_be_whole(entry, node):
            entry.move = cycle
        return entry.move is cycle

    def call_off_move(self, entry: Entry) -> None:
        entry.move = None
        self._steer_mover(entry)
        for profile in self._book.profiles.values():
            profile.plugin.handle.wake(profile.plugin, entry.reservation.is_owned_by)

    def admit(self, entry: Entry, pod: Pod) -> None:
        self._book.homes[pod.uid] = entry
        self._settle(entry)

    def dismiss(self, pod: Pod) -> None:
        """For an owner whose bind has failed. It may still be in the cache."""
        if home := self._book.homes.pop(pod.uid, None):
            self._settle(home)

    def report(self, entry: Entry) -> None:
        """Has the status brought up to date."""
        if entry.reservation.scheduler_name in self._book.profiles:
            self._handle.reconcile(self._lead, entry.reservation.uid)

    def _read_template(self, entry: Entry) -> None:
        stand_in, needs = entry.reservation.stand_in, entry.reservation.needs
        try:
            entry.template, entry.refusal = admitted(stand_in, needs, self._handle.cluster), ""
        except ValueError as error:
            entry.template, entry.refusal = stand_in, f"spec.template: {error}"
        self._settle(entry)

    def _settle(self, entry: Entry) -> None:
        reservation = entry.reservation
        if reservation.held_node:
            self._hold(entry)
        elif reservation.has_ended:
            self._drop(entry)
        elif not entry.was_just_placed:  # or this version is older than what was written
            self._queue(entry)
        self.report(entry)

    def _check(self, node_name: str) -> None:
        for entry in self._audit.check(node_name) if node_name else ():
            self._steer_mover(entry)
            self.report(entry)

    def _drop(self, entry: Entry) -> None:
        self._set_use(entry, UNUSED)
        entry.was_just_placed = False
        stand_in, entry.stand_in = entry.stand_in, None
        if stand_in:
            self._handle.release(stand_in)
            self._leave(entry, stand_in.node_name)

    def _leave(self, entry: Entry, node_name: str) -> None:
        self._book.set_shortage(entry, None)
        self._drop_mover(entry)
        self._check(node_name)

    def _drop_mover(self, entry: Entry) -> None:
        if entry.mover:
            self._handle.release(entry.mover)
        entry.mover = entry.move = None

    def _steer_mover(self, entry: Entry) -> None:
        """It moves only once its stored status says Waiting, which every replica then sees."""
        reservation = entry.reservation
        profile = self._book.profiles.get(reservation.scheduler_name)
        is_waiting = reservation.status.phase == Phase.WAITING
        if is_waiting and entry.move:
            return  # the write of its new node may land, so the room there must stay
        if not (profile and is_waiting and entry.shortage and _can_move(entry)):
            self._drop_mover(entry)
        elif (pod := _queued_by(profile, mover_of(reservation, entry.template))) != entry.mover:
            self._drop_mover(entry)
            entry.mover = profile.plugin.handle.enqueue(profile.plugin, pod)

    def _queue(self, entry: Entry) -> None:
        reservation = entry.reservation
        profile = self._book.profiles.get(reservation.scheduler_name)
        if profile is None or reservation.problem or entry.refusal or reservation.terminating:
            self._drop(entry)
            return
        pod = _queued_by(profile, entry.template)
        if pod != entry.stand_in:
            self._drop(entry)  # with whatever was decided for the earlier template
            entry.failure = None
            entry.stand_in = profile.plugin.handle.enqueue(profile.plugin, pod)

    def _hold(self, entry: Entry) -> None:
        reservation, node_name = entry.reservation, entry.reservation.held_node
        pods = self._handle.cluster.pods_on(node_name)
        use = Use.of(reservation, (pod for pod in pods if self._is_inside(entry, pod)))
        self._set_use(entry, use)
        if reservation.terms.allocate_once and not entry.used_up_by:
            entry.used_up_by = tuple(filter(is_bound, use.owners))
        entry.was_just_placed = False
        holder = holder_of(reservation, use)
        holder = holder.replace(node_name=node_name, scheduler_name=self._handle.profile_name)
        earlier = entry.stand_in
        if holder != earlier:
            entry.stand_in = self._handle.hold(self._lead, holder, node_name)
        if earlier and earlier.node_name != node_name:
            self._leave(entry, earlier.node_name)
        self._check(node_name)
        self._steer_mover(entry)

    def _is_inside(self, entry: Entry, pod: Pod) -> bool:
        """The annotation alone proves nothing. An owner that is in stays, if its labels change."""
        if home := self._book.homes.get(pod.uid):
            return home is entry
        reservation = entry.reservation
        if pod.uid in entry.listed:
            return True
        if linked_uid(pod) != reservation.uid or not is_bound(pod):
            return False
        marked = reservation.marked_owner
        return reservation.is_owned_by(pod) or (marked is not None and marked.uid == pod.uid)

    def _set_use(self, entry: Entry, use: Use) -> None:
        homes = self._book.homes
        for pod in entry.use.owners:
            homes.pop(pod.uid, None)
        homes.update((pod.uid, entry) for pod in use.owners)
        self._metrics.use_changed(entry.use, use)
        entry.use = use


def _can_move(entry: Entry) -> bool:
    reservation = entry.reservation
    has_owner = entry.use.owners or reservation.status.current_owners or entry.allocation.under_way
    is_closed = reservation.problem or entry.refusal or reservation.terminating or entry.is_used_up
    return not (has_owner or is_closed or reservation.pinned_node == reservation.held_node)


def _queued_by(profile: Profile, stand_in: Pod) -> Pod:
    pod = stand_in.replace(scheduler_name=profile.plugin.handle.profile_name)
    return pod if profile.args.enable_preemption else pod.replace(preemption_policy="Never")
