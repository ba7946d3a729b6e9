"""An event loop on which waiting takes no time."""

import asyncio
import selectors
from collections.abc import Callable


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Its clock stands still while there is work, and then jumps to the next timer."""

    def __init__(self) -> None:
        self._now = 0.0
        self._limit: float | None = None
        self.on_busy_turn: Callable[[], object] = lambda: None
        """Called in each turn of the loop in which there is work, and so no time passes."""
        super().__init__(_Selector(self._pass_time))

    def time(self) -> float:
        return self._now

    def run_for(self, seconds: float) -> None:
        """Runs for this much virtual time. With zero, it returns as soon as all tasks wait."""
        self._limit = self._now + seconds
        try:
            self.run_forever()
        finally:
            self._limit = None

    def _pass_time(self, until_next_timer: float | None) -> bool:
        """Advances the clock. Returns False if the loop has no timer and must wait for I/O."""
        if until_next_timer == 0:
            self.on_busy_turn()
            return True
        next_timer = None if until_next_timer is None else self._now + until_next_timer
        if self._limit is not None and (next_timer is None or next_timer > self._limit):
            self._now = self._limit
            self.stop()
        elif next_timer is None:
            return False
        else:
            self._now = next_timer
        return True


class _Selector(selectors.SelectSelector):
    def __init__(self, pass_time: Callable[[float | None], bool]) -> None:
        super().__init__()
        self._pass_time = pass_time

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        return [] if self._pass_time(timeout) else super().select(None)
