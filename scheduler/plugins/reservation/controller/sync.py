"""Keeps each Reservation's stand-in in step with the Reservation and its owners.

The cluster view holds what other pods must see: every owner in full, and a stand-in for the unused
room. A displaced Reservation keeps that stand-in while a second stand-in, its mover, looks for
another node.
"""

from collections.abc import Iterator
from typing import Any

from scheduler.plugins.reservation.cache import Entry, Profile, ReservationCache
from scheduler.plugins.reservation.controller.metrics import Metrics
from scheduler.plugins.reservation.displacement.detector import Detector
from scheduler.plugins.reservation.model.admission import admitted
from scheduler.plugins.reservation.model.annotations import is_bound, link_of
from scheduler.plugins.reservation.model.objects import Phase, ReservationObject, mover_of
from scheduler.plugins.reservation.use import UNUSED, Use, holder_of
from scheduler.sdk import ClusterEvent, Cycle, Hold, Node, Plugin, Pod


class Sync:
    """Runs between cycles or in a commit, so its changes take effect before the next cycle."""

    def __init__(self, cache: ReservationCache, primary: Plugin) -> None:
        self._cache = cache
        self.primary = primary
        """The first profile's plugin, which receives the events and holds the stand-ins."""
        self._handle = primary.handle
        self._metrics = Metrics(primary.handle, cache)
        self._detector = Detector(cache, primary.handle)
        self._known: dict[str, Entry] = {}  # the cache drops an entry before `on_change` runs

    def reservation_changed(
        self, old: ReservationObject | None, new: ReservationObject | None
    ) -> None:
        if old and old.uid not in self._cache.entries and (gone := self._known.pop(old.uid, None)):
            self._drop(gone)
        if new:
            entry = self._known[new.uid] = self._cache.entries[new.uid]
            self._read_template(entry)

    def policy_changed(self, event: ClusterEvent[Any]) -> Iterator[None]:
        """Admits the affected templates again after a policy changed, and yields after each."""
        for uid in list(self._cache.entries):
            entry = self._cache.entries.get(uid)
            if entry and entry.reservation.needs.include(event.kind, event.latest):
                self._read_template(entry)
                yield

    def pod_changed(self, event: ClusterEvent[Pod]) -> None:
        if not self._cache.on_node:
            return
        pod, to_check = event.latest, self._detector.note_pod(event)
        if entry := self._cache.by_pod.get(pod.uid):
            self._sync_entry(entry)
        elif pod.node_name in self._cache.on_node:
            for entry in self._cache.holding_on(pod.node_name):
                if self._is_inside(entry, pod):
                    self._sync_entry(entry)
        self._check(to_check)

    def node_changed(self, event: ClusterEvent[Node]) -> None:
        self._check(self._detector.note_node(event))
        if event.new is None:
            for entry in self._cache.on_node.get(event.latest.name, ()):
                self.reconcile(entry)

    def begin_move(self, entry: Entry, cycle: Cycle, node: Node) -> bool:
        """Closes the Reservation to owners. Returns False if the new node lacks room for it too."""
        if self._detector.fits_on(entry, node):
            entry.move = cycle
            self._cache.touch(entry)
        return entry.move is cycle

    def cancel_move(self, entry: Entry) -> None:
        entry.move = None
        self._cache.touch(entry)
        self._sync_mover(entry)
        for profile in self._cache.profiles.values():
            profile.plugin.handle.wake(profile.plugin, entry.reservation.is_owned_by)

    def assume_owner(self, entry: Entry, pod: Pod) -> None:
        self._cache.by_pod[pod.uid] = entry
        self._sync_entry(entry)

    def forget_owner(self, pod: Pod) -> None:
        """Undoes `assume_owner` after a failed bind. The pod may still be in the cluster view."""
        if entry := self._cache.by_pod.pop(pod.uid, None):
            self._sync_entry(entry)

    def reconcile(self, entry: Entry) -> None:
        """Queues an update of the status, if the Reservation names one of Berth's profiles."""
        if entry.reservation.scheduler_name in self._cache.profiles:
            self._handle.reconcile(self.primary, entry.reservation.uid)

    def _read_template(self, entry: Entry) -> None:
        stand_in, needs = entry.reservation.stand_in, entry.reservation.needs
        try:
            entry.template, entry.refusal = admitted(stand_in, needs, self._handle.cluster), ""
        except ValueError as error:
            entry.template, entry.refusal = stand_in, f"spec.template: {error}"
        self._sync_entry(entry)

    def _sync_entry(self, entry: Entry) -> None:
        reservation = entry.reservation
        if reservation.held_node:
            self._hold(entry)
        elif reservation.has_ended:
            self._drop(entry)
        else:
            self._queue(entry)
        self.reconcile(entry)

    def _check(self, node_name: str) -> None:
        for entry in self._detector.check(node_name) if node_name else ():
            self._sync_mover(entry)
            self.reconcile(entry)

    def _drop(self, entry: Entry) -> None:
        self._set_use(entry, UNUSED)
        stand_in, entry.stand_in = entry.stand_in, None
        if stand_in:
            self._handle.release(stand_in)
            self._leave(entry, stand_in.node_name)

    def _leave(self, entry: Entry, node_name: str) -> None:
        self._cache.set_shortage(entry, None)
        self._drop_mover(entry)
        self._check(node_name)

    def _drop_mover(self, entry: Entry) -> None:
        if entry.mover:
            self._handle.release(entry.mover)
        entry.mover = entry.move = None
        self._cache.touch(entry)

    def _sync_mover(self, entry: Entry) -> None:
        """Queues or drops the mover. A move starts only once the stored status says Waiting."""
        reservation = entry.reservation
        profile = self._cache.profiles.get(reservation.scheduler_name)
        is_waiting = reservation.status.phase == Phase.WAITING
        if is_waiting and entry.move:
            return  # the move may still be written, so the new node's room must stay
        if not (profile and is_waiting and entry.shortage and _can_move(entry)):
            self._drop_mover(entry)
        elif (pod := _queued_by(profile, mover_of(reservation, entry.template))) != entry.mover:
            self._drop_mover(entry)
            entry.mover = profile.plugin.handle.enqueue(profile.plugin, pod)

    def _queue(self, entry: Entry) -> None:
        reservation = entry.reservation
        profile = self._cache.profiles.get(reservation.scheduler_name)
        if profile is None or reservation.problem or entry.refusal or reservation.terminating:
            self._drop(entry)
            return
        pod = _queued_by(profile, entry.template)
        if pod != entry.stand_in:
            self._drop(entry)  # drops any decision for the earlier template
            entry.failure = None
            entry.stand_in = profile.plugin.handle.enqueue(profile.plugin, pod)

    def _hold(self, entry: Entry) -> None:
        reservation, node_name = entry.reservation, entry.reservation.held_node
        pods = self._handle.cluster.pods_on(node_name)
        use = Use.of(reservation, (pod for pod in pods if self._is_inside(entry, pod)))
        self._set_use(entry, use)
        if reservation.terms.allocate_once and not entry.used_up_by:
            entry.used_up_by = tuple(filter(is_bound, use.owners))
        holder = holder_of(reservation, use)
        holder = holder.replace(node_name=node_name, scheduler_name=self._handle.profile_name)
        earlier = entry.stand_in
        if holder != earlier:
            terms = Hold(f"Reservation {reservation.name}")  # no expiry: the status ends it
            entry.stand_in = self._handle.hold(self.primary, holder, node_name, terms=terms)
        if earlier and earlier.node_name != node_name:
            self._leave(entry, earlier.node_name)
        self._check(node_name)
        self._sync_mover(entry)

    def _is_inside(self, entry: Entry, pod: Pod) -> bool:
        """Whether the pod uses the Reservation. An owner stays in it even if its labels change."""
        if current := self._cache.by_pod.get(pod.uid):
            return current is entry
        reservation = entry.reservation
        if pod.uid in entry.listed:
            return True
        if link_of(pod).uid != reservation.uid or not is_bound(pod):
            return False
        marked = reservation.marked_owner
        return reservation.is_owned_by(pod) or (marked is not None and marked.uid == pod.uid)

    def _set_use(self, entry: Entry, use: Use) -> None:
        by_pod = self._cache.by_pod
        for pod in entry.use.owners:
            by_pod.pop(pod.uid, None)
        by_pod.update((pod.uid, entry) for pod in use.owners)
        self._metrics.use_changed(entry.use, use)
        entry.use = use
        self._cache.touch(entry)


def _can_move(entry: Entry) -> bool:
    reservation = entry.reservation
    has_owner = entry.use.owners or reservation.status.current_owners or entry.allocation.in_flight
    is_closed = reservation.problem or entry.refusal or reservation.terminating or entry.is_used_up
    return not (has_owner or is_closed or reservation.pinned_node == reservation.held_node)


def _queued_by(profile: Profile, stand_in: Pod) -> Pod:
    pod = stand_in.replace(scheduler_name=profile.plugin.handle.profile_name)
    return pod if profile.args.enable_preemption else pod.replace(preemption_policy="Never")
