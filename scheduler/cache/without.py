"""The placed pods minus a large set of them, for `View.without`.

Removing them from an overlay one by one would cost the same again in each cycle. So the set is
counted on its own, the next cycle only amends those counts, and their columns are subtracted.
"""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from scheduler.cache.counts import Counts, K
from scheduler.cache.matches import Matches
from scheduler.cache.placed_pods import Placed, PlacedPods
from scheduler.cache.rows import read_only
from scheduler.sdk import MAX_AMOUNT, Amounts, Pod, PodQuery, Tally


class RemovedPods(PlacedPods):
    def __init__(self, like: PlacedPods) -> None:
        super().__init__(like._rows, like._tallies)
        self.version = 0

    def become(self, members: Mapping[str, Placed]) -> None:
        gone = self.own.keys() - members.keys()
        changed = [each for uid, each in members.items() if self.own.get(uid) is not each]
        for uid in gone:
            self.remove(uid)
        for placed in changed:
            self.restore(placed)
        self.version += bool(gone or changed)


class RemainingPods(PlacedPods):
    """The pods of `whole` that are not in `group`. Fork it to change it."""

    def __init__(self, whole: PlacedPods, group: RemovedPods) -> None:
        super().__init__(whole._rows, whole._tallies, whole)
        self._whole = whole
        self._group = group
        self.matches = _MatchesLess(whole.matches, group.matches)

    def get(self, uid: str) -> Placed | None:
        return None if uid in self._group.own else self._whole.get(uid)

    def pods_on(self, node_name: str) -> Mapping[str, Pod]:
        pods, hidden = self._whole.pods_on(node_name), self._group.pods_on(node_name)
        return {uid: pod for uid, pod in pods.items() if uid not in hidden} if hidden else pods

    def counts(self, tally: Tally[Any]) -> Counts[Any]:
        if tally not in self._counts:
            whole, part = self._whole.counts(tally), self._group.counts(tally)
            self._counts[tally] = _CountsLess(whole, part) if part.own else whole
        return self._counts[tally]


class _MatchesLess(Matches):
    def __init__(self, whole: Matches, part: Matches) -> None:
        super().__init__(whole._rows)
        self._whole = whole
        self._part = part

    def column(self, query: PodQuery) -> Amounts:
        return read_only(self._whole.column(query) - self._part.column(query))


class _CountsLess(Counts[K]):
    def __init__(self, whole: Counts[K], part: Counts[K]) -> None:
        super().__init__(whole._rows, whole._headings)
        self._whole = whole
        self._part = part
        self._differences: dict[K, Amounts] = {}

    def at(self, key: K, node_name: str) -> int:
        return self._whole.at(key, node_name) - self._part.at(key, node_name)

    def by_node(self, key: K) -> Mapping[str, int]:
        whole, part = self._whole.by_node(key), self._part.by_node(key)
        if not part:
            return whole
        return {name: n for name in {**whole, **part} if (n := self.at(key, name))}

    def keys(self, heading: Hashable = ...) -> Collection[K]:
        keys = dict.fromkeys((*self._whole.keys(heading), *self._part.keys(heading)))
        return [key for key in keys if key not in self._part.own or self.by_node(key)]

    def column(self, key: K) -> Amounts:
        if key not in self._part.own:
            return self._whole.column(key)
        if key not in self._differences:
            whole = self._whole.column(key)
            is_exact = np.abs(whole).max(initial=0) < MAX_AMOUNT
            self._differences[key] = read_only(
                whole - self._part.column(key) if is_exact else self._saturated(key)
            )
        return self._differences[key]

    def _saturated(self, key: K) -> Amounts:
        return self._rows.column({name: self.at(key, name) for name in self._rows.names})
