"""Parses the text of an expression into a tree."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Final, TypeVar

from scheduler.plugins.devices.cel import functions, macros
from scheduler.plugins.devices.cel.errors import Budget, EvaluationError, UnsupportedError
from scheduler.plugins.devices.cel.functions import conversions
from scheduler.plugins.devices.cel.tokens import Token, syntax_error, tokens
from scheduler.plugins.devices.cel.tree import (
    Call,
    Choice,
    Collection,
    Entry,
    InConstants,
    Literal,
    Logic,
    Name,
    Node,
    Path,
    Scope,
    Step,
)
from scheduler.plugins.devices.cel.values import SCALARS, List, Map, Uint

T = TypeVar("T")

_LEVELS: Final = ("||", "&&", "== != < <= > >= in", "+ -", "* / %")
_PRECEDENCE: Final = {sign: level for level, each in enumerate(_LEVELS) for sign in each.split()}
_MAKE_OTHER_NUMBERS: Final = ("double", "uint", "asApproximateFloat", "duration", "timestamp")


def parse(text: str, budget: Budget) -> Node:
    """`budget` limits the evaluation of constants during parsing."""
    return _Parser(text, budget).whole()


class _Parser:
    def __init__(self, text: str, budget: Budget) -> None:
        self._tokens = list(tokens(text))[::-1]
        self._no_variables = Scope(budget, {})
        self._has_only_ints = not any(
            isinstance(each.value, float | Uint) or each.value in _MAKE_OTHER_NUMBERS
            for each in self._tokens
        )

    def whole(self) -> Node:
        node = self._expression()
        self._expect("end")
        return node

    def _expression(self) -> Node:
        condition = self._binary(0)
        if not self._accept("?"):
            return condition
        then = self._binary(0)
        self._expect(":")
        return Choice(condition, then, self._expression())

    def _binary(self, lowest: int) -> Node:
        node = self._unary()
        while (level := _PRECEDENCE.get(self._tokens[-1].kind, -1)) >= lowest:
            sign = self._tokens.pop().kind
            operands = [node, self._binary(level + 1)]
            if sign in ("||", "&&"):
                while self._accept(sign):
                    operands.append(self._binary(level + 1))
                node = Logic(sign == "||", tuple(operands))
            else:
                node = _membership(*operands) if sign == "in" else Call(f"_{sign}_", (*operands,))
        return node

    def _unary(self) -> Node:
        sign, count = self._tokens[-1].kind, 0
        while sign in ("!", "-") and self._accept(sign):
            count += 1
        if count % 2 == 0:  # pairs cancel, whatever the operand's type
            return self._member(self._primary())
        if sign == "-" and type(self._tokens[-1].value) in (int, float):
            return self._member(Literal(-self._tokens.pop().value))
        return Call(f"{sign}_", (self._member(self._primary()),))

    def _member(self, node: Node) -> Node:
        steps: list[Step] = []
        while opener := self._accept(".") or self._accept("["):
            is_optional = bool(self._accept("?"))
            if opener.kind == "[":
                steps.append(Step(self._expression(), is_optional))
                self._expect("]")
                continue
            name = self._expect("name").value
            if self._accept("("):
                node, steps = self._method(_path(node, steps), name), []
            else:
                steps.append(Step(Literal(name), is_optional))
        return _path(node, steps)

    def _primary(self) -> Node:
        if literal := self._accept("literal"):
            return Literal(literal.value)
        if self._accept("("):
            node = self._expression()
            self._expect(")")
            return node
        if self._accept("["):
            return self._collection(_list, self._until("]", self._element))
        if self._accept("{"):
            return self._collection(_map, self._until("}", self._pair))
        self._accept(".")
        name = self._expect("name").value
        if self._accept("("):
            return self._call(name, self._until(")", self._expression))
        return Name(name)

    def _method(self, receiver: Node, name: str) -> Node:
        arguments = self._until(")", self._expression)
        qualified = f"{receiver.name}.{name}" if isinstance(receiver, Name) else ""
        if qualified == "cel.bind" or functions.is_declared(qualified):
            return self._call(qualified, arguments)
        return self._call(name, [receiver, *arguments])

    def _call(self, name: str, arguments: Sequence[Node]) -> Node:
        if macro := macros.expand(name, arguments):
            return macro
        if not functions.is_declared(name):
            raise UnsupportedError(f"the function {name} is not supported")
        if name == "sum" and not self._has_only_ints:
            name = "@sum_of_any_numbers"
        node = Call(name, tuple(arguments))
        return self._fold(node, arguments) if name in conversions.NAMES else node

    def _collection(self, build: Callable[[list[List]], object], entries: list[Entry]) -> Node:
        parts = [part for entry in entries for part in entry.parts]
        return self._fold(Collection(build, tuple(entries)), parts)

    def _element(self) -> Entry:
        is_optional = bool(self._accept("?"))
        return Entry((self._expression(),), is_optional)

    def _pair(self) -> Entry:
        key = self._element()
        self._expect(":")
        return Entry((*key.parts, self._expression()), key.is_optional)

    def _fold(self, node: Node, parts: Sequence[Node]) -> Node:
        """Folds constants exactly where kube-scheduler does, since that changes how `in` works."""
        if all(isinstance(part, Literal) for part in parts):
            with suppress(EvaluationError):
                return Literal(node.evaluate(self._no_variables))
        return node

    def _until(self, closer: str, read: Callable[[], T]) -> list[T]:
        items = []
        while not self._accept(closer):
            items.append(read())
            if self._tokens[-1].kind != closer:
                self._expect(",")
        return items

    def _accept(self, kind: str) -> Token | None:
        return self._tokens.pop() if self._tokens[-1].kind == kind else None

    def _expect(self, kind: str) -> Token:
        if token := self._accept(kind):
            return token
        raise syntax_error(self._tokens[-1].position)


def _list(rows: list[List]) -> List:
    return tuple(element for (element,) in rows)


def _map(rows: list[List]) -> Map:
    return Map((key, value) for key, value in rows)


def _path(root: Node, steps: Sequence[Step]) -> Node:
    return Path(root, tuple(steps)) if steps else root


def _membership(wanted: Node, container: Node) -> Node:
    match container:
        case Literal(tuple(constants)) if all(type(each) in SCALARS for each in constants):
            return InConstants(wanted, constants)
    return Call("@in", (wanted, container))
