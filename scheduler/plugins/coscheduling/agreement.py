"""Checks that the members of a gang agree on a setting."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def agreed(subject: str, values: Iterable[T], show: Callable[[T], str] = str) -> T | None:
    """Returns the value that the members set, if any. Raises `ValueError` if they disagree."""
    given = set(filter(None, values))
    if len(given) > 1:
        raise ValueError(f"its members disagree on {subject}: {listed(map(show, given))}")
    return given.pop() if given else None


def listed(values: Iterable[str]) -> str:
    return " and ".join(value[:80] for value in sorted(values)[:3])
