"""Evaluates selectors and caches their verdicts, within limits on work and memory."""

import itertools
from functools import cached_property, lru_cache
from typing import Final

from scheduler.plugins.devices.cel.device import Reads, device
from scheduler.plugins.devices.cel.errors import (
    AbortError,
    Budget,
    EvaluationError,
    TooCostlyError,
    UnsupportedError,
)
from scheduler.plugins.devices.cel.facts import Facts
from scheduler.plugins.devices.cel.parser import parse
from scheduler.plugins.devices.cel.tree import Node, Scope
from scheduler.plugins.devices.cel.values import Value, type_name

MOST_STEPS: Final = 50_000
"""The budget of each evaluation. It is not shared, so a verdict never depends on earlier work."""

MOST_VERDICTS: Final = 100_000
_MOST_SELECTORS: Final = 512
_LONGEST_EXPRESSION: Final = 10_240  # the API server's limit
_LONGEST_QUOTE: Final = 200

_NOT_A_BOOL: Final = {
    "int": "unsupported type conversion from 'int' to bool",
    "string": "unsupported native conversion from string to 'bool'",
    "kubernetes.Semver": "type conversion error from 'Semver' to 'bool'",
}

_serials = itertools.count()
_verdicts: dict[tuple[int, object], bool | str] = {}
"""One cache for all selectors, so that one limit bounds it. A string is an error message."""


class SelectorError(Exception):
    """A selector failed on a device. Where kube-scheduler fails too, the message is the same."""


class Selector:
    def __init__(self, expression: str) -> None:
        self.expression = expression
        self._serial = next(_serials)
        self._reads = Reads()

    def matches(self, facts: Facts) -> bool:
        """Returns the verdict, which is cached for devices that are equal in the fields read."""
        verdict = _verdicts.get((self._serial, self._reads.of(facts)))
        if verdict is None:
            verdict = self._judge(facts)
            if len(_verdicts) >= MOST_VERDICTS:
                _verdicts.clear()
            _verdicts[self._serial, self._reads.of(facts)] = verdict
        if isinstance(verdict, str):
            raise SelectorError(verdict)
        return verdict

    def _judge(self, facts: Facts) -> bool | str:
        if isinstance(tree := self._tree, str):
            return tree
        try:
            scope = Scope(Budget(MOST_STEPS), {"device": device(facts, self._reads)})
            return _as_verdict(tree.evaluate(scope))
        except RecursionError:
            return self._cannot(TooCostlyError())
        except UnsupportedError as error:
            return self._cannot(error)
        except (EvaluationError, AbortError) as error:
            return _shortened(str(error))

    @cached_property
    def _tree(self) -> Node | str:
        """The parsed expression, or an error message."""
        if len(self.expression) > _LONGEST_EXPRESSION:
            return self._cannot(f"it is longer than {_LONGEST_EXPRESSION} characters")
        try:
            return parse(self.expression, Budget(MOST_STEPS))
        except RecursionError:
            return self._cannot(TooCostlyError())
        except AbortError as error:
            return self._cannot(error)

    def _cannot(self, reason: object) -> str:
        quoted = _shortened(" ".join(self.expression.split()))
        return f"Berth cannot evaluate `{quoted}`: {_shortened(str(reason))}"


@lru_cache(maxsize=_MOST_SELECTORS)
def selector(expression: str) -> Selector:
    """Returns the cached selector. An invalid expression raises only in `matches`."""
    return Selector(expression)


def _as_verdict(result: Value) -> bool | str:
    if isinstance(result, bool):
        return result
    kind = type_name(result)
    reason = _NOT_A_BOOL.get(kind, "type conversion error")
    return f"CEL result of type {kind} could not be converted to bool: {reason}"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
