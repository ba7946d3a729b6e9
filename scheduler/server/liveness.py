"""Decides when the scheduling loop is stuck, and measures how late the event loop runs."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from typing import Final

from scheduler.engine.inbox import Inbox
from scheduler.sdk import Plugin

PERIOD: Final = 0.25
LAG_WINDOW: Final = 60
"""Seconds over which lag is reported. Longer than a scrape interval, so no stall is missed."""
PLAN_TIMEOUT: Final = 120
"""The longest that a hook may hold the scheduling loop, unless its plugin asks for more."""
MARGIN: Final = 30
_CONCURRENT_HOOKS: Final = frozenset(
    {"pre_bind", "bind", "post_bind", "prefetch", "reconcile", "background"}
)
"""The hooks that run beside the scheduling loop, and so cannot hold it up."""


class LivenessMonitor:
    """The scheduling loop is stuck if it has not emptied its inbox for `timeout` seconds.

    The API server plays no part in this check, so an outage causes no restart.
    """

    def __init__(self, inbox: Inbox, plugins: Iterable[Plugin]) -> None:
        asked = (
            seconds
            for plugin in plugins
            for hook, seconds in plugin.timeouts.items()
            if hook not in _CONCURRENT_HOOKS
        )
        self.timeout = max([PLAN_TIMEOUT, *asked]) + MARGIN
        self._inbox = inbox
        self._asked_at: float | None = None
        self._turns = 0
        self._lags = deque([0.0], maxlen=round(LAG_WINDOW / PERIOD))
        self.is_alive = True

    def loop_lag(self) -> float:
        return max(self._lags)

    @property
    def unanswered_for(self) -> float:
        """The seconds for which the scheduling loop has left the last ping unanswered."""
        return 0 if self._asked_at is None else time.monotonic() - self._asked_at

    async def run(self) -> None:
        """Pings the scheduling loop, on the event loop that they share."""
        now = asyncio.get_running_loop().time
        while True:
            if self._asked_at is None:
                self._asked_at = time.monotonic()
                self._inbox.post(self._answer)
            due = now() + PERIOD
            await asyncio.sleep(PERIOD)
            self._lags.append(max(0.0, now() - due))

    async def until_stuck(self) -> None:
        """Returns once the loop is stuck. Call this on another thread.

        It counts its own sleeps instead of reading a clock, so a frozen process is not blamed.
        """
        seconds = 0
        while seconds < self.timeout:
            turns = self._turns
            await asyncio.sleep(1)
            seconds = seconds + 1 if self._turns == turns else 0
        self.is_alive = False

    def _answer(self) -> None:
        self._asked_at = None
        self._turns += 1
