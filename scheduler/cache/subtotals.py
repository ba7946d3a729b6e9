"""Sums the amounts of one `Counts` into groups that a plugin defines, such as quotas."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

Split = Callable[[Any], Mapping[Any, int]]
"""Returns what one unit of a key adds to each group."""


class Subtotals:
    def __init__(self, split: Split, by_key: Mapping[Any, Mapping[str, int]]) -> None:
        self.split = split
        self.sums = defaultdict[Hashable, int](int)
        self.add({key: sum(by_node.values()) for key, by_node in by_key.items()}, 1)

    def add(self, amounts: Mapping[Any, int], sign: int) -> None:
        sums = self.sums
        for key, amount in amounts.items():
            for group, each in self.split(key).items():
                sums[group] += sign * amount * each
