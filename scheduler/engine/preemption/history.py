"""Tracks each preemptor's evictions, and pauses a preemptor whose evictions lead to no bind.

A round is everything that is evicted for a preemptor in one attempt. The round is futile if the
preemptor wants to evict again, or is deleted, before it is bound. `History.excuse` describes the
only exception.
"""

import math
from collections import deque
from collections.abc import Collection, Container, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Final, NamedTuple

from scheduler.cache.cache import Cache
from scheduler.cache.lru import Lru
from scheduler.engine.clock import Clock
from scheduler.model.backoff import exponential_backoff
from scheduler.model.formats import format_time
from scheduler.queue.entry import Entry, State
from scheduler.queue.queue import Queue
from scheduler.sdk import POD_SLOTS, Eviction, Pod

PAUSE_AFTER_ERROR: Final = 10
"""Seconds to wait after a refused eviction, since an immediate retry would be refused too."""
_ROUNDS_BEFORE_PAUSE: Final = 3
_FIRST_PAUSE: Final = 60
_LONGEST_PAUSE: Final = 15 * 60
_FORGET_AFTER: Final = 3600
"""Seconds for which a deleted preemptor's record is kept for the pod that replaces it."""
_NEWEST: Final = 100
"""How many of the most recently queued pods `is_in_a_burst` looks at."""


class Pause(NamedTuple):
    until: float = 0
    reason: str = ""


class _Outcome(NamedTuple):
    has_evicted: bool
    error: str
    rivals: str
    """A sentence that names another scheduler which took the room, or ""."""


@dataclass(eq=False)
class Round:
    attempt: int
    peers: int
    """The most placed pods of the preemptor's priority at the start of any of its rounds."""
    evictions: list[tuple[Pod, Eviction]] = field(default_factory=list)
    """Pairs of preemptor and eviction. The pods of a plan share a round."""
    neighbours: dict[str, frozenset[str]] = field(default_factory=dict)
    """By node, the UIDs of the pods that were there at the time of the eviction."""
    led_to_bind: bool = False
    is_excused: bool = False
    wait_until: float = math.inf
    """When to stop waiting, once the victims are gone."""
    outcome: _Outcome | None = None

    @property
    def error(self) -> str:
        return next((each.error for _, each in self.evictions if each.error), "")


@dataclass
class _Record:
    round: Round | None = None
    is_settled: bool = True
    """Whether `round` has been counted."""
    futile: int = 0
    pause: Pause = field(default_factory=Pause)


class History:
    """Only the owner may call this class. Pods whose UIDs are passed together are one preemptor."""

    def __init__(self, cache: Cache, queue: Queue, clock: Clock, profiles: Container[str]) -> None:
        self._cache = cache
        self._queue = queue
        self._clock = clock
        self._profiles = profiles
        self._by_uid: dict[str, _Record] = {}
        self._evicted_for: dict[str, tuple[Entry, int, Eviction]] = {}
        """By victim UID: the preemptor's entry, its number of attempts then, and the eviction."""
        self._orphans = Lru[Hashable, deque[tuple[float, _Record]]](10_000)
        """The deletion times and records of deleted preemptors, by `_replacement_key`."""

    def round_of(self, uid: str) -> Round | None:
        """Returns the pod's latest round, unless an eviction of it has failed."""
        record = self._by_uid.get(uid)
        return record.round if record and record.round and not record.round.error else None

    def pause(self, uids: Iterable[str]) -> Pause | None:
        """Closes the latest round of pods that have stopped waiting, and returns any pause."""
        records = [record for uid in uids if (record := self._record(uid))]
        for record in records:
            self._settle(record)
        return self._in_force(max((each.pause for each in records), default=Pause()))

    def enter(
        self, preemptor: Pod, uids: Collection[str], eviction: Eviction, attempt: int, is_new: bool
    ) -> Pause | None:
        """Adds the eviction to a round, or returns the pause that forbids it.

        `is_new` is false if all victims are leaving anyway. Such an eviction is always allowed, and
        does not count as futile.
        """
        record = self._by_uid.get(preemptor.uid) or _Record()
        round_ = None if record.is_settled else record.round
        if round_ and (round_.attempt == attempt or not is_new):
            pause = self._in_force(record.pause)
        else:
            pause, round_ = self.pause(uids), None
        if pause and is_new:
            return pause
        if round_ is None:
            peers = max(self._peers(preemptor), record.round.peers if record.round else 0)
            round_ = self._open(uids, Round(attempt, peers), pause or Pause())
        round_.evictions.append((preemptor, eviction))
        if (name := eviction.preemption.node_name) not in round_.neighbours:
            round_.neighbours[name] = frozenset(self._cache.placed_pods.pods_on(name))
        if entry := self._queue.get(preemptor.uid):
            for victim in eviction.preemption.victims:
                if self._cache.pod(victim.uid) and victim.uid not in self._cache.assumed:
                    self._evicted_for[victim.uid] = entry, entry.attempts, eviction
        return None

    def victim_left(self, uid: str) -> str:
        """Returns the UID of the victim's preemptor if that pod should not be woken yet, or "".

        A retry is pointless while other victims remain, unless the pod has been retried meanwhile.
        """
        if uid not in self._evicted_for:
            return ""
        entry, attempts, eviction = self._evicted_for.pop(uid)
        others = any(victim.uid in self._evicted_for for victim in eviction.preemption.victims)
        must_wait = others and entry.attempts == attempts and not eviction.error
        return entry.pod.uid if must_wait else ""

    def is_in_a_burst(self, pod: Pod) -> bool:
        """Whether pods like this one are about to be tried for the first time."""
        key = _replacement_key(pod)
        return any(
            not each.attempts and each.state is State.ACTIVE and _replacement_key(each.pod) == key
            for each in islice(reversed(self._queue), _NEWEST)
        )

    def excuse(self, pod: Pod, round_: Round) -> None:
        """Excuses the round of a pod that has room, but fails a filter such as topology spread.

        The round is not futile if more pods of the same priority are placed than at the start of
        any of the pod's rounds. That number must rise for each excused round, so evictions still
        end.
        """
        round_.is_excused = self._peers(pod) > round_.peers

    def pod_bound(self, uid: str) -> None:
        if (record := self._by_uid.pop(uid, None)) and record.round:
            record.round.led_to_bind = True

    def pod_deleted(self, pod: Pod) -> None:
        """Keeps a pending pod's record for the next similar pod, which may be its replacement."""
        if pod.node_name:
            self.pod_bound(pod.uid)
        elif record := self._by_uid.pop(pod.uid, None):
            self._settle(record)
            if record.futile:
                record.round = None
                orphans = self._orphans_like(pod)
                orphans.append((self._clock.wall(), record))
                self._orphans.keep(_replacement_key(pod), orphans)

    def _peers(self, pod: Pod) -> int:
        below = self._cache.nodes.evictable
        return int((below(POD_SLOTS, pod.priority + 1) - below(POD_SLOTS, pod.priority)).sum())

    def _record(self, uid: str) -> _Record | None:
        may_inherit = self._orphans and uid not in self._by_uid
        if may_inherit and (entry := self._queue.get(uid)):
            if orphans := self._orphans_like(entry.pod):
                self._by_uid[uid] = orphans.pop()[1]
            if not orphans:
                self._orphans.pop(_replacement_key(entry.pod), None)
        return self._by_uid.get(uid)

    def _orphans_like(self, pod: Pod) -> deque[tuple[float, _Record]]:
        orphans = self._orphans.recall(_replacement_key(pod)) or deque()
        while orphans and orphans[0][0] < self._clock.wall() - _FORGET_AFTER:
            orphans.popleft()
        return orphans

    def _open(self, uids: Collection[str], round_: Round, pause: Pause) -> Round:
        futile = max((self._by_uid[uid].futile for uid in uids if uid in self._by_uid), default=0)
        for uid in uids:
            if self._queue.get(uid) and uid not in self._cache.assumed:
                self._by_uid[uid] = _Record(round_, False, futile, pause)
        return round_

    def _in_force(self, pause: Pause) -> Pause | None:
        return pause if self._clock.wall() < pause.until else None

    def _settle(self, record: _Record) -> None:
        round_, now = record.round, self._clock.wall()
        if round_ is None or record.is_settled:
            return
        record.is_settled = True
        if round_.led_to_bind:
            record.futile = 0
            return
        has_evicted, error, rivals = round_.outcome = round_.outcome or self._outcome(round_)
        is_futile = has_evicted and not round_.is_excused
        record.futile += is_futile
        if is_futile and record.futile >= _ROUNDS_BEFORE_PAUSE:
            retries = record.futile - _ROUNDS_BEFORE_PAUSE
            until = now + exponential_backoff(retries, _FIRST_PAUSE, _LONGEST_PAUSE)
            cause = f"{record.futile} rounds of evictions for it led to no bind"
            last = f" The last failed: {error}." if error else rivals
            record.pause = Pause(until, f"paused until {format_time(until)}, as {cause}.{last}")
        elif error:
            record.pause = max(record.pause, Pause(now + PAUSE_AFTER_ERROR, error))

    def _outcome(self, round_: Round) -> _Outcome:
        rivals = (
            f" The room on node {name} was taken by {pod.scheduler_name}."
            for name, neighbours in round_.neighbours.items()
            for pod in self._cache.pods_on(name)
            if pod.uid not in neighbours and pod.scheduler_name not in self._profiles
        )
        has_evicted = any(eviction._own for _, eviction in round_.evictions)
        return _Outcome(has_evicted, round_.error, next(rivals, ""))


def _replacement_key(pod: Pod) -> Hashable:
    """Returns what a pod shares with its replacement. A CronJob changes both name and owner."""
    return pod.namespace, pod.priority, pod.requests
