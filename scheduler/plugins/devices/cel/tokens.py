"""Splits an expression into tokens."""

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from scheduler.plugins.devices.cel.errors import UnsupportedError
from scheduler.plugins.devices.cel.values import UINT64, Uint, Value

_TOKEN = re.compile(
    r"""
      (?P<space>[ \t\r\n\f]+|//[^\n]*)
    | (?P<double>(?:[0-9]*+\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[0-9]++[eE][+-]?[0-9]+)
    | (?P<integer>(?:0x[0-9a-fA-F]+|[0-9]+)[uU]?)
    | (?P<raw>[bB]?[rR](?P<rawquote>\"\"\"|'''|"|')(?P<rawbody>.*?)(?P=rawquote))
    | (?P<string>[bB]?(?P<quote>\"\"\"|'''|"|')(?P<body>(?:\\.|[^\\])*?)(?P=quote))
    | (?P<name>[A-Za-z_][A-Za-z0-9_]*)
    | (?P<symbol>[=!<>]=|&&|\|\||.)
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"(\\(?:[xX][0-9a-fA-F]{2}|[0-3][0-7]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.))")
_ESCAPED: Final = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))
_KEYWORDS: Final = {"true": True, "false": False, "null": None}


class Token(NamedTuple):
    kind: str
    """`literal`, `name`, `end`, or the symbol itself."""
    value: Value
    position: int


def tokens(text: str) -> Iterator[Token]:
    for match in _TOKEN.finditer(text):
        kind, word = match.lastgroup, match[0]
        if kind == "symbol" or word == "in":
            yield Token(word, None, match.start())
        elif kind == "name" and word not in _KEYWORDS:
            yield Token("name", word, match.start())
        elif kind != "space":
            try:
                yield Token("literal", _literal(match), match.start())
            except (KeyError, ValueError, OverflowError):
                raise syntax_error(match.start()) from None
    yield Token("end", None, len(text))


def syntax_error(position: int) -> UnsupportedError:
    return UnsupportedError(f"the syntax at character {position + 1} is wrong or not supported")


def _literal(match: re.Match[str]) -> Value:
    kind, word = match.lastgroup, match[0]
    if kind == "name":
        return _KEYWORDS[word]
    if kind == "double":
        return float(word)
    if kind == "integer":
        number = int(word.rstrip("uU"), 16 if "x" in word else 10)
        if number not in UINT64:
            raise OverflowError
        return Uint(number) if word[-1] in "uU" else number
    is_bytes = word[0] in "bB"
    body = re.sub(r"\r\n?", "\n", match["rawbody" if kind == "raw" else "body"])
    pieces = [body] if kind == "raw" else _ESCAPE.split(body)
    data = b"".join(
        _unescape(piece[1:], is_bytes) if at % 2 else piece.encode()
        for at, piece in enumerate(pieces)
    )
    return data if is_bytes else data.decode()


def _unescape(code: str, is_bytes: bool) -> bytes:
    if len(code) == 1:
        return _ESCAPED[code].encode()
    number = int(code, 8) if code[0].isdigit() else int(code[1:], 16)
    return bytes([number]) if is_bytes else chr(number).encode()
