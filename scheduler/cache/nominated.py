"""Nominated pods, and a view in which they are on their nominated nodes.

An overlay would have to add every one of them again in each cycle. So they are counted as they come
and go, in one `PlacedPods` for each priority, and a view adds those columns to its own.
"""

from collections import ChainMap, Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, cast

from scheduler.cache.counts import Counts, K
from scheduler.cache.matches import Matches
from scheduler.cache.placed_pods import Placed, PlacedPods
from scheduler.cache.rows import Rows, read_only, saturated_sum
from scheduler.cache.view import CacheView
from scheduler.sdk import Amounts, Pod, PodQuery, Tally


class NominatedPods:
    def __init__(self, rows: Rows, tallies: Sequence[Tally[Any]]) -> None:
        self._rows = rows
        self._tallies = tallies
        self._by_priority: dict[int, PlacedPods] = {}

    def update(self, old: Pod | None, new: Pod | None) -> None:
        """Each pod has its nominated node as its `node_name`."""
        if old:
            self._by_priority[old.priority].remove(old.uid)
            if not self._by_priority[old.priority].own:
                del self._by_priority[old.priority]
        if new:
            if new.priority not in self._by_priority:
                self._by_priority[new.priority] = PlacedPods(self._rows, self._tallies)
            self._by_priority[new.priority].put(new)

    def at_or_above(self, priority: int) -> "PlacedPodsSum | None":
        parts = [pods for level, pods in self._by_priority.items() if level >= priority]
        return PlacedPodsSum(self._rows, self._tallies, parts) if parts else None


class PlacedPodsSum(PlacedPods):
    """Several `PlacedPods`, read as one. It must not be changed."""

    def __init__(
        self, rows: Rows, tallies: Sequence[Tally[Any]], parts: Sequence[PlacedPods]
    ) -> None:
        super().__init__(rows, tallies, parts[0])
        self._parts = parts
        self.matches = _SumOfMatches(rows, [part.matches for part in parts])

    def on_top_of(self, view: CacheView) -> CacheView:
        return view.with_placed_pods(
            PlacedPodsSum(self._rows, self._tallies, [view.placed_pods, *self._parts])
        )

    def get(self, uid: str) -> Placed | None:
        return next(filter(None, (part.get(uid) for part in self._parts)), None)

    def pods_on(self, node_name: str) -> Mapping[str, Pod]:
        return ChainMap(*(cast(dict[str, Pod], part.pods_on(node_name)) for part in self._parts))

    def counts(self, tally: Tally[Any]) -> Counts[Any]:
        return _SumOfCounts(self._rows, tally, [part.counts(tally) for part in self._parts])


class _SumOfMatches(Matches):
    def __init__(self, rows: Rows, parts: Sequence[Matches]) -> None:
        super().__init__(rows)
        self._parts = parts

    def column(self, query: PodQuery) -> Amounts:
        return read_only(reduce(saturated_sum, (part.column(query) for part in self._parts)))


class _SumOfCounts(Counts[K]):
    def __init__(self, rows: Rows, tally: Tally[K], parts: Sequence[Counts[K]]) -> None:
        super().__init__(rows, tally.index)
        self._parts = parts

    def at(self, key: K, node_name: str) -> int:
        return sum(part.at(key, node_name) for part in self._parts)

    def by_node(self, key: K) -> Mapping[str, int]:
        totals = Counter[str]()
        for part in self._parts:
            totals.update(part.by_node(key))
        return totals

    def keys(self, heading: Hashable = ...) -> Collection[K]:
        return dict.fromkeys(key for part in self._parts for key in part.keys(heading))

    def column(self, key: K) -> Amounts:
        return read_only(reduce(saturated_sum, (part.column(key) for part in self._parts)))
