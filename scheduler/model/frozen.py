"""Immutable building blocks. The cache and every plugin share objects, so none may change."""

import ctypes
import gc
from collections.abc import Mapping
from typing import Any, Final, NoReturn, TypeVar

import msgspec

K = TypeVar("K")
V = TypeVar("V")


class FrozenMap(dict[K, V]):
    """A hashable, read-only dict. A subclass and not a proxy, so that reads cost no more."""

    __slots__ = ("_hash",)
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash

    def __reduce__(self) -> tuple[type, tuple[dict[K, V]]]:
        return FrozenMap, (dict(self),)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("this mapping is read-only: make a new one, as in {**labels, 'a': 'b'}")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse


EMPTY: Final[Mapping[Any, Any]] = FrozenMap()


def empty() -> Mapping[Any, Any]:
    """A default for mapping fields: one shared object, where `{}` would be one per struct."""
    return EMPTY


_hide_from_collector: Final = ctypes.PYFUNCTYPE(None, ctypes.py_object)(
    ("PyObject_GC_UnTrack", ctypes.pythonapi)
)
"""Python does this for a dict of strings and numbers, which is in no cycle, but not for a subclass.
Left to be visited, the annotations of 150,000 pods stall the loop for over 100 ms."""


def freeze(mapping: Mapping[K, V]) -> Mapping[K, V]:
    if type(mapping) is FrozenMap:
        return mapping
    if not mapping:
        return EMPTY
    frozen = FrozenMap(mapping)
    if not gc.is_tracked(mapping):
        _hide_from_collector(frozen)
    return frozen


class Frozen(msgspec.Struct, frozen=True, rename="camel", gc=False):
    """A part of a Kubernetes object: read from camelCase JSON, ignoring fields it does not name."""
