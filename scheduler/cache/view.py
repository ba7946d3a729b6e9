"""The implementations of `View` and `Overlay`. Overlays stack on top of the cache."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Final

import numpy as np

from scheduler.cache.count_sums import ColumnCounts, CountsSum
from scheduler.cache.holds import Holds
from scheduler.cache.incremental import Incremental
from scheduler.cache.lru import Lru
from scheduler.cache.node_table import NodeTable
from scheduler.cache.nodes import NodeColumns
from scheduler.cache.placed_pods import REQUESTED, STAND_INS, UNCOUNTED, PlacedPods
from scheduler.cache.reserved import held_beside_stand_ins
from scheduler.cache.store import Store, Stores
from scheduler.cache.sums import PlacedPodsSum, RemovedPods
from scheduler.cache.victims import Leaving
from scheduler.model.frozen import EMPTY
from scheduler.model.kind import T
from scheduler.sdk import (
    Amounts,
    Claims,
    HeldPod,
    Kind,
    Node,
    Overlay,
    PluginError,
    Pod,
    Tally,
    View,
)
from scheduler.sdk.tally import K
from scheduler.sdk.view import S

SMALLEST_GROUP: Final = 16
"""Below this many pods, `without` is faster if it removes them one by one."""
_GROUPS_KEPT: Final = 16


class CacheView(View):
    """The read-only methods that the cache and overlays share."""

    def __init__(
        self, table: NodeTable, placed_pods: PlacedPods, stores: Stores, holds: Holds
    ) -> None:
        self._table = table
        self._placed_pods = placed_pods
        self._stores = stores
        self.holds = holds
        self.incremental: Incremental | None = None
        """None if this view's changes are not known node by node."""
        self.parent: CacheView | None = None
        self._groups: Lru[Hashable, RemovedPods] | None = None
        self.version = 0
        """Incremented by every change to this view's pods or nodes."""

    @property
    def table(self) -> NodeTable:
        self.check_current()
        return self._table

    @property
    def placed_pods(self) -> PlacedPods:
        self.check_current()
        return self._placed_pods

    @property
    def unheld(self) -> "CacheView":
        """This view for a cycle: its `free` takes off no held room."""
        return self

    @property
    def revision(self) -> tuple[int, int]:
        """How often its nodes, and the counts of its pods, have changed."""
        self.check_current()
        return self._table.changes, self._placed_pods.changes

    def check_current(self) -> None:
        """Raises `PluginError` if a view under this one has changed."""

    @property
    def nodes(self) -> NodeColumns:
        return NodeColumns(self)

    def select(self, rows: Amounts, baseline: "CacheView | None" = None) -> NodeColumns:
        """Returns the nodes in these rows, which must be distinct and sorted."""
        return NodeColumns(self, None if len(rows) == len(self._table.nodes) else rows, baseline)

    def node(self, name: str) -> Node | None:
        return self.table.get(name)

    def pods_on(self, node_name: str) -> Sequence[Pod]:
        return tuple(self.placed_pods.pods_on(node_name).values())

    def free(self, node_name: str, resource: str) -> int:
        requested = self.placed_pods.counts(REQUESTED).at(resource, node_name)
        return self._table.allocatable.at(resource, node_name) - requested

    def holds_on(self, node_name: str) -> Sequence[HeldPod]:
        return self.holds.on(node_name, self.placed_pods)

    def total(self, tally: Tally[K], key: K) -> int:
        if failed := self.placed_pods.counts(UNCOUNTED).total(tally):
            raise PluginError(f"a tally cannot count {failed} placed pod(s), so it has no total")
        return self._placed_pods.counts(tally).total(key)

    def tally(self, tally: Tally[K], key: K) -> Mapping[str, int]:
        return self.placed_pods.counts(tally).by_node(key)

    def keys(self, tally: Tally[K], heading: Hashable = ...) -> Collection[K]:
        return self.placed_pods.counts(tally).keys(heading)

    def get(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        return self.store(kind).get(namespace, name)

    def find(self, kind: Kind[T], heading: Hashable = ...) -> Collection[T]:
        return self.store(kind).find(heading)

    def summary(self, summary: type[S]) -> S:
        return self._stores.summary(summary)

    def store(self, kind: Kind[T]) -> Store[T]:
        return self._stores.of(kind)

    def overlay(self) -> "OverlayView":
        return OverlayView(self)

    def without(self, pods: Iterable[Pod], key: Hashable) -> "OverlayView":
        find = self.placed_pods.get
        members = {pod.uid: placed for pod in pods if (placed := find(pod.uid))}
        if len(members) >= SMALLEST_GROUP:
            group = self._group(key)
            group.become(members)
            return _OverlayWithout(self, group)
        overlay = self.overlay()
        for placed in members.values():
            overlay.remove_pod(placed.pod)
        return overlay

    def _group(self, key: Hashable) -> RemovedPods:
        if self._groups is None:
            self._groups = Lru(_GROUPS_KEPT)
        if (group := self._groups.recall(key)) is None:
            self._groups.keep(key, group := RemovedPods(self._placed_pods))
        return group

    def plus(self, *held: PlacedPods | None) -> "CacheView":
        """Returns a view with these held pods placed too. It is valid until anything changes."""
        placed, parts = self.placed_pods, [each for each in held if each]
        if not parts:
            return self
        pods = PlacedPodsSum([placed, *parts])
        if placed.root.counts(STAND_INS).own:
            adds = partial(
                held_beside_stand_ins, PlacedPodsSum(parts), placed, self._table.allocatable
            )
            requested = [placed.counts(REQUESTED), ColumnCounts(self._table.rows, adds)]
            pods.replace_counts(REQUESTED, CountsSum(requested))
        return CacheView(self._table, pods, self._stores, self.holds)

    def minus(self, absent: PlacedPods) -> "CacheView":
        """Returns a view without these pods of this one. It is valid until anything changes."""
        pods = PlacedPodsSum([self.placed_pods], absent)
        return CacheView(self._table, pods, self._stores, self.holds)


class OverlayView(CacheView, Overlay):
    def __init__(self, parent: CacheView) -> None:
        super().__init__(parent.table, parent.placed_pods.fork(), parent._stores, parent.holds)
        self.parent: CacheView = parent
        self.incremental = parent.incremental and Incremental(parent.table.rows)
        self._parent_version = parent.version
        self._withheld: list[str] = []

    def _group(self, key: Hashable) -> RemovedPods:
        return self.parent._group(key)

    def check_current(self) -> None:
        if self.parent.version != self._parent_version:
            raise PluginError("an overlay was used after the view under it had changed")
        self.parent.check_current()

    def add_pod(self, pod: Pod, node_name: str, claims: Claims = EMPTY) -> None:
        self._touch(pod, node_name)
        underneath = self.parent.placed_pods.get(pod.uid)
        if underneath and underneath.pod is pod and pod.node_name == node_name and not claims:
            self._placed_pods.restore(underneath)  # put back as it was, with its claims
        else:
            self.placed_pods.put(pod.replace(node_name=node_name), claims)
        self.version += 1

    def remove_pod(self, pod: Pod) -> None:
        self._touch(pod, "")
        self.placed_pods.remove(pod.uid)
        self.version += 1

    def _touch(self, pod: Pod, new_node: str) -> None:
        if self.incremental:
            self.incremental.touch(new_node)
            if placed := self._placed_pods.get(pod.uid):
                self.incremental.touch(placed.pod.node_name)

    def replace_node(self, node: Node) -> None:
        if self.node(node.name) is None:
            raise PluginError(f"an overlay can change a node but not add one: {node.name!r}")
        if self._table is self.parent.table:
            self._table = NodeTable(self._table)
        self._table.put(node)
        self.incremental = None
        self.version += 1

    def withhold(self, resource: str, amounts: Amounts) -> None:
        count = len(self.table.nodes)
        is_column = isinstance(amounts, np.ndarray) and amounts.shape == (count,)
        if not (is_column and amounts.dtype.kind == "i" and amounts.min(initial=0) >= 0):
            raise PluginError(f"`withhold` takes an array of {count} integers, none below zero")
        if nodes := np.count_nonzero(amounts):
            self._placed_pods.withhold(resource, amounts.astype(np.int64))
            self.incremental = None
            self._withheld.append(f"withheld {resource} on {nodes} node(s)")
            self.version += 1

    def changes(self) -> Iterator[str]:
        """Describes this overlay's changes, for the decision record."""
        for uid, placed in self._placed_pods.own.items():
            if placed:
                yield f"put pod {placed.pod} on {placed.pod.node_name}"
            elif before := self.parent.placed_pods.get(uid):
                yield f"took pod {before.pod} off {before.pod.node_name}"
        yield from self._withheld
        if self._table is not self.parent.table:
            yield from (f"changed node {name}" for name in sorted(self._table.replaced))


class DeferredOverlay(OverlayView):
    """Removes pods only when it is read, which hooks such as `judge_victim` seldom do."""

    def __init__(self, parent: CacheView, leaving: Leaving, absent: Iterable[str]) -> None:
        """It lacks the pods that are `leaving`, and those whose UIDs are in `absent`."""
        super().__init__(parent)
        self.incremental = None
        self._to_remove = dict.fromkeys(absent)
        self._leaving = leaving if leaving.pods else None

    def take_off(self, uid: str) -> None:
        self._to_remove[uid] = None
        self.version += 1

    def put_back(self, uid: str) -> None:
        if uid in self._to_remove:
            del self._to_remove[uid]
        elif placed := self.parent.placed_pods.get(uid):
            self.placed_pods.restore(placed)
        self.version += 1

    def check_current(self) -> None:
        """Applies the pending removals. Every read of the view calls this first."""
        super().check_current()
        if self._leaving:
            self._subtract(self._leaving.counted)
            self._leaving = None
        while self._to_remove:
            self._placed_pods.remove(self._to_remove.popitem()[0])

    def _subtract(self, cached: PlacedPods) -> None:
        """Subtracts pods of the cache as a whole, but those that overlays have changed singly."""
        placed, unchanged = self.parent.placed_pods, cached.fork()
        for uid in placed.differing(cached.own.keys()):
            unchanged.remove(uid)
            self._to_remove[uid] = None
        self._placed_pods = PlacedPodsSum([placed], unchanged).fork()


class _OverlayWithout(OverlayView):
    def __init__(self, parent: CacheView, group: RemovedPods) -> None:
        super().__init__(parent)
        self._placed_pods = PlacedPodsSum([parent.placed_pods], group).fork()
        self.incremental = None
        self._absent = group
        self._absent_version = group.version

    def _group(self, key: Hashable) -> RemovedPods:
        shared = super()._group(key)
        return RemovedPods(self._placed_pods) if shared is self._absent else shared

    def check_current(self) -> None:
        if self._absent.version != self._absent_version:
            raise PluginError("a view from `without` was used after its key had been used again")
        super().check_current()

    def changes(self) -> Iterator[str]:
        yield f"took {len(self._absent.own)} pods off their nodes"
        yield from super().changes()
