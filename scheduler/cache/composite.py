"""Several sets of placed pods, read as one without copying any of them.

An overlay would have to add or remove each pod again in every cycle. So nominated pods, and those
that `View.without` hides, are counted apart, and their columns are added or subtracted.
"""

from collections import ChainMap, Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np

from scheduler.cache.counts import Counts, K
from scheduler.cache.matches import Matches
from scheduler.cache.placed_pods import Placed, PlacedPods
from scheduler.cache.rows import read_only, saturated_sum
from scheduler.sdk import MAX_AMOUNT, Amounts, Pod, PodQuery, Tally


class RemovedPods(PlacedPods):
    """The pods that `View.without` hides. The next cycle only amends their counts."""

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


class PlacedPodsSum(PlacedPods):
    """The pods of all `parts`, less those of `minus`. Fork it to change it."""

    def __init__(self, parts: Sequence[PlacedPods], minus: RemovedPods | None = None) -> None:
        super().__init__(parts[0]._rows, parts[0]._tallies, parts[0])
        self.parts, self._minus = parts, minus
        self.matches = _MatchesSum(
            [part.matches for part in parts], minus.matches if minus else None
        )

    def get(self, uid: str) -> Placed | None:
        if self._minus and uid in self._minus.own:
            return None
        return next(filter(None, (part.get(uid) for part in self.parts)), None)

    def pods_on(self, node_name: str) -> Mapping[str, Pod]:
        each = [cast(dict[str, Pod], part.pods_on(node_name)) for part in self.parts]
        pods = ChainMap(*each) if len(each) > 1 else each[0]
        hidden = self._minus and self._minus.pods_on(node_name)
        return {uid: pod for uid, pod in pods.items() if uid not in hidden} if hidden else pods

    def counts(self, tally: Tally[Any]) -> Counts[Any]:
        if tally in self._counts:
            return self._counts[tally]
        parts = [part.counts(tally) for part in self.parts]
        if self._minus and (minus := self._minus.counts(tally)).own:
            self._counts[tally] = _CountsSum(parts, minus)  # kept, since it caches its columns
            return self._counts[tally]
        return _CountsSum(parts, None) if len(parts) > 1 else parts[0]


class _MatchesSum(Matches):
    def __init__(self, parts: Sequence[Matches], minus: Matches | None) -> None:
        super().__init__(parts[0]._rows)
        self._parts, self._minus = parts, minus

    def column(self, query: PodQuery) -> Amounts:
        total = reduce(saturated_sum, (part.column(query) for part in self._parts))
        return read_only(total - self._minus.column(query) if self._minus else total)


class _CountsSum(Counts[K]):
    def __init__(self, parts: Sequence[Counts[K]], minus: Counts[K] | None) -> None:
        super().__init__(parts[0]._rows, parts[0]._headings)
        self._parts, self._minus = parts, minus or Counts(self._rows)
        self._differences: dict[K, Amounts] = {}

    def at(self, key: K, node_name: str) -> int:
        return sum(part.at(key, node_name) for part in self._parts) - self._minus.at(key, node_name)

    def by_node(self, key: K) -> Mapping[str, int]:
        if len(self._parts) == 1 and key not in self._minus.own:
            return self._parts[0].by_node(key)
        totals = Counter[str]()
        for part in self._parts:
            totals.update(part.by_node(key))
        totals.subtract(self._minus.by_node(key))
        return {name: amount for name, amount in totals.items() if amount}

    def keys(self, heading: Hashable = ...) -> Collection[K]:
        terms = (*self._parts, self._minus)
        keys = dict.fromkeys(key for term in terms for key in term.keys(heading))
        return [key for key in keys if key not in self._minus.own or self.by_node(key)]

    def column(self, key: K) -> Amounts:
        if key in self._differences:
            return self._differences[key]
        total = reduce(saturated_sum, (part.column(key) for part in self._parts))
        if key not in self._minus.own:
            return read_only(total)
        if np.abs(total).max(initial=0) < MAX_AMOUNT:
            total = total - self._minus.column(key)
        else:  # a saturated column has lost the exact amounts
            total = self._rows.column({name: self.at(key, name) for name in self._rows.names})
        return self._differences.setdefault(key, read_only(total))
