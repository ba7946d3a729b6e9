"""Implements Kubernetes' CEL functions for semantic versions."""

import re
from dataclasses import dataclass
from typing import Final

from scheduler.plugins.devices.cel.errors import EvaluationError, TooCostlyError
from scheduler.plugins.devices.cel.functions.registry import function
from scheduler.plugins.devices.cel.values import INT64, UINT64, Opaque

_TYPE: Final = "kubernetes.Semver"
_LABEL = re.compile(r"[0-9A-Za-z-]+")
_DIGITS = re.compile(r"[0-9]*")
_LEADING_ZEROS = re.compile(r"^0+(?=[0-9])")
_LONGEST: Final = 256


@dataclass(frozen=True, order=True)
class Semver(Opaque):
    """The fields are in order of precedence. Build metadata does not affect comparisons."""

    TYPE = _TYPE
    numbers: tuple[int, ...]
    is_release: bool
    pre_release: tuple[tuple[bool, int | str], ...]
    """Pairs of (is not a number, label), so that numbers sort before words."""


@function("semver", "string", "string bool")
def parse(text: str, normalize: bool = False) -> Semver:
    if len(text) > _LONGEST:
        raise TooCostlyError
    text = _normalized(text) if normalize else text
    if not text:
        raise EvaluationError("Version string empty")
    if text.count(".") < 2:
        raise EvaluationError("No Major.Minor.Patch elements found")
    major, minor, rest = text.split(".", 2)
    rest, has_build, build = rest.partition("+")
    patch, has_labels, pre_release = rest.partition("-")
    numbers = _number("major", major), _number("minor", minor), _number("patch", patch)
    labels = pre_release.split(".") if has_labels else []
    if not all(map(_LABEL.fullmatch, labels + (build.split(".") if has_build else []))):
        raise EvaluationError(f'Invalid prerelease or build meta data in "{text}"')
    ranked = ((False, _number("prerelease", x)) if x.isdigit() else (True, x) for x in labels)
    return Semver(numbers, not labels, tuple(ranked))


def _normalized(text: str) -> str:
    parts = text.removeprefix("v").split(".", 2)
    if len(parts) < 3 and ("+" in parts[-1] or "-" in parts[-1]):
        raise EvaluationError("short version cannot contain PreRelease/Build meta data")
    parts = [_LEADING_ZEROS.sub("", f"0{part}") if len(part) > 1 else part for part in parts]
    return ".".join([*parts, "0", "0"][:3])


def _number(name: str, text: str) -> int:
    if not _DIGITS.fullmatch(text):
        raise EvaluationError(f'Invalid character(s) found in {name} number "{text}"')
    if _LEADING_ZEROS.match(text):
        raise EvaluationError(f'{name.title()} number must not contain leading zeroes "{text}"')
    if not text or int(text) not in UINT64:
        problem = "value out of range" if text else "invalid syntax"
        raise EvaluationError(f'strconv.ParseUint: parsing "{text}": {problem}')
    return int(text)


@function("isSemver", "string", "string bool")
def _is_semver(text: str, normalize: bool = False) -> bool:
    try:
        parse(text, normalize)
    except EvaluationError:
        return False
    return True


def _signed(number: int) -> int:
    return number if number in INT64 else number - UINT64.stop


function("major", _TYPE)(lambda version: _signed(version.numbers[0]))
function("minor", _TYPE)(lambda version: _signed(version.numbers[1]))
function("patch", _TYPE)(lambda version: _signed(version.numbers[2]))
function("compareTo", f"{_TYPE} {_TYPE}")(lambda a, b: (a > b) - (a < b))
function("isGreaterThan", f"{_TYPE} {_TYPE}")(lambda a, b: a > b)
function("isLessThan", f"{_TYPE} {_TYPE}")(lambda a, b: a < b)
