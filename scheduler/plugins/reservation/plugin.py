"""The plugin's hooks."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Collection, Iterable
from types import MappingProxyType
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from scheduler.plugins.reservation import admission, names, placing, restore, waking, writer
from scheduler.plugins.reservation.args import ReservationArgs
from scheduler.plugins.reservation.book import Book, Entry, Profile
from scheduler.plugins.reservation.choice import Options
from scheduler.plugins.reservation.describe import describe
from scheduler.plugins.reservation.keeper import Keeper
from scheduler.plugins.reservation.link import LINKED, link_to, linked_uid
from scheduler.plugins.reservation.objects import RESERVATIONS, is_mover, uid_behind
from scheduler.plugins.reservation.use import CLAIMS, Claim, Use
from scheduler.plugins.reservation.wishes import Wishes, ports_clash
from scheduler.sdk import (
    NODES,
    PODS,
    SKIP,
    Claims,
    ClusterEvent,
    Code,
    Cycle,
    Decision,
    Failure,
    Handle,
    Node,
    Nodes,
    Plugin,
    Pod,
    Rejected,
    Rejections,
    Scores,
    Skip,
    Slot,
    Transformed,
    WakeUp,
    controller,
    paced,
    scale_to_highest,
    service,
)

_NONE_MATCHES: Final = Rejected(
    "node(s) no reservations match reservation affinity", Code.UNRESOLVABLE
)
_WOULD_RETURN: Final = Rejected("its room would only return to its Reservation")
_BEING_LEFT: Final = Rejected("node(s) were the one that the reservation leaves", Code.UNRESOLVABLE)
_SHORT_THERE_TOO: Final = Rejected("the reservation would not have its room on that node either")
_FIRST_IN_ORDER: Final = 1000

_OPTIONS: Final = Slot[Options]("the pod's Reservations")
_OBJECTIONS: Final = Slot[str]("why the pod's Reservations will not do")
_CHOSEN: Final = Slot[Entry]("the pod's Reservation")


class Reservation(Plugin):
    args: ReservationArgs
    tallies = (CLAIMS, LINKED, placing.POLICIES, restore.VICTIMS)
    watches = (RESERVATIONS, PODS, NODES, *admission.POLICIES)
    node_local = True
    timeouts = MappingProxyType({"bind": math.inf})  # the room stays until the outcome is known

    def __init__(self, args: ReservationArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._cache = handle.cluster
        self._book = self._cache.summary(Book)
        self._book.profiles[handle.profile_name] = Profile(self, args)
        lead = next(iter(self._book.profiles.values())).plugin
        assert isinstance(lead, Reservation)
        self._is_lead = lead is self
        self._keeper: Keeper = Keeper(self._book, self) if self._is_lead else lead._keeper

    # Owners

    def signature(self, cycle: Cycle) -> object:
        """Only for a stranger, whom no Reservation concerns, while no plan has touched one."""
        pod, book = cycle.pod, self._book
        if pod.stand_in_of or names.AFFINITY in pod.annotations or book.by_owner.find(pod):
            return None
        if cycle.view is not self._cache and restore.planned_uses(book, cycle.view, self._cache):
            return None
        return bool(book.homes)

    def before_pre_filter(self, cycle: Cycle) -> Transformed | None:
        pod, view, book = cycle.pod, cycle.view, self._book
        owned = {} if pod.stand_in_of else book.by_owner.find(pod)
        planned = {} if view is self._cache else restore.planned_uses(book, view, self._cache)
        own: dict[Entry, Use] = {}
        if owned or (names.AFFINITY in pod.annotations and not pod.stand_in_of):
            wishes = Wishes.of(pod)
            own, objections = restore.usable(owned, planned, wishes, view)
            cycle[_OPTIONS] = options = Options(book, self.args, wishes.affinity)
            options.nominees = self.handle.nominated_pods
            options.offer(pod, own)
            counts = [*objections.items(), ("matched owner total", len(owned))]
            cycle[_OBJECTIONS] = ", ".join(f"{n} Reservation(s) {what}" for what, n in counts)
        elif leaving := self._moved_by(pod):  # or its own affinity and spread would count it twice
            return Transformed(view=restore.restored(view, {leaving: leaving.use}, planned))
        if not (own or planned):
            return None
        homes = [entry.reservation.status.node_name for entry in own]
        restored = restore.restored(view, own, planned)
        if own:
            restore.overlook_victims(restored, pod, cycle[_OPTIONS], self._cache)
        if own and book.displaced:
            restore.overlook_shortages(restored, book, own, planned)
        return Transformed(view=restored, try_first=homes)

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip | None:
        options = cycle.get(_OPTIONS)
        if options and options.affinity and not options.entries:
            return _NONE_MATCHES
        # With owners about, even a stranger's dry runs may need the filter.
        return None if options or self._book.homes or _is_ours(cycle.pod) else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        rejections = dict(placing.rejections(cycle.pod, nodes)) if _is_ours(cycle.pod) else {}
        if leaving := self._moved_by(cycle.pod):
            rejections[_BEING_LEFT] = nodes.named([leaving.reservation.held_node])
        options = cycle.get(_OPTIONS)
        if options is None:
            return rejections
        if options.affinity:
            rejections[_NONE_MATCHES] = ~nodes.named([*options.plain, *options.doubtful])
        rejected = defaultdict[str, list[str]](list)
        for _, node_name in _among(nodes, options.doubtful):
            for reason in options.work_out(cycle, node_name).reasons:
                rejected[reason].append(node_name)
        return rejections | {Rejected(why): nodes.named(where) for why, where in rejected.items()}

    def post_filter(self, cycle: Cycle, decision: Decision) -> Rejected | None:
        """Having this hook is also what lets a new Reservation wake an owner that waits."""
        options = cycle.get(_OPTIONS)
        return Rejected(cycle[_OBJECTIONS]) if options and options.affinity else None

    def judge_victim(self, cycle: Cycle, victim: Pod) -> Rejected | None:
        home = self._book.homes.get(victim.uid)
        options = cycle.get(_OPTIONS) or Options(self._book, self.args)
        if home is None or home in options.entries:
            return None
        reservation = home.reservation
        amounts = zip(reservation.reserved.items(), home.use.allocated, strict=True)
        within = {name for (name, reserved), used in amounts if used <= reserved}
        if within >= victim.requests.keys() or ports_clash(cycle.pod, reservation.stand_in):
            return _WOULD_RETURN
        if not options.affinity or victim.node_name in options.plain:
            options.doubtful.add(victim.node_name)  # only part of its room would come free
        cycle[_OPTIONS] = options
        return None

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        options = cycle.get(_OPTIONS)
        return None if options and options.entries else SKIP

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        scores = np.zeros(len(nodes), dtype=np.int64)
        options = cycle.get(_OPTIONS) or Options(self._book, self.args)
        first, lowest = None, math.inf
        for position, node_name in _among(nodes, [*options.plain, *options.doubtful]):
            entry, scores[position], _ = options.on(cycle, node_name)
            if entry and entry.reservation.order < lowest:
                first, lowest = position, entry.reservation.order
        if first is not None:
            scores[first] = _FIRST_IN_ORDER
        return scores

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        return scale_to_highest(scores)

    def claim(self, cycle: Cycle, node: Node) -> Claims | None:
        options = cycle.get(_OPTIONS)
        if options and (entry := options.on(cycle, node.name).entry):
            cycle[_CHOSEN] = entry
            return {CLAIMS: {Claim(entry.reservation.uid, cycle.pod.uid): 1}}
        return None

    def reserve(self, cycle: Cycle, node: Node) -> Rejected | None:
        if leaving := self._moved_by(cycle.pod):
            return None if self._keeper.begin_move(leaving, cycle, node) else _SHORT_THERE_TOO
        if entry := cycle.get(_CHOSEN):
            cycle.annotations[names.ALLOCATED] = link_to(entry.reservation)
            self._keeper.admit(entry, cycle.pod)
        elif linked_uid(cycle.pod) in self._book.entries:
            cycle.annotations[names.ALLOCATED] = ""  # a copy: a Binding can blank it, not remove it
        return None

    def unreserve(self, cycle: Cycle, node: Node) -> None:
        if entry := cycle.get(_CHOSEN):
            entry.allocation.fail(cycle.pod.uid)
            self._keeper.report(entry)
        elif (leaving := self._moved_by(cycle.pod)) and leaving.move is cycle:
            self._keeper.call_off_move(leaving)
        self._keeper.dismiss(cycle.pod)

    def pre_bind(self, cycle: Cycle, node: Node) -> Awaitable[Rejected | None] | None:
        """Not `async`, so that the pods which need no mark pay for no coroutine and no timer."""
        entry = cycle.get(_CHOSEN)
        if entry is None or not entry.reservation.terms.allocate_once:
            return None
        is_ours = entry.reservation.scheduler_name in self._book.profiles
        return writer.mark(self.handle, entry, cycle.pod) if is_ours else None

    def post_bind(self, cycle: Cycle, node: Node) -> None:
        """The watch may never show the owner as bound, if it is deleted during a gap."""
        if entry := cycle.get(_CHOSEN):
            if entry.reservation.terms.allocate_once and not entry.used_up_by:
                entry.used_up_by = (cycle.pod,)
                self._keeper.report(entry)
            entry.allocation.under_way = ""

    def wake_ups(self) -> Iterable[WakeUp]:
        return waking.wake_ups(self._book)

    # The Reservations themselves

    async def bind(self, cycle: Cycle, node: Node) -> Rejected | Skip | None:
        if not _is_ours(cycle.pod):
            return SKIP
        entry = self._book.entries.get(uid_behind(cycle.pod))
        if entry is None or (is_mover(cycle.pod) and entry.move is not cycle):
            return writer.INACTIVE
        return await writer.place(self.handle, entry, node.name)

    def on_failure(self, pod: Pod, failure: Failure) -> None:
        if _is_ours(pod) and (entry := self._book.entries.get(uid_behind(pod))):
            entry.failure = failure
            self._keeper.report(entry)
            self.handle.record_event(
                RESERVATIONS, entry.reservation, "FailedScheduling", failure.message, warning=True
            )

    def on_change(self, event: ClusterEvent[Any]) -> None:
        if not self._is_lead:
            return
        if event.kind is RESERVATIONS:
            self._keeper.reservation_changed(event.old, event.new)
        elif event.kind is PODS:
            self._keeper.pod_changed(event)
        elif event.kind is NODES:
            self._keeper.node_changed(event)
        else:
            self._keeper.policy_changed(event)

    @controller(RESERVATIONS)
    def take_over(self, uid: str, event: dict[str, Any], **_: object) -> None:
        """A new leader goes over every Reservation: as a standby it may have dropped requests."""
        if event["type"] is None:
            self.handle.reconcile(self, uid)

    async def reconcile(self, key: str) -> float | None:
        entry = self._book.entries.get(key)
        profile = self._book.profiles.get(entry.reservation.scheduler_name) if entry else None
        if entry is None or profile is None:
            return None
        return await writer.tend(profile.plugin.handle, entry, profile.args)

    @service("reservations")
    async def reservations(self) -> dict[str, object]:
        entries = list(self._book.entries.values())
        return {"items": [describe(entry) async for entry in paced(entries)]}

    @service("nodeReservations/{node_name}")
    def node_reservations(self, node_name: str) -> dict[str, object]:
        return {"items": list(map(describe, self._book.holding_on(node_name)))}

    def _moved_by(self, pod: Pod) -> Entry | None:
        """The displaced Reservation for which this pod seeks another node, if it is a mover."""
        return self._book.entries.get(uid_behind(pod)) if is_mover(pod) else None


def _is_ours(pod: Pod) -> bool:
    return pod.stand_in_of == names.PLUGIN


def _among(nodes: Nodes, wanted: Collection[str]) -> Iterable[tuple[int, str]]:
    """The position and the name of each of these nodes that is wanted."""
    if not wanted:
        return ()
    positions = np.flatnonzero(nodes.named(wanted))
    return zip(positions.tolist(), nodes.cached(_names, _names)[positions].tolist(), strict=True)


def _names(nodes: Nodes) -> NDArray[np.object_]:
    return np.array([node.name for node in nodes], dtype=np.object_)
