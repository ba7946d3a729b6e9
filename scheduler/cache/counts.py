"""Stores a tally's amounts by key and node: exactly in dicts, and as columns for keys in use.

A heading is a value under which an index files keys, such as a namespace or a label.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.cells import Cells
from scheduler.cache.index import Index
from scheduler.cache.lru import Lru
from scheduler.cache.rows import Rows, read_only, saturated
from scheduler.cache.subtotals import Split, Subtotals
from scheduler.model.frozen import EMPTY
from scheduler.sdk import MAX_AMOUNT, Amounts

K = TypeVar("K", bound=Hashable)


class Counts(Generic[K]):
    """One tally's totals. With a parent, it holds only its differences from the parent.

    Amounts are kept by node name, so they survive a node's deletion and return. A column saturates
    at the largest int64, and is exact again when the huge amount has gone.
    """

    def __init__(
        self,
        rows: Rows,
        headings: Callable[[K], Iterable[Hashable]] | None = None,
        parent: "Counts[K] | None" = None,
    ) -> None:
        self._rows = rows
        self._headings = headings
        self._parent = parent
        self.own: dict[K, dict[str, int]] = {}
        self.own_index: Index[K] = Index()
        self._columns: Lru[K, tuple[Amounts, Amounts]] = Lru()  # writable, and read-only
        self._layout = rows.layout
        self._totals: dict[K, int] = {}
        """The sum of `own`, for the keys whose total has been asked for."""
        self._cells: dict[Hashable, Cells] = {}
        """`own` as arrays, for each heading that was passed to `below`."""
        self._subtotals: Subtotals | None = None
        """The subtotals of `own`, for the most recently requested split."""

    def fork(self) -> "Counts[K]":
        return Counts(self._rows, self._headings, self)

    def add(self, node_name: str, amounts: Mapping[K, int], sign: int = 1) -> None:
        row = self._rows.row_of.get(node_name) if self._layout == self._rows.layout else None
        own, columns = self.own, self._columns
        key: Any
        for key in self._totals.keys() & amounts.keys() if self._totals else ():
            self._totals[key] += sign * amounts[key]
        if self._subtotals:
            try:
                self._subtotals.add(amounts, sign)
            except Exception:  # the next read rebuilds them, and raises in the plugin's hook
                self._subtotals = None
        for key, amount in amounts.items():
            by_node = own.get(key)
            if by_node is None:
                by_node = self._open(key)
            total = by_node[node_name] = by_node.get(node_name, 0) + sign * amount
            if not total:
                del by_node[node_name]
                if not by_node:
                    self._close(key)
            if self._cells and key[0] in self._cells:
                self._cells[key[0]].set(key[1], node_name, total)
            if key in columns and row is not None:
                exact = self.at(key, node_name) if self._parent else total
                columns[key][0][row] = exact if 0 <= exact <= MAX_AMOUNT else saturated(exact)

    def has(self, key: K) -> bool:
        """False only if the key has no amount on any node."""
        return key in self.own or bool(self._parent and self._parent.has(key))

    def total(self, key: K) -> int:
        if key in self.own and key not in self._totals:
            self._totals[key] = sum(self.own[key].values())
        own = self._totals.get(key, 0)
        return own + self._parent.total(key) if self._parent else own

    def subtotals(self, split: Split) -> Callable[[Any], int]:
        if self._subtotals is None or self._subtotals.split != split:
            self._subtotals = Subtotals(split, self.own)
        own = self._subtotals.sums
        if self._parent is None:
            return own.__getitem__
        inherited = self._parent.subtotals(split)
        return lambda group: own[group] + inherited(group)

    def at(self, key: K, node_name: str) -> int:
        own: int = self.own.get(key, EMPTY).get(node_name, 0)
        return own + self._parent.at(key, node_name) if self._parent else own

    def by_node(self, key: K) -> Mapping[str, int]:
        own = self.own.get(key, EMPTY)
        if self._parent is None:
            return MappingProxyType(own)
        if not own:
            return self._parent.by_node(key)
        merged = {**self._parent.by_node(key), **{name: self.at(key, name) for name in own}}
        return {name: amount for name, amount in merged.items() if amount}

    def keys(self, heading: Hashable = ...) -> Collection[K]:
        own = self.own if heading is ... else self.own_index[heading]
        if self._parent is None:
            return tuple(own)
        untouched = [key for key in self._parent.keys(heading) if key not in own]
        return untouched + [key for key in own if self.by_node(key)]

    def column(self, key: K) -> Amounts:
        if self._parent and key not in self.own:
            return self._parent.column(key)
        if self._layout != self._rows.layout:
            self._forget_arrays()
        column = self._columns.recall(key)
        if column is None:
            cells = self._build(key)
            column = cells, read_only(cells)
            self._columns.keep(key, column)
        return column[1]

    def below(self, heading: Hashable, limit: int | Amounts) -> NDArray[Any]:
        """Returns each node's exact total over the keys `(heading, n)` whose n is below the limit.

        All keys of the tally must be such pairs, indexed by heading.
        """
        if self._layout != self._rows.layout:
            self._forget_arrays()
        keys: Collection[Any] = self.own_index[heading]
        if not keys:
            self._cells.pop(heading, None)
            total = np.zeros(len(self._rows), dtype=np.int64)
        else:
            if heading not in self._cells:
                self._cells[heading] = Cells(self._rows, {key[1]: self.own[key] for key in keys})
            total = self._cells[heading].below(limit)
        return total + self._parent.below(heading, limit) if self._parent else total

    def _forget_arrays(self) -> None:
        self._layout = self._rows.layout
        self._columns.clear()
        self._cells.clear()

    def _build(self, key: K) -> Amounts:
        own = self.own.get(key, EMPTY)
        if self._parent is None:
            return self._rows.column(own)
        cells = self._parent.column(key).copy()
        for name in own:
            if (row := self._rows.row_of.get(name)) is not None:
                cells[row] = saturated(self.at(key, name))
        return cells

    def _open(self, key: K) -> dict[str, int]:
        if self._headings:
            self.own_index.add(key, self._headings(key))
        by_node = self.own[key] = {}
        return by_node

    def _close(self, key: K) -> None:
        del self.own[key]
        self._totals.pop(key, None)
        if self._headings:
            self.own_index.remove(key, self._headings(key))
