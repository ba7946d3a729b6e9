"""Runs a `plan` hook, which places several queued pods in one attempt."""

from collections.abc import Sequence
from typing import Final

from scheduler.engine.attempts.attempt import Attempt
from scheduler.engine.attempts.outcomes import Outcomes
from scheduler.engine.framework.hooks import Hook, HookError
from scheduler.engine.scheduling.commit import Committer, for_each_in_turns
from scheduler.engine.scheduling.journal import Journal
from scheduler.engine.scheduling.post_filter import post_filter_plugins
from scheduler.explain.record import Record
from scheduler.queue.entry import Entry, State
from scheduler.queue.queue import Queue
from scheduler.sdk import Code, Cycle, Decision, Failure, PluginError, Pod

KEPT_WHOLE: Final = 64
"""How many of a plan's decisions keep their arrays. The rest are reduced to their records."""


class _UnansweredError(BaseException):
    """Interrupts a `plan` hook that needs a `prefetch` answer. It is not a plugin's error."""

    def __init__(self, pod: Pod) -> None:
        self.pod = pod


class Plan:
    """One call of a `plan` hook. Every pod that the hook takes is committed, failed or requeued."""

    def __init__(
        self,
        hook: Hook,
        head: Attempt,
        queue: Queue,
        committer: Committer | Journal,
        outcomes: Outcomes | Journal,
    ) -> None:
        self._hook = hook
        self._head = head
        self._queue = queue
        self._prefetcher = head.profile.prefetcher
        self._committer = committer
        self._outcomes = outcomes
        self._open = {head.entry.pod.uid: head}
        """By UID, the pods that were taken and are not committed."""
        self._rejected_by: dict[str, Code] = {}
        self._condition = ""
        self._decided: dict[Entry, None] = {}
        """The queued pods that the plugin asked about, whether or not it took them."""
        self._has_committed = False
        self._fitting = 0
        self._latest: Decision | None = None
        """The last successful decision. The plugin may still read it, so it is not reduced yet."""
        self._condensed: dict[str, tuple[Decision, Record | None]] = {}

    async def run(self, cycle: Cycle) -> bool:
        """Runs the hook. Returns whether that ended the attempt of the pod that was popped."""
        try:
            rejected = await self._hook.awaited(cycle)
            failure = rejected and Failure(
                rejected.reason,
                {self._hook.plugin: rejected.code},
                rejected.condition or self._condition,
            )
        except HookError as error:
            failure = Failure(str(error))
        except _UnansweredError as unanswered:
            entries = [each.entry for each in self._open.values()]
            self._prefetcher.set_aside_together(entries, unanswered.pod)
            return True
        finally:
            if self._has_committed:
                await self._committer.start_large_commits()
        # If the plan committed without the popped pod, PreEnqueue may now reject that pod.
        head_must_wait = bool(
            self._has_committed
            and cycle.pod.uid in self._open
            and self._queue.is_gated(self._head.entry)
        )
        if failure:
            await self._fail(failure)
            return True
        stays = None if head_must_wait else self._open.pop(cycle.pod.uid, None)
        if self._open:
            await for_each_in_turns(self._open.values(), lambda a: self._queue.put_back(a.entry))
        if stays and self._decided and stays.entry not in self._decided:
            self._queue.charge_others(list(self._decided), stays.started)
        return stays is None

    async def _fail(self, failure: Failure) -> None:
        nominated: str | None = ""
        if failure.rejected_by:
            helpers = post_filter_plugins(self._head.profile) if self._rejected_by else {}
            rejected_by = {**helpers, **self._rejected_by, **failure.rejected_by}
            failure, nominated = Failure(failure.message, rejected_by, failure.condition), None
        await for_each_in_turns(
            self._open.values(), lambda each: self._outcomes.failed(each, failure, nominated)
        )

    def require_answers(self, pod: Pod) -> None:
        """Interrupts the plan if the pod lacks a `prefetch` answer. The plan is retried later."""
        if pod.uid in self._open and not self._has_committed and self._prefetcher.lacks_answer(pod):
            raise _UnansweredError(pod)

    def note(self, decision: Decision) -> None:
        """Records a decision that the plugin requested.

        If the plan fails, all its pods get the wake-ups of every filter that rejected any of them,
        because moving one pod may free the node that another needs. All pods also get the first
        `Rejected.condition` that was seen.
        """
        if entry := self._queue.get(decision.pod.uid):
            self._decided[entry] = None
        attempt = self._open.get(decision.pod.uid)
        if attempt and decision.failure:
            if attempt.record is None:
                attempt.note(decision)
            self.note_failure(decision.failure)
        elif attempt:
            self._fitting += 1
            if self._latest and self._fitting > KEPT_WHOLE + 1:
                self._condense(self._latest)
            self._latest = decision

    def note_failure(self, failure: Failure) -> None:
        self._rejected_by.update(failure.rejected_by or {})
        self._condition = self._condition or failure.condition

    def _condense(self, decision: Decision) -> None:
        self._condensed[decision.pod.uid] = decision, self._head.profile.recorder.open(decision)
        decision.verdicts, decision.totals, decision.scores = None, None, []

    def take(self, pod: Pod) -> Pod | None:
        if attempt := self._open.get(pod.uid):
            return attempt.entry.pod
        entry = self._queue.get(pod.uid)
        if entry and self._prefetcher.tickets and self._is_of_profile(entry):
            self._prefetcher.put_back(entry)
            self._prefetcher.use_answers_of(entry)
        if (
            entry is None
            or entry.state is State.IN_FLIGHT
            or entry.pod.terminating
            or not self._is_of_profile(entry)
            or (entry.state is State.GATED and self._queue.is_gated(entry))
        ):
            return None
        self._open[pod.uid] = Attempt(
            self._queue.take(entry), self._head.profile, self._head.started
        )
        return entry.pod

    def _is_of_profile(self, entry: Entry) -> bool:
        return entry.pod.scheduler_name == self._head.profile.name

    async def commit(self, decisions: Sequence[Decision]) -> Failure | None:
        by_uid = {decision.pod.uid: decision for decision in decisions}
        for decision in decisions:
            if decision.pod.uid not in self._open or by_uid[decision.pod.uid] is not decision:
                raise PluginError(f"pod {decision.pod} must be taken, and committed only once")
            if decision.node_name is None:
                raise PluginError(f"pod {decision.pod} cannot be committed without a node")
        attempts = {self._open.pop(uid): decision for uid, decision in by_uid.items()}
        self._has_committed = True
        failure = await self._committer.commit(attempts, planner=self._hook.plugin)
        for attempt, decision in attempts.items():
            condensed, record = self._condensed.get(decision.pod.uid, (None, None))
            if condensed is decision:
                attempt.record = record
        return failure
