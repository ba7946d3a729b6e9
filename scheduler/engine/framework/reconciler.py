"""Runs plugins' `reconcile` hooks: never twice at once for one key, and again after a failure."""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from scheduler.engine.clock import LONGEST_RUN, Clock
from scheduler.engine.framework.hooks import Hook, HookError
from scheduler.engine.inbox import Inbox
from scheduler.engine.ports import DryRunError
from scheduler.engine.tasks import cancel
from scheduler.model.backoff import exponential_backoff
from scheduler.queue.heap import Heap

log = logging.getLogger(__name__)

MOST_AT_ONCE: Final = 8
"""How many jobs of one lane may run at once."""
MOST_WHILE_STANDING_BY: Final = 100_000
"""A standby runs no jobs, so it keeps only this many of the newest requests."""
_FIRST_RETRY: Final = 0.1
_LONGEST_RETRY: Final = 30


class _Job(NamedTuple):
    hook: Hook
    key: Hashable


@dataclass(slots=True)
class _Lane:
    """The work queue for one plugin's keys of one type. A slow lane delays no other."""

    ready: Heap[_Job] = field(default_factory=Heap)
    """The jobs that were requested and are not running."""
    running: int = 0

    def first(self) -> tuple[_Job, float] | None:
        """The next job and when it is due, unless the lane is full."""
        return self.ready.first() if self.running < MOST_AT_ONCE else None


class Reconciler:
    """Only the owner may call this class."""

    def __init__(self, inbox: Inbox, clock: Clock) -> None:
        self._inbox = inbox
        self._clock = clock
        self._due_at: dict[_Job, float] = {}
        self._lanes = defaultdict[tuple[Hook, type], _Lane](_Lane)
        self._lane_of: dict[_Job, _Lane] = {}  # equal keys may differ in type
        self._running: dict[_Job, asyncio.Task[float | None]] = {}
        self._failures: dict[_Job, int] = {}
        self._has_started = False
        self._turn_began: float | None = None
        """When the first job began in this turn of the event loop."""

    def request(self, hook: Hook, key: Hashable, after: float) -> None:
        """Schedules the hook for the key. Of several requests for one key, the earliest counts."""
        job = _Job(hook, key)
        lane = self._lane_of.setdefault(job, self._lanes[hook, type(key)])
        due_at = min(self._due_at.get(job, math.inf), self._clock.monotonic() + after)
        self._due_at[job] = due_at
        if job not in self._running:
            lane.ready.push(job, due_at)
        if not self._has_started and len(self._due_at) > MOST_WHILE_STANDING_BY:
            oldest = next(iter(self._due_at))
            del self._due_at[oldest]
            self._lane_of.pop(oldest).ready.discard(oldest)

    def next_deadline(self) -> float | None:
        firsts = filter(None, map(_Lane.first, self._lanes.values()))
        return min((due_at for _, due_at in firsts), default=None)

    def start_due(self, may_start: Callable[[_Job], bool] | None = None) -> None:
        self._has_started = True
        for lane in self._lanes.values():
            while (first := lane.first()) and first[1] <= self._clock.monotonic():
                job = first[0]
                del self._due_at[job]
                lane.ready.discard(job)
                if may_start is None or may_start(job):
                    lane.running += 1
                    self._start(job)

    async def finish_due(self, patience: float) -> set[str]:
        """Drains the inbox and runs the due jobs, and those that they request, once each.

        Returns the plugins whose jobs are still running after `patience` seconds.
        """
        started, again = set[_Job](), list[_Job]()

        def is_first_run(job: _Job) -> bool:
            if job in started:
                again.append(job)
                return False
            started.add(job)
            return True

        deadline = self._clock.monotonic() + patience
        while True:
            await self._clock.pace(self._inbox.drain_in_steps())
            self.start_due(is_first_run)
            if not self._running or (left := deadline - self._clock.monotonic()) <= 0:
                break
            await self._inbox.wait(left)
        for job in again:
            self.request(job.hook, job.key, 0)
        return {job.hook.plugin for job in self._running}

    async def stop(self) -> None:
        """Cancels the running jobs, which the next leader will repeat."""
        await cancel(self._running.values())

    def _start(self, job: _Job) -> None:
        task = self._running[job] = asyncio.create_task(self._run(job))
        task.add_done_callback(lambda _: self._inbox.post(self._finish, job))

    async def _wait_for_a_turn(self) -> None:
        """Yields to the event loop if earlier jobs have already held it for too long."""
        while self._turn_began is not None:
            if self._clock.monotonic() - self._turn_began < LONGEST_RUN:
                return
            await asyncio.sleep(0)
        self._turn_began = self._clock.monotonic()
        asyncio.get_running_loop().call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._turn_began = None

    async def _run(self, job: _Job) -> float | None:
        await self._wait_for_a_turn()
        try:
            again: float | None = await job.hook.awaited(job.key)
            # False would mean zero seconds, and so repeat the job forever without a pause.
            if again is not None and (isinstance(again, bool) or not again >= 0):
                raise job.hook.error(f"it returned {again}, not None or seconds")
        except HookError as error:
            if isinstance(error.__cause__, DryRunError):
                self._failures.pop(job, None)
                return None
            failures = self._failures[job] = self._failures.get(job, 0) + 1
            is_power_of_two = failures.bit_count() == 1
            level = logging.WARNING if is_power_of_two else logging.DEBUG
            log.log(level, "%s will be tried again (failure %d): %s", job.key, failures, error)
            return exponential_backoff(failures - 1, _FIRST_RETRY, _LONGEST_RETRY)
        self._failures.pop(job, None)
        return again

    def _finish(self, job: _Job) -> None:
        task, lane = self._running.pop(job), self._lane_of[job]
        lane.running -= 1
        if job in self._due_at:
            lane.ready.push(job, self._due_at[job])
        else:
            del self._lane_of[job]
        again = None if task.cancelled() else task.result()
        if again is not None and again < math.inf:
            self.request(job.hook, job.key, again)
