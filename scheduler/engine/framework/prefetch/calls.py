"""One plugin's `prefetch` calls in one profile: those that run, and those that wait for a turn."""

import asyncio
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from scheduler.engine.framework.hooks import Hook, HookError
from scheduler.queue.heap import Heap
from scheduler.sdk import Pod


@dataclass(slots=True, eq=False)
class Call:
    fetcher: "Fetcher"
    key: Hashable
    priority: float = -math.inf
    """The highest among its pods."""
    turn: int = 0
    listeners: dict[Callable[[], None], None] = field(default_factory=dict)
    started_at: float | None = None
    wakes: int = 0
    """The fetcher's count at the start."""
    is_done: bool = False
    answer: object = None
    error: str = ""

    async def run(self, now: float) -> None:
        self.started_at, self.wakes = now, self.fetcher.wakes
        try:
            self.answer = await self.fetcher.prefetch.awaited(self.key)
        except HookError as error:
            self.error = str(error)
        self.is_done = True


class Fetcher:
    """Calls start by priority, and namespaces take turns. A key has one running call at most."""

    def __init__(self, prefetch_key: Hook, prefetch: Hook, at_once: int) -> None:
        self.plugin = prefetch.plugin
        self.prefetch = prefetch
        self.wakes = 0
        """How often the plugin has called `Handle.wake`."""
        self.running: dict[Hashable, tuple[Call, asyncio.Task[None]]] = {}
        self._prefetch_key = prefetch_key
        self._at_once = at_once
        self._unstarted: dict[Hashable, Call] = {}
        self._next = Heap[Call]()
        self._turn = 0
        self._last_turn_of: dict[str, int] = {}

    def key_of(self, pod: Pod) -> Hashable:
        key: Hashable = self._prefetch_key(pod)
        try:
            hash(key)
        except TypeError:
            raise self._prefetch_key.error(f"a key must be hashable, unlike {key!r:.80}") from None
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

    def start(self, most: float, now: float, on_done: Callable[[], None]) -> None:
        while most > 0 and len(self.running) < self._at_once and (first := self._next.first()):
            call, most = first[0], most - 1
            self._turn, call.started_at = max(self._turn, call.turn), now
            self._leave_line(call)
            self.running[call.key] = call, asyncio.create_task(self._run(call, now, on_done))

    async def _run(self, call: Call, now: float, on_done: Callable[[], None]) -> None:
        await call.run(now)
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
