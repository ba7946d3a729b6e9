"""The cluster as the scheduler believes it to be.

A pod's life here:

    assume ──▶ assumed ──put_pod──▶ bound ──remove_pod──▶ gone
                  └──remove_pod──▶ gone       ▲
    put_pod, for any scheduler's pod ─────────┘

An assumed pod never expires: either the watch confirms it or its binding cycle fails.
"""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from scheduler.cache.incremental import Incremental
from scheduler.cache.node_table import NodeTable
from scheduler.cache.nominated import NominatedPods
from scheduler.cache.placed_pods import EVICTABLE, REQUESTED, UNCOUNTED, PlacedPods
from scheduler.cache.store import Stores
from scheduler.cache.view import CacheView
from scheduler.model.frozen import EMPTY
from scheduler.model.pod import differ_only_in_version
from scheduler.sdk import Claims, Kind, Node, Pod, Tally


class Cache(CacheView):
    """The root view. Only the owner changes it, and each change returns the previous object."""

    def __init__(self, tallies: Iterable[Tally[Any]] = (), kinds: Iterable[Kind[Any]] = ()) -> None:
        table = NodeTable()
        own = REQUESTED, EVICTABLE, UNCOUNTED
        all_tallies = tuple[Tally[Any], ...](dict.fromkeys((*own, *tallies)))
        super().__init__(table, PlacedPods(table.rows, all_tallies), Stores(kinds))
        self.incremental: Incremental = Incremental(table.rows)
        self.nominated = NominatedPods(table.rows, all_tallies)
        self._free: dict[str, dict[str, int]] = {}
        self.assumed: dict[str, Claims] = {}
        """The claims of each assumed pod, by UID."""

    def free(self, node_name: str, resource: str) -> int:
        """Cached until the node changes: a per-node plugin asks hundreds of times a cycle."""
        try:
            return self._free[node_name][resource]
        except KeyError:
            free = super().free(node_name, resource)
            if (node := self.node(node_name)) and resource in node.allocatable:
                self._free.setdefault(node.name, {})[resource] = free
            return free

    def put_node(self, node: Node) -> Node | None:
        old = self.node(node.name)
        self._table.put(node)
        self._changed(node.name)
        return old

    def remove_node(self, name: str) -> Node | None:
        """Removes the node but keeps its pods, which count again if the node comes back."""
        old = self.node(name)
        if old:
            self._table.remove(name)
            self._changed(name)
        return old

    def pod(self, uid: str) -> Pod | None:
        placed = self._placed_pods.own.get(uid)
        return placed.pod if placed else None

    def assume(self, pod: Pod, node_name: str, claims: Claims = EMPTY) -> Pod:
        """Charges the node before the pod is bound. Returns the pod as placed."""
        placed = replace(pod, node_name=node_name)
        self.assumed[pod.uid] = claims
        self._place(placed, claims)
        return placed

    def put_pod(self, pod: Pod) -> Pod | None:
        self.assumed.pop(pod.uid, None)
        return self._place(pod, EMPTY)

    def refresh_pod(self, pod: Pod) -> bool:
        """Stores a bound pod if only its resourceVersion changed. Returns whether it did."""
        old = self.pod(pod.uid)
        if old is None or pod.uid in self.assumed or not differ_only_in_version(pod, old):
            return False
        self._placed_pods.refresh(pod)
        return True

    def remove_pod(self, uid: str) -> Pod | None:
        old = self.pod(uid)
        if old:
            self.assumed.pop(uid, None)
            self._placed_pods.remove(uid)
            self._changed(old.node_name)
        return old

    def _place(self, pod: Pod, claims: Claims) -> Pod | None:
        old = self.pod(pod.uid)
        self._placed_pods.put(pod, claims)
        self._changed(pod.node_name)
        if old and old.node_name != pod.node_name:
            self._changed(old.node_name)
        return old

    def _changed(self, node_name: str) -> None:
        self.version += 1
        self._free.pop(node_name, None)
        self.incremental.touch(node_name)
