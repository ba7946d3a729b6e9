"""Implements regular expressions with RE2, which has Go's syntax and matches in linear time."""

import re
from functools import lru_cache
from typing import Any, Final

from scheduler.plugins.devices.cel.errors import (
    Budget,
    EvaluationError,
    TooCostlyError,
    UnsupportedError,
)
from scheduler.plugins.devices.cel.functions.registry import function
from scheduler.plugins.devices.cel.values import List

_MOST_PATTERNS: Final = 128
_MOST_BYTES: Final = 512 << 10  # for one compiled pattern
_STEPS_PER_UNICODE_CLASS: Final = 150
_IGNORES_CASE = re.compile(r"\(\?[msU]*+i")


@function("matches", "string string", metered=True)
def _matches(budget: Budget, text: str, pattern: str) -> bool:
    return _search(budget, text, pattern) is not None


@function("find", "string string", metered=True)
def _find(budget: Budget, text: str, pattern: str) -> str:
    match = _search(budget, text, pattern)
    return match.group() if match else ""


@function("findAll", "string string", "string string int", metered=True)
def _find_all(budget: Budget, text: str, pattern: str, most: int = -1) -> List:
    found: list[str] = []
    position, last_end = 0, -1
    while position <= len(text) and (match := _search(budget, text, pattern, position)):
        if len(found) == most:
            break
        start, end = match.span()
        if end != last_end:  # Go drops an empty match that touches the previous match
            found.append(match.group())
        position, last_end = max(end, start + 1), end
    return tuple(found)


def _search(budget: Budget, text: str, pattern: str, position: int = 0) -> Any:
    if r"\C" in pattern or (r"\B" in pattern and not text.isascii()):
        raise UnsupportedError(r"\C in a pattern, and \B on text beyond ASCII, are not supported")
    compiled: Any = budget.patterns.get(pattern) or _paid_for(budget, pattern)
    budget.pay(10 + compiled.programsize * len(text) // 128)
    return compiled.search(text, position)


def _paid_for(budget: Budget, pattern: str) -> Any:
    """Compiles a pattern. A cache hit costs the same, so verdicts never depend on the cache."""
    # RE2 builds character classes before it checks any limit.
    classes = pattern.count(r"\p") + pattern.count(r"\P")
    steps_per_character = 8 if "[" in pattern and _IGNORES_CASE.search(pattern) else 1
    budget.pay(100 + len(pattern) * steps_per_character + classes * _STEPS_PER_UNICODE_CLASS)
    compiled = _compiled(pattern)
    budget.pay(compiled.programsize // 4)
    budget.patterns[pattern] = compiled
    return compiled


@lru_cache(maxsize=_MOST_PATTERNS)
def _compiled(pattern: str) -> Any:
    import re2  # most clusters never need it

    options = re2.Options()
    options.max_mem, options.never_capture, options.log_errors = _MOST_BYTES, True, False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        if "too large" in reason:
            raise TooCostlyError from None
        raise EvaluationError(f"error parsing regexp: {reason}") from None
