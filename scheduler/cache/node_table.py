"""Stores the nodes, and the columns that depend only on nodes."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from numpy.typing import NDArray

from scheduler.cache.counts import Counts
from scheduler.cache.grouping import Grouping, LabelOf
from scheduler.cache.lru import Lru
from scheduler.cache.rows import Rows
from scheduler.model.change_digest import is_heartbeat
from scheduler.sdk import Groups, Node

V = TypeVar("V", bound=Hashable)

_NO_NODE = Node(name="")


def _nothing(node: Node) -> None:
    return None


class NodeTable:
    """The nodes by row. An overlay's table shares its parent's rows, and replaces some nodes."""

    def __init__(self, parent: "NodeTable | None" = None) -> None:
        self._parent = parent
        self.rows: Rows = parent.rows if parent else Rows()
        self.nodes: list[Node] = parent.nodes.copy() if parent else []
        self.allocatable: Counts[str] = parent.allocatable.fork() if parent else Counts(self.rows)
        self.images: Counts[str] = parent.images.fork() if parent else Counts(self.rows)
        self.derived = Lru[Hashable, NDArray[Any]]()
        """The columns of `Nodes.cached`, which are dropped when any node changes."""
        self.replaced: set[str] = set()
        self.changes: int = parent.changes if parent else 0
        """How many times a node has come, gone or changed. Heartbeats are not counted."""
        self._groupings = Lru[Hashable, Grouping[Any]]()
        self._label_keys = Counter[str]()
        """How many nodes have each label. Only a table without a parent reads it."""

    def get(self, name: str) -> Node | None:
        row = self.rows.row_of.get(name)
        return None if row is None else self.nodes[row]

    def put(self, node: Node) -> None:
        old = self.get(node.name)
        if old is None:
            row = self.rows.append(node.name)
            self.nodes.append(node)
        else:
            row = self.rows.row_of[node.name]
            self.nodes[row] = node
        if self._parent:
            self.replaced.add(node.name)
        self._update_groupings(lambda grouping: grouping.put(row, node))
        if old is None or not is_heartbeat(old, node):
            self._recount(node.name, old or _NO_NODE, node)

    def remove(self, name: str) -> None:
        row = self.rows.remove(name)
        old = self.nodes[row]
        self.nodes[row] = self.nodes[-1]
        self.nodes.pop()
        self._update_groupings(lambda grouping: grouping.remove(row))
        self._recount(name, old, _NO_NODE)

    def group_by(self, feature: Callable[[Node], V | None]) -> Groups[V]:
        return self._grouping(feature).groups

    def _grouping(self, feature: Callable[[Node], V | None]) -> Grouping[V]:
        grouping = self._groupings.recall(feature)
        if grouping is None:
            if self._parent is None:
                if isinstance(feature, LabelOf) and feature.key not in self._label_keys:
                    return self._grouping(_nothing)  # all keys that no node has share one grouping
                grouping = Grouping(feature, self.nodes)
            else:
                grouping = self._parent._grouping(feature).copy(feature)
                for row in map(self.rows.row_of.__getitem__, self.replaced):
                    grouping.put(row, self.nodes[row])
            self._groupings.keep(feature, grouping)
        return grouping

    def _update_groupings(self, update: Callable[[Grouping[Any]], None]) -> None:
        for feature, grouping in list(self._groupings.items()):
            try:
                update(grouping)
            except Exception:
                # A plugin's function raised. The plugin gets the error in its next call.
                del self._groupings[feature]
            else:
                if grouping.is_bloated:
                    del self._groupings[feature]

    def _recount(self, name: str, old: Node, new: Node) -> None:
        self.changes += 1
        self.derived.clear()
        self._label_keys.update(new.labels.keys() - old.labels.keys())
        for key in old.labels.keys() - new.labels.keys():
            self._label_keys[key] -= 1
            if not self._label_keys[key]:
                del self._label_keys[key]
        for counts, before, after in (
            (self.allocatable, old.allocatable, new.allocatable),
            (self.images, old.images, new.images),
        ):
            if before != after:
                counts.add(name, before, -1)
                counts.add(name, after)
