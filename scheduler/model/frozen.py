"""Immutable building blocks. The cache and every plugin share objects, so none may change."""

from abc import ABCMeta
from collections.abc import Iterator, Mapping
from typing import Any, Final, NoReturn, TypeVar

import msgspec

K = TypeVar("K")
V = TypeVar("V")


class FrozenMap(dict[K, V]):
    """A hashable, read-only dict. It subclasses dict, because a proxy would slow down reads."""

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
    """The default factory for mapping fields. All structs share the one empty mapping."""
    return EMPTY


class _AbstractStructMeta(msgspec.StructMeta, ABCMeta):
    """Lets a struct inherit from an abstract base class."""


class UntrackedMap(
    msgspec.Struct, Mapping[str, str], metaclass=_AbstractStructMeta, frozen=True, gc=False
):
    """A slower `FrozenMap` of strings that the garbage collector never visits.

    The collector skips this struct and a plain dict of strings, but no subclass of dict.
    To visit the annotations of 150,000 bound pods would stall the event loop for over 100 ms.
    """

    _plain: dict[str, str]

    def __getitem__(self, key: str) -> str:
        return self._plain[key]

    def __contains__(self, key: object) -> bool:
        return key in self._plain

    def get(self, key: str, default: Any = None) -> Any:
        return self._plain.get(key, default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._plain)

    def __len__(self) -> int:
        return len(self._plain)

    def __eq__(self, other: object) -> bool:
        return self._plain == other

    def __ne__(self, other: object) -> bool:
        return self._plain != other

    def __hash__(self) -> int:
        return hash(frozenset(self._plain.items()))


def freeze(mapping: Mapping[K, V]) -> Mapping[K, V]:
    if type(mapping) in (FrozenMap, UntrackedMap):
        return mapping
    return FrozenMap(mapping) if mapping else EMPTY


def freeze_untracked(mapping: Mapping[str, str]) -> Mapping[str, str]:
    return UntrackedMap(dict(mapping)) if mapping else EMPTY


class Frozen(msgspec.Struct, frozen=True, rename="camel", gc=False):
    """The base class for parts of objects.

    It is read from camelCase JSON, and ignores the fields that it does not name.
    """
