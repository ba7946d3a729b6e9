"""Counts the pods on each node that match a query, without scanning all pods."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Final

import numpy as np

from scheduler.cache.counts import Counts
from scheduler.cache.index import Index
from scheduler.cache.lru import Lru
from scheduler.cache.rows import Rows, read_only
from scheduler.sdk import Amounts, Frozen, LabelSelector, Pod, PodQuery


class PodClass(Frozen, frozen=True):
    """The fields of a pod that a query reads. A workload's replicas usually share one class.

    Each pod of a StatefulSet has its own class, so there can be many. The garbage collector skips
    this struct, and therefore also the dicts that hold it.
    """

    namespace: str
    labels: Mapping[str, str]
    terminating: bool
    priority: int
    stand_in_of: str

    @classmethod
    def of(cls, pod: Pod) -> "PodClass":
        return cls(pod.namespace, pod.labels, pod.terminating, pod.priority, pod.stand_in_of)

    def headings(self) -> Iterable[Hashable]:
        return (self.namespace, *self.labels.items())


_ONE_BY_ONE: Final = 32  # below this many nodes, a loop beats building an array


class Matches:
    """Keeps a column for each `PodQuery`. With a parent, it stores only the pods that differ."""

    def __init__(self, rows: Rows, parent: "Matches | None" = None) -> None:
        self._rows = rows
        self._parent = parent
        self._classes = Counts(rows, PodClass.headings)
        self._columns: Lru[PodQuery, Amounts] = Lru()
        self._queries: Index[PodQuery] = Index()
        self._layout = rows.layout

    def add(self, pod: Pod, sign: int) -> None:
        pod_class = PodClass.of(pod)
        self._classes.add(pod.node_name, {pod_class: sign})
        if not self._columns or self._layout != self._rows.layout:
            return
        if (row := self._rows.row_of.get(pod.node_name)) is None:
            return
        for anchor in LabelSelector.anchors_of(pod.labels):
            for query in self._queries[anchor]:
                if query.matches(pod_class):
                    self._columns[query][row] += sign

    def column(self, query: PodQuery) -> Amounts:
        if self._layout != self._rows.layout:
            self._layout = self._rows.layout
            self._columns.clear()
            self._queries = Index()
        column = self._columns.recall(query)
        if column is None:
            column = self._build(query)
            self._queries.add(query, query.selector.anchors())
            if dropped := self._columns.keep(query, column):
                self._queries.remove(dropped, dropped.selector.anchors())
        return read_only(column)

    def _build(self, query: PodQuery) -> Amounts:
        if self._parent:
            column = self._parent.column(query).copy()
        else:
            column = np.zeros(len(self._rows), dtype=np.int64)
        for pod_class in self._candidates(query):
            if not query.matches(pod_class):
                continue
            by_node = self._classes.own[pod_class]
            if len(by_node) > _ONE_BY_ONE:
                column += self._rows.column(by_node)
                continue
            for name, count in by_node.items():
                if (row := self._rows.row_of.get(name)) is not None:
                    column[row] += count
        return column

    def _candidates(self, query: PodQuery) -> Iterator[PodClass]:
        """Returns the classes that may match, from the query's most selective index."""
        index = self._classes.own_index
        choices: list[set[Hashable]] = [
            {(each.key, value) for value in each.values}
            for each in query.selector.requirements()
            if each.operator == "In"
        ]
        if query.namespaces is not None:
            choices.append(set(query.namespaces))
        if not choices:
            return iter(self._classes.own)
        headings = min(choices, key=lambda headings: sum(len(index[each]) for each in headings))
        return (pod_class for heading in headings for pod_class in index[heading])
