"""Caches columns, and recomputes only the rows of the nodes that have changed.

Replicas arrive together, and placing one replica changes only one node for the next.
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
        self._columns: Lru[Hashable, tuple[NDArray[Any], int]] = Lru(_COLUMNS_KEPT)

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
        """Returns the updated column.

        `compute` takes the rows to compute, or None for all. `start` returns the parent's column.
        """
        column: Any
        column, seen = self._columns.recall(key) or (None, 0)
        if column is None and start and self._is_complete:
            column = start().copy()
        # Selecting rows has a cost of its own, so it pays only when few have changed.
        if column is None or len(self._changed_rows) - seen > len(self._rows) // 8:
            column = compute(None).copy()
        elif changed := sorted(set(self._changed_rows[seen:])):
            rows = np.array(changed)
            column[rows] = compute(rows)
        self._columns.keep(key, (column, len(self._changed_rows)))
        readable: A = read_only(column)
        return readable
