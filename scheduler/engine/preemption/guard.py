"""Checks every preemption, whether a search or a plugin chose the victims."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Final

from scheduler.cache.cache import Cache
from scheduler.cache.victims import Victims
from scheduler.engine.clock import Clock
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.profile import Profile
from scheduler.engine.inbox import Inbox
from scheduler.engine.preemption.budgets import Budgets
from scheduler.engine.preemption.history import PAUSE_AFTER_ERROR, History
from scheduler.engine.preemption.judge import Judge
from scheduler.queue.queue import Queue
from scheduler.sdk import Cycle, Eviction, Pod, Preemption, Rejected, Slot, VictimRules

log = logging.getLogger(__name__)

VICTIMS: Final = Slot[Sequence[Pod]]("the victims that are evicted for the pod")
_OVER_BUDGET: Final = Rejected("a disruption budget forbids it")


class Guard:
    """Checks evictions against vetoes, limits and the pause, counting victims that are leaving."""

    def __init__(
        self, cache: Cache, queue: Queue, history: History, inbox: Inbox, clock: Clock
    ) -> None:
        self._cache = cache
        self._queue = queue
        self._history = history
        self._inbox = inbox
        self._clock = clock
        self._attempt = 0
        self._is_in_attempt = False
        self._cycles: dict[str, Cycle] = {}
        """This attempt's failed cycles by pod UID. `judge_victim` may read their slots."""
        self._judged: dict[int, Preemption] = {}
        """The latest search's options by `id`. They need no second check until one is admitted."""
        self._planned: tuple[list[Pod], Victims] = [], Victims()

    def note(self, cycle: Cycle, options: Iterable[Preemption] = ()) -> None:
        """Keeps a failed cycle and the options of its search until the attempt ends."""
        self._begin_attempt()
        self._cycles[cycle.pod.uid] = cycle
        self._judged = {id(option): option for option in options}

    def cycle_of(self, pod: Pod) -> Cycle:
        """Returns a cycle on the cache in which to judge the pod's victims."""
        known, view = self._cycles.get(pod.uid), self._cache.unheld
        return known.seeing(view) if known else Cycle(pod, view)

    def indexed(self, victims: Sequence[Pod]) -> Victims:
        """Indexes a plan's victims. The last index is reused if the list has only grown."""
        self._begin_attempt()
        known, index = self._planned
        if list(victims[: len(known)]) != known:
            known, index = self._planned = [], Victims()
        for victim in victims[len(known) :]:
            known.append(victim)
            index.add(victim)
        return index

    def admit(
        self, profile: Profile, preemptor: Pod, uids: Collection[str], eviction: Eviction
    ) -> None:
        """Sets the eviction's `error` unless all victims may be evicted.

        `uids` preempt together.
        """
        self._begin_attempt()
        preemption, leaving = eviction.preemption, self._cache.leaving
        placed = {pod.uid: self._cache.pod(pod.uid) or pod for pod in preemption.victims}
        if id(preemption) not in self._judged:
            try:
                eviction.error = self._objection(profile, preemptor, placed)
            except Exception as error:  # a failing hook must not let the eviction through
                eviction.error = _unjudged(error)
        eviction.preemption = replace(
            preemption,
            within_budgets=preemption.within_budgets or profile.limits.within_budgets,
            # The history keeps the eviction, and the rules' functions would keep the whole search.
            _rules=VictimRules(reason=preemption._rules.reason),
        )
        if eviction.error:
            self._queue.activate(preemptor.uid, PAUSE_AFTER_ERROR)
            return
        new = [pod for pod in placed.values() if not leaving.goes_anyway(pod)]
        if pause := self._history.enter(preemptor, uids, eviction, self._attempt, bool(new)):
            eviction.error = pause.reason
            self.retry_at(preemptor, pause.until)
            return
        self._judged = {}
        self._queue.note_eviction()
        if cycle := self._cycles.get(preemptor.uid):
            cycle[VICTIMS] = preemption.victims
        for pod in new:
            leaving.add(pod)
            eviction._own.add(pod.uid)

    def confirm(self, preemptor: Pod, eviction: Eviction) -> bool:
        """Returns whether the eviction may start. If not, clears the preemptor's nomination."""
        entry = self._queue.get(preemptor.uid)
        if entry is None:
            eviction.error = f"pod {preemptor} is not queued, and only a queued pod can preempt"
        elif eviction.error:
            self._queue.nominate(entry.pod, "")
        if eviction.error:
            while eviction._own:
                self._cache.leaving.remove(eviction._own.pop())
            log.warning("nothing is evicted for pod %s: %s", preemptor, eviction.error)
        return not eviction.error

    def protected(
        self, profile: Profile, preemptor: Pod, victims: Sequence[Pod]
    ) -> Mapping[str, Rejected]:
        try:
            return self._vetoes(profile, preemptor, victims, within_budgets=True)
        except HookError as error:
            return dict.fromkeys((pod.uid for pod in victims), Rejected(_unjudged(error)))

    def retry_at(self, pod: Pod, time: float) -> None:
        """Retries the pod just after `time`, since no cluster event marks that moment."""
        self._queue.activate(pod.uid, max(time - self._clock.wall(), 0) + 0.1)

    def _objection(self, profile: Profile, preemptor: Pod, victims: dict[str, Pod]) -> str:
        strict = profile.limits.within_budgets
        for uid, veto in self._vetoes(profile, preemptor, [*victims.values()], strict).items():
            return f"must not evict pod {victims[uid]}: {veto.reason}"
        return ""

    def _vetoes(
        self, profile: Profile, preemptor: Pod, victims: Sequence[Pod], within_budgets: bool
    ) -> Mapping[str, Rejected]:
        leaving = self._cache.leaving
        vetoes = Judge(profile, self.cycle_of(preemptor), leaving).together(victims).vetoes
        if not within_budgets:
            return vetoes
        budgets = Budgets(self._cache, strict=True, evicted=[leaving])
        over = budgets.violated_by(pod for pod in victims if pod.uid not in vetoes)
        return {**vetoes, **dict.fromkeys(sorted(over), _OVER_BUDGET)}

    def _begin_attempt(self) -> None:
        if not self._is_in_attempt:
            self._is_in_attempt = True
            self._inbox.post(self._end_attempt)

    def _end_attempt(self) -> None:
        self._attempt += 1
        self._is_in_attempt = False
        self._cycles, self._judged, self._planned = {}, {}, ([], Victims())


def _unjudged(error: Exception) -> str:
    return f"could not judge the victims: {error}"
