"""The implementations of `View` and `Overlay`. Overlays stack on top of the cache."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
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
from scheduler.sdk.view import Edits, G, S

SMALLEST_GROUP: Final = 16
"""Below this many pods, `edited` is faster if it changes them one by one."""
_GROUPS_KEPT: Final = 16


def _no_total(failed: int) -> PluginError:
    return PluginError(f"a tally cannot count {failed} placed pod(s), so it has no total")


class CacheView(View):
    """The read-only methods that the cache and overlays share."""

    def __init__(
        self,
        table: NodeTable,
        placed_pods: PlacedPods,
        stores: Stores,
        holds: Holds,
        made_from: "CacheView | None" = None,
    ) -> None:
        self._table = table
        self._placed_pods = placed_pods
        self._stores = stores
        self.holds = holds
        self.incremental: Incremental | None = None
        """None if the view cannot tell which nodes have changed."""
        self.parent: CacheView | None = None
        self._made_from = made_from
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
        """The view that a cycle starts from, whose `free` ignores nominated and planned pods."""
        return self

    @property
    def revision(self) -> tuple[int, int]:
        """The numbers of changes to the view's nodes and to its pod counts."""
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
            raise _no_total(failed)
        return self._placed_pods.counts(tally).total(key)

    def subtotals(
        self, tally: Tally[K], split: Callable[[K], Mapping[G, int]]
    ) -> Callable[[G], int]:
        if failed := self.placed_pods.counts(UNCOUNTED).total(tally):
            raise _no_total(failed)
        return self._placed_pods.counts(tally).subtotals(split)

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
        edits: dict[str, dict[str, None]] = {}
        for placed in filter(None, (self.placed_pods.get(pod.uid) for pod in pods)):
            edits.setdefault(placed.pod.node_name, {})[placed.pod.uid] = None
        return self.edited(edits, key)

    def edited(
        self, edits: Edits, key: Hashable, changed: Iterable[str] | None = None
    ) -> "OverlayView":
        groups = self._kept_groups(key)
        if len(edits) >= SMALLEST_GROUP or sum(map(len, edits.values())) >= SMALLEST_GROUP:
            if (group := groups.recall(key)) is None:
                groups.keep(key, group := RemovedPods(self._placed_pods))
                changed = None
            group.amend(self.placed_pods, edits, changed)
            return _EditedOverlay(self, group)
        groups.pop(key, None)  # a kept group would miss this call's changes
        overlay = self.overlay()
        for name, on_node in edits.items():
            there = self.placed_pods.pods_on(name)
            for uid in filter(there.__contains__, on_node):
                if instead := on_node[uid]:
                    overlay.add_pod(instead.replace(uid=uid), name)
                else:
                    overlay.remove_pod(there[uid])
        return overlay

    def _kept_groups(self, key: Hashable) -> Lru[Hashable, RemovedPods]:
        """Returns `edited`'s groups. All views share them, as each change is passed only once."""
        if self._made_from:
            return self._made_from._kept_groups(key)
        if self._groups is None:
            self._groups = Lru(_GROUPS_KEPT)
        return self._groups

    def plus(self, *held: PlacedPods | None) -> "CacheView":
        """Returns a view in which these held pods are placed. Any change invalidates it."""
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
        return CacheView(self._table, pods, self._stores, self.holds, self)

    def minus(self, absent: PlacedPods) -> "CacheView":
        """Returns a view without these pods. Any change invalidates it."""
        pods = PlacedPodsSum([self.placed_pods], absent)
        return CacheView(self._table, pods, self._stores, self.holds, self)


class OverlayView(CacheView, Overlay):
    def __init__(self, parent: CacheView) -> None:
        pods = parent.placed_pods.fork()
        super().__init__(parent.table, pods, parent._stores, parent.holds, parent)
        self.parent: CacheView = parent
        self.incremental = parent.incremental and Incremental(parent.table.rows)
        self._parent_version = parent.version
        self._withheld: list[str] = []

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
    """An overlay that removes pods only when first read, since `judge_victim` seldom reads it."""

    def __init__(self, parent: CacheView, leaving: Leaving, absent: Iterable[str]) -> None:
        """The view omits the `leaving` pods, and the pods whose UIDs are in `absent`."""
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
        """Subtracts the pods at once, except that pods changed by an overlay are removed singly."""
        placed, unchanged = self.parent.placed_pods, cached.fork()
        for uid in placed.differing(cached.own.keys()):
            unchanged.remove(uid)
            self._to_remove[uid] = None
        self._placed_pods = PlacedPodsSum([placed], unchanged).fork()


class _EditedOverlay(OverlayView):
    def __init__(self, parent: CacheView, group: RemovedPods) -> None:
        super().__init__(parent)
        pods = PlacedPodsSum([parent.placed_pods], group)
        if group.replacements.own:
            pods = PlacedPodsSum([pods, group.replacements])
        self._placed_pods = pods.fork()
        self.incremental = None
        self._absent = group
        self._absent_version = group.version

    def _kept_groups(self, key: Hashable) -> Lru[Hashable, RemovedPods]:
        shared = super()._kept_groups(key)
        if shared.get(key) is self._absent:
            del shared[key]  # this view still reads the group, so it must not change
        return shared

    def check_current(self) -> None:
        if self._absent.version != self._absent_version:
            raise PluginError("a view from `without` was used after its key had been used again")
        super().check_current()

    def changes(self) -> Iterator[str]:
        replaced = len(self._absent.replacements.own)
        if removed := len(self._absent.own) - replaced:
            yield f"took {removed} pods off their nodes"
        if replaced:
            yield f"changed {replaced} pods"
        yield from super().changes()
