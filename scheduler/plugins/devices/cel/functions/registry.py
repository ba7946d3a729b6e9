"""Registers functions, and dispatches calls by name and argument types."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple, TypeVar

from scheduler.plugins.devices.cel.errors import NO_OVERLOAD, Budget, EvaluationError
from scheduler.plugins.devices.cel.values import Value, type_name

F = TypeVar("F", bound=Callable[..., Value])

ANY: Final = "dyn"
CHARACTERS_PER_STEP: Final = 16

# For these functions, kube-scheduler's error for wrong argument types omits the name and the types.
_TERSE: Final = {"!_", "-_", "@in", "contains", "startsWith", "endsWith", "matches", "find"}


class _Overload(NamedTuple):
    run: Callable[..., Value]
    is_metered: bool


_FUNCTIONS: Final[dict[str, dict[tuple[str, ...], _Overload]]] = defaultdict(dict)


def function(name: str, *signatures: str, metered: bool = False) -> Callable[[F], F]:
    """Declares overloads. A signature lists types, the receiver's first: `"string int"`.

    `dyn` takes any type, as the last argument or as all of them. Every call pays for the length
    of its arguments. A function that can do more work is `metered`, and gets the budget first.
    """

    def declare(run: F) -> F:
        for signature in signatures:
            _FUNCTIONS[name][tuple(signature.split())] = _Overload(run, metered)
        return run

    return declare


def is_declared(name: str) -> bool:
    return name in _FUNCTIONS


def call(budget: Budget, name: str, arguments: Sequence[Value]) -> Value:
    types, overloads = tuple(map(type_name, arguments)), _FUNCTIONS[name]
    overload = (
        overloads.get(types)
        or overloads.get((ANY,) * len(types))
        or (overloads.get((*types[:-1], ANY)) if types else None)
    )
    if overload is None:
        raise EvaluationError(_mismatch(name, types))
    budget.pay(2 + sum(map(_steps_to_read, arguments)))
    return overload.run(budget, *arguments) if overload.is_metered else overload.run(*arguments)


def _steps_to_read(value: Value) -> int:
    if isinstance(value, str | bytes):
        return len(value) // CHARACTERS_PER_STEP
    return len(value) if isinstance(value, tuple) else 0


def _mismatch(name: str, types: tuple[str, ...]) -> str:
    if name in _TERSE:
        return NO_OVERLOAD
    if name == "size" or name.startswith("_"):
        takes_the_first = any(each[:1] == types[:1] for each in _FUNCTIONS[name])
        return NO_OVERLOAD if takes_the_first else f"{NO_OVERLOAD}: {name}"
    return f"{NO_OVERLOAD}: {name}({', '.join(types)})"
