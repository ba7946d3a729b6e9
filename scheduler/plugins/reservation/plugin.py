"""The plugin's hooks."""

import math
from collections.abc import Awaitable, Iterable, Iterator
from types import MappingProxyType
from typing import Any, Final

import numpy as np

from scheduler.plugins.reservation.args import ReservationArgs
from scheduler.plugins.reservation.cache import Entry, Profile, ReservationCache
from scheduler.plugins.reservation.controller import writer
from scheduler.plugins.reservation.controller.describe import describe
from scheduler.plugins.reservation.controller.sync import Sync
from scheduler.plugins.reservation.explaining import explanation
from scheduler.plugins.reservation.model import admission, annotations
from scheduler.plugins.reservation.model.annotations import AFFINITY, ALLOCATED, PLUGIN
from scheduler.plugins.reservation.model.objects import RESERVATIONS, is_mover, reservation_uid_of
from scheduler.plugins.reservation.model.resources import ports_clash
from scheduler.plugins.reservation.scheduling import hints, placement
from scheduler.plugins.reservation.scheduling.affinity import Constraints
from scheduler.plugins.reservation.scheduling.choice import Chooser
from scheduler.plugins.reservation.scheduling.finder import OfferFinder, objections_to
from scheduler.plugins.reservation.scheduling.offers import Offers
from scheduler.plugins.reservation.scheduling.options import Options
from scheduler.plugins.reservation.scheduling.restore import PlannedUses
from scheduler.plugins.reservation.use import ASSIGNMENTS, OWNERS, Assignment, digest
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
    Explanation,
    Failure,
    Handle,
    Node,
    Nodes,
    Plugin,
    Pod,
    Question,
    Rejected,
    Rejections,
    Scores,
    Skip,
    Slot,
    Transformed,
    WakeUp,
    controller,
    hook,
    paced,
    scale_to_highest,
    service,
)

_NONE_MATCHES: Final = Rejected(
    "node(s) no reservations match reservation affinity", Code.UNRESOLVABLE
)
_WOULD_RETURN: Final = Rejected("the room that it frees would return to its Reservation")
_BEING_LEFT: Final = Rejected("node(s) were the reservation's current node", Code.UNRESOLVABLE)
_SHORT_THERE_TOO: Final = Rejected("the reservation would lack room on the new node too")
_VANISHED: Final = "was deleted before it was bound"
"""Part of the binder's error when a Binding got no clear answer and the pod was then gone."""

_OPTIONS: Final = Slot[Options]("the pod's Reservations")
_CHOSEN: Final = Slot[Entry]("the pod's Reservation")


class Reservation(Plugin):
    args: ReservationArgs
    tallies = (ASSIGNMENTS, OWNERS, placement.POLICIES, FROM_STAND_INS)
    watches = (RESERVATIONS, PODS, NODES, *admission.POLICIES)
    node_local = True
    timeouts = MappingProxyType({"bind": math.inf})  # keep the room until the write ends

    def __init__(self, args: ReservationArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._cluster = handle.cluster
        self._cache = self._cluster.summary(ReservationCache)
        self._cache.profiles[handle.profile_name] = Profile(self, args)
        self._sync = handle.shared(Sync, self._cache, self)
        self._planned = PlannedUses(self._cache, None if handle.is_dry_run else self._cluster)
        self._finder = OfferFinder(self._cache)

    # Owners

    def signature(self, cycle: Cycle) -> object:
        """Allows batching only if the pod matches no Reservation."""
        pod, cache = cycle.pod, self._cache
        if pod.stand_in_of or AFFINITY in pod.annotations or cache.by_owner.rules_of(pod):
            return None
        return bool(cache.by_pod)

    def before_pre_filter(self, cycle: Cycle) -> Transformed | None:
        pod = cycle.pod
        view, planned = self._planned.in_view(cycle.view)
        if pod.stand_in_of:
            if leaving := self._moved_by(pod):  # affinity and spread must not count it twice
                view = view.without([leaving.reservation.stand_in], key=leaving)
        elif AFFINITY in pod.annotations or self._cache.by_owner.rules_of(pod):
            constraints = Constraints.of(pod)
            offers = self._finder.find(constraints, cycle.view, planned)
            chooser = Chooser(self._cache, self.args, constraints.affinity, offers.uses)
            cycle[_OPTIONS] = Options(chooser, offers, cycle.view)
            return Transformed(view=offers.stand_ins.apply(view), try_first=offers.on_node)
        return None if view is cycle.view else Transformed(view=view)

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip | None:
        options = cycle.get(_OPTIONS)
        if options and options.chooser.affinity and not options.chooser.entries:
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
        if options.chooser.affinity:
            rejections[_NONE_MATCHES] = ~options.offered(nodes)
        for reason, mask in options.rejections(cycle, nodes):
            rejections[Rejected(reason)] = mask | rejections.get(Rejected(reason), False)
        return rejections

    def post_filter(self, cycle: Cycle, decision: Decision) -> Rejected | None:
        """Explains an unmet affinity. Having this hook also lets a Reservation wake its owners."""
        options = cycle.get(_OPTIONS)
        if options and options.chooser.affinity:
            return Rejected(objections_to(cycle.pod, options.offers, self._cache))
        return None

    def judge_victim(self, cycle: Cycle, victim: Pod) -> Rejected | None:
        entry = self._cache.by_pod.get(victim.uid)
        options = cycle.get(_OPTIONS)
        if entry is None or (options and entry in options.chooser.entries):
            return None
        reservation = entry.reservation
        amounts = zip(reservation.reserved.items(), entry.use.allocated, strict=True)
        within = {name for (name, reserved), used in amounts if used <= reserved}
        if within >= victim.requests.keys() or ports_clash(cycle.pod, reservation.stand_in):
            return _WOULD_RETURN
        if options is None:
            offers = Offers(self._cache, Constraints(cycle.pod, None, ()))
            offers.refresh(self._cluster, (), {})
            options = cycle[_OPTIONS] = Options(Chooser(self._cache, self.args, None, {}), offers)
        if not options.chooser.affinity or victim.node_name in options.offers.on_node:
            options.with_victims.add(victim.node_name)  # only part of its room would come free
        return None

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        options = cycle.get(_OPTIONS)
        return None if options and options.chooser.entries else SKIP

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        options = cycle.get(_OPTIONS)
        return options.scores(cycle, nodes) if options else np.zeros(len(nodes), dtype=np.int64)

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        return scale_to_highest(scores)

    def claim(self, cycle: Cycle, node: Node) -> Claims | None:
        options = cycle.get(_OPTIONS)
        if options and (entry := options.entry_on(cycle, node.name)):
            cycle[_CHOSEN] = entry
            pods = {pod.uid: pod for pod in cycle.view.pods_on(node.name)}
            assignment = Assignment(entry.reservation.uid, cycle.pod.uid)
            return {
                ASSIGNMENTS: {assignment: 1},
                OWNERS: digest(assignment),
                FROM_STAND_INS: entry.use_in(cycle.view, pods).share_of(cycle.pod),
            }
        return None

    def reserve(self, cycle: Cycle, node: Node) -> Rejected | None:
        if leaving := self._moved_by(cycle.pod):
            return None if self._sync.begin_move(leaving, cycle, node) else _SHORT_THERE_TOO
        if entry := cycle.get(_CHOSEN):
            cycle.annotations[ALLOCATED] = annotations.link_to(entry.reservation)
            self._sync.assume_owner(entry, cycle.pod)
        elif annotations.link_of(cycle.pod).uid in self._cache.entries:
            cycle.annotations[ALLOCATED] = ""  # it was copied, and a Binding cannot remove it
        return None

    def unreserve(self, cycle: Cycle, node: Node) -> None:
        if entry := cycle.get(_CHOSEN):
            self._cache.end_bind(entry, cycle.pod)
            self._sync.reconcile(entry)
        elif (leaving := self._moved_by(cycle.pod)) and leaving.move is cycle:
            self._sync.cancel_move(leaving)
        self._sync.forget_owner(cycle.pod)

    def pre_bind(self, cycle: Cycle, node: Node) -> Awaitable[Rejected | None] | None:
        """Marks an `allocateOnce`. The hook is not `async`, to spare other pods a coroutine."""
        entry = cycle.get(_CHOSEN)
        if entry is None or not entry.reservation.terms.allocate_once:
            return None
        self._cache.touch(entry)
        is_ours = entry.reservation.scheduler_name in self._cache.profiles
        return writer.mark(self.handle, entry, cycle.pod) if is_ours else None

    def post_bind(self, cycle: Cycle, node: Node) -> None:
        """Records the use now, since after a relist the watch may never show the owner as bound."""
        if entry := cycle.get(_CHOSEN):
            if entry.reservation.terms.allocate_once and not entry.used_up_by:
                entry.used_up_by = (cycle.pod,)
                self._sync.reconcile(entry)
            entry.allocation.in_flight = ""
            self._cache.touch(entry)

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
        if owned := self._cache.just_failed.pop(pod.uid, None):
            owned.allocation.failed.add(pod.uid)
            if _VANISHED in failure.message:  # the pod may have run
                owned.used_up_by = (pod,)
            self._cache.touch(owned)
        if _is_ours(pod) and (entry := self._cache.entries.get(reservation_uid_of(pod))):
            entry.failure = failure
            self._sync.reconcile(entry)
            self.handle.record_event(
                RESERVATIONS, entry.reservation, "FailedScheduling", failure.message, warning=True
            )

    def on_change(self, event: ClusterEvent[Any]) -> Iterator[None] | None:
        if self is not self._sync.primary:
            return None
        if event.kind is RESERVATIONS:
            self._sync.reservation_changed(event.old, event.new)
        elif event.kind is PODS:
            self._sync.pod_changed(event)
        elif event.kind is NODES:
            self._sync.node_changed(event)
        else:
            return self._sync.policy_changed(event)
        return None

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

    @hook
    def explain(self, question: Question) -> Explanation | None:
        return explanation(question, self._cache)

    @service("reservations")
    async def reservations(self) -> dict[str, object]:
        entries = list(self._cache.entries.values())
        return {"items": [describe(entry) async for entry in paced(entries)]}

    @service("reservation/{name}")
    def reservation(self, name: str) -> dict[str, object] | None:
        found = self._cluster.get(RESERVATIONS, name)
        return describe(self._cache.entries[found.uid]) if found else None

    @service("nodeReservations/{node_name}")
    def node_reservations(self, node_name: str) -> dict[str, object]:
        return {"items": list(map(describe, self._cache.holding_on(node_name)))}

    def _moved_by(self, pod: Pod) -> Entry | None:
        """The displaced Reservation for which this pod seeks another node, if it is a mover."""
        return self._cache.entries.get(reservation_uid_of(pod)) if is_mover(pod) else None


def _is_ours(pod: Pod) -> bool:
    return pod.stand_in_of == PLUGIN
