"""Decodes JSON into structs as Go's `json.Decoder` does, which kube-scheduler uses on replies.

Go reads the first value and ignores what follows. It matches field names in any letter case,
applies repeated keys one after the other, takes null anywhere, and replaces invalid Unicode.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain, repeat
from typing import Any, Final, NoReturn, TypeVar, cast

from msgspec.inspect import (
    DictType,
    Field,
    IntType,
    ListType,
    StrType,
    StructType,
    Type,
    UnionType,
    type_info,
)

from scheduler.model.kind import Json
from scheduler.model.nesting import at_any_depth

T = TypeVar("T")

_INT64: Final = range(-(2**63), 2**63)
_SURROGATE: Final = re.compile("[\ud800-\udfff]")
_EXPECTED: Final[Mapping[type[Type], str]] = {
    StrType: "a string",
    IntType: "a 64-bit integer",
    ListType: "an array",
    DictType: "an object",
    StructType: "an object",
}


def decode(body: bytes, shape: type[T]) -> T:
    """Raises `ValueError` where Go returns an error. Every field of a struct needs a default."""
    return cast(T, _assign(_type_of(shape), None, _first_value(body), "the top level"))


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _integer(digits: str) -> float:
    """Python refuses thousands of digits, even in a field that is never read."""
    return int(digits) if len(digits) <= len(str(_INT64.start)) else math.inf


_PARSER: Final = json.JSONDecoder(
    object_pairs_hook=tuple, parse_constant=_refuse, parse_int=_integer
)


@at_any_depth
def _first_value(body: Json) -> object:
    """An object becomes a tuple of pairs, and each invalid byte a surrogate."""
    return _PARSER.raw_decode(str(body, errors="surrogateescape").lstrip(" \t\r\n"))[0]


def _assign(shape: Type, old: Any, value: object, where: str) -> Any:
    """Decodes `value` into a Go variable that holds `old`. None means that it is unset."""
    if isinstance(shape, UnionType):  # in Go a pointer, a slice or a map, which null clears
        return None if value is None else _assign(shape.types[0], old, value, where)
    match value, shape:
        case None, _:
            return _zero(shape) if old is None else old
        case str(text), StrType():
            return _valid(text)
        case int(number), IntType() if type(number) is int and number in _INT64:
            return number
        case tuple(pairs), StructType():
            struct, fields = old or shape.cls(), _fields_of(shape.cls)
            for key, each in pairs:
                if field := fields.get(_folded(key)):
                    before = getattr(struct, field.name)
                    setattr(struct, field.name, _assign(field.type, before, each, key))
            return struct
        case tuple(pairs), DictType():
            entries = {_valid(k): _assign(shape.value_type, None, v, where) for k, v in pairs}
            return (old or {}) | entries
        case list(items), ListType():
            slots = zip(chain(old or (), repeat(None)), items, strict=False)
            return [_assign(shape.item_type, before, each, where) for before, each in slots]
    raise ValueError(f"Expected {_EXPECTED[type(shape)]} at {where}")


def _zero(shape: Type) -> object:
    if isinstance(shape, StructType):
        return shape.cls()
    return {StrType: "", IntType: 0, ListType: [], DictType: {}}[type(shape)]


def _valid(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)


def _folded(key: str) -> str:
    """`casefold` would also expand ligatures, which Go does not."""
    return key.lower().replace("\N{LATIN SMALL LETTER LONG S}", "s")


_type_of: Callable[[Any], Type] = cache(type_info)


@cache
def _fields_of(struct: Any) -> Mapping[str, Field]:
    return {_folded(each.encode_name): each for each in cast(StructType, _type_of(struct)).fields}
