"""Queues and runs one plugin's `prefetch` calls in one profile."""

import asyncio
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Final

from scheduler.engine.framework.hooks import Hook, HookError
from scheduler.queue.heap import Heap
from scheduler.sdk import Pod
from scheduler.sdk.cycle import Prefetched

NO_ANSWER: Final = Prefetched(None, None)
_LEAST_PATIENCE: Final = 0.25
"""The seconds that other pods wait for a service whose speed is unknown."""
_HEALTHY: Final = 1
"""Other pods wait for a service only if it answers within this many seconds."""


@dataclass(slots=True, eq=False)
class Call:
    fetcher: "Fetcher"
    key: Hashable
    priority: float = -math.inf
    """The highest priority among the pods that need the call."""
    turn: int = 0
    listeners: dict[Callable[[], None], None] = field(default_factory=dict)
    started_at: float = math.inf
    wakes: int = 0
    """The value of `Fetcher.wakes` when the call started."""
    is_done: bool = False
    prefetched: Prefetched = NO_ANSWER
    error: str = ""

    async def run(self) -> None:
        self.started_at, self.wakes = self.fetcher.now(), self.fetcher.wakes
        try:
            answer = await self.fetcher.prefetch.awaited(self.key)
            version = (type(answer), answer) if _cannot_change(answer) else object()
            self.prefetched = Prefetched(answer, version)
        except HookError as error:
            self.error = str(error)
        self.is_done = True

    async def run_briefly(self) -> bool:
        """Runs a call that blocks the scheduler. On timeout, sets `error` and returns False."""
        try:
            async with asyncio.timeout(seconds := self.fetcher.patience):
                await self.run()
        except TimeoutError:
            cause = f"no answer within {seconds:.2g} s, while all other pods had to wait"
            self.error, self.is_done = str(self.fetcher.prefetch.error(cause)), True
            return False
        return True


def _cannot_change(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_cannot_change, value))
    return value is None or isinstance(value, str | int | float)


class Fetcher:
    """Starts calls by priority, and round-robin by namespace. Each key has one call at a time."""

    def __init__(
        self, prefetch_key: Hook, prefetch: Hook, at_once: int, now: Callable[[], float]
    ) -> None:
        self.plugin = prefetch.plugin
        self.prefetch = prefetch
        self.wakes = 0
        """How often the plugin has called `Handle.wake`."""
        self.running: dict[Hashable, tuple[Call, asyncio.Task[None]]] = {}
        self.at_once = at_once
        self.now = now
        self._prefetch_key = prefetch_key
        self.patience: float = _LEAST_PATIENCE
        """The seconds within which an answer is expected."""
        self._answered_at = -math.inf
        self._unstarted: dict[Hashable, Call] = {}
        self._next = Heap[Call]()
        self._turn = 0
        self._last_turn_of: dict[str, int] = {}

    def key_of(self, pod: Pod) -> Hashable:
        key: Hashable = self._prefetch_key(pod)
        try:
            hash(key)
        except TypeError:
            raise self._prefetch_key.error(f"a key must be hashable, not {key!r:.80}") from None
        return key

    def request(self, key: Hashable, pod: Pod) -> Call:
        """Returns a call that has yet to start, so that its answer is newer than the request."""
        if (call := self._unstarted.get(key)) is None:
            turn = max(self._turn, self._last_turn_of.get(pod.namespace, 0)) + 1
            self._last_turn_of[pod.namespace] = turn
            call = self._unstarted[key] = Call(self, key, turn=turn)
        if pod.priority > call.priority:
            call.priority = pod.priority
            self._line_up(call)
        return call

    def withdraw(self, call: Call, listener: Callable[[], None]) -> None:
        call.listeners.pop(listener, None)
        if not call.listeners and self._unstarted.get(call.key) is call:
            self._leave_line(call)

    def start(self, most: float, on_done: Callable[[], None]) -> None:
        while most > 0 and len(self.running) < self.at_once and (first := self._next.first()):
            call, most = first[0], most - 1
            self._turn, call.started_at = max(self._turn, call.turn), self.now()
            self._leave_line(call)
            self.running[call.key] = call, asyncio.create_task(self._run(call, on_done))

    def backlog_is_due(self, above_priority: int) -> float:
        """If a higher-priority call is queued, returns when the next answer is expected."""
        first = self._next.first()
        has_backlog = first and first[0].priority > above_priority
        return self._answered_at + self.patience if has_backlog else -math.inf

    def running_are_due(self, above_priority: int) -> float:
        """Returns when the running calls that higher-priority pods need are expected to end."""
        starts = (
            call.started_at
            for key, (call, _) in self.running.items()
            for awaited in (call, self._unstarted.get(key))
            if awaited and awaited.listeners and awaited.priority > above_priority
        )
        return max(starts, default=-math.inf) + self.patience

    async def _run(self, call: Call, on_done: Callable[[], None]) -> None:
        await call.run()
        if (took := self.now() - call.started_at) > _HEALTHY:
            self.patience = _LEAST_PATIENCE
        elif not call.error:
            self.patience, self._answered_at = max(_LEAST_PATIENCE, 2 * took), self.now()
        del self.running[call.key]
        if successor := self._unstarted.get(call.key):
            self._line_up(successor)
        for listener in (*call.listeners, on_done):
            listener()
        call.listeners.clear()

    def _line_up(self, call: Call) -> None:
        if call.key not in self.running:
            self._next.push(call, (-call.priority, call.turn))

    def _leave_line(self, call: Call) -> None:
        self._next.discard(call)
        del self._unstarted[call.key]
        if not self._unstarted:
            self._last_turn_of.clear()
