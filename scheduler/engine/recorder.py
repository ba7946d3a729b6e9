"""Sends the records of attempts to the in-memory ring, the pod's annotations and the log."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Mapping
from typing import Final

from scheduler.cache.lru import Lru
from scheduler.engine.clock import Clock
from scheduler.engine.ports import Writer
from scheduler.engine.settings import AnnotationSettings
from scheduler.engine.tasks import finish_or_cancel
from scheduler.explain import annotations, keys, summary
from scheduler.explain.record import CALLS, Record
from scheduler.explain.ring import Ring
from scheduler.model.base import MOST_ANNOTATION_BYTES
from scheduler.model.frozen import EMPTY
from scheduler.sdk import MERGE_PATCH, PODS, ApiError, Decision, Pod

log = logging.getLogger(__name__)

MOST_UNWRITTEN: Final = 256
"""The most full records that may wait to be written. More are dropped, so binds never wait."""
_WRITERS: Final = 4
_REMEMBERED: Final = 64


class Recorder:
    def __init__(self, settings: AnnotationSettings, writer: Writer, clock: Clock) -> None:
        self.ring = Ring()
        self.scores_to_log = 0
        self.logs_filters = False
        self.on_decision: Callable[[Decision], object] | None = None
        """A callback for each decision. It must not keep a reference to the decision."""
        self._settings = settings
        self._writer = writer
        self._clock = clock
        self._written = Lru[str, Mapping[str, str]](_REMEMBERED)
        """By UID, the annotations of the last failure, which the watch may not show yet."""
        self._unwritten = deque[tuple[Pod, Record, Mapping[str, str]]]()
        self._writing: set[asyncio.Task[None]] = set()
        self._is_dropping = False

    def traces(self, pod: Pod) -> bool:
        wanted = keys.asks_for_all(pod.annotations) or pod.scheduler_name in self._settings.full_for
        return wanted and not pod.stand_in_of

    def open(self, decision: Decision) -> Record | None:
        """Logs a decision and returns its record, which is small enough to keep."""
        if self.on_decision:
            self.on_decision(decision)
        if self.logs_filters:
            for line in summary.filter_failures(decision):
                log.info("%s", line)
        if self.scores_to_log:
            for line in summary.score_table(decision, self.scores_to_log):
                log.info("%s", line)
        if not self._settings.records_all and decision.cycle.get(CALLS) is None:
            return None
        return Record.of(decision, self._clock.wall())

    def summary(self, pod: Pod, record: Record | None, others: Mapping[str, str]) -> dict[str, str]:
        """Returns the summary annotation for the Binding, if it fits beside `others`."""
        if not (record and self._settings.summary):
            return {}
        added = {keys.SUMMARY: summary.as_annotation(record)}
        is_crowded = (pod.annotations or others) and (
            keys.size_of({**pod.annotations, **others, **added}) > MOST_ANNOTATION_BYTES
        )
        return {} if is_crowded else added

    def failed(self, pod: Pod, record: Record | None, message: str) -> Mapping[str, str]:
        """Returns the annotations that are to go with the pod's condition."""
        record = record or Record(str(pod), self._clock.wall(), pod.uid, pod.stand_in_of)
        record.failure = message
        self.ring.add(record)
        if not self.traces(pod):
            return EMPTY
        rendered = self._render(pod, record, EMPTY)
        self._written.keep(pod.uid, rendered)
        return rendered

    def bound(self, pod: Pod, record: Record, with_binding: Mapping[str, str]) -> None:
        """Keeps the record, and writes a full record in the background, after the Binding."""
        self.ring.add(record)
        if record.calls is None:
            return
        if len(self._unwritten) >= MOST_UNWRITTEN:
            if not self._is_dropping:
                log.warning("writes are lagging: skipping full annotations, starting with %s", pod)
            self._is_dropping = True
            return
        self._unwritten.append((pod, record, with_binding))
        self._writing = {task for task in self._writing if not task.done()}
        if len(self._writing) < _WRITERS:
            self._writing.add(asyncio.create_task(self._write_all()))

    async def stop(self, grace: float) -> None:
        await finish_or_cancel(self._writing, grace)

    async def _write_all(self) -> None:
        while self._unwritten:
            pod, record, with_binding = self._unwritten.popleft()
            added = self._render(pod, record, with_binding)
            self._written.pop(pod.uid, None)
            patch = {"metadata": {"uid": pod.uid, "annotations": added}}
            path = f"{PODS.path(pod.namespace, pod.name)}/status"
            try:
                await self._writer.request("PATCH", path, patch, content_type=MERGE_PATCH)
            except ApiError as error:
                log.warning("pod %s is bound, but did not get its annotations: %s", pod, error)
        self._is_dropping = False

    def _render(self, pod: Pod, record: Record, also: Mapping[str, str]) -> Mapping[str, str]:
        present = {**pod.annotations, **self._written.get(pod.uid, EMPTY), **also}
        return annotations.render(record, present, self._settings.prefix)
