"""Ends an attempt: updates the queue and the metrics, and writes the condition and the Event."""

import logging
from collections.abc import Mapping
from typing import Literal

from scheduler.cache.holds import Holds
from scheduler.engine.attempts.attempt import Attempt
from scheduler.engine.clock import Clock
from scheduler.engine.framework.profile import Profile
from scheduler.engine.metrics.collectors import Metrics
from scheduler.engine.ports import Event, FailureReport, Writer
from scheduler.model.frozen import EMPTY
from scheduler.queue.queue import Queue
from scheduler.sdk import PODS, Failure, Pod

log = logging.getLogger(__name__)


class Outcomes:
    def __init__(
        self, queue: Queue, holds: Holds, writer: Writer, metrics: Metrics, clock: Clock
    ) -> None:
        self._queue = queue
        self._holds = holds
        self._writer = writer
        self._metrics = metrics
        self._clock = clock
        self.is_stopping = False
        """While set, errors are not reported: the next leader retries the interrupted pods."""

    def bound(self, attempt: Attempt, node_name: str, annotations: Mapping[str, str]) -> None:
        """Reports a bind. It runs in the pod's own task, so it must not change the queue."""
        pod, now = attempt.entry.pod, self._clock.monotonic()
        log.debug("bound pod %s to %s", pod, node_name)
        self._metrics.attempt_ended(attempt.profile.name, "scheduled", now - attempt.started)
        waited = now - (attempt.entry.first_active_at or attempt.started)
        self._metrics.pod_bound(attempt.entry.attempts, waited)
        if attempt.record:
            attempt.profile.recorder.bound(pod, attempt.record, annotations)
        note = f"Successfully assigned {pod} to {node_name}"
        self._record(pod, "Normal", "Scheduled", "Binding", note)

    def failed(self, attempt: Attempt, failure: Failure, nominated: str | None = "") -> None:
        """Requeues the pod and reports why. `nominated` is a node, "" to clear or None to keep."""
        if self.is_stopping and failure.is_error:
            return
        entry = attempt.entry
        result = "error" if failure.is_error else "unschedulable"
        took = self._clock.monotonic() - attempt.started
        self._metrics.attempt_ended(attempt.profile.name, result, took)
        if self._queue.get(entry.pod.uid) is not entry:
            return  # the pod was deleted or bound in the meantime
        failure = attempt.reviewed(failure)
        if nominated is not None:
            self._queue.nominate(entry.pod, nominated)
        elif entry.pod.uid in self._queue.nominations.firm:  # this attempt may have made it firm
            self._queue.nominate(entry.pod, self._queue.nominations.node_of(entry.pod))
        if attempt.claims or nominated:
            self._holds.claim_for_nominee(entry.pod.uid, attempt.claims)
        self._queue.fail(entry, failure)
        annotations = attempt.profile.recorder.failed(entry.pod, attempt.record, failure.message)
        self.report(attempt.profile, entry.pod, failure, annotations)

    def report(
        self, profile: Profile, pod: Pod, failure: Failure, annotations: Mapping[str, str] = EMPTY
    ) -> None:
        level = logging.WARNING if failure.is_error else logging.DEBUG
        log.log(level, "could not schedule pod %s: %s", pod, failure.message)
        taken_over = [hook.notify(pod, failure) for hook in profile.on_failure]
        if any(taken_over):
            return
        self._record(pod, "Warning", "FailedScheduling", "Scheduling", failure.message)
        if not pod.stand_in_of:
            report = FailureReport(
                reason="SchedulerError"
                if failure.is_error
                else failure.condition or "Unschedulable",
                message=failure.message,
                nominated_node=self._queue.nominations.node_of(pod),
                annotations=annotations,
            )
            self._writer.report_failure(pod, report)

    def dropped(self, pod: Pod) -> None:
        """Removes a terminating pod from the queue, with an Event."""
        self._queue.remove(pod.uid)
        note = f"skip schedule deleting pod: {pod}"
        self._record(pod, "Warning", "FailedScheduling", "Scheduling", note)

    def _record(
        self, pod: Pod, severity: Literal["Normal", "Warning"], reason: str, action: str, note: str
    ) -> None:
        if not pod.stand_in_of:
            event = Event(pod.scheduler_name, PODS, pod, severity, reason, action, note)
            self._writer.record(event)
