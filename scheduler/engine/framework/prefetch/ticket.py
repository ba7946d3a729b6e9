"""What a pod that is set aside waits for."""

import math
from collections.abc import Callable, Hashable

from scheduler.engine.framework.prefetch.calls import Call, Fetcher
from scheduler.queue.entry import Entry
from scheduler.sdk import Pod

Calls = dict[tuple[Fetcher, Hashable], Call]


class Ticket:
    """The calls for one pod, or for all the pods of a plan, which return to the queue together."""

    def __init__(self, calls: Calls, on_answered: Callable[["Ticket"], None]) -> None:
        self.calls = calls
        self.pods: dict[str, Pod] = {}
        """By UID, the versions for which the calls were requested."""
        self.aside: dict[Entry, None] = {}
        self.good_until = math.inf
        """It is set once all calls have ended."""
        self._on_answered = on_answered
        self._unanswered = 0
        for call in calls.values():
            if not call.is_done:
                call.listeners[self.hear] = None
                self._unanswered += 1
        if not self._unanswered:
            on_answered(self)

    def hear(self) -> None:
        self._unanswered -= 1
        if not self._unanswered:
            self._on_answered(self)
