"""Chooses the Reservation that a pod would use on one node, if any."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Final, NamedTuple

from scheduler.plugins.reservation.args import ReservationArgs
from scheduler.plugins.reservation.cache import Entry, ReservationCache
from scheduler.plugins.reservation.model.resources import ports_clash, requested
from scheduler.plugins.reservation.scheduling.affinity import Affinity
from scheduler.plugins.reservation.use import Use
from scheduler.sdk import MAX_SCORE, POD_SLOTS, Pod, Resources, View

_PORTS_TAKEN: Final = "node(s) didn't have free ports for the requested pod ports"


class Choice(NamedTuple):
    """The result for one node. With no entry and no reasons, the pod fits outside Reservations."""

    entry: Entry | None = None
    score: int = 0
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Chooser:
    cache: ReservationCache
    args: ReservationArgs
    affinity: Affinity | None
    entries: Mapping[Entry, Use]
    """The Reservations that the pod may use, each with its use before holds are counted."""

    def take_alone(self, pod: Pod, entry: Entry, use: Use) -> Choice | None:
        """Chooses a node's only usable Reservation. Returns None if it is too small for the pod."""
        reservation = entry.reservation
        if reservation.restricted and any(self._shortfalls(pod, entry, use)):
            return None
        return Choice(entry, _score(reservation.reserved, use.allocated, pod.requests))

    def choose(self, pod: Pod, view: View, node_name: str) -> Choice:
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
        if not uses.keys().isdisjoint(self.entries):
            uses = {entry: entry.remains_of(use) for entry, use in uses.items()}
        holders = {e: each.requests for e in uses if (each := pods.get(e.reservation.stand_in.uid))}
        # What each Reservation has left before the owners that only have a hold are counted.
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
        """Whether `use` counts an owner that has a hold in the Reservation, but is not placed."""
        known = self.entries.get(entry, use)
        return use is not known and bool(
            {p.uid for p in use.owners} - {p.uid for p in known.owners}
        )

    def _shortfalls(self, pod: Pod, entry: Entry, use: Use) -> Iterator[str]:
        reservation = entry.reservation
        # An owner with a hold gets its share first, whatever the allocate policy.
        is_promised = self._has_held_owner(entry, use)
        if is_promised and reservation.terms.allocate_once:
            yield "Reservation(s) is already allocated"
            return
        for (name, reserved), used in zip(reservation.reserved.items(), use.allocated, strict=True):
            amount = requested(pod.requests, name)
            is_limited = is_promised or name in reservation.restricted
            if is_limited and not self.args.ignores(name) and amount > use.left[name]:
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
