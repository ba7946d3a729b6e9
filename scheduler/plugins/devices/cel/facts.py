"""Holds the fields of a device that a selector can read."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Version:
    """An attribute of type `version`."""

    text: str


Attribute = int | bool | str | Version


@dataclass(frozen=True, slots=True, eq=False)
class Facts:
    """Names are written as in the slice: one without `domain/` is in the driver's domain."""

    driver: str
    attributes: tuple[tuple[str, Attribute], ...]
    capacity: tuple[tuple[str, str], ...]
    allow_multiple_allocations: bool = False

    def __hash__(self) -> int:
        return hash((self.driver, self.attributes, self.capacity))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Facts) and self._identity() == other._identity()

    def _identity(self) -> tuple[object, ...]:
        types = [type(value) for _, value in self.attributes]  # in Python, True == 1
        return self.driver, self.attributes, types, self.capacity, self.allow_multiple_allocations
