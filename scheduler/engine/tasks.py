"""Waiting for tasks and for plugins, with a limit on the time."""

import asyncio
from collections.abc import Awaitable, Collection
from typing import Any, Final

_TIME_TO_UNWIND: Final = 1
"""Seconds to wait for a cancelled task. One that ignores the cancellation is abandoned."""


async def finish_or_cancel(tasks: Collection[asyncio.Task[Any]], grace: float) -> None:
    if tasks:
        _, late = await asyncio.wait(tasks, timeout=grace)
        await cancel(late)


async def cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=_TIME_TO_UNWIND)


async def within(seconds: float, result: Awaitable[Any], error: type[Exception]) -> Any:
    """Awaits a plugin's result. `error` tells our timeout from one that the plugin raised."""
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await result
    except TimeoutError:
        if deadline.expired():
            raise error(f"no answer within {seconds} s") from None
        raise
