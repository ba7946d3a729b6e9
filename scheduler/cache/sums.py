"""Reads several sets of placed pods as one set, without copying them.

An overlay would have to add or remove each pod again in every cycle. Held pods, and the pods that
`View.edited` hides, are therefore counted separately, and their columns are added or subtracted.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property, reduce
from typing import Any, cast

from scheduler.cache.count_sums import SUMS_KEPT, CountsSum
from scheduler.cache.counts import Counts
from scheduler.cache.lru import Lru
from scheduler.cache.matches import Matches
from scheduler.cache.placed_pods import Placed, PlacedPods
from scheduler.cache.rows import read_only, saturated_sum
from scheduler.model.frozen import EMPTY
from scheduler.sdk import Amounts, Pod, PodQuery, Tally
from scheduler.sdk.view import Edits


class RemovedPods(PlacedPods):
    """The pods that `View.edited` hides. They are kept between cycles, and updated by `amend`."""

    def __init__(self, like: PlacedPods) -> None:
        super().__init__(like._rows, like._tallies)
        self.replacements = like.of(())
        self.version = 0

    def amend(self, under: PlacedPods, edits: Edits, node_names: Iterable[str] | None) -> None:
        """Applies the edits of the named nodes, or of all nodes if `node_names` is None."""
        before = self.changes, self.replacements.changes
        for name in {**self._on_node, **edits} if node_names is None else node_names:
            there = under.pods_on(name)
            wanted = {uid: pod for uid, pod in edits.get(name, EMPTY).items() if uid in there}
            for uid in self.pods_on(name).keys() - wanted.keys():
                self.remove(uid)
                self.replacements.remove(uid)
            for uid, instead in wanted.items():
                if (placed := under.get(uid)) and placed is not self.own.get(uid):
                    self.restore(placed)
                if instead:
                    self.replacements.put(instead.replace(uid=uid, node_name=name))
                else:
                    self.replacements.remove(uid)
        self.version += before != (self.changes, self.replacements.changes)


class PlacedPodsSum(PlacedPods):
    """The pods of `parts`, less those of `minus`. The sum is valid until a term changes."""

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
        self._columns = Lru(SUMS_KEPT)

    def column(self, query: PodQuery) -> Amounts:
        if (total := self._columns.recall(query)) is None:
            total = reduce(saturated_sum, (part.column(query) for part in self._parts))
            total = read_only(total - self._minus.column(query) if self._minus else total)
            self._columns.keep(query, total)
        return total
