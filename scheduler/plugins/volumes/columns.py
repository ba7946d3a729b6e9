"""Stores integers by node name, such as a CSINode's limits, and reads them as arrays."""

from collections.abc import Hashable

import numpy as np

from scheduler.sdk import Amounts, Nodes


class Columns:
    """A value that was never set reads as 0. The node itself need not exist."""

    def __init__(self) -> None:
        self._slot_of: dict[str, int] = {}
        self._vacant: list[int] = []
        self._length = 1  # slot 0 stays empty, for the nodes that have no slot
        self._cells: dict[Hashable, Amounts] = {}
        self._layout = object()

    def read(self, nodes: Nodes, key: Hashable) -> Amounts:
        if key not in self._cells:
            return np.zeros(len(nodes), dtype=np.int64)
        return self._cells[key][nodes.cached(self._layout, self._slots)]

    def set(self, node_name: str, key: Hashable, value: int) -> None:
        slot = self._slot_of.get(node_name) or self._open(node_name)
        if key not in self._cells:
            self._cells[key] = np.zeros(self._length, dtype=np.int64)
        self._cells[key][slot] = value

    def forget(self, node_name: str) -> None:
        if slot := self._slot_of.pop(node_name, 0):
            self._vacant.append(slot)
            for cells in self._cells.values():
                cells[slot] = 0

    def _open(self, node_name: str) -> int:
        if not self._vacant:
            more = self._length
            self._vacant.extend(range(more, 2 * more))
            self._cells = {key: np.pad(cells, (0, more)) for key, cells in self._cells.items()}
            self._length += more
        self._layout = object()
        slot = self._slot_of[node_name] = self._vacant.pop()
        return slot

    def _slots(self, nodes: Nodes) -> Amounts:
        return np.array([self._slot_of.get(node.name, 0) for node in nodes], dtype=np.int64)
