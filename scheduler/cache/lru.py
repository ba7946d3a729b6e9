"""A least-recently-used cache."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Final, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

# At 5,000 nodes a full store of int64 columns takes 20 MB.
COLUMNS_KEPT: Final = 512


class Lru(OrderedDict[K, V]):
    """Drops the least recently used entry when it is full."""

    def __init__(self, size: int | None = None) -> None:
        super().__init__()
        self._size = size or COLUMNS_KEPT

    def recall(self, key: K) -> V | None:
        value = self.get(key)
        if value is not None:
            self.move_to_end(key)
        return value

    def keep(self, key: K, value: V) -> K | None:
        """Stores the value. Returns the key that was dropped for it, if any."""
        self[key] = value
        return self.popitem(last=False)[0] if len(self) > self._size else None
