"""Sums the amounts below a limit on every node at once, such as the requests below a priority."""

from collections.abc import Mapping
from itertools import count
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.rows import Rows, saturated
from scheduler.sdk import Amounts

_LARGE: Final = 2**48
"""Sums of amounts up to this size cannot wrap. Larger amounts are stored as Python integers."""


class Cells:
    """Flat arrays with one cell for each pair of a number (such as a priority) and a node.

    The arrays are valid until a node is added or removed.
    """

    def __init__(self, rows: Rows, amounts: Mapping[int, Mapping[str, int]]) -> None:
        self._rows = rows
        self._cell_of: dict[int, dict[str, int]] = {}
        self._vacant: list[int] = []
        names: list[str] = []
        values: list[int] = []
        numbers: list[int] = []
        for number, by_node in amounts.items():
            self._cell_of[number] = dict(zip(by_node, count(len(names))))
            names += by_node
            values += by_node.values()
            numbers += [saturated(number)] * len(by_node)
        self._node_rows = rows.find(names)
        self._numbers = np.array(numbers, dtype=np.int64)
        is_large = max(map(abs, values), default=0) > _LARGE
        self._amounts: NDArray[Any] = np.array(values, dtype=object if is_large else np.int64)

    def set(self, number: int, node_name: str, amount: int) -> None:
        cells = self._cell_of.setdefault(number, {})
        if (cell := cells.get(node_name)) is None:
            cell = cells[node_name] = self._take_vacant()
            self._numbers[cell] = saturated(number)
            self._node_rows[cell] = self._rows.row_of.get(node_name, -1)
        if abs(amount) > _LARGE:
            self._amounts = self._amounts.astype(object, copy=False)
        self._amounts[cell] = amount
        if not amount:
            self._vacant.append(cells.pop(node_name))
            if not cells:
                del self._cell_of[number]

    def below(self, limit: int | Amounts) -> NDArray[Any]:
        """Returns each node's exact total for numbers below `limit`, which may vary by node."""
        limits = limit[self._node_rows] if isinstance(limit, np.ndarray) else limit
        # The last row takes missing nodes.
        spare = np.zeros(len(self._rows) + 1, self._amounts.dtype)
        np.add.at(spare, self._node_rows, self._amounts * (self._numbers < limits))
        return spare[:-1]

    def _take_vacant(self) -> int:
        if not self._vacant:
            size = len(self._numbers)
            self._vacant += range(size, size + (more := size // 4 + 8))
            self._numbers, self._node_rows, self._amounts = (
                np.concatenate([each, np.zeros(more, each.dtype)])
                for each in (self._numbers, self._node_rows, self._amounts)
            )
        return self._vacant.pop()
