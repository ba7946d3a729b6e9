"""Checks that nodes still have the room that Berth's Reservations hold on them.

The result depends only on the node, its pods and the stored Reservations, so a new leader reaches
the same result.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scheduler.plugins.reservation.cache import Entry, ReservationCache, Shortage
from scheduler.plugins.reservation.displacement.causes import History, reported_words
from scheduler.plugins.reservation.displacement.shortage import Demand, find_displaced, why_unusable
from scheduler.plugins.reservation.model.annotations import is_bound
from scheduler.plugins.reservation.model.objects import NODE_UNUSABLE, ROOM_TAKEN, Phase
from scheduler.plugins.reservation.model.resources import ports_clash, requested
from scheduler.sdk import Change, ClusterEvent, Handle, Node, Pod, Resources, is_extended


@dataclass(slots=True)
class _NodeState:
    """The state of a node on which one of Berth's Reservations holds room."""

    spare: dict[str, int] | None = None
    """A lower bound on what is free beside the Reservations. None while one is displaced."""
    history: History = field(default_factory=History)


class Detector:
    def __init__(self, cache: ReservationCache, handle: Handle) -> None:
        self._cache = cache
        self._handle = handle
        self._nodes: dict[str, _NodeState] = {}

    def note_pod(self, event: ClusterEvent[Pod]) -> str:
        """Returns the name of the node to `check`, or "". Takes constant time."""
        node_name = event.latest.node_name or (event.old.node_name if event.old else "")
        state = self._nodes.get(node_name)
        if state is None:
            return ""
        old, new = (pod if pod and is_bound(pod) else None for pod in (event.old, event.new))
        if old and new and old.requests == new.requests:
            return ""
        if old:
            state.history.note_pod(old, new, self._handle.now())
        if state.spare is None or (new and new.host_ports):
            return node_name
        if new:
            for name in state.spare:
                state.spare[name] -= requested(new.requests, name)
        return node_name if min(state.spare.values(), default=0) < 0 else ""

    def note_node(self, event: ClusterEvent[Node]) -> str:
        """Returns the name of the node to `check`, or an empty string."""
        state = self._nodes.get(event.latest.name)
        if state and event.old and event.new:
            state.history.note_node(event.old, event.new, self._handle.now())
        matters = event.change & (Change.ADDED | Change.RESOURCES | Change.TAINTS | Change.LABELS)
        return event.latest.name if state and matters else ""

    def check(self, node_name: str) -> list[Entry]:
        """Sets the shortage of each Reservation on the node. Returns the entries that changed."""
        holding = self._cache.holding_on(node_name)
        ours = [each for each in holding if each.reservation.scheduler_name in self._cache.profiles]
        shortages: dict[Entry, Shortage] = {}
        if not ours:
            self._nodes.pop(node_name, None)
        else:
            state = self._nodes.setdefault(node_name, _NodeState())
            state.spare = {}
            if node := self._handle.cluster.node(node_name):
                shortages = self._shortages(node, state, holding, ours)
        changed = [each for each in holding if each.shortage != shortages.get(each)]
        for entry in changed:
            self._cache.set_shortage(entry, shortages.get(entry))
        return changed

    def fits_on(self, entry: Entry, node: Node) -> bool:
        """Whether the Reservation has all its room on the node where its mover was just assumed."""
        cluster = self._handle.cluster.overlay()  # omits holds, which the filters checked
        return not (
            why_unusable(node, entry.template)
            or _port_conflicts(entry, self._pods_on(node.name))
            or any(cluster.free(node.name, name) < 0 for name in self._checked(entry, node))
        )

    def _shortages(
        self, node: Node, state: _NodeState, holding: Sequence[Entry], ours: Sequence[Entry]
    ) -> dict[Entry, Shortage]:
        pods = self._pods_on(node.name)
        ours = [each for each in ours if not each.is_used_up]  # those are about to end
        ours.sort(key=lambda each: (-each.reservation.created_at, each.reservation.name))
        # Without its RuntimeClass, a template's tolerations are not known.
        unusable = {e: "" if e.refusal else why_unusable(node, e.template) for e in ours}
        clashes = {each: _port_conflicts(each, pods) for each in ours}
        demands = {
            each: Demand(_rank(each, unusable[each] or clashes[each]), self._checked(each, node))
            for each in ours
        }
        free = _free_beside(pods, node, [*{name for d in demands.values() for name in d.amounts}])
        for entry in holding:  # another scheduler's Reservations are never displaced
            if entry.reservation.scheduler_name not in self._cache.profiles:
                free = {name: n - entry.use.left.get(name, 0) for name, n in free.items()}
        lacks = find_displaced(free, demands)

        shortages = {}
        for entry in ours:
            lacking = lacks.get(entry, {})
            if unusable[entry]:
                shortages[entry] = Shortage(NODE_UNUSABLE, unusable[entry], lacking)
            elif lacking or clashes[entry]:
                message = state.history.explain(
                    entry.reservation, lacking, clashes[entry], pods, self._cache.by_pod
                )
                shortages[entry] = Shortage(ROOM_TAKEN, message, lacking)
        held = [demand.amounts for demand in demands.values()]
        spare = {name: n - sum(each.get(name, 0) for each in held) for name, n in free.items()}
        state.spare = None if shortages else spare
        return shortages

    def _pods_on(self, node_name: str) -> list[Pod]:
        """The node's bound pods, and the assumed owners, whose Reservations have already shrunk."""
        pods, by_pod = self._handle.cluster.pods_on(node_name), self._cache.by_pod
        return [pod for pod in pods if not pod.stand_in_of and (is_bound(pod) or pod.uid in by_pod)]

    def _checked(self, entry: Entry, node: Node) -> Resources:
        """The Reservation's unused room, without ignored resources and those of extenders."""
        reservation = entry.reservation
        args = self._cache.profiles[reservation.scheduler_name].args
        state = self._nodes.get(node.name)

        def is_counted_by_the_node(name: str) -> bool:
            if name in node.allocatable or not is_extended(name):
                return True
            was_removed = state is not None and name in state.history.shrank
            return was_removed or name in reported_words(reservation)

        return {
            name: amount
            for name, amount in entry.use.left.items()
            if amount and not args.ignores(name) and is_counted_by_the_node(name)
        }


def _free_beside(pods: Sequence[Pod], node: Node, resources: Sequence[str]) -> dict[str, int]:
    """Returns the node's allocatable minus the pods' requests. The result can be negative."""
    requests = [pod.requests for pod in pods]
    return {
        name: node.allocatable.get(name, 0) - sum([requested(each, name) for each in requests])
        for name in resources
    }


def _port_conflicts(entry: Entry, pods: Sequence[Pod]) -> list[Pod]:
    template = entry.reservation.stand_in
    if not template.host_ports:
        return []
    owners = {pod.uid for pod in entry.use.owners}
    return [pod for pod in pods if pod.uid not in owners and ports_clash(pod, template)]


def _rank(entry: Entry, other_fault: object) -> tuple[int, ...]:
    """The lowest rank is displaced first: not ready, then of low priority, then movable."""
    reservation = entry.reservation
    is_ready = reservation.status.phase == Phase.AVAILABLE
    is_fixed = bool(entry.use.owners or reservation.pinned_node)
    return not other_fault, is_ready, entry.template.priority, is_fixed
