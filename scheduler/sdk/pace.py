"""Sharing the event loop during long work."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from time import perf_counter
from typing import Final, TypeVar

T = TypeVar("T")

_LONGEST_RUN: Final = 0.003


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """The items, with a turn for other tasks every few milliseconds.

    For long work beside the cycles. The cluster may change between any two items.
    """
    pause_at = 0.0
    for item in items:
        if perf_counter() >= pause_at:
            await asyncio.sleep(0)
            pause_at = perf_counter() + _LONGEST_RUN
        yield item
