"""Columns that are computed again only for the nodes that have changed.

The replicas of a workload arrive together, and placing one changes one node for the next.
"""

from collections.abc import Callable, Hashable
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.lru import Lru
from scheduler.cache.rows import A, Rows, read_only
from scheduler.sdk import Amounts

_COLUMNS_KEPT: Final = 64
_MOST_CHANGES_KEPT: Final = 100_000


class Incremental:
    def __init__(self, rows: Rows) -> None:
        self._is_complete = True  # whether `_changed_rows` has every change since creation
        self._rows = rows
        self._layout = rows.layout
        self._changed_rows: list[int] = []  # the row of each change
        self._columns = Lru[Hashable, tuple[NDArray[Any], int]](_COLUMNS_KEPT)

    def touch(self, node_name: str) -> None:
        if self._layout != self._rows.layout or len(self._changed_rows) >= _MOST_CHANGES_KEPT:
            self._layout = self._rows.layout
            self._is_complete = False
            self._changed_rows.clear()
            self._columns.clear()
        if (row := self._rows.row_of.get(node_name)) is not None:
            self._changed_rows.append(row)

    def column(
        self, key: Hashable, compute: Callable[[Amounts | None], A], start: Callable[[], A] | None
    ) -> A:
        """Updates the column. `compute` gets rows, or None for all; `start` gives the parent's."""
        column: Any
        column, seen = self._columns.recall(key) or (None, 0)
        if column is None and start and self._is_complete:
            column = start().copy()
        # Picking rows out costs too, so it pays only for a small share of them.
        if column is None or len(self._changed_rows) - seen > len(self._rows) // 8:
            column = compute(None).copy()
        elif changed := sorted(set(self._changed_rows[seen:])):
            rows = np.array(changed)
            column[rows] = compute(rows)
        self._columns.keep(key, (column, len(self._changed_rows)))
        readable: A = read_only(column)
        return readable
