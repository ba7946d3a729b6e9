"""A setting that several members of a gang may give, and on which they must agree."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def agreed(subject: str, values: Iterable[T], show: Callable[[T], str] = str) -> T | None:
    """The value that the members set, or None if none does. Raises if they set different ones."""
    given = set(filter(None, values))
    if len(given) > 1:
        raise ValueError(f"its members disagree on {subject}: {listed(map(show, given))}")
    return given.pop() if given else None


def listed(values: Iterable[str]) -> str:
    return " and ".join(value[:80] for value in sorted(values)[:3])
