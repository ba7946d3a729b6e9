"""Waiting on a condition rather than for a length of time."""

import asyncio
import inspect
import time

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.2


def wait_until(predicate, what, timeout=30):
    """Return the first truthy result of `predicate()`, or fail and say `what` was awaited."""
    start = time.monotonic()
    while not (value := predicate()):
        time.sleep(_pause(start, timeout, what, value))
    return value


async def eventually(predicate, what, timeout=30):
    """`wait_until` that lets the event loop run. The predicate may be async."""
    start = time.monotonic()
    while True:
        value = predicate()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        await asyncio.sleep(_pause(start, timeout, what, value))


def _pause(start, timeout, what, value):
    """It grows with the wait, so that asking does not take the CPU from what is awaited."""
    waited = time.monotonic() - start
    if waited > timeout:
        raise AssertionError(f"waited {timeout} s for {what}; the last result was {value!r}")
    return min(max(_SHORTEST_PAUSE, waited / 5), _LONGEST_PAUSE)
