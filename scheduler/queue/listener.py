"""Holds the pods that wait for one plugin's wake-ups, and runs that plugin's queueing hints."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, NamedTuple

from scheduler.queue.causes import cause_of
from scheduler.queue.entry import Entry
from scheduler.queue.share import Share
from scheduler.queue.wake_up_index import Group, WakeUpIndex
from scheduler.sdk import ITSELF, ClusterEvent, Pod, WakeUp

log = logging.getLogger(__name__)

LONGEST_DELAY: Final = 30
"""Seconds that an event may wait for a plugin's hints, before all the plugin's pods are woken."""
_FRACTION: Final = 1 / 20
"""The share of the scheduler's time that one plugin's hints may use."""
_CREDIT: Final = 0.25
_SLICE: Final = 0.002


class _Turns(NamedTuple):
    """An event that wakes the pods of a group one by one."""

    event: ClusterEvent[Any]
    hint: Callable[..., bool]
    group: Group
    tried: set[Entry]


class Listener:
    """Runs hints at once. If the hints use up their share of time, events wait in a backlog."""

    def __init__(
        self, plugin: str, wake_ups: Sequence[WakeUp], clock: Callable[[], float], within: Share
    ) -> None:
        self.plugin = plugin
        self.wake_ups = wake_ups
        self._clock = clock
        self._share = Share(_FRACTION, _CREDIT, within)
        self._indexes = [
            WakeUpIndex(plugin, each, self._report) for each in wake_ups if each.kind is not ITSELF
        ]
        self._has_reported = False
        self.entries: Group = {}
        self.woken: dict[Entry, str] = {}
        """The pods that the queue has yet to move, each with the cause."""
        self.backlog = deque[tuple[float, Iterator[None]]]()
        """For each event, its arrival time and a generator that runs its hints."""
        self.turns: dict[Entry, list[_Turns]] = {}
        """The pods woken by an `in_turn` wake-up. After each attempt, the next pod is woken."""
        self.seconds = 0.0

    def add(self, entry: Entry) -> None:
        self.entries[entry] = None
        for index in self._indexes:
            index.add(entry)

    def remove(self, entry: Entry) -> bool:
        """Returns whether the pod was woken, or may have been by an event in the backlog."""
        del self.entries[entry]
        for index in self._indexes:
            index.remove(entry)
        return self.woken.pop(entry, None) is not None or bool(self.backlog)

    def is_helped(self, pod: Pod, event: ClusterEvent[Pod]) -> bool:
        """Whether a change to the pod itself wakes it."""
        return any(
            (not each.only_for or self._ask(each.only_for, pod))
            and (not each.hint or self._ask(each.hint, pod, event))
            for each in self.wake_ups
            if each.kind is event.kind and each.change & event.change
        )

    def notify(self, event: ClusterEvent[Any], but_not: Entry | None) -> None:
        for index in self._indexes:
            wake_up = index.wake_up
            if not (wake_up.kind is event.kind and index and wake_up.change & event.change):
                continue
            if wake_up.hint:
                self._begin(self._ask_about(event, index, wake_up.hint, but_not))
                continue
            for group, _ in index.concerned_by(event):
                self._wake(group, cause_of(event), but_not)

    def wake(self, hint: Callable[[Pod], bool] | None) -> None:
        if hint:
            self._begin(self._ask_each(self.entries, self.plugin, None, hint))
        else:
            self.woken |= dict.fromkeys(self.entries, self.plugin)

    def pass_on(self, tried: Sequence[Entry]) -> None:
        """For each of these pods that was woken in turn, wakes the next pod of its group."""
        for entry in tried:
            for turns in self.turns.pop(entry, ()):
                turns.tried.update(tried)
                self._wake_next(turns)

    @property
    def may_ask(self) -> bool:
        """Whether there is a backlog, and the plugin's share of time allows work on it."""
        return bool(self.backlog) and self._clock() >= self._share.rest_until

    def ask(self, *, is_free: bool = False) -> None:
        """Works on the backlog for one time slice. With `is_free`, the time is not charged."""
        started = now = self._clock()
        while self.backlog and now - started < _SLICE:
            since, steps = self.backlog[0]
            if now - since > LONGEST_DELAY:
                log.warning("the wake-up hints of %s are too slow: its pods are woken", self.plugin)
                self.backlog.clear()
                self.wake(None)
            elif next(steps, True):
                self.backlog.popleft()
            now = self._clock()
        self.seconds += now - started
        if not is_free:
            self._share.charge(started, now)

    def _begin(self, steps: Iterator[None]) -> None:
        self.backlog.append((self._clock(), steps))
        if len(self.backlog) == 1 and self.may_ask:
            self.ask()

    def _ask_about(
        self,
        event: ClusterEvent[Any],
        index: WakeUpIndex,
        hint: Callable[..., bool],
        but_not: Entry | None,
    ) -> Iterator[None]:
        for group, are_alike in index.concerned_by(event):
            if not are_alike:
                yield from self._ask_each(group, cause_of(event), but_not, hint, event)
            elif index.wake_up.in_turn:
                self._wake_next(_Turns(event, hint, group, set()), but_not)
            elif group and self._ask(hint, next(iter(group)).pod, event):
                self._wake(group, cause_of(event), but_not)
            yield

    def _ask_each(
        self,
        group: Group,
        cause: str,
        but_not: Entry | None,
        hint: Callable[..., bool],
        *more: object,
    ) -> Iterator[None]:
        for entry in list(group):
            is_open = entry in group and entry not in self.woken and entry is not but_not
            if is_open and self._ask(hint, entry.pod, *more):
                self.woken[entry] = cause
            yield

    def _wake_next(self, turns: _Turns, but_not: Entry | None = None) -> None:
        """Wakes the group's next pod. Failed pods rejoin at the end, so a repeat ends the round."""
        for entry in turns.group:
            if entry is not but_not and entry not in self.woken:
                if entry not in turns.tried and self._ask(turns.hint, entry.pod, turns.event):
                    self.woken[entry] = cause_of(turns.event)
                    self.turns.setdefault(entry, []).append(turns)
                return

    def _wake(self, group: Group, cause: str, but_not: Entry | None) -> None:
        """Wakes the pods and empties the group, so that further events for them cost nothing."""
        woken = dict.fromkeys(group, cause)
        group.clear()
        if but_not and woken.pop(but_not, None):
            group[but_not] = None
        self.woken |= woken

    def _ask(self, hint: Callable[..., bool], pod: Pod, *more: object) -> bool:
        try:
            return bool(hint(pod, *more))
        except (Exception, SystemExit):
            self._report(pod)
            return True

    def _report(self, subject: object) -> None:
        if not self._has_reported:
            self._has_reported = True
            log.exception(
                "a wake-up of %s failed on %s, so more pods are retried", self.plugin, subject
            )
