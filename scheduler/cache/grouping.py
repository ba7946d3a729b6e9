"""Groups nodes by a feature, such as a label, and interns the values as small integers."""

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from operator import attrgetter, methodcaller
from typing import Any, Generic, TypeVar

import numpy as np

from scheduler.cache.rows import read_only
from scheduler.sdk import Groups, Node

V = TypeVar("V", bound=Hashable)


@dataclass(frozen=True, slots=True)
class LabelOf:
    """Reads one label of a node. Unlike lambdas, equal readers share a cache entry."""

    key: str

    def __call__(self, node: Node) -> str | None:
        return node.labels.get(self.key)

    def of_all(self, nodes: Sequence[Node]) -> Iterator[Any]:
        """Reads the label of many nodes, without a Python call for each."""
        return map(methodcaller("get", self.key), map(attrgetter("labels"), nodes))


class Grouping(Generic[V]):
    def __init__(self, feature: Callable[[Node], V | None], nodes: Sequence[Node]) -> None:
        self._feature = feature
        found = list(feature.of_all(nodes) if isinstance(feature, LabelOf) else map(feature, nodes))
        self._values: list[V | None] = list(dict.fromkeys([None, *found]))
        self._code_of: dict[V | None, int] = dict(zip(self._values, count()))
        self._codes = np.fromiter(map(self._code_of.__getitem__, found), np.int64, len(nodes))

    @property
    def groups(self) -> Groups[V]:
        return Groups(read_only(self._codes), self._values, self._code_of)

    @property
    def is_bloated(self) -> bool:
        """Whether so many codes are unused that a rebuild pays. Codes are never reused."""
        return len(self._values) > 2 * len(self._codes) + 16

    def put(self, row: int, node: Node) -> None:
        if row == len(self._codes):
            self._codes = np.append(self._codes, self._code(node))
        else:
            self._codes[row] = self._code(node)

    def remove(self, row: int) -> None:
        self._codes[row] = self._codes[-1]
        self._codes = self._codes[:-1]

    def copy(self, feature: Callable[[Node], V | None]) -> "Grouping[V]":
        """Returns a copy that applies `feature` to the nodes that are put from now on."""
        clone = copy.copy(self)
        clone._feature = feature
        clone._values = self._values.copy()
        clone._code_of = self._code_of.copy()
        clone._codes = self._codes.copy()
        return clone

    def _code(self, node: Node) -> int:
        value = self._feature(node)
        if value not in self._code_of:
            self._code_of[value] = len(self._values)
            self._values.append(value)
        return self._code_of[value]
