"""Several sets of placed pods, read as one without copying any of them.

An overlay would have to add or remove each pod again in every cycle. So held pods, and those that
`View.without` hides, are counted apart, and their columns are added or subtracted.
"""

from collections import ChainMap
from collections.abc import Mapping, Sequence, Set
from functools import cached_property, reduce
from typing import Any, cast

from scheduler.cache.count_sums import SUMS_KEPT, CountsSum
from scheduler.cache.counts import Counts
from scheduler.cache.lru import Lru
from scheduler.cache.matches import Matches
from scheduler.cache.placed_pods import Placed, PlacedPods
from scheduler.cache.rows import read_only, saturated_sum
from scheduler.sdk import Amounts, Pod, PodQuery, Tally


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
    """The pods of all `parts`, less those of `minus`. It is valid until one of them changes."""

    def __init__(self, parts: Sequence[PlacedPods], minus: PlacedPods | None = None) -> None:
        super().__init__(parts[0]._rows, parts[0]._tallies, parts[0])
        self._parts, self._minus = parts, minus

    @cached_property
    def matches(self) -> Matches:
        minus = self._minus.matches if self._minus else None
        return _MatchesSum([part.matches for part in self._parts], minus)

    def get(self, uid: str) -> Placed | None:
        if self._minus and self._minus.get(uid):
            return None
        return next(filter(None, (part.get(uid) for part in self._parts)), None)

    def differing(self, uids: Set[str]) -> Set[str]:
        differing = super().differing(uids)
        return differing | (self._minus.own.keys() & uids) if self._minus else differing

    def pods_on(self, node_name: str) -> Mapping[str, Pod]:
        each = [cast(dict[str, Pod], part.pods_on(node_name)) for part in self._parts]
        pods = ChainMap(*each) if len(each) > 1 else each[0]
        hidden = self._minus and self._minus.pods_on(node_name)
        return {uid: pod for uid, pod in pods.items() if uid not in hidden} if hidden else pods

    def counts(self, tally: Tally[Any]) -> Counts[Any]:
        if tally not in self._counts:
            parts = [part.counts(tally) for part in self._parts]
            minus = self._minus.counts(tally) if self._minus else None
            self._counts[tally] = CountsSum(parts, minus)
        return self._counts[tally]

    def replace_counts(self, tally: Tally[Any], counts: Counts[Any]) -> None:
        self._counts[tally] = counts


class _MatchesSum(Matches):
    def __init__(self, parts: Sequence[Matches], minus: Matches | None) -> None:
        self._parts, self._minus = parts, minus
        self._columns = Lru[PodQuery, Amounts](SUMS_KEPT)

    def column(self, query: PodQuery) -> Amounts:
        if (total := self._columns.recall(query)) is None:
            total = reduce(saturated_sum, (part.column(query) for part in self._parts))
            total = read_only(total - self._minus.column(query) if self._minus else total)
            self._columns.keep(query, total)
        return total
