"""Implements CEL's string functions, including the extension library."""

import string

from scheduler.plugins.devices.cel.errors import Budget, EvaluationError
from scheduler.plugins.devices.cel.functions.registry import CHARACTERS_PER_STEP, function
from scheduler.plugins.devices.cel.values import List

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_QUOTED = {
    ord(raw): f"\\{name}" for raw, name in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)
}
_SPACES = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)

function("contains", "string string")(str.__contains__)
function("startsWith", "string string")(str.startswith)
function("endsWith", "string string")(str.endswith)
function("lowerAscii", "string")(lambda text: text.translate(_LOWER))
function("upperAscii", "string")(lambda text: text.translate(_UPPER))
function("trim", "string")(lambda text: text.strip(_SPACES))
function("strings.quote", "string")(lambda text: f'"{text.translate(_QUOTED)}"')


@function("charAt", "string int")
def _char_at(text: str, index: int) -> str:
    _check_index(text, index)
    return text[index : index + 1]


@function("substring", "string int", "string int int")
def _substring(text: str, start: int, end: int | None = None) -> str:
    if end is not None and start > end:
        raise EvaluationError(f"invalid substring range. start: {start}, end: {end}")
    _check_index(text, start)
    _check_index(text, end or 0)
    return text[start:end]


@function("indexOf", "string string", "string string int")
def _index_of(text: str, part: str, start: int = 0) -> int:
    if not part:
        return start
    _check_index(text, min(start, 0))
    return text.find(part, start)


@function("lastIndexOf", "string string", "string string int", metered=True)
def _last_index_of(budget: Budget, text: str, part: str, start: int | None = None) -> int:
    budget.pay(len(text) * len(part) // 1024)  # Python searches backwards in quadratic time
    if start is None:
        return text.rfind(part)
    if not part:
        return start
    _check_index(text, min(start, 0))
    return text.rfind(part, 0, start + len(part)) if start < len(text) else -1


@function("replace", "string string string", "string string string int", metered=True)
def _replace(budget: Budget, text: str, old: str, new: str, most: int = -1) -> str:
    budget.pay(text.count(old) * len(new) // CHARACTERS_PER_STEP)
    return text.replace(old, new, most)


@function("split", "string string", "string string int")
def _split(text: str, separator: str, most: int = -1) -> List:
    if most == 0:
        return ()
    if separator:
        return tuple(text.split(separator, max(most - 1, -1)))
    return (*text[: most - 1], text[most - 1 :]) if 0 < most < len(text) else tuple(text)


@function("join", "list", "list string", metered=True)
def _join(budget: Budget, parts: List, separator: str = "") -> str:
    if not all(isinstance(part, str) for part in parts):
        raise EvaluationError("join: invalid input")
    budget.pay(sum(len(part) + len(separator) for part in parts) // CHARACTERS_PER_STEP)
    return separator.join(parts)


def _check_index(text: str, index: int) -> None:
    if not 0 <= index <= len(text):
        raise EvaluationError(f"index out of range: {index}")
