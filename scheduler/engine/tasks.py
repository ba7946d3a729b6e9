"""Ending tasks when the scheduler stops."""

import asyncio
from collections.abc import Collection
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
