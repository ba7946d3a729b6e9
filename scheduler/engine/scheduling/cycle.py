"""The scheduling cycle of one queued pod: a plugin's plan, or else decide and then commit."""

import logging
from collections.abc import Mapping

from scheduler.cache.cache import Cache
from scheduler.engine.attempts.attempt import Attempt
from scheduler.engine.attempts.outcomes import Outcomes
from scheduler.engine.clock import Clock
from scheduler.engine.framework.profile import Profile
from scheduler.engine.preemption.guard import Guard
from scheduler.engine.scheduling.commit import Committer
from scheduler.engine.scheduling.decide import Decider
from scheduler.engine.scheduling.journal import Journal
from scheduler.engine.scheduling.plan import Plan
from scheduler.engine.scheduling.post_filter import post_filter
from scheduler.queue.entry import Entry, State
from scheduler.queue.queue import Queue
from scheduler.queue.rejected_nodes import RejectedNodesReader
from scheduler.sdk import Cycle, Failure, Verdicts
from scheduler.sdk.cycle import PREFETCHED

log = logging.getLogger(__name__)


class SchedulingCycles:
    """Runs one scheduling cycle at a time. Only the owner may call this class."""

    def __init__(
        self,
        cache: Cache,
        queue: Queue,
        profiles: Mapping[str, Profile],
        deciders: Mapping[str, Decider],
        committer: Committer | Journal,
        outcomes: Outcomes | Journal,
        guard: Guard,
        clock: Clock,
    ) -> None:
        self._cache = cache
        self._queue = queue
        self._profiles = profiles
        self._deciders = deciders
        self._outcomes = outcomes
        self._guard = guard
        self._clock = clock
        self._rejected_nodes = RejectedNodesReader()
        self._committer = committer
        self.exhaustive_for: str | None = None
        """The UID of the pod whose decisions are exhaustive in this cycle."""
        self.plan: Plan | None = None
        """Set while a `plan` hook runs."""
        self.planned: dict[str, None] = {}
        """The UIDs of that plan's pods."""

    async def run(self, entry: Entry, *, exhaustive: bool = False) -> None:
        """Runs a cycle, which starts the pod's binding cycle, requeues the pod or drops it."""
        pod = entry.pod
        if pod.terminating:
            self._outcomes.dropped(pod)
            return
        self.exhaustive_for = pod.uid if exhaustive else None
        attempt = Attempt(entry, self._profiles[pod.scheduler_name], self._clock.monotonic())
        try:
            if self._cache.holds.yet_to_claim:
                await self._claim_for_nominees(but_not=entry)
            if not (attempt.profile.plan and await self._planned(attempt)):
                await self._place_alone(attempt)
        except Exception as error:  # a bug in Berth must not stop other pods
            log.exception("the scheduling cycle of pod %s failed", pod)
            if entry.state is State.IN_FLIGHT and pod.uid not in self._cache.assumed:
                self._outcomes.failed(attempt, Failure(f"internal error: {error!r}"))

    async def _claim_for_nominees(self, but_not: Entry) -> None:
        """Computes claims, such as devices, for nominations that were read from pods' status."""
        holds = self._cache.holds
        for entry in filter(None, map(self._queue.get, list(holds.yet_to_claim))):
            if entry is not but_not:
                pod = entry.pod
                del holds.yet_to_claim[pod.uid]
                decider = self._deciders[pod.scheduler_name]
                holds.claim_for_nominee(pod.uid, await decider.claims_as_nominee(pod, self._cache))
                await self._clock.yield_if_due()

    async def _planned(self, attempt: Attempt) -> bool:
        """Runs the `plan` hooks, and returns whether one of them ended the attempt."""
        for hook in attempt.profile.plan:
            self.plan = Plan(hook, attempt, self._queue, self._committer, self._outcomes)
            self.planned = {attempt.entry.pod.uid: None}
            cycle = Cycle(attempt.entry.pod, self._cache)
            if attempt.profile.prefetches:
                cycle[PREFETCHED] = attempt.profile.prefetcher.answers_so_far(cycle.pod)
            try:
                if await self.plan.run(cycle):
                    return True
            finally:
                self.plan, self.planned = None, {}
        return False

    async def _place_alone(self, attempt: Attempt) -> None:
        decision = await self._deciders[attempt.profile.name].decide(
            attempt.entry.pod, self._cache, exhaustive=self.exhaustive_for is not None
        )
        nominated: str | None = ""
        if decision.failure and not decision.failure.is_error and decision.verdicts:
            self._note_rejected_nodes(attempt, decision.failure, decision.verdicts)
            self._guard.note(decision.cycle)
            nominated = await post_filter(attempt.profile, decision)
        if decision.failure:
            attempt.note(decision)
            self._outcomes.failed(attempt, decision.failure, nominated)
        else:
            await self._committer.commit({attempt: decision})

    def _note_rejected_nodes(self, attempt: Attempt, failure: Failure, verdicts: Verdicts) -> None:
        attempt.entry.rejected_nodes = {
            plugin: self._rejected_nodes.read(verdicts, plugin)
            for plugin in failure.rejected_by or ()
            if any(each.on_rejected_nodes for each in attempt.profile.wake_ups.get(plugin, ()))
        }
