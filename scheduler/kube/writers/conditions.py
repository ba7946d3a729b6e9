"""Writes into a pending pod's status why it has no node, or on which node it waits.

Every patch has a resourceVersion precondition. A bind changes the version, so a late patch
is refused, and can never mark a bound pod as unschedulable or nominate it.
"""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec

from scheduler.cache.lru import Lru
from scheduler.engine.ports import WAITING_ON_PERMIT, FailureReport
from scheduler.kube.client.client import Client
from scheduler.kube.client.retry import Backoff, Outage, Refusals
from scheduler.kube.leader.fence import FencedError
from scheduler.kube.writers.pods import decode_reply, may_annotate, read_pod
from scheduler.kube.writers.workers import Workers
from scheduler.model.decode import PODS
from scheduler.model.errors import ApiError
from scheduler.model.formats import STRATEGIC_MERGE_PATCH, format_time
from scheduler.model.nomination import WAITS_ON
from scheduler.model.pod import Condition, Pod

log = logging.getLogger(__name__)

PATCHES_IN_FLIGHT = 16
REMEMBERED = 2048
"""How many patched pods are remembered, to cover the time until the watch delivers them."""


class _Job(msgspec.Struct, frozen=True, gc=False):
    pod: Pod
    report: FailureReport | None = None
    waits_on: str = ""
    """The node on which the pod waits, if there is no report."""
    on_permit: str = ""


class _Written(msgspec.Struct, frozen=True, gc=False):
    reported_version: str
    result: Pod


class ConditionWriter:
    def __init__(self, client: Client, on_written: Callable[[], None]) -> None:
        self._client, self._on_written = client, on_written
        self._latest: dict[str, _Job] = {}
        """The latest unwritten report for each pod, by UID."""
        self._turns: OrderedDict[str, None] = OrderedDict()
        self._writing: set[str] = set()
        self._written = Lru[str, _Written](REMEMBERED)
        self._workers = Workers(PATCHES_IN_FLIGHT, self._take, self._write)
        self._backoff = Backoff()
        self._outage = Outage(log, "writing pod conditions")
        self._refusals = Refusals(log)

    @property
    def backlog(self) -> int:
        return len(self._turns) + len(self._writing)

    async def run(self) -> None:
        await self._workers.run()

    async def flush(self) -> None:
        await self._workers.until(lambda: not self.backlog)

    def report(self, pod: Pod, report: FailureReport) -> None:
        if report.annotations and not may_annotate(pod, report.annotations):
            report = msgspec.structs.replace(report, annotations={})
        self._queue(_Job(pod, report))

    def report_wait(self, pod: Pod, node_name: str, on_permit: str) -> None:
        if not node_name or may_annotate(pod, {WAITS_ON: node_name}):
            self._queue(_Job(pod, waits_on=node_name, on_permit=on_permit))

    def drop(self, pod: Pod) -> None:
        self._latest.pop(pod.uid, None)

    def drop_all(self) -> None:
        self._latest.clear()
        self._turns.clear()

    def _queue(self, job: _Job) -> None:
        self._latest[job.pod.uid] = job
        if job.pod.uid not in self._writing:
            self._turns[job.pod.uid] = None
            self._workers.wake()

    def _take(self) -> _Job | None:
        while self._turns:
            uid, _ = self._turns.popitem(last=False)
            if job := self._latest.get(uid):
                self._writing.add(uid)
                return job
        return None

    async def _write(self, job: _Job) -> None:
        uid, again = job.pod.uid, False
        try:
            await self._patch(job)
            self._backoff.reset()
            self._outage.over()
        except FencedError:
            pass  # the next leader tries the pod itself
        except ApiError as error:
            if again := self._outage.absorbs(error):
                await self._backoff.wait()
            elif error.status != HTTPStatus.NOT_FOUND:
                self._refusals.note(f"the condition of pod {job.pod}", error)
        finally:
            self._writing.discard(uid)
            if not again and self._latest.get(uid) is job:
                del self._latest[uid]
            if uid in self._latest:
                self._turns[uid] = None
            self._on_written()

    async def _patch(self, job: _Job) -> None:
        pod = job.pod
        path = f"{PODS.path(pod.namespace, pod.name)}/status"
        state: Pod | None = self._best_known(job)
        if state and not state.resource_version:
            state = await self._read(pod)
        while state and self._latest.get(pod.uid) is job and (patch := _status_patch(state, job)):
            # If the reply is lost, the empty version makes the next report read the pod first.
            self._remember(pod, msgspec.structs.replace(state, resource_version="", json=b""))
            try:
                reply = await self._client.request(
                    "PATCH", path, patch, content_type=STRATEGIC_MERGE_PATCH
                )
            except ApiError as error:
                # A stale version gets 409. A recreated pod gets 422, as does an invalid patch.
                if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY):
                    raise
                stale, state = state, await self._read(pod)
                if state and state.resource_version == stale.resource_version:
                    raise
            else:
                self._remember(pod, decode_reply(reply))
                return

    async def _read(self, pod: Pod) -> Pod | None:
        if state := await read_pod(self._client, pod):
            self._remember(pod, state)
        return state

    def _best_known(self, job: _Job) -> Pod:
        """Returns the pod to patch from: the last patch's result, if the job's pod may be older."""
        state = job.pod
        written = self._written.recall(state.uid)
        if written is None or state.node_name:
            return state
        if written.reported_version == state.resource_version or not _status_patch(state, job):
            return written.result
        return state

    def _remember(self, pod: Pod, result: Pod) -> None:
        self._written.keep(pod.uid, _Written(pod.resource_version, result))


def _status_patch(state: Pod, job: _Job) -> dict[str, Any] | None:
    """Returns the patch for the job, or None if the pod is bound or already up to date."""
    if state.node_name:
        return None
    report = job.report
    status: dict[str, object] = {}
    if condition := _new_condition(state, job):
        status["conditions"] = [condition]
    nominated = report.nominated_node if report else job.waits_on
    waits_on = job.waits_on or None
    if nominated != state.nominated_node:
        status["nominatedNodeName"] = nominated or None
    elif waits_on:  # the pod was already nominated to this node, perhaps by a preemption
        waits_on = state.annotations.get(WAITS_ON)

    metadata: dict[str, object] = {"uid": state.uid, "resourceVersion": state.resource_version}
    wanted = {**(report.annotations if report else {}), WAITS_ON: waits_on}
    changed = {k: v for k, v in wanted.items() if state.annotations.get(k) != v}
    if changed:
        metadata["annotations"] = changed
    return {"metadata": metadata, "status": status} if status or changed else None


def _new_condition(state: Pod, job: _Job) -> dict[str, Any] | None:
    """Returns the condition to write, or None if the old one says the same."""
    old = state.scheduled_condition or Condition("PodScheduled")
    if job.report:
        reason, message = job.report.reason, job.report.message
    elif job.on_permit:
        reason, message = WAITING_ON_PERMIT, job.on_permit
    else:
        return {"type": old.type, "$patch": "delete"} if old.reason == WAITING_ON_PERMIT else None
    message, generation = message.encode(errors="replace").decode(), job.pod.generation
    # A server before 1.34 drops observedGeneration, so its absence is no change.
    is_current = old.observed_generation in (0, generation)
    if is_current and (old.status, old.reason, old.message) == ("False", reason, message):
        return None
    since = old.last_transition_time if old.status == "False" else None
    condition: dict[str, Any] = {
        "type": "PodScheduled",
        "status": "False",
        "reason": reason,
        "message": message,
        "lastTransitionTime": since or format_time(time.time()),
    }
    if generation:
        condition["observedGeneration"] = generation
    return condition
