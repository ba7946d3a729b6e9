"""Defines the nodes of a parsed expression, each of which evaluates itself."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from scheduler.plugins.devices.cel import functions
from scheduler.plugins.devices.cel.errors import (
    NO_OVERLOAD,
    Budget,
    EvaluationError,
    UnsupportedError,
)
from scheduler.plugins.devices.cel.functions.optionals import unwrap
from scheduler.plugins.devices.cel.values import (
    ABSENT,
    NUMBERS,
    SCALARS,
    TYPES,
    List,
    Map,
    Optional,
    Value,
    as_text,
    check_hashable,
    type_name,
)


class Scope(NamedTuple):
    budget: Budget
    variables: Mapping[str, Value]

    def with_variables(self, variables: Mapping[str, Value]) -> "Scope":
        self.budget.pay(2 + len(self.variables) // 16)
        return Scope(self.budget, {**self.variables, **variables})


class Node(Protocol):
    def evaluate(self, scope: Scope) -> Value: ...


class Deferred:
    """A variable that is evaluated when it is first read, and only once."""

    def __init__(self, node: Node, scope: Scope) -> None:
        self._evaluate = partial(node.evaluate, scope)
        self._outcome = ABSENT

    def get(self) -> Value:
        if self._outcome is ABSENT:
            try:
                self._outcome = self._evaluate()
            except EvaluationError as error:
                self._outcome = error
        if isinstance(self._outcome, EvaluationError):
            raise self._outcome.with_traceback(None)
        return self._outcome


@dataclass(frozen=True, slots=True)
class Literal:
    value: Value

    def evaluate(self, scope: Scope) -> Value:
        return self.value


@dataclass(frozen=True, slots=True)
class Name:
    name: str

    def evaluate(self, scope: Scope) -> Value:
        value = scope.variables.get(self.name, TYPES.get(self.name, ABSENT))
        if value is ABSENT:
            raise UnsupportedError(f"the name {self.name} is not known")
        return value.get() if isinstance(value, Deferred) else value


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: tuple[Node, ...]

    def evaluate(self, scope: Scope) -> Value:
        scope.budget.pay(1)
        values, errors = [], []
        for argument in self.arguments:
            try:
                values.append(argument.evaluate(scope))
            except EvaluationError as error:
                errors.append(error)  # a later argument may still abort the evaluation
        if errors:
            raise errors[0]
        return functions.call(scope.budget, self.name, values)


class Step(NamedTuple):
    key: Node
    is_optional: bool


@dataclass(frozen=True, slots=True)
class Path:
    """Fields and indexes, such as `a.b[c].?d`. After an optional step, all steps are optional."""

    root: Node
    steps: tuple[Step, ...]
    tests_presence: bool = False

    def evaluate(self, scope: Scope) -> Value:
        scope.budget.pay(2 * len(self.steps))
        value = self.root.evaluate(scope)
        if is_optional := isinstance(value, Optional):
            value = value.value
        for left, step in zip(range(len(self.steps), 0, -1), self.steps, strict=True):
            if value is ABSENT:
                break
            is_optional |= step.is_optional
            container, key = value, step.key.evaluate(scope)
            value = _find(container, key)
            if value is ABSENT and not (is_optional or (self.tests_presence and left == 1)):
                problem = "index out of bounds" if isinstance(container, tuple) else "no such key"
                raise EvaluationError(f"{problem}: {as_text(key)}")
        if self.tests_presence:
            return value is not ABSENT
        return Optional(value) if is_optional else value


def _find(container: Value, key: Value) -> Value:
    if type(key) not in SCALARS:
        raise EvaluationError(f"invalid qualifier type: {type_name(key)}")
    if isinstance(container, Map):
        return container.find(key)
    if not isinstance(container, tuple):
        return ABSENT
    if type(key) not in NUMBERS or key % 1 != 0:
        raise EvaluationError(f"unsupported index type '{type_name(key)}' in list")
    return container[int(key)] if 0 <= key < len(container) else ABSENT


@dataclass(frozen=True, slots=True)
class Logic:
    """`||` if `decisive` is true, and `&&` otherwise."""

    decisive: bool
    terms: tuple[Node, ...]

    def evaluate(self, scope: Scope) -> Value:
        return decide(self.decisive, ((term, scope) for term in self.terms))


def decide(decisive: bool, terms: Iterable[tuple[Node, Scope]]) -> bool:
    """Returns `decisive` if any term has that value, even if other terms raise errors."""
    first_error = None
    for term, scope in terms:
        try:
            if holds(term, scope) is decisive:
                return decisive
        except EvaluationError as error:
            first_error = first_error or error
    if first_error:
        raise first_error
    return not decisive


def holds(condition: Node, scope: Scope) -> bool:
    scope.budget.pay(1)
    if isinstance(verdict := condition.evaluate(scope), bool):
        return verdict
    raise EvaluationError(NO_OVERLOAD)


@dataclass(frozen=True, slots=True)
class Choice:
    condition: Node
    then: Node
    otherwise: Node

    def evaluate(self, scope: Scope) -> Value:
        return (self.then if holds(self.condition, scope) else self.otherwise).evaluate(scope)


class Entry(NamedTuple):
    """A list element or a map entry. An optional entry without a value is left out."""

    parts: tuple[Node, ...]
    is_optional: bool


@dataclass(frozen=True, slots=True)
class Collection:
    build: Callable[[list[List]], Value]
    entries: tuple[Entry, ...]

    def evaluate(self, scope: Scope) -> Value:
        scope.budget.pay(1 + 2 * len(self.entries))
        rows: list[List] = []
        for entry in self.entries:
            *key, value = [part.evaluate(scope) for part in entry.parts]
            rows += [(*key, each) for each in (unwrap([value]) if entry.is_optional else [value])]
        return self.build(rows)


class InConstants:
    """`in` on a constant list. kube-scheduler uses a set for this, which compares differently."""

    def __init__(self, wanted: Node, constants: List) -> None:
        self._wanted = wanted
        self._bools = {each for each in constants if isinstance(each, bool)}
        self._others = {each for each in constants if not isinstance(each, bool)}
        self._doubles = {float(each) for each in constants if type(each) in NUMBERS}

    def evaluate(self, scope: Scope) -> Value:
        if not (self._bools or self._others):
            return False
        scope.budget.pay(2)
        check_hashable(wanted := self._wanted.evaluate(scope))
        if isinstance(wanted, bool):
            return wanted in self._bools
        if isinstance(wanted, float):
            return wanted in self._doubles
        return type(wanted) in SCALARS and wanted in self._others
