"""Adds and subtracts `Counts` without copying them. The results are read-only until forked."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.counts import Counts, K
from scheduler.cache.lru import Lru
from scheduler.cache.rows import Rows, read_only, saturated_sum
from scheduler.cache.subtotals import Split
from scheduler.sdk import MAX_AMOUNT, Amounts

SUMS_KEPT: Final = 32
"""How many columns a sum keeps."""


class CountsSum(Counts[K]):
    """The sum of `parts`, less `minus`. The sum is valid until one of its terms changes."""

    def __init__(self, parts: Sequence[Counts[K]], minus: Counts[K] | None = None) -> None:
        self._rows, self._headings = parts[0]._rows, parts[0]._headings
        self._parts, self._minus = parts, minus
        self._sums: Lru[K, Amounts] = Lru(SUMS_KEPT)

    def has(self, key: K) -> bool:
        return any(part.has(key) for part in self._parts)

    def at(self, key: K, node_name: str) -> int:
        total = sum(part.at(key, node_name) for part in self._parts)
        return total - self._minus.at(key, node_name) if self._minus else total

    def total(self, key: K) -> int:
        total = sum(part.total(key) for part in self._parts)
        return total - self._minus.total(key) if self._minus else total

    def subtotals(self, split: Split) -> Callable[[Any], int]:
        parts = [part.subtotals(split) for part in self._parts]
        minus = self._minus.subtotals(split) if self._minus else None
        return lambda group: sum([part(group) for part in parts]) - (minus(group) if minus else 0)

    def by_node(self, key: K) -> Mapping[str, int]:
        parts, minus = self._terms(key)
        if len(parts) == 1 and minus is None:
            return parts[0].by_node(key)
        totals = Counter[str]()
        for part in parts:
            totals.update(part.by_node(key))
        totals.subtract(minus.by_node(key) if minus else {})
        return {name: amount for name, amount in totals.items() if amount}

    def keys(self, heading: Hashable = ...) -> Collection[K]:
        keys = {key: None for part in self._parts for key in part.keys(heading)}
        if (minus := self._minus) is None:
            return keys
        keys |= dict.fromkeys(minus.keys(heading))
        return [key for key in keys if not minus.has(key) or self.by_node(key)]

    def column(self, key: K) -> Amounts:
        if (column := self._sums.recall(key)) is None:
            self._sums.keep(key, column := read_only(self._add_up(key)))
        return column

    def below(self, heading: Hashable, limit: int | Amounts) -> NDArray[Any]:
        total = reduce(np.add, [part.below(heading, limit) for part in self._parts])
        return total - self._minus.below(heading, limit) if self._minus else total

    def _add_up(self, key: K) -> Amounts:
        parts, minus = self._terms(key)
        total = reduce(saturated_sum, [part.column(key) for part in parts])
        if minus is None:
            return total
        if np.abs(total).max(initial=0) < MAX_AMOUNT:
            return total - minus.column(key)
        # A saturated column has lost the exact amounts.
        return self._rows.column({name: self.at(key, name) for name in self._rows.names})

    def _terms(self, key: K) -> tuple[Sequence[Counts[K]], Counts[K] | None]:
        """Returns `parts` and `minus`, omitting the terms that have no amount for this key."""
        parts = [part for part in self._parts if part.has(key)] or self._parts[:1]
        return parts, self._minus if self._minus and self._minus.has(key) else None


class ColumnCounts(Counts[K]):
    """A term of a sum whose amounts belong to no pod. `build` returns a key's column, or None."""

    def __init__(self, rows: Rows, build: Callable[[K], Amounts | None]) -> None:
        super().__init__(rows)
        self._build_column = build
        self._built: dict[K, Amounts | None] = {}

    def has(self, key: K) -> bool:
        return self._column(key) is not None

    def at(self, key: K, node_name: str) -> int:
        column, row = self._column(key), self._rows.row_of.get(node_name)
        return 0 if column is None or row is None else int(column[row])

    def column(self, key: K) -> Amounts:
        column = self._column(key)
        return super().column(key) if column is None else column

    def _column(self, key: K) -> Amounts | None:
        if key not in self._built:
            self._built[key] = self._build_column(key)
        return self._built[key]
