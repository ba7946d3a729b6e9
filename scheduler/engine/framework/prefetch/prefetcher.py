"""Sets a popped pod aside until its `prefetch` calls have answered, and passes on the answers.

A pod that is set aside counts as in flight, and later returns to its old place in the queue. Calls
are therefore made in queue order, shortly before each attempt, and only by the leader.
"""

import asyncio
import math
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import starmap
from typing import Final

from scheduler.cache.lru import Lru
from scheduler.engine.clock import Clock
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.prefetch.calls import NO_ANSWER, Call, Fetcher
from scheduler.engine.framework.prefetch.ticket import Calls, Ticket
from scheduler.engine.inbox import Inbox
from scheduler.engine.metrics.plugins import IS_TRIAL
from scheduler.engine.tasks import cancel
from scheduler.queue.entry import Entry, State
from scheduler.queue.queue import Queue
from scheduler.queue.share import Share
from scheduler.sdk import Pod
from scheduler.sdk.cycle import Prefetched

LONGEST_USE: Final = 30
"""Seconds for which answers stay good while their pod is back in the queue."""
_ANSWERS_REMEMBERED: Final = 1024


class Prefetcher:
    def __init__(self, queue: Queue, inbox: Inbox, clock: Clock) -> None:
        self._queue = queue
        self._inbox = inbox
        self._now = clock.monotonic
        self.fetchers: dict[str, Sequence[Fetcher]] = {}
        """The fetchers by profile. Profiles without a `prefetch` hook are absent."""
        self.tickets: dict[str, Ticket] = {}
        """By UID, the ticket of each pod that was set aside and has not been attempted since."""
        self.pods_aside = 0
        self._waits_for_backlog = Share(fraction=1 / 5, credit=30)
        self._waits_for_running = Share(fraction=1 / 5, credit=1)
        self._answered = deque[Ticket]()
        self._in_attempt: Calls | None = None
        self._owner: asyncio.Task[object] | None = None
        self._merged: set[Ticket] = set()
        self._have_waited: set[str] = set()
        """The UIDs of the attempt's pods for which `_has_waited` was true."""
        self._too_slow: dict[Fetcher, Call] = {}
        """Each fetcher's call that timed out in this attempt. That fetcher is not called again."""
        self._remembered = Lru[tuple[Fetcher, Hashable], Call](_ANSWERS_REMEMBERED)
        """The answers for decisions outside an attempt, such as a dry run's many trials."""

    # Between attempts

    def return_answered(self) -> Iterator[None]:
        """Puts pods back in the queue, one in each step."""
        while self._answered:
            ticket = self._answered.popleft()
            ticket.good_until = self._now() + LONGEST_USE
            for entry in list(ticket.aside):
                self.put_back(entry)
                yield

    def start_calls(self, most: float = math.inf) -> None:
        """Starts up to `most` calls for each plugin."""
        for fetcher in self._all_fetchers():
            fetcher.start(most, self._wake_owner)

    def sets_aside(self, entry: Entry) -> bool:
        """Sets the popped pod aside if it lacks an answer, and returns whether it did."""
        pod = entry.pod
        if self._has_waited(pod) or pod.terminating or pod.problem:
            return False
        if not self._lacks(pod, calls := self._usable(pod.uid)):
            return False
        self._set_aside([entry], calls)
        return True

    def reason_to_wait(self, pod: Pod) -> tuple[float, Share] | None:
        """Returns until when to wait for higher-priority pods' calls, and the share to charge.

        Without the wait, the pod could take their room. The shares limit the time that a slow
        service can cost other pods.
        """
        now = self._now()
        for share, due in (
            (self._waits_for_backlog, Fetcher.backlog_is_due),
            (self._waits_for_running, Fetcher.running_are_due),
        ):
            if share.rest_until <= now:
                until = max(due(fetcher, pod.priority) for fetcher in self._all_fetchers())
                if until > now:
                    return until, share
        return None

    def forget(self, uid: str) -> None:
        """Drops the pod's ticket, and the calls that no other pod needs and that have not begun."""
        if (ticket := self.tickets.pop(uid, None)) is None:
            return
        if (entry := self._queue.get(uid)) and entry in ticket.aside:
            del ticket.aside[entry]
            self.pods_aside -= 1
        del ticket.pods[uid]
        for call in () if ticket.pods else ticket.calls.values():
            call.fetcher.withdraw(call, ticket.call_ended)

    def forget_answers(self) -> None:
        """Makes the next decision outside an attempt repeat its calls."""
        self._remembered.clear()

    def note_wake(self, plugin: str) -> None:
        for fetcher in self._all_fetchers():
            fetcher.wakes += fetcher.plugin == plugin

    def awaited_by(self, entry: Entry) -> list[str]:
        """Returns the names of the plugins for whose answers the pod is set aside."""
        ticket = self.tickets.get(entry.pod.uid)
        calls = ticket.calls.values() if ticket and entry in ticket.aside else ()
        return sorted({call.fetcher.plugin for call in calls if not call.is_done})

    async def stop(self) -> None:
        await cancel([task for each in self._all_fetchers() for _, task in each.running.values()])

    # Within an attempt

    @contextmanager
    def attempt(self, entry: Entry) -> Iterator[None]:
        self._in_attempt, self._owner = {}, asyncio.current_task()
        try:
            self.use_answers_of(entry)
            yield
        finally:
            self._in_attempt = None
            self._merged.clear()
            self._have_waited.clear()
            self._too_slow.clear()

    def put_back(self, entry: Entry) -> None:
        """Returns the pod to the queue if it is set aside."""
        if (ticket := self.tickets.get(entry.pod.uid)) and entry in ticket.aside:
            del ticket.aside[entry]
            self.pods_aside -= 1
            self._queue.put_back(entry)

    def use_answers_of(self, entry: Entry) -> None:
        """Moves the pod's calls to the running attempt, so that no later attempt reuses them."""
        if (ticket := self.tickets.get(entry.pod.uid)) and self._in_attempt is not None:
            if ticket not in self._merged:
                self._merged.add(ticket)
                self._in_attempt = self._usable(entry.pod.uid) | self._in_attempt
            if self._has_waited(entry.pod):
                self._have_waited.add(entry.pod.uid)
            self.forget(entry.pod.uid)

    def lacks_answer(self, pod: Pod) -> bool:
        calls = self._in_attempt
        return calls is not None and pod.uid not in self._have_waited and self._lacks(pod, calls)

    def set_aside_together(self, entries: Sequence[Entry], lacking: Pod) -> None:
        """Sets a plan's pods aside until they and the pod `lacking` have all their answers."""
        self._set_aside(entries, dict(self._in_attempt or {}), lacking)

    def answers_so_far(self, pod: Pod) -> Mapping[str, Prefetched]:
        """Returns the answers that the attempt has for the pod, without making a call."""
        answers = {each.plugin: NO_ANSWER for each in self.fetchers[pod.scheduler_name]}
        for fetcher, key in self._keys(pod):
            call = (self._in_attempt or {}).get((fetcher, key)) or self._recall(fetcher, key)
            if call and call.is_done and not call.error:
                answers[fetcher.plugin] = call.prefetched
            else:
                del answers[fetcher.plugin]
        return answers

    async def answers(self, profile: str, pod: Pod) -> Mapping[str, Prefetched]:
        """Returns each plugin's answer, and fetches the missing answers now."""
        answers = {}
        for fetcher in self.fetchers[profile]:
            key = fetcher.key_of(pod)
            call = None if key is None else await self._finished_call(fetcher, key, pod)
            if call and call.error:
                raise HookError(call.error)
            answers[fetcher.plugin] = call.prefetched if call else NO_ANSWER
        return answers

    async def _finished_call(self, fetcher: Fetcher, key: Hashable, pod: Pod) -> Call:
        if self._in_attempt is None or asyncio.current_task() is not self._owner:
            return self._recall(fetcher, key) or await self._call_and_remember(fetcher, key)
        call = self._in_attempt.get((fetcher, key))
        if not (call and call.is_done):
            if call := self._too_slow.get(fetcher):
                return call
            if await (call := Call(fetcher, key)).run_briefly():
                self._in_attempt[fetcher, key] = call
            else:
                self._too_slow[fetcher] = call
        entry = self._queue.get(pod.uid)
        if call.wakes != fetcher.wakes and entry and entry.state is State.IN_FLIGHT:
            entry.woken_by.add(fetcher.plugin)  # that wake-up may be newer than the answer
        return call

    # Outside attempts

    async def fetch_ahead(self, pods: Iterable[Pod]) -> None:
        """Makes these pods' calls concurrently, ahead of trial decisions for them."""

        async def fetch(fetcher: Fetcher, key: Hashable) -> None:
            async with slots[fetcher]:
                if not self._recall(fetcher, key):
                    await self._call_and_remember(fetcher, key)

        slots = {each: asyncio.Semaphore(each.at_once) for each in self._all_fetchers()}
        await asyncio.gather(*starmap(fetch, {key for pod in pods for key in self._keys(pod)}))

    def _recall(self, fetcher: Fetcher, key: Hashable) -> Call | None:
        call = self._remembered.recall((fetcher, key))
        return call if call and self._now() <= call.started_at + LONGEST_USE else None

    async def _call_and_remember(self, fetcher: Fetcher, key: Hashable) -> Call:
        call = Call(fetcher, key)
        if not IS_TRIAL.get():
            await call.run()
        elif not await call.run_briefly():
            return call
        self._remembered.keep((fetcher, key), call)
        return call

    def _all_fetchers(self) -> Iterator[Fetcher]:
        for fetchers in self.fetchers.values():
            yield from fetchers

    def _keys(self, pod: Pod) -> Iterable[tuple[Fetcher, Hashable]]:
        """Yields the pod's keys. Errors are skipped here, and reported by the pod's attempt."""
        for fetcher in self.fetchers.get(pod.scheduler_name, ()):
            with suppress(HookError):
                if (key := fetcher.key_of(pod)) is not None:
                    yield fetcher, key

    def _lacks(self, pod: Pod, calls: Calls) -> bool:
        return any(key not in calls or not calls[key].is_done for key in self._keys(pod))

    def _has_waited(self, pod: Pod) -> bool:
        """Each version of a pod waits only once, since a key might differ on every call."""
        ticket = self.tickets.get(pod.uid)
        if ticket is None or ticket.pods[pod.uid] is not pod:
            return False
        return self._now() <= ticket.good_until < math.inf

    def _usable(self, uid: str) -> Calls:
        """Returns the pod's calls that have started, unless their answers have expired."""
        ticket = self.tickets.get(uid)
        if ticket is None or ticket.good_until < self._now():
            return {}
        return {key: call for key, call in ticket.calls.items() if call.started_at < math.inf}

    def _set_aside(self, entries: Sequence[Entry], calls: Calls, *also: Pod) -> None:
        for entry in entries:
            self.forget(entry.pod.uid)
        for pod in (*also, *(entry.pod for entry in entries)):
            for fetcher, key in self._keys(pod):
                if (fetcher, key) not in calls:
                    calls[fetcher, key] = fetcher.request(key, pod)
        ticket = Ticket(calls, self._answered.append)
        ticket.pods = {entry.pod.uid: entry.pod for entry in entries}
        ticket.aside = dict.fromkeys(entries)
        self.tickets.update(dict.fromkeys(ticket.pods, ticket))
        self.pods_aside += len(entries)

    def _wake_owner(self) -> None:
        self._inbox.post(lambda: None)
