"""Measures whether the scheduling loop still handles events, and how late the event loop runs."""

import asyncio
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
_CONCURRENT_HOOKS: Final = frozenset({"pre_bind", "bind", "post_bind", "reconcile", "background"})


class LivenessMonitor:
    """Pings the scheduling loop. It never calls the API server, so an outage causes no restart."""

    def __init__(self, inbox: Inbox, plugins: Iterable[Plugin]) -> None:
        asked = (
            seconds
            for plugin in plugins
            for hook, seconds in plugin.timeouts.items()
            if hook not in _CONCURRENT_HOOKS
        )
        self._timeout = max([PLAN_TIMEOUT, *asked]) + MARGIN
        self._inbox = inbox
        self._asked_at: float | None = None
        self._lags = deque([0.0], maxlen=round(LAG_WINDOW / PERIOD))
        self.is_alive = True

    def loop_lag(self) -> float:
        return max(self._lags)

    async def run(self) -> None:
        now = asyncio.get_running_loop().time
        while True:
            if self._asked_at is None:
                self._asked_at = now()
                self._inbox.post(self._answer)
            due = now() + PERIOD
            await asyncio.sleep(PERIOD)
            self._lags.append(max(0.0, now() - due))
            self.is_alive = self._asked_at is None or now() - self._asked_at < self._timeout

    def _answer(self) -> None:
        self._asked_at = None
