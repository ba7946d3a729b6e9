"""Decodes as Kubernetes does: unknown fields and wrong types are errors, and null means absent."""

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Final, TypeVar

import msgspec
from msgspec import inspect

from scheduler.config.errors import ConfigError, choices, show
from scheduler.model.error_paths import split_path

T = TypeVar("T")

_SCALARS: Final[Mapping[type[inspect.Type], tuple[str, tuple[type, ...]]]] = {
    inspect.BoolType: ("true or false", (bool,)),
    inspect.IntType: ("a whole number", (int,)),
    inspect.FloatType: ("a number", (float, int)),
    inspect.StrType: ("text", (str,)),
}
_SURROGATE: Final = re.compile("[\ud800-\udfff]")

_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)


def decode(value: object, target: type[T], where: str) -> T:
    tidied = _Walk(check_values=True).tidy(value, _type_info(target), where)
    try:
        return msgspec.convert(tidied, target)
    except msgspec.ValidationError as error:
        problem, inner = split_path(str(error))
        problem = " ".join(problem.replace("Object missing required", "needs the").splitlines())
        raise ConfigError((where + inner).lstrip("."), problem) from None


def check_shape(value: object, target: type[Any], where: str) -> None:
    """Checks the names and types of fields, but not their values."""
    _Walk(check_values=False).tidy(value, _type_info(target), where)


@dataclass(frozen=True)
class _Walk:
    """A pass that runs before msgspec, to drop nulls and to name the allowed values in errors."""

    check_values: bool

    def tidy(self, value: object, expected: inspect.Type, where: str) -> object:
        match expected:
            case inspect.Metadata():
                return self.tidy(value, expected.type, where)
            case inspect.UnionType(includes_none=True, types=(_, _)) if value is not None:
                (other,) = (each for each in expected.types if each != inspect.NoneType())
                return self.tidy(value, other, where)
            case inspect.StructType(array_like=False):
                return self._struct(_mapping(value, where), expected, where)
            case inspect.DictType():
                return {
                    key: self.tidy(each, expected.value_type, _field(where, key))
                    for key, each in _mapping(value, where).items()
                }
            case inspect.CollectionType():
                if not isinstance(value, list | tuple):
                    raise ConfigError(where, f"must be a list, not {show(value)}")
                item = expected.item_type
                return [self.tidy(each, item, f"{where}[{at}]") for at, each in enumerate(value)]
        value = _scalar(value, expected, where)
        if self.check_values and (allowed := _unmet(value, expected)):
            raise ConfigError(where, f"must be {allowed}, not {show(value)}")
        return value

    def _struct(
        self, value: Mapping[Any, object], struct: inspect.StructType, where: str
    ) -> object:
        fields = {field.encode_name: field.type for field in struct.fields}
        if struct.tag_field:
            fields[struct.tag_field] = inspect.AnyType()
        tidied = {}
        for name, each in value.items():
            at = _field(where, name)
            if name not in fields:
                raise ConfigError(at, f"unknown field{choices(str(name), fields)}")
            if each is not None or isinstance(fields[name], inspect.AnyType):
                tidied[name] = self.tidy(each, fields[name], at)
        return tidied


def _scalar(value: object, expected: inspect.Type, where: str) -> object:
    if isinstance(value, str) and _SURROGATE.search(value):
        raise ConfigError(where, f"{show(value)} is not valid Unicode")
    if type(expected) not in _SCALARS:
        return value
    description, types = _SCALARS[type(expected)]
    if value is None:
        return types[0]()  # in a list or a map, Go reads null as the zero value
    if type(value) not in types:
        hint = ": put it in quotes" if str in types and isinstance(value, int | float) else ""
        raise ConfigError(where, f"must be {description}, not {show(value)}{hint}")
    return value


def _unmet(value: Any, expected: inspect.Type) -> str | None:
    match expected:
        case inspect.LiteralType(values=values) if value not in values:
            return "one of " + ", ".join(map(show, values))
        case inspect.IntType() | inspect.FloatType():
            # A type without a bound gets that of Go's int64 or float64.
            widest = 2**63 - 1 if isinstance(expected, inspect.IntType) else sys.float_info.max
            low = -widest if expected.ge is None else expected.ge
            high = widest if expected.le is None else expected.le
            if not low <= value <= high:
                if high <= 1000:
                    return f"from {low} to {high}"
                return f"at least {low}" if value < low else f"at most {high}"
    return None


def _mapping(value: object, where: str) -> Mapping[Any, object]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise ConfigError(where, f"must be a mapping, not {show(value)}")
    return value


def _field(where: str, name: object) -> str:
    plain = isinstance(name, str) and re.fullmatch(r"[\w./-]{1,80}", name, re.ASCII)
    return f"{where}.{name if plain else show(name)}".lstrip(".")
