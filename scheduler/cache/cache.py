"""The cluster as the scheduler believes it to be.

A pod's life here:

    assume ──▶ assumed ──put_pod──▶ bound ──remove_pod──▶ gone
                  └──remove_pod──▶ gone       ▲
    put_pod, for any scheduler's pod ─────────┘

An assumed pod never expires: either the watch confirms it or its binding cycle fails.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from scheduler.cache.holds import Holds
from scheduler.cache.incremental import Incremental
from scheduler.cache.node_table import NodeTable
from scheduler.cache.nodes import NodeColumns
from scheduler.cache.placed_pods import EVICTABLE, REQUESTED, STAND_INS, UNCOUNTED, PlacedPods
from scheduler.cache.store import Stores
from scheduler.cache.victims import Leaving
from scheduler.cache.view import CacheView
from scheduler.model.frozen import EMPTY
from scheduler.model.pod import differ_only_in_version
from scheduler.sdk import FROM_STAND_INS, Amounts, Claims, Kind, Node, Pod, Tally
from scheduler.sdk.tally import K
from scheduler.sdk.view import G


class Cache(CacheView):
    """The root view. Only the owner task changes it. Each change returns the previous object."""

    def __init__(self, tallies: Iterable[Tally[Any]] = (), kinds: Iterable[Kind[Any]] = ()) -> None:
        table = NodeTable()
        own = REQUESTED, EVICTABLE, UNCOUNTED, STAND_INS, FROM_STAND_INS
        all_tallies = tuple[Tally[Any], ...](dict.fromkeys((*own, *tallies)))
        placed, stores = PlacedPods(table.rows, all_tallies), Stores(kinds)
        super().__init__(table, placed, stores, Holds(table.rows, all_tallies))
        self.incremental: Incremental = Incremental(table.rows)
        self.leaving = Leaving(placed)
        self._unheld = CacheView(table, placed, stores, self.holds, self)
        self._unheld.incremental = self.incremental
        self._all_held: tuple[tuple[int, ...], CacheView] | None = None
        """The view with every held pod placed, and the versions that it was made from."""
        self._free: dict[str, dict[str, int]] = {}
        self._subtotals: tuple[object, Callable[[Any], int]] | None = None
        """The cache key and the result of the last call to `subtotals`."""
        self.assumed: dict[str, Claims] = {}
        """The claims of each assumed pod, by UID."""

    @property
    def unheld(self) -> CacheView:
        return self if self.holds.is_idle else self._unheld

    @property
    def nodes(self) -> NodeColumns:
        return super().nodes if self.holds.is_idle else _NodesLessHolds(self)

    def free(self, node_name: str, resource: str) -> int:
        """Caches the result until the node changes, as per-node plugins call this very often."""
        if not self.holds.is_idle:
            return self.with_all_holds().free(node_name, resource)
        try:
            return self._free[node_name][resource]
        except KeyError:
            free = super().free(node_name, resource)
            if (node := self.node(node_name)) and resource in node.allocatable:
                self._free.setdefault(node.name, {})[resource] = free
            return free

    def subtotals(
        self, tally: Tally[K], split: Callable[[K], Mapping[G, int]]
    ) -> Callable[[G], int]:
        """Caches the result until the next change, as a queue plugin asks once for each group."""
        key = self.version, tally, split
        if self._subtotals is None or self._subtotals[0] != key:
            self._subtotals = key, super().subtotals(tally, split)
        return self._subtotals[1]

    def with_all_holds(self) -> CacheView:
        held = self.holds.planned, self.holds.nominated
        versions = self.version, *(each.version for each in held)
        if self._all_held is None or self._all_held[0] != versions:
            self._all_held = versions, self.plus(*(each.everything for each in held))
        return self._all_held[1]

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
        """Counts the pod on the node before the pod is bound. Returns the pod as placed."""
        placed = replace(pod, node_name=node_name)
        self.assumed[pod.uid] = claims
        self._place(placed, claims)
        return placed

    def put_pod(self, pod: Pod) -> Pod | None:
        """Stores a bound pod or a stand-in.

        A bound pod's claims are dropped, because API objects now show them. A stand-in has no API
        objects, so its claims are kept.
        """
        self.assumed.pop(pod.uid, None)
        held = self.holds.pods.get(pod.uid) if pod.stand_in_of else None
        return self._place(pod, held.claims if held else EMPTY)

    def claims_of(self, uid: str, node_name: str) -> Claims:
        """Returns the claims with which a pod is assumed or held on this node."""
        if uid in self.assumed and uid in self._placed_pods.pods_on(node_name):
            return self.assumed[uid]
        held = self.holds.pods.get(uid)
        return held.claims if held and held.pod.node_name == node_name else EMPTY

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
            if uid in self.leaving.pods:
                self.leaving.remove(uid)
            self._changed(old.node_name)
        return old

    def _place(self, pod: Pod, claims: Claims) -> Pod | None:
        old = self.pod(pod.uid)
        self._placed_pods.put(pod, claims)
        if pod.uid in self.leaving.pods:
            self.leaving.add(pod)
        self._changed(pod.node_name)
        if old and old.node_name != pod.node_name:
            self._changed(old.node_name)
        return old

    def _changed(self, node_name: str) -> None:
        self.version = self._unheld.version = self.version + 1
        self._free.pop(node_name, None)
        self.incremental.touch(node_name)


class _NodesLessHolds(NodeColumns):
    """The cache's nodes, where `free` excludes the room of nominated and planned pods."""

    def __init__(self, cache: Cache) -> None:
        super().__init__(cache.unheld)
        self._cache = cache

    def free(self, resource: str) -> Amounts:
        return self._cache.with_all_holds().nodes.free(resource)
