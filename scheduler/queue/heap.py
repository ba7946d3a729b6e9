"""A priority queue from which any item can be removed."""

import heapq
from itertools import count
from typing import Any, Final, Generic, TypeVar

T = TypeVar("T")

_MOST_SKIPPED: Final = 2000
"""Skipping more removed items than this in one call is slower than a rebuild."""


class Heap(Generic[T]):
    """Items with equal keys leave in the order in which they came."""

    def __init__(self) -> None:
        self._heap: list[tuple[Any, int]] = []  # (key, ticket); removal is lazy
        self._items: dict[int, T] = {}
        self._tickets: dict[T, int] = {}
        self._next_ticket = count()

    def __len__(self) -> int:
        return len(self._items)

    def push(self, item: T, key: Any) -> None:
        self.discard(item)
        ticket = self._tickets[item] = next(self._next_ticket)
        self._items[ticket] = item
        heapq.heappush(self._heap, (key, ticket))

    def discard(self, item: T) -> None:
        if item not in self._tickets:
            return
        del self._items[self._tickets.pop(item)]
        if len(self._heap) > 2 * len(self._items) + 64:
            self._rebuild()

    def first(self) -> tuple[T, Any] | None:
        """The item with the lowest key, and that key."""
        skipped = 0
        while self._heap:
            key, ticket = self._heap[0]
            if ticket in self._items:
                return self._items[ticket], key
            heapq.heappop(self._heap)
            if (skipped := skipped + 1) > _MOST_SKIPPED:
                self._rebuild()
        return None

    def _rebuild(self) -> None:
        self._heap = [cell for cell in self._heap if cell[1] in self._items]
        heapq.heapify(self._heap)
