"""Evicts victims in background tasks, so that the scheduling loop does not wait."""

import asyncio
import logging
from http import HTTPStatus
from typing import Final

from scheduler.cache.victims import Leaving
from scheduler.engine.binding.cycle import BindingCycles
from scheduler.engine.clock import Clock
from scheduler.engine.inbox import Inbox
from scheduler.engine.ports import Event, Writer
from scheduler.engine.tasks import finish_or_cancel
from scheduler.explain import messages
from scheduler.model.formats import STRATEGIC_MERGE_PATCH, format_time
from scheduler.queue.queue import Queue
from scheduler.sdk import PODS, ApiError, Eviction, Failure, Pod, Preemption

log = logging.getLogger(__name__)

_MOST_AT_ONCE: Final = 32
"""The most concurrent evictions. More would only delay the first preemptors of a burst."""
_SENT_BACK: Final = Failure(messages.no_node_fits(1, {"preempted": 1}), rejected_by={})


class Evictor:
    def __init__(
        self,
        queue: Queue,
        leaving: Leaving,
        bindings: BindingCycles,
        inbox: Inbox,
        writer: Writer,
        clock: Clock,
    ) -> None:
        self._queue = queue
        self._leaving = leaving
        self._bindings = bindings
        self._inbox = inbox
        self._writer = writer
        self._clock = clock
        self._tasks: set[asyncio.Task[None]] = set()
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)

    def start(self, preemptor: Pod, eviction: Eviction) -> None:
        """Starts the evictions. The owner calls this after it has applied pending events."""
        for outranked in self._queue.nominations.on(eviction.preemption.node_name):
            if outranked.priority < preemptor.priority:
                self._queue.nominate(outranked, "")
                self._queue.activate(outranked.uid)
        for victim in eviction.preemption.victims:
            if waiting := self._bindings.waiting_pod(victim.uid):  # requeue it, as it is not bound
                waiting.settle(_SENT_BACK)
                self._announce(preemptor, victim, eviction.preemption)
            else:
                task = asyncio.create_task(self._evict(preemptor, victim, eviction))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    async def stop(self, grace: float) -> None:
        """Waits for running evictions, so that no victim is marked as disrupted but not deleted."""
        await finish_or_cancel(self._tasks, grace)

    async def _evict(self, preemptor: Pod, victim: Pod, eviction: Eviction) -> None:
        try:
            async with self._slots:
                await self._remove(preemptor, victim, eviction.preemption)
        except Exception as error:
            if not (isinstance(error, ApiError) and _is_gone(error)):
                if victim.uid in eviction._own:
                    eviction._own.remove(victim.uid)
                    self._inbox.post(self._leaving.remove, victim.uid)
                eviction.error = f"could not evict pod {victim}: {error}"
                log.warning("for pod %s, %s", preemptor, eviction.error)
                self._inbox.post(self._queue.activate, preemptor.uid)
        else:
            self._announce(preemptor, victim, eviction.preemption)

    async def _remove(self, preemptor: Pod, victim: Pod, preemption: Preemption) -> None:
        path = PODS.path(victim.namespace, victim.name)
        options = {"preconditions": {"uid": victim.uid}}
        if preemption.within_budgets:  # the Eviction API adds the DisruptionTarget condition
            header = {"apiVersion": "policy/v1", "kind": "Eviction"}
            body = {**header, "metadata": {"name": victim.name}, "deleteOptions": options}
            await self._writer.request("POST", f"{path}/eviction", body)
        else:
            mark = self._mark(preemptor, victim, preemption._rules.reason)
            await self._writer.request(
                "PATCH", f"{path}/status", mark, content_type=STRATEGIC_MERGE_PATCH
            )
            await self._writer.request("DELETE", path, options)

    def _mark(self, preemptor: Pod, victim: Pod, reason: str) -> dict[str, object]:
        whom = "a higher priority pod" if preemptor.priority > victim.priority else "another pod"
        why = f"{preemptor.scheduler_name}: preempting to accommodate {whom}"
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{why}: {reason}" if reason else why,
            "observedGeneration": victim.generation,
            "lastTransitionTime": format_time(self._clock.wall()),
        }
        return {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}

    def _announce(self, preemptor: Pod, victim: Pod, preemption: Preemption) -> None:
        log.info("pod %s preempted pod %s on node %s", preemptor, victim, victim.node_name)
        note = f"Preempted by pod {preemptor.uid} on node {victim.node_name}"
        if reason := preemption._rules.reason:
            note += f": {reason}"
        related = None if preemptor.stand_in_of else preemptor
        profile = preemptor.scheduler_name
        self._writer.record(
            Event(profile, PODS, victim, "Normal", "Preempted", "Preempting", note, related)
        )


def _is_gone(error: ApiError) -> bool:
    """Whether the error says that the victim is deleted, or replaced by a pod of the same name."""
    if error.status in (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY):
        return "UID in " in str(error) or "metadata.uid: " in str(error)
    return error.status == HTTPStatus.NOT_FOUND
