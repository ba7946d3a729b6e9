"""Implements Kubernetes' quantities, which Go stores either in 64 bits or as big decimals.

The form affects results: `isInteger` is true for `1536Mi` and false for `1.5Gi`.
"""

import re
from dataclasses import dataclass
from typing import Final

from scheduler.plugins.devices.cel.errors import EvaluationError, UnsupportedError
from scheduler.plugins.devices.cel.functions.registry import function
from scheduler.plugins.devices.cel.values import INT64, Opaque, Value

_TYPE: Final = "kubernetes.Quantity"
_SYNTAX = re.compile(r"([+-]?)0*+([0-9]*+)(?:\.([0-9]*+))?([eEinumkKMGTP]*+[-+]?[0-9]*+)")
_EXPONENT = re.compile(r"[eE][-+]?[0-9]+")
_MALFORMED: Final = (
    "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
)
_POWERS_OF_TEN: Final = dict(zip(("n", "u", "m", "", *"kMGTPE"), range(-9, 19, 3), strict=True))
_POWERS_OF_TWO: Final = {f"{letter}i": 10 * at for at, letter in enumerate("KMGTPE", 1)}
_NANO: Final = -9
_MOST_DIGITS: Final = 100


@dataclass(slots=True)
class Quantity(Opaque):
    """`digits` times ten to the `exponent`."""

    TYPE = _TYPE
    digits: int
    exponent: int = 0
    is_big: bool = False
    """Whether Go stores the quantity as a big decimal."""
    is_computed: bool = False
    """Whether `add` or `sub` made it. kube-scheduler rejects such a value on the right of `==`."""

    def equals(self, other: Value) -> bool | None:
        if not isinstance(other, Quantity) or other.is_computed:
            return None
        left, right, _ = _aligned(self, other)
        return left == right


@function("quantity", "string")
def parse(text: str) -> Quantity:
    if not text or not (match := _SYNTAX.fullmatch(text)):
        raise EvaluationError(_MALFORMED)
    sign, whole, fraction, suffix = match.groups("")
    if suffix not in _POWERS_OF_TEN | _POWERS_OF_TWO and not _EXPONENT.fullmatch(suffix):
        raise EvaluationError("unable to parse quantity's suffix")
    if len(text) > _MOST_DIGITS or (
        _EXPONENT.match(suffix) and abs(int(suffix[1:])) > _MOST_DIGITS
    ):
        raise UnsupportedError(f"a quantity of over {_MOST_DIGITS} digits is not supported")

    whole, bits = whole or "0", _POWERS_OF_TWO.get(suffix, 0)
    power = int(suffix[1:]) if _EXPONENT.match(suffix) else _POWERS_OF_TEN.get(suffix, 0)
    digits, exponent = int(whole + fraction) << bits, power - len(fraction)
    most_digits = (0 if fraction else 14 - bits * 3 // 10) if bits else 18
    if len(whole + fraction) <= most_digits and exponent >= _NANO:
        amount = Quantity(digits, exponent)
    elif any(map(str.isdigit, text[: match.start(4)])):
        amount = _big(digits, exponent, is_capped=bool(bits))
    else:
        raise EvaluationError("unable to parse numeric part of quantity")
    amount.digits *= -1 if sign == "-" else 1
    return amount


def _big(digits: int, exponent: int, *, is_capped: bool) -> Quantity:
    if not digits:
        return Quantity(0, exponent, is_big=True)
    scale = 10 ** abs(exponent - _NANO)
    nanos = digits * scale if exponent >= _NANO else -(-digits // scale)
    if is_capped and nanos > INT64[-1] * 10**-_NANO:
        return Quantity(INT64[-1], is_big=True)
    return Quantity(nanos, _NANO, is_big=True)


@function("isQuantity", "string")
def _is_quantity(text: str) -> bool:
    try:
        parse(text)
    except EvaluationError:
        return False
    return True


@function("compareTo", f"{_TYPE} {_TYPE}")
def _compare(amount: Quantity, other: Quantity) -> int:
    amount.is_big |= other.is_big  # Go converts the receiver in place
    left, right, _ = _aligned(amount, other)
    return (left > right) - (left < right)


@function("add", f"{_TYPE} {_TYPE}", f"{_TYPE} int")
def _add(amount: Quantity, addend: Quantity | int, sign: int = 1) -> Quantity:
    other = Quantity(addend) if isinstance(addend, int) else addend
    is_big = amount.is_big or other.is_big
    if not is_big and not other.digits:
        return Quantity(amount.digits, amount.exponent, is_computed=True)
    if not is_big and not amount.digits:
        return Quantity(sign * other.digits, other.exponent, is_computed=True)
    left, right, exponent = _aligned(amount, other)
    total = left + sign * right
    overflows = any(each not in INT64 for each in (left, right, total))
    return Quantity(total, exponent, is_big or overflows, is_computed=True)


@function("isInteger", _TYPE)
def _is_integer(amount: Quantity) -> bool:
    if amount.is_big or amount.exponent < 0:
        return False
    return amount.digits * 10**amount.exponent in INT64


@function("asInteger", _TYPE)
def _as_integer(amount: Quantity) -> int:
    if not _is_integer(amount):
        raise EvaluationError("cannot convert value to integer")
    return int(amount.digits * 10**amount.exponent)


@function("asApproximateFloat", _TYPE)
def _as_float(amount: Quantity) -> float:
    """Rounds at the same steps as Go."""
    high, low = divmod(abs(amount.exponent), 32)
    sign = "-" if amount.exponent < 0 else ""
    coarse, fine = float(f"1e{sign}{32 * high}"), float(f"1e{low}")
    return float(str(amount.digits)) * (coarse / fine if sign else coarse * fine)


function("sub", f"{_TYPE} {_TYPE}", f"{_TYPE} int")(lambda a, b: _add(a, b, -1))
function("isGreaterThan", f"{_TYPE} {_TYPE}")(lambda a, b: _compare(a, b) > 0)
function("isLessThan", f"{_TYPE} {_TYPE}")(lambda a, b: _compare(a, b) < 0)
function("sign", _TYPE)(lambda amount: _compare(amount, Quantity(0)))


def _aligned(left: Quantity, right: Quantity) -> tuple[int, int, int]:
    """Returns the digits of both quantities at a common exponent, and that exponent."""
    exponent = min(left.exponent, right.exponent)
    first, second = (each.digits * 10 ** (each.exponent - exponent) for each in (left, right))
    return first, second, exponent
