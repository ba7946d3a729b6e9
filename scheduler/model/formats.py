"""Parses and formats Kubernetes' times and durations, and names its request content types."""

import re
import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import Final

JSON: Final = "application/json"
MERGE_PATCH: Final = "application/merge-patch+json"
"""A `content_type` for `Handle.request`."""
STRATEGIC_MERGE_PATCH: Final = "application/strategic-merge-patch+json"

_NANOS: Final = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_PART: Final = re.compile(rf"(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?({'|'.join(_NANOS)})")
_DURATION: Final = re.compile(f"[-+]?(0|({_PART.pattern})+)")
_MOST_DIGITS: Final = 20  # more are out of range, or finer than a nanosecond


def parse_duration(text: object) -> float:
    """Converts a Go duration to seconds.

    The duration may be negative. Anything else raises `ValueError`.
    """
    if isinstance(text, str) and _DURATION.fullmatch(text):
        total = sum(_nanos(*part) for part in _PART.findall(text))
        total = -total if text.startswith("-") else total
        if -(2**63) <= total < 2**63:
            return total / 10**9
    raise ValueError(f"{text!r:.80} is not a duration such as 15s or 1h30m")


def _nanos(whole: str, fraction: str, unit: str) -> int:
    whole, fraction = whole.lstrip("0")[:_MOST_DIGITS], fraction[:_MOST_DIGITS]
    scale: int = 10 ** len(fraction)
    return int(whole + fraction or 0) * _NANOS[unit] // scale


@lru_cache(maxsize=1024)
def parse_time(text: str) -> float | None:
    """Returns the seconds since the epoch, or None if the text is not a time."""
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        return None


def format_time(seconds: float) -> str:
    """Formats a time as Kubernetes does."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def format_micro_time(seconds: float) -> str:
    """A time since the epoch with microseconds, as Events and Leases have it."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
