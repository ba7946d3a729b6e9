"""Implements `Nodes`, which reads a view's columns for all nodes or for a selection."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Protocol, cast

import numpy as np

from scheduler.cache.grouping import LabelOf
from scheduler.cache.incremental import Incremental
from scheduler.cache.node_table import NodeTable
from scheduler.cache.placed_pods import EVICTABLE, REQUESTED, PlacedPods
from scheduler.cache.reserved import reserved
from scheduler.cache.rows import A, read_only
from scheduler.sdk import (
    MAX_AMOUNT,
    Amounts,
    Groups,
    LabelSelector,
    Mask,
    Node,
    Nodes,
    NodeSelector,
    NodeSelectorTerm,
    Pod,
    PodQuery,
    Requirement,
    Taint,
    Tally,
    Toleration,
    View,
)
from scheduler.sdk.nodes import V
from scheduler.sdk.tally import K


class ColumnSource(Protocol):
    """The part of a view from which columns are read."""

    incremental: Incremental | None

    @property
    def table(self) -> NodeTable: ...

    @property
    def placed_pods(self) -> PlacedPods: ...

    @property
    def parent(self) -> "ColumnSource | None": ...


class NodeColumns(Nodes):
    imagined_pods: Amounts | int = 0

    def __init__(
        self, view: ColumnSource, rows: Amounts | None = None, baseline: ColumnSource | None = None
    ) -> None:
        self._view = view
        self._baseline = baseline or view
        self.rows = rows
        """The selected rows, or None for all."""

    def __len__(self) -> int:
        return len(self._view.table.nodes if self.rows is None else self.rows)

    def __iter__(self) -> Iterator[Node]:
        nodes = self._view.table.nodes
        return iter(nodes) if self.rows is None else map(nodes.__getitem__, self.rows.tolist())

    def __getitem__(self, position: int) -> Node:
        return self._view.table.nodes[position if self.rows is None else self.rows[position]]

    @property
    def baseline(self) -> View:
        return cast(View, self._baseline)

    def own_change(self, count: Callable[[Nodes], Amounts]) -> Amounts | int:
        if self._baseline is self._view:
            return 0
        return count(self) - count(NodeColumns(self._baseline, self.rows))

    def allocatable(self, resource: str) -> Amounts:
        return self._pick(self._view.table.allocatable.column(resource))

    def requested(self, resource: str) -> Amounts:
        return self.tally(REQUESTED, resource)

    def evictable(self, resource: str, below_priority: int | Amounts) -> Amounts:
        """Unlike plugins, the engine may pass an array with a priority for each node."""
        exact = self._view.placed_pods.counts(EVICTABLE).below(resource, below_priority)
        if exact.dtype != np.int64:
            exact = np.minimum(exact, MAX_AMOUNT).astype(np.int64)
        return self._pick(exact)

    def free(self, resource: str) -> Amounts:
        return self.allocatable(resource) - self.requested(resource)

    def reserved(self, resource: str) -> Amounts:
        return self._pick(reserved(self._view.placed_pods, resource))

    def tally(self, tally: Tally[K], key: K) -> Amounts:
        return self._pick(self._view.placed_pods.counts(tally).column(key))

    def count_pods(self, query: PodQuery) -> Amounts:
        return self._pick(self._view.placed_pods.matches.column(query))

    def image_size(self, name: str) -> Amounts:
        images = self._view.table.images
        # Most names are on no node, and their columns would evict useful ones from the cache.
        if not images.by_node(name):
            return np.zeros(len(self), dtype=np.int64)
        return self._pick(images.column(name))

    def label(self, key: str) -> Groups[str]:
        return self.group_by(LabelOf(key))

    def group_by(self, feature: Callable[[Node], V | None]) -> Groups[V]:
        groups = self._view.table.group_by(feature)
        if self.rows is None:
            return groups
        return Groups(groups.codes.take(self.rows), groups.values, groups.code_of)

    def named(self, names: Iterable[str]) -> Mask:
        rows = self._view.table.rows
        spare = np.zeros(len(rows) + 1, dtype=np.bool_)  # the last cell takes the missing nodes
        spare[rows.find(tuple(names))] = True
        return self._pick(spare[:-1])

    def matching(self, selector: LabelSelector | NodeSelector) -> Mask:
        return self.cached(selector, partial(_match, selector))

    def wanted_by(self, pod: Pod) -> Mask:
        wanted = self.matching(LabelSelector(pod.node_selector))
        required = pod.affinity.node_affinity.required
        return wanted & self.matching(required) if required else wanted

    def untolerated_taints(self, tolerations: tuple[Toleration, ...], *, hard: bool) -> Amounts:
        def count(taints: tuple[Taint, ...] | None) -> int:
            return sum(t.is_hard == hard and not t.is_tolerated(tolerations) for t in taints or ())

        return self.cached(
            (_taints, tolerations, hard), lambda nodes: nodes.group_by(_taints).map(count)
        )

    def cached(self, key: Hashable, compute: Callable[[Nodes], A]) -> A:
        derived = self._view.table.derived
        column = derived.recall(key)
        if column is None:
            column = read_only(compute(NodeColumns(self._view)).copy())
            derived.keep(key, column)
        return self._pick(cast(A, column))

    def incremental(self, key: Hashable, compute: Callable[[Nodes], A]) -> A:
        view, parent = self._view, self._view.parent
        if view.incremental is None:
            return compute(self)
        start = partial(NodeColumns(parent).incremental, key, compute) if parent else None
        column = view.incremental.column(key, lambda rows: compute(NodeColumns(view, rows)), start)
        return self._pick(column)

    def _pick(self, column: A) -> A:
        return column if self.rows is None else cast(A, column.take(self.rows, axis=0))


def _taints(node: Node) -> tuple[Taint, ...]:
    return node.taints


def _match(selector: LabelSelector | NodeSelector, nodes: Nodes) -> Mask:
    if isinstance(selector, LabelSelector):
        return _match_all(selector.requirements(), nodes)
    matched = np.zeros(len(nodes), dtype=np.bool_)
    for term in selector.terms:
        if term.can_match:
            matched |= _match_term(term, nodes)
    return matched


def _match_term(term: NodeSelectorTerm, nodes: Nodes) -> Mask:
    matched = _match_all(term.match_expressions, nodes)
    for name in term.match_fields:
        matched &= nodes.named(name.values) == (name.operator == "In")
    return matched


def _match_all(requirements: Iterable[Requirement], nodes: Nodes) -> Mask:
    matched = np.ones(len(nodes), dtype=np.bool_)
    for each in requirements:
        label = nodes.label(each.key)
        match each.operator:
            case "In" | "NotIn":
                matched &= label.isin(each.values) == (each.operator == "In")
            case "Exists" | "DoesNotExist":
                matched &= label.present == (each.operator == "Exists")
            case "Gt" | "Lt":
                matched &= label.map(each.accepts) > 0
    return matched
