"""Implements Kubernetes' list functions and CEL's set functions."""

from functools import partial, reduce
from itertools import pairwise

from scheduler.plugins.devices.cel.errors import (
    NO_OVERLOAD,
    Budget,
    EvaluationError,
    UnsupportedError,
)
from scheduler.plugins.devices.cel.functions.operators import is_in
from scheduler.plugins.devices.cel.functions.registry import call, function
from scheduler.plugins.devices.cel.values import (
    NUMBERS,
    ORDERED,
    Duration,
    List,
    Value,
    equal,
    order,
)


@function("isSorted", "list", metered=True)
def _is_sorted(budget: Budget, items: List) -> bool:
    _prepare_to_order(budget, items)
    return all(order(left, right) != 1 for left, right in pairwise(items))


def _extreme(name: str, beaten: int, budget: Budget, items: List) -> Value:
    _prepare_to_order(budget, items)
    if not items:
        raise EvaluationError(f"{name} called on empty list")
    return reduce(lambda best, each: each if order(best, each) == beaten else best, items)


function("min", "list", metered=True)(partial(_extreme, "min", 1))
function("max", "list", metered=True)(partial(_extreme, "max", -1))


def _prepare_to_order(budget: Budget, items: List) -> None:
    if any(type(each) not in ORDERED for each in items):
        raise EvaluationError(NO_OVERLOAD)
    budget.pay(sum(len(each) for each in items if isinstance(each, str | bytes)) // 1024)


@function("sum", "list", metered=True)
def _sum(budget: Budget, items: List) -> Value:
    kind = type(items[0]) if items else int
    if kind not in (*NUMBERS, Duration):
        raise EvaluationError(f"{NO_OVERLOAD}: sum(list)")
    return reduce(lambda total, each: call(budget, "_+_", (total, each)), items, kind())


@function("@sum_of_any_numbers", "list", metered=True)
def _sum_of_any_numbers(budget: Budget, items: List) -> Value:
    """Only a type checker could tell which type an empty list's sum has."""
    if not items:
        raise UnsupportedError(
            "the sum of an empty list is not supported beside doubles, uints or times"
        )
    return _sum(budget, items)


@function("indexOf", "list dyn", metered=True)
def _index_of(budget: Budget, items: List, wanted: Value) -> int:
    return next((at for at, each in enumerate(items) if equal(budget, each, wanted)), -1)


@function("lastIndexOf", "list dyn", metered=True)
def _last_index_of(budget: Budget, items: List, wanted: Value) -> int:
    from_the_end = _index_of(budget, items[::-1], wanted)
    return -1 if from_the_end < 0 else len(items) - 1 - from_the_end


@function("sets.contains", "list list", metered=True)
def _contains(budget: Budget, items: List, subset: List) -> bool:
    return all(is_in(budget, each, items) for each in subset)


@function("sets.equivalent", "list list", metered=True)
def _equivalent(budget: Budget, left: List, right: List) -> bool:
    return _contains(budget, left, right) and _contains(budget, right, left)


@function("sets.intersects", "list list", metered=True)
def _intersects(budget: Budget, left: List, right: List) -> bool:
    return any(is_in(budget, each, right) for each in left)
