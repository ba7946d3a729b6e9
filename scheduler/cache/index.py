"""A secondary index, which finds values by heading. A value can have several headings."""

from collections.abc import Collection, Hashable, Iterable
from typing import Generic, TypeVar

V = TypeVar("V", bound=Hashable)


class Index(Generic[V]):
    """Keeps values in insertion order, so that results do not depend on hashing."""

    def __init__(self) -> None:
        self._filed: dict[Hashable, dict[V, None]] = {}

    def __getitem__(self, heading: Hashable) -> Collection[V]:
        return self._filed.get(heading, ())

    def add(self, value: V, headings: Iterable[Hashable]) -> None:
        for heading in headings:
            self._filed.setdefault(heading, {})[value] = None

    def remove(self, value: V, headings: Iterable[Hashable]) -> None:
        for heading in headings:
            values = self._filed.get(heading, {})
            values.pop(value, None)
            if not values:
                self._filed.pop(heading, None)
