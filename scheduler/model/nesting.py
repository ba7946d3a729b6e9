"""Decodes JSON that is nested more deeply than Python's recursion limit allows.

The API server stores 10,000 levels in a custom resource, and in the `managedFields` of any object.
So whoever can create a pod can make a whole list or watch raise `RecursionError`.
"""

import re
from collections.abc import Callable
from typing import Final, TypeVar

from scheduler.model.kind import Json

T = TypeVar("T")

_LEVELS_KEPT: Final = 128
_STRING_OR_BRACKET: Final = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|([\[{])|([\]}])', re.DOTALL)
_OPENING, _CLOSING = 1, 2


def pruned(data: Json) -> bytes:
    """Returns the JSON with its deepest lists and objects emptied. Slow: use it as a fallback."""
    text, kept = bytes(data), []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token.lastindex == _OPENING:
            if (depth := depth + 1) == _LEVELS_KEPT:
                kept.append(text[start : token.end()])
                start = len(text)
        elif token.lastindex == _CLOSING:
            if depth == _LEVELS_KEPT:
                start = token.start()
            depth -= 1
    return b"".join([*kept, text[start:]])


def at_any_depth(decode: Callable[[Json], T]) -> Callable[[Json], T]:
    def decode_or_prune(data: Json) -> T:
        try:
            return decode(data)
        except RecursionError:
            return decode(pruned(data))

    return decode_or_prune
