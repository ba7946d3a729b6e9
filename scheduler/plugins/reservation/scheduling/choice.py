"""Which of its Reservations a pod would use on each node, if any."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Final, NamedTuple

from scheduler.plugins.reservation.args import ReservationArgs
from scheduler.plugins.reservation.cache import Entry, ReservationCache
from scheduler.plugins.reservation.model.resources import ports_clash, requested
from scheduler.plugins.reservation.scheduling.affinity import Affinity
from scheduler.plugins.reservation.use import Use
from scheduler.sdk import FROM_STAND_INS, MAX_SCORE, POD_SLOTS, Cycle, Pod, Resources, View

_PORTS_TAKEN: Final = "node(s) didn't have free ports for the requested pod ports"


class Choice(NamedTuple):
    """With neither a Reservation nor a reason, the pod fits beside the Reservations."""

    entry: Entry | None = None
    score: int = 0
    reasons: tuple[str, ...] = ()


@dataclass(slots=True)
class Options:
    """The Reservations that a cycle's pod may use. Their stand-ins are removed from its view."""

    cache: ReservationCache
    args: ReservationArgs
    affinity: Affinity | None = None
    unheld: View | None = None
    """The view in which `entries` were found. It has no held pods."""
    simple: dict[str, Choice] = field(default_factory=dict)
    """Nodes with exactly one usable Reservation, which need no check beyond the other filters."""
    ambiguous: set[str] = field(default_factory=set)
    """Nodes on which the other filters see more room than the pod may use."""
    entries: Mapping[Entry, Use] = field(default_factory=dict)
    _view: View | None = None
    _computed: dict[str, Choice] = field(default_factory=dict)

    def offer(self, pod: Pod, entries: Mapping[Entry, Use]) -> None:
        self.entries = entries
        simple, ambiguous = self.simple, self.ambiguous
        for entry, use in entries.items():
            reservation = entry.reservation
            node_name = reservation.status.node_name
            is_short = reservation.restricted and any(self._shortfalls(pod, entry, use))
            if is_short or node_name in simple or node_name in ambiguous:
                simple.pop(node_name, None)
                ambiguous.add(node_name)
            else:
                score = _score(reservation.reserved, use.allocated, pod.requests)
                simple[node_name] = Choice(entry, score)

    def note_held_owners(self, cycle: Cycle) -> None:
        """Makes the nodes ambiguous on which room in a Reservation is held for another owner."""
        view, unheld = cycle.view, self.unheld
        if unheld is None:
            return
        for name in (*cycle.pod.requests, POD_SLOTS):
            if view.total(FROM_STAND_INS, name) != unheld.total(FROM_STAND_INS, name):
                nodes = view.nodes
                held = nodes.tally(FROM_STAND_INS, name) > unheld.nodes.tally(FROM_STAND_INS, name)
                rows = (held & nodes.named(self.simple)).nonzero()[0].tolist()
                self.ambiguous.update(nodes[row].name for row in rows)

    def on(self, cycle: Cycle, node_name: str) -> Choice:
        if node_name not in self.ambiguous:
            return self.simple.get(node_name) or Choice()
        if cycle.view is not self._view or node_name not in self._computed:
            return self.compute(cycle, node_name)
        return self._computed[node_name]

    def compute(self, cycle: Cycle, node_name: str) -> Choice:
        """Chooses from the current view, since a preemption dry run changes it between passes."""
        if cycle.view is not self._view:
            self._view, self._computed = cycle.view, {}
        choice = self._computed[node_name] = self._choose(cycle.pod, cycle.view, node_name)
        return choice

    def _choose(self, pod: Pod, view: View, node_name: str) -> Choice:
        uses, lacking = self._room(pod, view, node_name)
        own = [entry for entry in uses if entry in self.entries]
        with_ports = [entry for entry in own if ports_clash(pod, entry.reservation.stand_in)]
        usable: list[Choice] = []
        reasons: list[str] = []
        for entry in own:  # a pod draws on one Reservation only
            use = uses[entry]
            faults = [_by_node(name) for name, n in lacking.items() if n > use.left.get(name, 0)]
            faults += self._shortfalls(pod, entry, use)
            faults += [_PORTS_TAKEN for other in with_ports if other is not entry]
            reasons += faults
            if not faults:
                score = _score(entry.reservation.reserved, use.allocated, pod.requests)
                usable.append(Choice(entry, score))
        if usable:
            return min(usable, key=_preference)
        if self.affinity is None:
            reasons = [_by_node(name) if own else _insufficient(name) for name in lacking]
            reasons += [_PORTS_TAKEN for _ in with_ports]
        return Choice(reasons=tuple(dict.fromkeys(reasons)))

    def _room(self, pod: Pod, view: View, node_name: str) -> tuple[dict[Entry, Use], Resources]:
        """Returns the use of each Reservation on the node, and what the pod lacks outside them."""
        pods = {each.uid: each for each in view.pods_on(node_name)}
        uses = {entry: entry.use_in(view, pods) for entry in self.cache.holding_on(node_name)}
        if self.cache.displaced and not uses.keys().isdisjoint(self.entries):
            uses = {entry: entry.remains_of(use) for entry, use in uses.items()}
        holders = {e: each.requests for e in uses if (each := pods.get(e.reservation.stand_in.uid))}
        # What each Reservation has left without the owners that room is only held for.
        unheld = {
            e: self.entries[e].left for e in uses if self._has_held_owner(e, uses[e])
        } | holders
        lacking = {}
        for name in dict.fromkeys((*pod.requests, POD_SLOTS)):
            left = [use.left[name] for use in uses.values() if name in use.left]
            if left and not self.args.ignores(name):
                held = sum(requested(each, name) for each in holders.values())
                promised = sum(
                    max(n.get(name, 0) - uses[e].left.get(name, 0), 0) for e, n in unheld.items()
                )
                free = view.free(node_name, name) + max(held - promised, 0)  # see FROM_STAND_INS
                if (short := requested(pod.requests, name) + sum(left) - free) > 0:
                    lacking[name] = short
        return uses, lacking

    def _has_held_owner(self, entry: Entry, use: Use) -> bool:
        """Whether this use of one of the pod's Reservations has an owner that `entries` lack."""
        known = self.entries.get(entry, use)
        return use is not known and bool(
            {p.uid for p in use.owners} - {p.uid for p in known.owners}
        )

    def _shortfalls(self, pod: Pod, entry: Entry, use: Use) -> Iterator[str]:
        reservation = entry.reservation
        # An owner that room is held for gets its part first, whatever the policy.
        is_promised = self._has_held_owner(entry, use)
        if is_promised and reservation.terms.allocate_once:
            yield "Reservation(s) is already allocated"
            return
        for (name, reserved), used in zip(reservation.reserved.items(), use.allocated, strict=True):
            amount = requested(pod.requests, name)
            is_limited = (is_promised or name in reservation.restricted) and not self.args.ignores(
                name
            )
            if is_limited and amount > use.left[name]:
                figures = f", requested: {amount}, used: {used}, capacity: {reserved}"
                is_named = self.affinity and self.affinity.name
                yield f"Reservation(s) {_insufficient(name)}{figures if is_named else ''}"


@lru_cache(maxsize=4096)
def _score(reserved: Resources, allocated: tuple[int, ...], requests: Resources) -> int:
    """How full the Reservation would be: the tightest fit wins."""
    scores = [
        MAX_SCORE * total // amount if (total := used + requested(requests, name)) <= amount else 0
        for (name, amount), used in zip(reserved.items(), allocated, strict=True)
        if amount > 0
    ]
    return sum(scores) // len(scores) if scores else 0


def _preference(choice: Choice) -> tuple[float, int, str]:
    assert choice.entry is not None
    return choice.entry.reservation.order, -choice.score, choice.entry.reservation.name


def _insufficient(resource: str) -> str:
    return "Too many pods" if resource == POD_SLOTS else f"Insufficient {resource}"


def _by_node(resource: str) -> str:
    return f"Insufficient {resource} by node"
