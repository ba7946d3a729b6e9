"""Builds the views in which stand-ins are hidden from their owners, or resized for a plan."""

from collections.abc import Mapping

from scheduler.plugins.reservation.cache import Entry, ReservationCache
from scheduler.plugins.reservation.scheduling.changes import Changes, names_at
from scheduler.plugins.reservation.use import OWNERS, Use, holder_of
from scheduler.sdk import Pod, View


class StandIns:
    """Edits to placed stand-ins, which are kept from one cycle to the next."""

    def __init__(self) -> None:
        self._edits: dict[str, Mapping[str, Pod | None]] = {}
        self._changed: dict[str, None] = {}

    def set(self, node_name: str, edits: Mapping[str, Pod | None]) -> None:
        """Replaces the node's edits. Each maps a stand-in's UID to a pod, or None to hide it."""
        self._changed[node_name] = None
        if edits:
            self._edits[node_name] = edits
        else:
            self._edits.pop(node_name, None)

    def apply(self, view: View) -> View:
        if not self._edits:
            return view
        changed, self._changed = self._changed, {}
        return view.edited(self._edits, self, changed)


class PlannedUses:
    """The use of each Reservation whose owners a plan has changed in its view."""

    def __init__(self, cache: ReservationCache, cluster: View | None) -> None:
        """`cluster` is the view that `Entry.use` describes. A dry run has no such view."""
        self._cache = cache
        self._cluster = cluster
        self._changes = Changes(cache)
        self._stand_ins = StandIns()
        self._on_node: dict[str, dict[Entry, Use]] = {}

    def in_view(self, view: View) -> tuple[View, Mapping[str, Mapping[Entry, Use]]]:
        """Returns the view with the stand-ins resized for these uses, and the uses by node."""
        if view is self._cluster or not self._cache.on_node:
            return view, {}
        nodes = view.nodes
        known = self._cluster.nodes.tally(OWNERS, None) if self._cluster else 0
        differs = nodes.tally(OWNERS, None) != known
        if not differs.any():
            return view, {}
        changed = self._changes.take(view)
        for name in list(self._on_node) if changed.all() else names_at(nodes, changed):
            if self._on_node.pop(name, None):
                self._stand_ins.set(name, {})
        for name in names_at(nodes, changed & differs):
            self._read(view, name)
        return self._stand_ins.apply(view), self._on_node

    def _read(self, view: View, node_name: str) -> None:
        pods = {pod.uid: pod for pod in view.pods_on(node_name)}
        uses = {entry: entry.use_in(view, pods) for entry in self._cache.holding_on(node_name)}
        if planned := {entry: use for entry, use in uses.items() if use is not entry.use}:
            self._on_node[node_name] = planned
            holders = (holder_of(entry.reservation, use) for entry, use in planned.items())
            self._stand_ins.set(node_name, {holder.uid: holder for holder in holders})
