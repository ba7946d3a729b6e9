"""The check that every eviction passes, whether a search chose its victims or a plugin did."""

import logging
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Final, NamedTuple

from scheduler.cache.cache import Cache
from scheduler.engine.binding.cycle import BindingCycles
from scheduler.engine.framework.profile import Profile
from scheduler.engine.inbox import Inbox
from scheduler.engine.preemption.budgets import Budgets
from scheduler.engine.preemption.judge import Judge
from scheduler.queue.queue import Queue
from scheduler.sdk import Cycle, Eviction, Pod, Preemption, Slot

log = logging.getLogger(__name__)

VICTIMS: Final = Slot[Sequence[Pod]]("the victims that are evicted for the pod")

_RETRY_AFTER_REFUSAL: Final = 10
"""Seconds. An immediate retry would only be refused again."""


class _Admitted(NamedTuple):
    victim: Pod
    eviction: Eviction
    waits_on_permit: bool


class Guard:
    """Checks evictions against vetoes and limits, counting victims that are already leaving."""

    def __init__(self, cache: Cache, queue: Queue, bindings: BindingCycles, inbox: Inbox) -> None:
        self._cache = cache
        self._queue = queue
        self._bindings = bindings
        self._inbox = inbox
        self._admitted: dict[str, _Admitted] = {}
        self._cycles: dict[str, Cycle] = {}
        """This attempt's failed cycles by pod UID. `judge_victim` may read their slots."""
        self._judged: dict[int, tuple[Preemption, Set[str]]] = {}
        """This attempt's search results by `id`, each with the victims that it assumed gone."""

    def leaving(self) -> dict[str, Pod]:
        """Returns, by UID, the admitted victims that the cache does not show as terminating yet."""
        self._admitted = {uid: a for uid, a in self._admitted.items() if self._is_unseen(a)}
        return {uid: each.victim for uid, each in self._admitted.items()}

    def note(
        self, cycle: Cycle, options: Iterable[Preemption] = (), gone: Set[str] = frozenset()
    ) -> None:
        """Remembers a failed cycle, and what a search found for it, until the attempt is over."""
        if not self._cycles:
            self._inbox.post(self._forget_attempt)
        self._cycles[cycle.pod.uid] = cycle
        self._judged.update((id(option), (option, gone)) for option in options)

    def admit(self, profile: Profile, preemptor: Pod, eviction: Eviction) -> None:
        """Sets the eviction's `error` unless all its victims may go."""
        preemption, leaving = eviction.preemption, self.leaving()
        placed = {pod.uid: self._cache.pod(pod.uid) or pod for pod in preemption.victims}
        _, gone = self._judged.get(id(preemption), (None, None))
        if gone is None or not leaving.keys() <= gone:
            try:
                eviction.error = self._objection(profile, preemptor, placed, leaving)
            except Exception as error:  # a failing hook must not let the eviction through
                eviction.error = f"could not judge the victims: {error}"
        if profile.limits.within_budgets and not preemption.within_budgets:
            eviction.preemption = replace(preemption, within_budgets=True)
        if not eviction.error:
            if cycle := self._cycles.get(preemptor.uid):
                cycle[VICTIMS] = preemption.victims
            for uid in placed.keys() - leaving.keys():
                is_waiting = self._bindings.waiting_pod(uid) is not None
                self._admitted[uid] = _Admitted(placed[uid], eviction, is_waiting)

    def confirm(self, preemptor: Pod, eviction: Eviction) -> bool:
        """Returns whether the eviction may start. If not, clears the preemptor's nomination."""
        entry = self._queue.get(preemptor.uid)
        if entry is None:
            eviction.error = f"pod {preemptor} is not queued, and only a queued pod can preempt"
        elif eviction.error:
            self._queue.nominate(entry.pod, "")
            self._queue.activate(preemptor.uid, _RETRY_AFTER_REFUSAL)
        if eviction.error:
            eviction._staying.update(victim.uid for victim in eviction.preemption.victims)
            log.warning("nothing is evicted for pod %s: %s", preemptor, eviction.error)
        return not eviction.error

    def _objection(
        self,
        profile: Profile,
        preemptor: Pod,
        victims: Mapping[str, Pod],
        leaving: Mapping[str, Pod],
    ) -> str:
        known = self._cycles.get(preemptor.uid)
        view = self._cache.unheld
        cycle = known.seeing(view) if known else Cycle(preemptor, view)
        for uid, veto in Judge(profile, cycle, leaving).together(victims.values()).vetoes.items():
            return f"must not evict pod {victims[uid]}: {veto.reason}"
        if profile.limits.within_budgets:
            budgets = Budgets(self._cache, strict=True, evicted=leaving.values())
            if over := budgets.violated_by(victims.values()):
                return f"must not evict pod {victims[min(over)]}: a disruption budget forbids it"
        return ""

    def _is_unseen(self, admitted: _Admitted) -> bool:
        pod = self._cache.pod(admitted.victim.uid)
        if pod is None or pod.terminating or pod.uid in admitted.eviction._staying:
            return False
        # A pod that waited on Permit is not deleted but sent back, and may be placed again.
        return pod is admitted.victim or not admitted.waits_on_permit

    def _forget_attempt(self) -> None:
        self._cycles.clear()
        self._judged.clear()
