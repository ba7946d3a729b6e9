"""Implements durations and timestamps. Time zones are unsupported, since they need a database."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from functools import partial
from typing import Final

import numpy as np

from scheduler.plugins.devices.cel.errors import Budget, EvaluationError, UnsupportedError
from scheduler.plugins.devices.cel.functions.conversions import unreadable
from scheduler.plugins.devices.cel.functions.operators import checked_int, quotient
from scheduler.plugins.devices.cel.functions.registry import function
from scheduler.plugins.devices.cel.values import INT64, Duration, Timestamp

_DURATION, _TIMESTAMP = Duration.TYPE, Timestamp.TYPE
_SECOND: Final = 10**9
_UNITS: Final = {"ns": 1, "ms": 10**6, "s": _SECOND, "m": 60 * _SECOND, "h": 3600 * _SECOND}
_UNITS.update(dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), 1000))
_MOST_DIGITS: Final = 18
_TERM = re.compile(r"(?=\.?[0-9])([0-9]*+)(?:\.([0-9]*+))?([^0-9.]++)")
_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d++))?(Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)", re.ASCII
)
_EPOCH: Final = datetime.fromisoformat("1970-01-01T00:00:00Z")
_YEARS_1_TO_9999: Final = range(-62_135_596_800, 253_402_300_800)


@function("duration", "string", metered=True)
def _read_duration(budget: Budget, text: str) -> Duration:
    budget.pay(len(text))
    terms = text[1:] if text.startswith(("+", "-")) else text
    nanos = position = 0
    while terms != "0" and (position < len(terms) or not terms):
        if not (term := _TERM.match(terms, position)) or term[3] not in _UNITS:
            raise unreadable(_DURATION)
        whole, fraction, unit = term[1], term[2] or "", _UNITS[term[3]]
        if max(len(whole), len(fraction)) > _MOST_DIGITS:
            raise UnsupportedError(f"a duration of over {_MOST_DIGITS} digits is not supported")
        # Go computes the fraction in floating point.
        nanos += int(whole or 0) * unit + int(int(fraction or 0) * (unit / 10.0 ** len(fraction)))
        position = term.end()
    if (nanos := -nanos if text.startswith("-") else nanos) not in INT64:
        raise unreadable(_DURATION)
    return Duration(nanos)


@function("timestamp", "string")
def _read_timestamp(text: str) -> Timestamp:
    if not (parts := _RFC_3339.fullmatch(text)) or text.startswith("0000"):
        if re.match(r"[0-9]{4}-[0-9-]{5}T", text):  # Go accepts more forms than RFC 3339
            raise UnsupportedError("a timestamp that departs from RFC 3339 is not supported")
        raise unreadable(_TIMESTAMP)
    try:
        moment = datetime.fromisoformat(parts[1] + parts[3])
    except ValueError:
        raise unreadable(_TIMESTAMP) from None
    seconds, fraction = (moment - _EPOCH) // timedelta(seconds=1), (parts[2] or "").ljust(9, "0")
    return _checked(seconds * _SECOND + int(fraction[:9]), moment.utcoffset() or timedelta())


def _checked(nanos: int, offset: timedelta) -> Timestamp:
    if nanos // _SECOND not in _YEARS_1_TO_9999:
        raise EvaluationError("timestamp overflow")
    return Timestamp(nanos, offset)


def _in_utc(time: Timestamp) -> datetime:
    return _EPOCH + timedelta(microseconds=time.nanos // 1000)


@function("string", _TIMESTAMP)
def _write_timestamp(time: Timestamp) -> str:
    try:
        text = _in_utc(time).astimezone(timezone(time.offset)).isoformat(timespec="seconds")
    except OverflowError:
        raise UnsupportedError("a year before 1 or after 9999 is not supported") from None
    fraction = f".{time.nanos % _SECOND:09}".rstrip("0").rstrip(".")
    return text[:-6] + fraction + (text[-6:] if time.offset else "Z")


@function("string", _DURATION)
def _write_duration(duration: Duration) -> str:
    whole = quotient(duration.nanos, _SECOND)
    seconds = whole + (duration.nanos - whole * _SECOND) / _SECOND
    return f"{np.format_float_positional(seconds, trim='-')}s"


def _part(read: Callable[[datetime], int], time: Timestamp, zone: str = "UTC") -> int:
    if zone != "UTC":
        raise UnsupportedError("a time zone other than UTC is not supported")
    return read(_in_utc(time))


def _in_units(unit: int, duration: Duration) -> int:
    return quotient(duration.nanos, unit)


_PARTS: Final[dict[str, Callable[[datetime], int]]] = {
    "getFullYear": lambda moment: moment.year,
    "getMonth": lambda moment: moment.month - 1,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getHours": lambda moment: moment.hour,
    "getMinutes": lambda moment: moment.minute,
    "getSeconds": lambda moment: moment.second,
    "getMilliseconds": lambda moment: moment.microsecond // 1000,
}
for _name, _read in _PARTS.items():
    function(_name, _TIMESTAMP, f"{_TIMESTAMP} string")(partial(_part, _read))
for _name, _unit in {"Hours": "h", "Minutes": "m", "Seconds": "s", "Milliseconds": "ms"}.items():
    function(f"get{_name}", _DURATION)(partial(_in_units, _UNITS[_unit]))

function("duration", _DURATION)(lambda duration: duration)
function("timestamp", _TIMESTAMP)(lambda time: time)
function("timestamp", "int")(lambda seconds: _checked(seconds * _SECOND, timedelta()))
function("int", _DURATION)(lambda duration: duration.nanos)
function("int", _TIMESTAMP)(lambda time: time.nanos // _SECOND)
function("_+_", f"{_DURATION} {_DURATION}")(lambda a, b: Duration(checked_int(a.nanos + b.nanos)))
function("_+_", f"{_TIMESTAMP} {_DURATION}")(lambda a, b: _checked(a.nanos + b.nanos, a.offset))
function("_+_", f"{_DURATION} {_TIMESTAMP}")(lambda a, b: _checked(a.nanos + b.nanos, b.offset))
function("_-_", f"{_TIMESTAMP} {_DURATION}")(lambda a, b: _checked(a.nanos - b.nanos, a.offset))
function("_-_", f"{_DURATION} {_DURATION}", f"{_TIMESTAMP} {_TIMESTAMP}")(
    lambda a, b: Duration(checked_int(a.nanos - b.nanos))
)
