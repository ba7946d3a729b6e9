"""Finds the offers: the Reservations that an owner may use. Similar owners share the result."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Final

import numpy as np

from scheduler.plugins.reservation.cache import Entry, ReservationCache
from scheduler.plugins.reservation.scheduling.affinity import Constraints
from scheduler.plugins.reservation.scheduling.changes import Changes, among, names_at
from scheduler.plugins.reservation.scheduling.restore import StandIns
from scheduler.plugins.reservation.use import Use, holder_of
from scheduler.sdk import Amounts, Pod, View

NONE: Final = 0
"""The kind of a node without a usable Reservation."""
SEVERAL: Final = 1
"""The kind of a node with more than one usable Reservation."""


class Offers:
    """The offers for one set of owner rules and constraints. A cycle rereads only changed nodes."""

    def __init__(
        self, cache: ReservationCache, constraints: Constraints, marked_uid: str | None = None
    ) -> None:
        """`marked_uid` is the pod's UID, if a Reservation's status marks a bind of that pod."""
        self._cache = cache
        self.constraints = constraints
        self._marked_uid = marked_uid
        self._changes = Changes(cache)
        self._objections_on: dict[str, list[str]] = {}
        self.stand_ins = StandIns()
        self.uses: dict[Entry, Use] = {}
        self.on_node: dict[str, Sequence[Entry]] = {}
        """The keys of `uses`, by node."""
        self.objections = Counter[str]()
        """Why the pod's other Reservations are unusable."""
        self._start_over(0)

    def _start_over(self, node_count: int) -> None:
        self.kinds: Amounts = np.zeros(node_count, dtype=np.int64)
        """Each node's kind: `NONE`, `SEVERAL`, or a number shared by nodes with equal offers."""
        self.samples: list[tuple[Entry, Use] | None] = [None, None]
        """One Reservation of each kind, as it was when that kind was first seen."""
        self._kind_of: dict[Hashable, int] = {}
        self.versions: Amounts = np.zeros(node_count, dtype=np.int64)
        """How often each node has changed."""
        self.answers: dict[Hashable, object] = {}
        """The cache of `Options`, by the pod's requests and ports. It is reset with `kinds`."""

    def refresh(
        self,
        view: View,
        owned: Sequence[Collection[Entry]],
        planned: Mapping[str, Mapping[Entry, Use]],
    ) -> None:
        """`owned` has the Reservations of each owner rule, and `planned` a plan's uses by node."""
        nodes, changed, size = view.nodes, self._changes.take(view), sum(map(len, owned))
        if changed.all() or np.count_nonzero(changed) > size or len(self.samples) > 2 * size + 64:
            self._start_over(len(nodes))
            stale = list(self._objections_on)
            names = [entry.reservation.held_node for each in owned for entry in each]
        else:
            self.kinds[changed] = NONE
            self.versions += changed
            stale = names = names_at(nodes, changed)
        for name in stale:
            self._forget(name)
        for row, name in among(nodes, names):
            self.kinds[row] = self._read(view, name, owned, planned.get(name, {}))

    def _forget(self, node_name: str) -> None:
        if node_name in self._objections_on:
            for objection in self._objections_on.pop(node_name):
                self.objections[objection] -= 1
                if not self.objections[objection]:
                    del self.objections[objection]
            for entry in self.on_node.pop(node_name, ()):
                del self.uses[entry]
            self.stand_ins.set(node_name, {})

    def _read(
        self,
        view: View,
        node_name: str,
        owned: Sequence[Collection[Entry]],
        planned: Mapping[Entry, Use],
    ) -> int:
        """Notes the node's Reservations, and returns its kind."""
        usable, objections = [], []
        edits: dict[str, Pod | None] = {}
        for entry in self._cache.holding_on(node_name):
            reservation, use = entry.reservation, planned.get(entry) or entry.use
            if any(entry in each for each in owned):
                if objection := self._objection(entry, use, view):
                    objections.append(objection)
                else:
                    usable.append(entry)
                    self.uses[entry], edits[reservation.stand_in.uid] = use, None
                    continue
            if entry.shortage:  # what a displaced neighbour lacks must not block this owner
                edits[reservation.stand_in.uid] = holder_of(reservation, entry.remains_of(use))
        if usable or objections:
            self._objections_on[node_name] = objections
            self.objections.update(objections)
        if not usable:
            return NONE
        self.on_node[node_name] = usable
        self.stand_ins.set(node_name, edits)
        return self._kind(usable[0]) if len(usable) == 1 else SEVERAL

    def _objection(self, entry: Entry, use: Use, view: View) -> str:
        reservation = entry.reservation
        if reservation.terms.allocate_once and (
            use.owners
            or entry.is_used_up
            or not entry.allocation.is_open_to(self._marked_uid, reservation)
        ):
            return "is already allocated"
        if entry.move:
            return "is moving to another node"
        return self.constraints.objection(reservation, view)

    def _kind(self, entry: Entry) -> int:
        reservation, use = entry.reservation, self.uses[entry]
        amounts = tuple(reservation.reserved.items()), use.allocated, tuple(use.left.values())
        key = amounts, reservation.restricted, reservation.order
        if key not in self._kind_of:
            self._kind_of[key] = len(self.samples)
            self.samples.append((Entry(reservation, entry.template), use))
        return self._kind_of[key]
