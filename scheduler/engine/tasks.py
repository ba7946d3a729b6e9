"""Helpers that wait for tasks and plugins, with a timeout."""

import asyncio
import math
from collections.abc import Awaitable, Collection
from contextvars import ContextVar
from typing import Any, Final

_TIME_TO_UNWIND: Final = 1
"""Seconds to wait for a cancelled task. A task that ignores the cancellation is abandoned."""
_DEADLINE: Final = ContextVar("deadline", default=math.inf)


async def finish_or_cancel(tasks: Collection[asyncio.Task[Any]], grace: float) -> int:
    """Returns how many tasks had to be cancelled."""
    if not tasks:
        return 0
    _, late = await asyncio.wait(tasks, timeout=grace)
    await cancel(late)
    return len(late)


async def cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=_TIME_TO_UNWIND)


async def within(seconds: float, result: Awaitable[Any], error: type[Exception]) -> Any:
    """Awaits a plugin's result. Raises `error` on timeout, as a plugin may raise TimeoutError."""
    deadline, outer = asyncio.timeout(seconds), _DEADLINE.get()
    _DEADLINE.set(deadline.when() or math.inf)
    try:
        async with deadline:
            return await result
    except TimeoutError:
        if deadline.expired():
            raise error(f"no answer within {seconds} s") from None
        raise
    finally:
        _DEADLINE.set(outer)


def time_left() -> float:
    """Returns the seconds until the timeout of the hook that the caller runs in."""
    return _DEADLINE.get() - asyncio.get_running_loop().time()
