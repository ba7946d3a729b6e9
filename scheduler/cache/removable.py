"""Lets preemption's dry runs remove pods from a view and put them back, by a mask.

An overlay would update every tally for every pod at each step. Here the pods are read once for each
tally key or query that a filter uses, and each step is a few array operations.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.counts import Counts
from scheduler.cache.matches import Matches
from scheduler.cache.placed_pods import Placed, PlacedPods
from scheduler.cache.rows import saturated
from scheduler.cache.subtotals import Split
from scheduler.cache.view import CacheView
from scheduler.sdk import Amounts, Mask, Pod, PodQuery, Tally


class RemovablePods:
    """The pods of a view that may be removed. Masks follow the order of `pods`."""

    def __init__(self, view: CacheView, pods: Iterable[Pod]) -> None:
        self.view = view
        find = view.placed_pods.get
        self.placed = [placed for pod in pods if (placed := find(pod.uid))]
        self.rows = view.table.rows.find([each.pod.node_name for each in self.placed])
        self._entries: dict[Tally[Any], _Entries] = {}
        self._matching: dict[PodQuery, Amounts] = {}

    def without(self, absent: Mask) -> CacheView:
        """Returns the view that lacks these pods. The mask must not change while it is used."""
        return self.view.minus(_AbsentPods(self, absent))

    @cached_property
    def position_of(self) -> Mapping[str, int]:
        return {each.pod.uid: position for position, each in enumerate(self.placed)}

    @cached_property
    def positions_on(self) -> Mapping[str, list[int]]:
        by_node: dict[str, list[int]] = {}
        for position, each in enumerate(self.placed):
            by_node.setdefault(each.pod.node_name, []).append(position)
        return by_node

    def entries(self, tally: Tally[Any]) -> "_Entries":
        if tally not in self._entries:
            self._entries[tally] = _Entries(self.view.placed_pods.entries_of(self.placed, tally))
        return self._entries[tally]

    def matching(self, query: PodQuery) -> Amounts:
        if query not in self._matching:
            matches = [query.matches(each.pod) for each in self.placed]
            self._matching[query] = np.array(matches, dtype=np.int64)
        return self._matching[query]

    def by_row(self, amounts: NDArray[Any], absent: Mask) -> NDArray[Any]:
        """Returns each node's sum of the absent pods' amounts."""
        column = np.zeros(len(self.view.table.rows), dtype=amounts.dtype)
        np.add.at(column, self.rows, amounts * absent)
        return column


class _Entries:
    """What each pod adds to one tally."""

    def __init__(self, by_pod: list[Mapping[Any, int]]) -> None:
        self.by_pod = by_pod
        self.keys = set[Any]().union(*by_pod)
        self._amounts: dict[Hashable, Amounts] = {}
        self._in_group: dict[tuple[Split, Hashable], list[int]] = {}

    def in_group(self, split: Split, group: Hashable) -> list[int]:
        if (split, group) not in self._in_group:
            unit = {key: split(key).get(group, 0) for key in self.keys}
            exact = [sum(n * unit[key] for key, n in each.items()) for each in self.by_pod]
            self._in_group[split, group] = exact
        return self._in_group[split, group]

    def amounts(self, key: Hashable) -> Amounts:
        if key not in self._amounts:
            exact = [each.get(key, 0) for each in self.by_pod]
            try:
                self._amounts[key] = np.array(exact, dtype=np.int64)
            except OverflowError:
                self._amounts[key] = np.array([*map(saturated, exact)], dtype=np.int64)
        return self._amounts[key]


class _AbsentPods(PlacedPods):
    """The removed pods. Implements only the methods that `PlacedPodsSum` calls on its `minus`."""

    def __init__(self, pods: RemovablePods, absent: Mask) -> None:
        self._pods, self._absent = pods, absent
        self.own = {}

    @cached_property
    def matches(self) -> Matches:
        return _AbsentMatches(self._pods, self._absent)

    def get(self, uid: str) -> Placed | None:
        position = self._pods.position_of.get(uid)
        is_absent = position is not None and self._absent[position]
        return self._pods.placed[position or 0] if is_absent else None

    def pods_on(self, node_name: str) -> Mapping[str, Pod]:
        positions = self._pods.positions_on.get(node_name, ())
        pods = [self._pods.placed[each].pod for each in positions if self._absent[each]]
        return {pod.uid: pod for pod in pods}

    def counts(self, tally: Tally[Any]) -> Counts[Any]:
        return _AbsentCounts(self._pods, self._absent, self._pods.entries(tally))


class _AbsentMatches(Matches):
    def __init__(self, pods: RemovablePods, absent: Mask) -> None:
        self._pods, self._absent = pods, absent

    def column(self, query: PodQuery) -> Amounts:
        return self._pods.by_row(self._pods.matching(query), self._absent)


class _AbsentCounts(Counts[Any]):
    def __init__(self, pods: RemovablePods, absent: Mask, entries: _Entries) -> None:
        self._pods, self._absent, self._entries = pods, absent, entries

    def has(self, key: Hashable) -> bool:
        return key in self._entries.keys

    def keys(self, heading: Hashable = ...) -> Collection[Any]:
        return ()  # the underlying view already lists these pods' keys

    def at(self, key: Hashable, node_name: str) -> int:
        positions, by_pod = self._pods.positions_on.get(node_name, ()), self._entries.by_pod
        return sum(by_pod[each].get(key, 0) for each in positions if self._absent[each])

    def total(self, key: Hashable) -> int:
        return sum(self.by_node(key).values()) if self.has(key) else 0

    def subtotals(self, split: Split) -> Callable[[Any], int]:
        absent = self._absent.tolist()
        return lambda group: sum(compress(self._entries.in_group(split, group), absent))

    def by_node(self, key: Hashable) -> Mapping[str, int]:
        totals: dict[str, int] = {}
        for position in (self._absent & (self._entries.amounts(key) != 0)).nonzero()[0].tolist():
            name = self._pods.placed[position].pod.node_name
            totals[name] = totals.get(name, 0) + self._entries.by_pod[position][key]
        return totals

    def column(self, key: Hashable) -> Amounts:
        return self._pods.by_row(self._entries.amounts(key), self._absent)

    def below(self, heading: Hashable, limit: int | Amounts) -> NDArray[Any]:
        limits = np.broadcast_to(limit, len(self._pods.view.table.rows))[self._pods.rows]
        amounts = [
            sum(amount for key, amount in entry.items() if key[0] == heading and key[1] < own)
            for entry, own in zip(self._entries.by_pod, limits.tolist(), strict=True)
        ]
        return self._pods.by_row(np.array(amounts, dtype=object), self._absent)
