"""Defines CEL's values and how they compare.

Null, bool, int, double, string and bytes are Python's own types, and a list is a tuple.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, ClassVar, Final

import numpy as np

from scheduler.plugins.devices.cel.errors import AbortError, Budget, UnsupportedError

Value = Any
List = tuple[Value, ...]

ABSENT: Final = object()
INT64: Final = range(-(2**63), 2**63)
UINT64: Final = range(2**64)


class Uint(int):
    TYPE = "uint"


@dataclass(frozen=True, slots=True)
class Type:
    TYPE = "type"
    name: str


@dataclass(frozen=True, slots=True)
class Optional:
    TYPE = "optional_type"
    value: Value = ABSENT


@dataclass(frozen=True, slots=True, order=True)
class Duration:
    TYPE = "google.protobuf.Duration"
    nanos: int = 0

    def __bool__(self) -> bool:
        return self.nanos != 0


@dataclass(frozen=True, slots=True, order=True)
class Timestamp:
    TYPE = "google.protobuf.Timestamp"
    nanos: int
    """Nanoseconds since 1970."""
    offset: timedelta = field(compare=False)

    def __bool__(self) -> bool:
        """Go's zero time is the start of the year 1."""
        return self.nanos != -62_135_596_800 * 10**9


class Opaque:
    """A type that Kubernetes adds to CEL. Comparing it with another type is an error."""

    TYPE: ClassVar[str]

    def equals(self, other: Value) -> bool | None:
        return bool(self == other) if type(other) is type(self) else None


NUMBERS: Final = (int, Uint, float)
SCALARS: Final = (*NUMBERS, bool, str)
ORDERED: Final = (*SCALARS, bytes, Duration, Timestamp)
_TYPE_NAMES: Final = {
    type(None): "null_type",
    bool: "bool",
    int: "int",
    float: "double",
    str: "string",
    bytes: "bytes",
    tuple: "list",
}
TYPES: Final = {
    name: Type(name) for name in (*_TYPE_NAMES.values(), "uint", "map", "type", "optional_type")
}


class Map:
    TYPE = "map"
    HAS_ZERO = True
    """Whether `optional.ofNonZeroValue` treats an empty map as no value."""

    def __init__(self, entries: Iterable[tuple[Value, Value]] = ()) -> None:
        self._entries = {_typed_key(key): value for key, value in entries}

    def put(self, key: Value, value: Value) -> None:
        self._entries[_typed_key(key)] = value

    def keys(self) -> Collection[Value]:
        return [key for _, key in self._entries]

    def items(self) -> Iterator[tuple[Value, Value]]:
        return ((key, self.find(key)) for key in self.keys())

    def size(self) -> int:
        return len(self._entries)

    def has(self, key: Value) -> bool:
        return self.find(key) is not ABSENT

    def find(self, key: Value) -> Value:
        """Returns the key's value, or `ABSENT`. A number also matches an equal integer key."""
        if not self._entries:
            return ABSENT
        found = self._entries.get(_typed_key(key), ABSENT)
        if found is ABSENT and type(key) in NUMBERS:
            return self._entries.get((int, key), self._entries.get((Uint, key), ABSENT))
        return found


def _typed_key(key: Value) -> tuple[type, Value]:
    check_hashable(key)
    if type(key) not in SCALARS:
        raise UnsupportedError(f"a {type_name(key)} is not supported as the key of a map")
    return type(key), key


def check_hashable(value: Value) -> None:
    """Aborts for the types that make kube-scheduler panic as a key of a map or a set."""
    go_type = {"kubernetes.Semver": "cel.Semver", "bytes": "types.Bytes"}.get(type_name(value))
    if go_type:
        raise AbortError(f"internal error: runtime error: hash of unhashable type {go_type}")


def type_name(value: Value) -> str:
    return _TYPE_NAMES.get(type(value)) or value.TYPE


def as_text(scalar: Value) -> str:
    """Formats a bool, a number or a string as Go does."""
    if isinstance(scalar, bool):
        return str(scalar).lower()
    if not isinstance(scalar, float):
        return str(scalar)
    if not math.isfinite(scalar):
        return "NaN" if math.isnan(scalar) else "+Inf" if scalar > 0 else "-Inf"
    if scalar == 0 or 1e-4 <= abs(scalar) < 1e6:
        return np.format_float_positional(scalar, trim="-")
    return np.format_float_scientific(scalar, trim="-", exp_digits=2)


def order(left: Value, right: Value) -> int | None:
    """Returns -1, 0 or 1, or None if the values cannot be ordered."""
    kinds = type(left), type(right)
    if kinds[0] in NUMBERS and kinds[1] in NUMBERS:
        if float in kinds:
            left, right = float(left), float(right)
            if math.isnan(left) or math.isnan(right):
                return None
    elif kinds[0] is not kinds[1] or kinds[0] not in ORDERED:
        return None
    return int(left > right) - int(left < right)


def equal(budget: Budget, left: Value, right: Value) -> bool | None:
    """Returns whether the values are equal, or None if comparing them is an error."""
    budget.pay(1 + len(left) // 1024 if isinstance(left, str | bytes) else 2)
    if left is None or right is None:
        return left is right
    if isinstance(left, Opaque):
        return left.equals(right)
    if isinstance(left, tuple):
        return (
            isinstance(right, tuple)
            and len(left) == len(right)
            and _none_differ(budget, zip(left, right, strict=True))
        )
    if isinstance(left, Map):
        budget.pay(4 + 4 * left.size())
        return (
            isinstance(right, Map)
            and left.size() == right.size()
            and _none_differ(budget, ((value, right.find(key)) for key, value in left.items()))
        )
    if isinstance(left, Optional) and isinstance(right, Optional):
        if left.value is ABSENT or right.value is ABSENT:
            return left.value is right.value
        return equal(budget, left.value, right.value)
    return left == right if isinstance(left, Type) else order(left, right) == 0


def _none_differ(budget: Budget, pairs: Iterable[tuple[Value, Value]]) -> bool:
    """Inside lists and maps, kube-scheduler treats incomparable values as equal."""
    return all(b is not ABSENT and equal(budget, a, b) is not False for a, b in pairs)
