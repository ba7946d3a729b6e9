"""Implements CEL's macros: calls that decide whether and how often to evaluate their arguments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

from scheduler.plugins.devices.cel.errors import EvaluationError, UnsupportedError
from scheduler.plugins.devices.cel.functions import call
from scheduler.plugins.devices.cel.tree import (
    Deferred,
    Literal,
    Name,
    Node,
    Path,
    Scope,
    decide,
    holds,
)
from scheduler.plugins.devices.cel.values import ABSENT, Map, Optional, Value, as_text, type_name

_ALWAYS: Final = Literal(True)


@dataclass(frozen=True, slots=True)
class _Bind:
    name: str
    value: Node
    body: Node

    def evaluate(self, scope: Scope) -> Value:
        return self.body.evaluate(scope.with_variables({self.name: Deferred(self.value, scope)}))


@dataclass(frozen=True, slots=True)
class _Fallback:
    """`or` and `orValue`."""

    optional: Node
    fallback: Node
    unwraps: bool

    def evaluate(self, scope: Scope) -> Value:
        scope.budget.pay(1)
        if not isinstance(optional := self.optional.evaluate(scope), Optional):
            return optional
        if optional.value is ABSENT:
            return self.fallback.evaluate(scope)
        return optional.value if self.unwraps else optional


@dataclass(frozen=True, slots=True)
class _IfPresent:
    """`optMap` and `optFlatMap`."""

    optional: Node
    name: str
    body: Node
    wraps: bool

    def evaluate(self, scope: Scope) -> Value:
        optional = self.optional.evaluate(scope)
        if not call(scope.budget, "hasValue", [optional]):
            return optional
        result = self.body.evaluate(scope.with_variables({self.name: optional.value}))
        return Optional(result) if self.wraps else result


@dataclass(frozen=True, slots=True)
class _Loop:
    """Iterates over a list or a map. With two variables, the first is the index or the key."""

    finish: Callable[["_Loop", Scope], Value]
    source: Node
    names: tuple[str, ...]
    condition: Node
    result: Node

    def evaluate(self, scope: Scope) -> Value:
        return self.finish(self, scope)

    def rounds(self, scope: Scope) -> Iterator[Scope]:
        source = self.source.evaluate(scope)
        if not isinstance(source, tuple | Map):
            raise EvaluationError(f"got '{type_name(source)}', expected iterable type")
        scope.budget.pay(2 + (source.size() // 16 if isinstance(source, Map) else 0))
        if len(self.names) == 1:
            rows = zip(source.keys() if isinstance(source, Map) else source)
            return (self._round(scope, row) for row in rows)
        pairs = source.items() if isinstance(source, Map) else enumerate(source)
        return (self._round(scope, pair) for pair in pairs)

    def results(self, scope: Scope) -> list[tuple[Value, Value]]:
        """Returns the first variable and the result of each iteration that passes the condition."""
        found, first_error = [], None
        for inner in self.rounds(scope):
            try:
                if holds(self.condition, inner):
                    found.append((inner.variables[self.names[0]], self.result.evaluate(inner)))
            except EvaluationError as error:
                first_error = first_error or error  # a later round may still abort the evaluation
        if first_error:
            raise first_error
        return found

    def _round(self, scope: Scope, values: Sequence[Value]) -> Scope:
        return scope.with_variables(dict(zip(self.names, values, strict=True)))


def _quantify(decisive: bool, loop: _Loop, scope: Scope) -> bool:
    return decide(decisive, ((loop.condition, inner) for inner in loop.rounds(scope)))


def _exactly_one(loop: _Loop, scope: Scope) -> bool:
    return len(loop.results(scope)) == 1


def _to_list(loop: _Loop, scope: Scope) -> Value:
    return tuple(result for _, result in loop.results(scope))


def _to_map(loop: _Loop, scope: Scope) -> Map:
    return Map(loop.results(scope))


def _merge(loop: _Loop, scope: Scope) -> Map:
    merged = Map()
    for _, entries in loop.results(scope):
        if not isinstance(entries, Map):
            raise EvaluationError(f"no such overload: cel.@mapInsert(map, {type_name(entries)})")
        scope.budget.pay(2 * entries.size())
        for key, value in entries.items():
            if merged.has(key):
                raise EvaluationError(f"insert failed: key {as_text(key)} already exists")
            merged.put(key, value)
    return merged


_TESTS: Final[dict[str, Callable[[_Loop, Scope], Value]]] = {
    "all": partial(_quantify, False),
    "exists": partial(_quantify, True),
    "exists_one": _exactly_one,
    "existsOne": _exactly_one,
    "filter": _to_list,
}
_TRANSFORMS: Final[dict[str, Callable[[_Loop, Scope], Value]]] = {
    "map": _to_list,
    "transformList": _to_list,
    "transformMap": _to_map,
    "transformMapEntry": _merge,
}


def expand(name: str, arguments: Sequence[Node]) -> Node | None:
    """Returns a macro's node, or None for any other call. The receiver is the first argument."""
    match arguments:
        case [Path() as path] if name == "has":
            return replace(path, tests_presence=True)
        case [Name(variable), value, body] if name == "cel.bind":
            return _Bind(variable, value, body)
        case [optional, fallback] if name in ("or", "orValue"):
            return _Fallback(optional, fallback, unwraps=name == "orValue")
        case [optional, Name(variable), body] if name in ("optMap", "optFlatMap"):
            return _IfPresent(optional, variable, body, wraps=name == "optMap")
    if name in _TESTS and len(arguments) in (3, 4):
        source, *variables, condition = arguments
        return _Loop(_TESTS[name], source, _names(variables), condition, variables[0])
    count = 1 if name == "map" else 2
    if name in _TRANSFORMS and len(arguments) - count in (2, 3):
        source, *variables = arguments[: count + 1]
        condition, result = (_ALWAYS, *arguments[count + 1 :])[-2:]
        return _Loop(_TRANSFORMS[name], source, _names(variables), condition, result)
    return None


def _names(variables: Sequence[Node]) -> tuple[str, ...]:
    names = tuple(each.name for each in variables if isinstance(each, Name))
    if len(names) < len(variables):
        raise UnsupportedError("the variable of a macro must be a simple name")
    return names
