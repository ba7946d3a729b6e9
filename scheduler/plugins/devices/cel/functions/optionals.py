"""Implements CEL's optional values. The functions that evaluate lazily are in `macros.py`."""

from collections.abc import Iterable

from scheduler.plugins.devices.cel.errors import NO_OVERLOAD, EvaluationError
from scheduler.plugins.devices.cel.functions.registry import function
from scheduler.plugins.devices.cel.values import ABSENT, List, Map, Optional, Value

function("optional.of", "dyn")(Optional)
function("optional.none", "")(Optional)
function("hasValue", "optional_type")(lambda optional: optional.value is not ABSENT)
function("first", "list")(lambda items: Optional(*items[:1]))
function("last", "list")(lambda items: Optional(*items[-1:]))


@function("optional.ofNonZeroValue", "dyn")
def _of_non_zero(value: Value) -> Optional:
    is_set = value.size() if isinstance(value, Map) and value.HAS_ZERO else value
    return Optional(value) if is_set else Optional()


@function("value", "optional_type")
def _value(optional: Optional) -> Value:
    if optional.value is ABSENT:
        raise EvaluationError("optional.none() dereference")
    return optional.value


@function("optional.unwrap", "list")
@function("unwrapOpt", "list")
def unwrap(optionals: Iterable[Value]) -> List:
    found = []
    for each in optionals:
        if not isinstance(each, Optional):
            raise EvaluationError(NO_OVERLOAD)
        if each.value is not ABSENT:
            found.append(each.value)
    return tuple(found)
