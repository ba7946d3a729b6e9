"""A ticket, which tracks the `prefetch` calls that a pod is waiting for."""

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
        """By UID, the version of each pod for which the calls were requested."""
        self.aside: dict[Entry, None] = {}
        self.good_until = math.inf
        """When the answers expire. It is infinite until all calls have ended."""
        self._on_answered = on_answered
        self._unanswered = 0
        for call in calls.values():
            if not call.is_done:
                call.listeners[self.call_ended] = None
                self._unanswered += 1
        if not self._unanswered:
            on_answered(self)

    def call_ended(self) -> None:
        self._unanswered -= 1
        if not self._unanswered:
            self._on_answered(self)
