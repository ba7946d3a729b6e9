"""The steps of one pod's binding cycle. A plugin's or an extender's fault raises `HookError`."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Final

from scheduler.engine.attempts.attempt import Placement
from scheduler.engine.binding.extenders import bind_with
from scheduler.engine.framework.extenders.extender import Extender, ExtenderError
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.ports import WAITING_ON_PERMIT, Event, Writer
from scheduler.model.frozen import EMPTY
from scheduler.sdk import MERGE_PATCH, PODS, SKIP, ApiError, Failure

log = logging.getLogger(__name__)

LONG_WAIT: Final = 1
"""Seconds in Permit and PreBind after which the wait is written to the pod's status.

Shorter waits are common, for example for a gang that starts at once, and are not worth a write.
"""


class BindingSteps:
    def __init__(self, placement: Placement, writer: Writer) -> None:
        self._placement = placement
        self._profile = placement.attempt.profile
        self._cycle = placement.cycle
        self._pod = placement.cycle.pod
        self._writer = writer
        self._has_annotated = False
        self._timer: asyncio.TimerHandle | None = None
        self._extender: Extender | None = None
        if self._profile.extenders and not self._pod.stand_in_of:
            binders = (each for each in self._profile.extenders if each.wants("bind", self._pod))
            self._extender = next(binders, None)

    async def prepare(self) -> Failure | None:
        """Waits on Permit, runs PreBind, and writes the plugins' labels in one request."""
        placement = self._placement
        self._timer = asyncio.get_running_loop().call_later(LONG_WAIT, self._report_wait)
        try:
            if placement.waiting and (failure := await placement.waiting.outcome):
                return failure
            with self._profile.timed("PreBind") as timed:
                for hook in self._profile.pre_bind:
                    if rejected := await hook.awaited(self._cycle, placement.node):
                        timed.status = rejected.code
                        return Failure(rejected.reason, rejected_by={})
        finally:
            self._timer.cancel()
            if placement.waiting:
                placement.waiting.on_allowed = None
        if placement.aborted or self._pod.stand_in_of:  # a plugin may swallow the cancellation
            return placement.aborted
        labels, annotations = self._cycle.labels, self._cycle.annotations
        # Annotations go with the Binding, but an extender makes its own.
        early = dict(annotations) if self._extender else EMPTY
        annotations.update(
            self._profile.recorder.summary(self._pod, placement.attempt.record, annotations)
        )
        if early or (labels and not labels.items() <= self._pod.labels.items()):
            await self._patch(labels=labels, annotations=annotations if self._extender else EMPTY)
        return None

    async def bind(self) -> Failure | None:
        if self._extender and await self._bound_by(self._extender):
            return None
        with self._profile.timed("Bind") as timed:
            for hook in self._profile.bind:
                if self._pod.stand_in_of in ("", hook.plugin):
                    result = await hook.awaited(self._cycle, self._placement.node)
                    if result is None:
                        return None
                    if result is not SKIP:
                        timed.status = result.code
                        return Failure(result.reason, rejected_by={})
        return Failure(f"no Bind plugin took pod {self._pod}")

    async def post_bind(self) -> None:
        if not self._profile.post_bind:
            return
        with self._profile.timed("PostBind"):
            for hook in self._profile.post_bind:
                try:
                    await hook.awaited(self._cycle, self._placement.node)
                except HookError as error:
                    log.error("pod %s is bound, but %s", self._pod, error)

    def _report_wait(self) -> None:
        placement, waiting, note = self._placement, self._placement.waiting, ""
        if self._pod.stand_in_of or placement.aborted:
            return
        pod, node_name = placement.attempt.entry.pod, placement.node.name
        if waiting and waiting.waiting_for:
            note = f"waiting on node {node_name} for {', '.join(waiting.waiting_for)} to allow it"
            self._writer.record(
                Event(self._profile.name, PODS, pod, "Normal", WAITING_ON_PERMIT, "Binding", note)
            )
            waiting.on_allowed = self._report_again
        placement.wait_is_reported = True
        self._writer.report_wait(pod, node_name, note)

    def _report_again(self) -> None:
        """Schedules an update of the condition, which is skipped if the pod is bound first."""
        assert self._timer
        assert self._placement.task
        self._timer.cancel()
        self._timer = self._placement.task.get_loop().call_later(LONG_WAIT, self._report_wait)

    async def _bound_by(self, extender: Extender) -> bool:
        try:
            await bind_with(extender, self._cycle, self._placement.node.name, self._writer)
        except ExtenderError as error:
            if self._has_annotated:  # restore the annotations, as the bind did not happen
                before = {key: self._pod.annotations.get(key) for key in self._cycle.annotations}
                with suppress(HookError):
                    await self._patch(annotations=before)
            extender.raise_unless_ignorable(error)
            return False
        return True

    async def _patch(self, **metadata: Mapping[str, str | None]) -> None:
        """Patches metadata through `pods/status`, so that Berth needs no right to patch pods."""
        path = f"{PODS.path(self._pod.namespace, self._pod.name)}/status"
        changes = {field: dict(values) for field, values in metadata.items() if values}
        self._has_annotated = "annotations" in changes
        try:
            patch = {"metadata": {"uid": self._pod.uid, **changes}}
            await self._writer.request("PATCH", path, patch, content_type=MERGE_PATCH)
        except (ApiError, TypeError) as error:
            raise HookError(f"could not write plugins' labels or annotations: {error}") from error
