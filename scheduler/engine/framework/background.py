"""Keeps plugins' `background` hooks running."""

import asyncio
import logging
from collections.abc import Iterable
from typing import Final

from scheduler.engine.clock import Clock
from scheduler.engine.framework.hooks import Hook, HookError
from scheduler.model.backoff import exponential_backoff

log = logging.getLogger(__name__)

FIRST_PAUSE: Final = 0.1
LONGEST_PAUSE: Final = 30


async def run_in_background(hooks: Iterable[Hook], clock: Clock) -> None:
    """Runs the hooks, restarting any that raises, until all of them have returned."""
    await asyncio.gather(*(_supervise(hook, clock) for hook in hooks))


async def _supervise(hook: Hook, clock: Clock) -> None:
    retries = 0
    while True:
        started = clock.monotonic()
        try:
            await hook.awaited()
        except HookError as error:
            if clock.monotonic() - started > LONGEST_PAUSE:
                retries = 0
            pause = exponential_backoff(retries, FIRST_PAUSE, LONGEST_PAUSE)
            log.error("%s; it starts again in %g s", error, pause)
            await asyncio.sleep(pause)
            retries += 1
        else:
            return
