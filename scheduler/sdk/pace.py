"""Sharing the event loop during long work."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from time import perf_counter
from typing import Final, TypeVar

T = TypeVar("T")

_LONGEST_RUN: Final = 0.003


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Yields the items, letting other tasks run every few milliseconds.

    Use it for long loops outside a cycle. The cluster may change between any two items.
    """
    pause_at = 0.0
    for item in items:
        if perf_counter() >= pause_at:
            await asyncio.sleep(0)
            pause_at = perf_counter() + _LONGEST_RUN
        yield item
