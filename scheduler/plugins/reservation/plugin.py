"""The plugin's hooks."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Collection, Iterable
from types import MappingProxyType
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from scheduler.plugins.reservation.args import ReservationArgs
from scheduler.plugins.reservation.cache import Entry, Profile, ReservationCache
from scheduler.plugins.reservation.controller import writer
from scheduler.plugins.reservation.controller.describe import describe
from scheduler.plugins.reservation.controller.sync import Sync
from scheduler.plugins.reservation.model import admission, annotations
from scheduler.plugins.reservation.model.annotations import AFFINITY, ALLOCATED, PLUGIN
from scheduler.plugins.reservation.model.objects import RESERVATIONS, is_mover, reservation_uid_of
from scheduler.plugins.reservation.model.resources import ports_clash
from scheduler.plugins.reservation.scheduling import hints, placement, restore
from scheduler.plugins.reservation.scheduling.affinity import Constraints
from scheduler.plugins.reservation.scheduling.choice import Options
from scheduler.plugins.reservation.use import ASSIGNMENTS, Assignment, Use
from scheduler.sdk import (
    FROM_STAND_INS,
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
_VANISHED: Final = "was deleted before it was bound"
"""What the binder says if a Binding got no clear answer and the pod is then gone."""

_OPTIONS: Final = Slot[Options]("the pod's Reservations")
_OBJECTIONS: Final = Slot[str]("why the pod's Reservations will not do")
_CHOSEN: Final = Slot[Entry]("the pod's Reservation")


class Reservation(Plugin):
    args: ReservationArgs
    tallies = (ASSIGNMENTS, annotations.LINKED, placement.POLICIES, FROM_STAND_INS)
    watches = (RESERVATIONS, PODS, NODES, *admission.POLICIES)
    node_local = True
    timeouts = MappingProxyType({"bind": math.inf})  # the room stays until the outcome is known

    def __init__(self, args: ReservationArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._cluster = handle.cluster
        self._cache = self._cluster.summary(ReservationCache)
        self._cache.profiles[handle.profile_name] = Profile(self, args)
        self._sync = handle.shared(Sync, self._cache, self)

    # Owners

    def signature(self, cycle: Cycle) -> object:
        """Allows batching only if the pod matches no Reservation."""
        pod, cache = cycle.pod, self._cache
        if pod.stand_in_of or AFFINITY in pod.annotations or cache.by_owner.find(pod):
            return None
        return bool(cache.by_pod)

    def before_pre_filter(self, cycle: Cycle) -> Transformed | None:
        pod, view, cache = cycle.pod, cycle.view, self._cache
        owned = {} if pod.stand_in_of else cache.by_owner.find(pod)
        planned = restore.planned_uses(cache, view, self._cluster)
        own: dict[Entry, Use] = {}
        if owned or (AFFINITY in pod.annotations and not pod.stand_in_of):
            constraints = Constraints.of(pod)
            own, objections = restore.usable(owned, planned, constraints, view)
            cycle[_OPTIONS] = options = Options(cache, self.args, constraints.affinity, view)
            options.offer(pod, own)
            counts = [*objections.items(), ("matched owner total", len(owned))]
            cycle[_OBJECTIONS] = ", ".join(f"{n} Reservation(s) {what}" for what, n in counts)
        elif leaving := self._moved_by(pod):  # so that affinity and spread do not count it twice
            return Transformed(view=restore.restored(view, {leaving: leaving.use}, planned))
        if not (own or planned):
            return None
        own_nodes = [entry.reservation.status.node_name for entry in own]
        restored = restore.restored(view, own, planned)
        if own and cache.displaced:
            restore.discount_shortages(restored, cache, own, planned)
        return Transformed(view=restored, try_first=own_nodes)

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip | None:
        options = cycle.get(_OPTIONS)
        if options and options.affinity and not options.entries:
            return _NONE_MATCHES
        # While any owner is placed, preemption dry runs need the filter for non-owners too.
        return None if options or self._cache.by_pod or _is_ours(cycle.pod) else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        rejections = dict(placement.rejections(cycle.pod, nodes)) if _is_ours(cycle.pod) else {}
        if leaving := self._moved_by(cycle.pod):
            rejections[_BEING_LEFT] = nodes.named([leaving.reservation.held_node])
        options = cycle.get(_OPTIONS)
        if options is None:
            return rejections
        if options.affinity:
            rejections[_NONE_MATCHES] = ~nodes.named([*options.simple, *options.ambiguous])
        options.note_held_owners(cycle)
        rejected = defaultdict[str, list[str]](list)
        for _, node_name in _among(nodes, options.ambiguous):
            for reason in options.compute(cycle, node_name).reasons:
                rejected[reason].append(node_name)
        return rejections | {Rejected(why): nodes.named(where) for why, where in rejected.items()}

    def post_filter(self, cycle: Cycle, decision: Decision) -> Rejected | None:
        """Explains an unmet affinity. The hook also lets a new Reservation wake a waiting owner."""
        options = cycle.get(_OPTIONS)
        return Rejected(cycle[_OBJECTIONS]) if options and options.affinity else None

    def judge_victim(self, cycle: Cycle, victim: Pod) -> Rejected | None:
        entry = self._cache.by_pod.get(victim.uid)
        options = cycle.get(_OPTIONS) or Options(self._cache, self.args)
        if entry is None or entry in options.entries:
            return None
        reservation = entry.reservation
        amounts = zip(reservation.reserved.items(), entry.use.allocated, strict=True)
        within = {name for (name, reserved), used in amounts if used <= reserved}
        if within >= victim.requests.keys() or ports_clash(cycle.pod, reservation.stand_in):
            return _WOULD_RETURN
        if not options.affinity or victim.node_name in options.simple:
            options.ambiguous.add(victim.node_name)  # only part of its room would come free
        cycle[_OPTIONS] = options
        return None

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        options = cycle.get(_OPTIONS)
        return None if options and options.entries else SKIP

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        scores = np.zeros(len(nodes), dtype=np.int64)
        options = cycle.get(_OPTIONS) or Options(self._cache, self.args)
        first, lowest = None, math.inf
        for position, node_name in _among(nodes, [*options.simple, *options.ambiguous]):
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
            pods = {pod.uid: pod for pod in cycle.view.pods_on(node.name)}
            return {
                ASSIGNMENTS: {Assignment(entry.reservation.uid, cycle.pod.uid): 1},
                FROM_STAND_INS: entry.use_in(cycle.view, pods).share_of(cycle.pod),
            }
        return None

    def reserve(self, cycle: Cycle, node: Node) -> Rejected | None:
        if leaving := self._moved_by(cycle.pod):
            return None if self._sync.begin_move(leaving, cycle, node) else _SHORT_THERE_TOO
        if entry := cycle.get(_CHOSEN):
            cycle.annotations[ALLOCATED] = annotations.link_to(entry.reservation)
            self._sync.assume_owner(entry, cycle.pod)
        elif annotations.linked_uid(cycle.pod) in self._cache.entries:
            cycle.annotations[ALLOCATED] = ""  # copied; a Binding can only blank it
        return None

    def unreserve(self, cycle: Cycle, node: Node) -> None:
        if entry := cycle.get(_CHOSEN):
            entry.allocation.end(cycle.pod.uid)
            self._sync.reconcile(entry)
        elif (leaving := self._moved_by(cycle.pod)) and leaving.move is cycle:
            self._sync.cancel_move(leaving)
        self._sync.forget_owner(cycle.pod)

    def pre_bind(self, cycle: Cycle, node: Node) -> Awaitable[Rejected | None] | None:
        """Marks an `allocateOnce`. Not `async`, so other pods pay for no coroutine and no timer."""
        entry = cycle.get(_CHOSEN)
        if entry is None or not entry.reservation.terms.allocate_once:
            return None
        is_ours = entry.reservation.scheduler_name in self._cache.profiles
        return writer.mark(self.handle, entry, cycle.pod) if is_ours else None

    def post_bind(self, cycle: Cycle, node: Node) -> None:
        """Records the use now: after a gap, the watch may never show the owner as bound."""
        if entry := cycle.get(_CHOSEN):
            if entry.reservation.terms.allocate_once and not entry.used_up_by:
                entry.used_up_by = (cycle.pod,)
                self._sync.reconcile(entry)
            entry.allocation.in_flight = ""

    def wake_ups(self) -> Iterable[WakeUp]:
        return hints.wake_ups(self._cache)

    # The Reservations themselves

    async def bind(self, cycle: Cycle, node: Node) -> Rejected | Skip | None:
        if not _is_ours(cycle.pod):
            return SKIP
        entry = self._cache.entries.get(reservation_uid_of(cycle.pod))
        if entry is None or (is_mover(cycle.pod) and entry.move is not cycle):
            return writer.INACTIVE
        return await writer.place(self.handle, entry, node.name)

    def on_failure(self, pod: Pod, failure: Failure) -> None:
        for owned in self._cache.by_owner.find(pod):
            if owned.allocation.ended == pod.uid:
                owned.allocation.ended = ""
                owned.allocation.failed.add(pod.uid)
                if _VANISHED in failure.message:  # it may have run
                    owned.used_up_by = (pod,)
        if _is_ours(pod) and (entry := self._cache.entries.get(reservation_uid_of(pod))):
            entry.failure = failure
            self._sync.reconcile(entry)
            self.handle.record_event(
                RESERVATIONS, entry.reservation, "FailedScheduling", failure.message, warning=True
            )

    def on_change(self, event: ClusterEvent[Any]) -> None:
        if self is not self._sync.primary:
            return
        if event.kind is RESERVATIONS:
            self._sync.reservation_changed(event.old, event.new)
        elif event.kind is PODS:
            self._sync.pod_changed(event)
        elif event.kind is NODES:
            self._sync.node_changed(event)
        else:
            self._sync.policy_changed(event)

    @controller(RESERVATIONS)
    def take_over(self, uid: str, event: dict[str, Any], **_: object) -> None:
        """Reconciles every Reservation on becoming leader, since a standby drops such requests."""
        if event["type"] is None:
            self.handle.reconcile(self, uid)

    async def reconcile(self, key: str) -> float | None:
        entry = self._cache.entries.get(key)
        profile = self._cache.profiles.get(entry.reservation.scheduler_name) if entry else None
        if entry is None or profile is None:
            return None
        return await writer.reconcile(profile.plugin.handle, entry, profile.args)

    @service("reservations")
    async def reservations(self) -> dict[str, object]:
        entries = list(self._cache.entries.values())
        return {"items": [describe(entry) async for entry in paced(entries)]}

    @service("nodeReservations/{node_name}")
    def node_reservations(self, node_name: str) -> dict[str, object]:
        return {"items": list(map(describe, self._cache.holding_on(node_name)))}

    def _moved_by(self, pod: Pod) -> Entry | None:
        """The displaced Reservation for which this pod seeks another node, if it is a mover."""
        return self._cache.entries.get(reservation_uid_of(pod)) if is_mover(pod) else None


def _is_ours(pod: Pod) -> bool:
    return pod.stand_in_of == PLUGIN


def _among(nodes: Nodes, wanted: Collection[str]) -> Iterable[tuple[int, str]]:
    """Yields the position and name of each node in `nodes` whose name is in `wanted`."""
    if not wanted:
        return ()
    positions = np.flatnonzero(nodes.named(wanted))
    return zip(positions.tolist(), nodes.cached(_names, _names)[positions].tolist(), strict=True)


def _names(nodes: Nodes) -> NDArray[np.object_]:
    return np.array([node.name for node in nodes], dtype=np.object_)
