"""Maps nodes to the rows of columns, and does saturating arithmetic on columns."""

from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.sdk import MAX_AMOUNT, Amounts

A = TypeVar("A", bound=NDArray[Any])


def read_only(array: A) -> A:
    """Returns a read-only numpy view of the array, which shows later changes to it."""
    readable = array.view()
    readable.flags.writeable = False
    return readable


class Rows:
    """Keeps the rows dense: when a node is removed, the last node moves into its row."""

    def __init__(self) -> None:
        self.row_of: dict[str, int] = {}
        self._names: list[str] = []
        self.layout = 0
        """Incremented when a node is added or removed, which invalidates every column."""

    def __len__(self) -> int:
        return len(self._names)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The node names by row. It is a tuple so that decisions can share it."""
        return tuple(self._names)

    def append(self, name: str) -> int:
        self.row_of[name] = len(self._names)
        self._names.append(name)
        self._rearranged()
        return self.row_of[name]

    def remove(self, name: str) -> int:
        row = self.row_of.pop(name)
        last = self._names.pop()
        if last != name:
            self._names[row] = last
            self.row_of[last] = row
        self._rearranged()
        return row

    def find(self, names: Collection[str]) -> Amounts:
        """The row of each name; -1 for a node that does not exist."""
        return np.fromiter(map(self.row_of.get, names, repeat(-1)), np.int64, len(names))

    def column(self, amounts: Mapping[str, int]) -> Amounts:
        """The amounts by row, zero elsewhere."""
        spare = np.zeros(len(self) + 1, dtype=np.int64)  # the last cell takes the missing nodes
        try:
            spare[self.find(amounts)] = list(amounts.values())
        except OverflowError:
            spare[self.find(amounts)] = list(map(saturated, amounts.values()))
        return spare[:-1]

    def _rearranged(self) -> None:
        self.layout += 1
        self.__dict__.pop("names", None)


def saturated(amount: int) -> int:
    return amount if -MAX_AMOUNT <= amount <= MAX_AMOUNT else MAX_AMOUNT * (1 if amount > 0 else -1)


def saturated_sum(left: Amounts, right: Amounts) -> Amounts:
    total = left + right
    if total.min(initial=0) < 0:
        total[(left > 0) & (right > 0) & (total < 0)] = MAX_AMOUNT
    return total
