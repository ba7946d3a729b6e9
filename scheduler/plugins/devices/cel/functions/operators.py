"""Implements arithmetic, comparisons and `in`, under the names that CEL's errors quote."""

import math
import operator
from collections.abc import Callable
from functools import partial

from scheduler.plugins.devices.cel.errors import NO_OVERLOAD, Budget, EvaluationError
from scheduler.plugins.devices.cel.functions.registry import function
from scheduler.plugins.devices.cel.values import (
    INT64,
    UINT64,
    Duration,
    Map,
    Timestamp,
    Uint,
    Value,
    equal,
    order,
)

_NUMBERS = ("int", "uint", "double")
_ORDERED = (
    *(f"{left} {right}" for left in _NUMBERS for right in _NUMBERS),
    *(f"{each} {each}" for each in ("bool", "string", "bytes", Duration.TYPE, Timestamp.TYPE)),
)


def checked_int(number: int) -> int:
    if number not in INT64:
        raise EvaluationError("integer overflow")
    return number


def checked_uint(number: int) -> Uint:
    if number not in UINT64:
        raise EvaluationError("unsigned integer overflow")
    return Uint(number)


def _on_integers(operation: Callable[[int, int], int], left: int, right: int) -> int:
    check = checked_uint if isinstance(left, Uint) else checked_int
    return check(operation(left, right))


def quotient(left: int, right: int) -> int:
    if not right:
        raise EvaluationError("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: int, right: int) -> int:
    if not right:
        raise EvaluationError("modulus by zero")
    return left - right * _on_integers(quotient, left, right)


def _ratio(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _compare(holds: Callable[[int, int], bool], left: Value, right: Value) -> bool:
    if (sign := order(left, right)) is None:
        raise EvaluationError("NaN values cannot be ordered")
    return holds(sign, 0)


function("_+_", "int int", "uint uint")(partial(_on_integers, operator.add))
function("_-_", "int int", "uint uint")(partial(_on_integers, operator.sub))
function("_*_", "int int", "uint uint")(partial(_on_integers, operator.mul))
function("_/_", "int int", "uint uint")(partial(_on_integers, quotient))
function("_%_", "int int", "uint uint")(partial(_on_integers, _remainder))
function("_+_", "double double", "string string", "bytes bytes", "list list")(operator.add)
function("_-_", "double double")(operator.sub)
function("_*_", "double double")(operator.mul)
function("_/_", "double double")(_ratio)
function("-_", "int")(lambda number: checked_int(-number))
function("-_", "double")(operator.neg)
function("!_", "bool")(operator.not_)
function("_<_", *_ORDERED)(partial(_compare, operator.lt))
function("_<=_", *_ORDERED)(partial(_compare, operator.le))
function("_>_", *_ORDERED)(partial(_compare, operator.gt))
function("_>=_", *_ORDERED)(partial(_compare, operator.ge))
function("size", "string", "bytes", "list")(len)
function("size", "map")(lambda entries: entries.size())


@function("_==_", "dyn dyn", metered=True)
def _equals(budget: Budget, left: Value, right: Value) -> bool:
    if (verdict := equal(budget, left, right)) is None:
        raise EvaluationError(NO_OVERLOAD)
    return verdict


@function("_!=_", "dyn dyn", metered=True)
def _differs(budget: Budget, left: Value, right: Value) -> bool:
    return not equal(budget, left, right)


@function("@in", "dyn dyn", metered=True)
def is_in(budget: Budget, wanted: Value, container: Value) -> bool:
    if isinstance(container, Map):
        return container.has(wanted)
    if isinstance(container, tuple):
        return any(equal(budget, wanted, each) for each in container)
    raise EvaluationError(NO_OVERLOAD)
