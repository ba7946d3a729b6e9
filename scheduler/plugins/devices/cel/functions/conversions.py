"""Implements CEL's type conversions. Go parses numbers more strictly than Python does."""

import math
import re

from scheduler.plugins.devices.cel.errors import EvaluationError, UnsupportedError
from scheduler.plugins.devices.cel.functions.operators import checked_int, checked_uint
from scheduler.plugins.devices.cel.functions.registry import function
from scheduler.plugins.devices.cel.values import INT64, UINT64, Type, Uint, as_text, type_name

NAMES = frozenset(
    ("bool", "bytes", "double", "dyn", "int", "string", "type", "uint", "duration", "timestamp")
)

_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,20})")
_DOUBLE = re.compile(r"[+-]?([0-9]++\.?[0-9]*+|\.[0-9]+)([eE][+-]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[+-]?inf(inity)?|nan", re.IGNORECASE | re.ASCII)
_HEX_OR_GROUPED = re.compile(r"[+-]?(0[xX]|[0-9.][0-9.eE+-]*_)")
_BOOLS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}

function("dyn", "dyn")(lambda value: value)
function("type", "dyn")(lambda value: Type(type_name(value)))
function("bool", "bool")(bool)
function("bytes", "bytes")(bytes)
function("bytes", "string")(str.encode)
function("double", "int", "uint", "double")(float)
function("int", "int", "uint")(lambda number: checked_int(int(number)))
function("uint", "int", "uint")(lambda number: checked_uint(int(number)))
function("string", "bool", "int", "uint", "double", "string")(as_text)


@function("int", "double")
def _truncate(number: float) -> int:
    return checked_int(int(number) if abs(number) < INT64.stop else INT64.stop)


@function("uint", "double")
def _truncate_unsigned(number: float) -> Uint:
    return checked_uint(int(number) if 0 <= number < UINT64.stop else UINT64.stop)


@function("int", "string")
def _read_int(text: str) -> int:
    if (match := _INTEGER.fullmatch(text)) and (number := int(match[1] + match[2])) in INT64:
        return number
    raise unreadable("int")


@function("uint", "string")
def _read_uint(text: str) -> Uint:
    if (match := _INTEGER.fullmatch(text)) and not match[1] and int(match[2]) in UINT64:
        return Uint(match[2])
    raise unreadable("uint")


@function("double", "string")
def _read_double(text: str) -> float:
    if _NOT_FINITE.fullmatch(text) or (_DOUBLE.fullmatch(text) and math.isfinite(float(text))):
        return float(text)
    if _HEX_OR_GROUPED.match(text):
        raise UnsupportedError("double() of hexadecimal digits or underscores is not supported")
    raise unreadable("double")


@function("bool", "string")
def _read_bool(text: str) -> bool:
    if text not in _BOOLS:
        raise unreadable("bool")
    return _BOOLS[text]


@function("string", "bytes")
def _decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise EvaluationError("invalid UTF-8 in bytes, cannot convert to string") from None


def unreadable(wanted: str) -> EvaluationError:
    return EvaluationError(f"type conversion error from 'string' to '{wanted}'")
