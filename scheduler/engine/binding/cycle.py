"""Runs each assumed pod's binding cycle in its own task, and undoes the cycles that fail."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Final

from scheduler.cache.cache import Cache
from scheduler.engine.attempts.attempt import Placement
from scheduler.engine.attempts.outcomes import Outcomes
from scheduler.engine.binding.steps import BindingSteps
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.waiting_pods import Waiting
from scheduler.engine.holds import HoldKeeper
from scheduler.engine.inbox import Inbox
from scheduler.engine.ports import Writer
from scheduler.engine.tasks import finish_or_cancel
from scheduler.queue.queue import Queue
from scheduler.sdk import PODS, Change, ClusterEvent, Failure, Hold, Pod

log = logging.getLogger(__name__)

# Deciding is faster than binding. Without a limit, thousands of binds could queue up in front of an
# urgent pod, and decisions would be stale by the time they are bound.
MOST_BINDS_AHEAD: Final = 256
MOST_BINDINGS_SENT: Final = 32
"""How many Binding requests may be in flight at once."""
MOST_REQUESTS_AHEAD: Final = 48
"""Deciding also pauses while plugins have this many requests in flight from binding cycles."""

_IS_BINDING: Final = ContextVar("whether the task is a binding cycle", default=False)


class BindingCycles:
    def __init__(
        self,
        cache: Cache,
        queue: Queue,
        holds: HoldKeeper,
        inbox: Inbox,
        writer: Writer,
        outcomes: Outcomes,
    ) -> None:
        self._cache = cache
        self._queue = queue
        self._holds = holds
        self._inbox = inbox
        self._writer = writer
        self._outcomes = outcomes
        self._placements: dict[str, Placement] = {}
        self._waiting: dict[str, Waiting] = {}
        self._binds = 0
        """How many pods are past PreBind, and not bound yet."""
        self._requests = 0
        self._sending = asyncio.Semaphore(MOST_BINDINGS_SENT)

    def __len__(self) -> int:
        return len(self._placements)

    @property
    def is_saturated(self) -> bool:
        return self._binds >= MOST_BINDS_AHEAD or self._requests >= MOST_REQUESTS_AHEAD

    def waiting_pods(self) -> Iterable[Waiting]:
        """Returns the pods that wait on Permit, and prunes those whose wait has ended."""
        self._waiting = {uid: w for uid, w in self._waiting.items() if not w.outcome.done()}
        return self._waiting.values()

    def count_waiting(self) -> int:
        """Returns how many pods wait on Permit. Any thread may call it."""
        return sum(not each.outcome.done() for each in list(self._waiting.values()))

    def waiting_pod(self, uid: str) -> Waiting | None:
        waiting = self._waiting.get(uid)
        return waiting if waiting and not waiting.outcome.done() else None

    # Called by the owner

    def track(self, placement: Placement) -> None:
        self._placements[placement.cycle.pod.uid] = placement

    def make_wait(self, placement: Placement, waiting: Waiting) -> None:
        placement.waiting = self._waiting[waiting.pod.uid] = waiting
        self._queue.listen(placement.attempt.entry, placement.attempt.profile.plugins)

    def start(self, placement: Placement) -> None:
        placement.task = asyncio.create_task(self._run(placement))
        placement.task.add_done_callback(lambda _: self._inbox.post(self._finish, placement))

    def can_abort(self, uid: str) -> bool:
        placement = self._placements.get(uid)
        return bool(placement and placement.task and not placement.may_be_bound)

    def abort(self, uid: str, reason: str) -> None:
        """Stops this pod's binding cycle, if it has one that can still be stopped."""
        placement = self._placements.get(uid)
        if placement and placement.task and _is_stoppable(placement):
            placement.aborted = Failure(reason)
            placement.task.cancel()

    def withdraw(self, uid: str, reason: str) -> None:
        """Aborts the binding cycle, and frees the room without waiting for its task to end."""
        self.abort(uid, reason)
        if (placement := self._placements.get(uid)) and placement.aborted:
            self._free(placement)

    def abandon(self, uid: str, reason: str) -> None:
        """Aborts the cycle of a deleted or already bound pod. Unreserve runs in the same drain."""
        self.abort(uid, reason)
        if (placement := self._placements.get(uid)) and placement.aborted:
            self._inbox.post(self._free, placement)  # after the `on_change` hooks

    def stoppable(self) -> list[Placement]:
        """The placements whose Binding has not been sent."""
        return list(filter(_is_stoppable, self._placements.values()))

    def stoppable_on(self, node_name: str) -> list[Pod]:
        """Returns the node's assumed pods whose Binding is unsent, latest first; no stand-ins."""
        pods = reversed(self._cache.pods_on(node_name))
        placements = filter(None, (self._placements.get(pod.uid) for pod in pods))
        return [p.cycle.pod for p in placements if _is_stoppable(p) and not p.cycle.pod.stand_in_of]

    def abort_on(self, node_name: str, reason: str) -> None:
        for uid, placement in self._placements.items():
            if placement.node.name == node_name:
                self.abort(uid, reason)

    async def stop(self, grace: float) -> None:
        """Waits up to `grace` seconds for the Bindings that were sent, and aborts the rest."""
        for uid in self._placements:
            self.abort(uid, "the scheduler stopped before the pod was bound")
        tasks = [each.task for each in self._placements.values() if each.task]
        if (late := await finish_or_cancel(tasks, grace)) and grace:
            log.warning("interrupted %d binding cycle(s) that outlasted %g s", late, grace)

    def undo(self, placement: Placement) -> None:
        """Runs Unreserve and frees the pod's room."""
        self._untrack(placement)
        self._free(placement)

    def _free(self, placement: Placement) -> None:
        if placement.is_undone:
            return
        placement.is_undone = True
        for hook in placement.attempt.profile.unreserve:
            hook.notify(placement.cycle, placement.node)
        if self._still_assumed(placement):
            self._cache.remove_pod(placement.cycle.pod.uid)

    def _finish(self, placement: Placement) -> None:
        assert placement.task is not None
        pod = placement.cycle.pod
        if placement.is_bound:  # even if PostBind failed or was cancelled
            failure = None
        elif placement.task.cancelled():
            failure = placement.aborted or Failure("the bind was interrupted")
        else:
            failure = placement.task.result()
        if failure:
            self.undo(placement)
            entry = placement.attempt.entry
            # A plugin's `on_failure` can suppress the report that would end the nomination.
            if placement.wait_is_reported and self._queue.get(pod.uid) is entry:
                self._writer.report_wait(entry.pod, "")
            self._outcomes.failed(placement.attempt, failure)
            self._queue.notify(ClusterEvent(PODS, Change.DELETED, pod, None), but_not=pod.uid)
            return
        self._untrack(placement)
        if self._still_assumed(placement):
            self._queue.remove(pod.uid)
            if pod.stand_in_of:  # no watch event will confirm a stand-in
                self._holds.add(pod, None, Hold(pod.stand_in_of))
                self._cache.put_pod(pod)
                self._queue.notify(ClusterEvent(PODS, Change.ADDED, None, pod))

    def _untrack(self, placement: Placement) -> None:
        uid = placement.cycle.pod.uid
        if placement.waiting:
            placement.waiting.settle(None)  # stops its timers
        if self._placements.get(uid) is placement:
            del self._placements[uid]
            self._waiting.pop(uid, None)

    def _still_assumed(self, placement: Placement) -> bool:
        """False if the pod was bound or deleted, or if a stand-in has begun a newer attempt."""
        uid = placement.cycle.pod.uid
        return uid in self._cache.assumed and self._queue.get(uid) is placement.attempt.entry

    # Called in the pod's own task

    async def send_binding(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        """Sends the Binding. The pod can still be aborted while it waits for the semaphore."""
        placement = self._placements.get(pod.uid)
        if placement and placement.task is asyncio.current_task():
            placement.may_be_bound = False
        async with self._sending:
            if placement:
                placement.may_be_bound = True
            await self._writer.bind(pod, node_name, annotations)

    async def request(self, method: str, path: str, body: object, content_type: str) -> bytes:
        """Sends a plugin's request. Requests from binding cycles count towards `is_saturated`."""
        weight = int(_IS_BINDING.get())
        self._requests += weight
        try:
            return await self._writer.request(method, path, body, content_type=content_type)
        finally:
            if weight and self._requests == MOST_REQUESTS_AHEAD:
                self._inbox.post(lambda: None)  # wakes the owner, which may have paused
            self._requests -= weight

    async def _run(self, placement: Placement) -> Failure | None:
        _IS_BINDING.set(True)
        steps = BindingSteps(placement, self._writer)
        try:
            if failure := await steps.prepare():
                return failure
            placement.may_be_bound = True
            self._binds += 1
            try:
                if failure := await steps.bind():
                    return failure
            finally:
                self._binds -= 1
        except HookError as error:
            return placement.aborted or Failure(str(error))
        except Exception as error:  # a bug in Berth must not leave the pod assumed forever
            log.exception("the binding cycle of pod %s failed", placement.cycle.pod)
            return Failure(f"internal error: {error!r}")
        placement.is_bound = True
        self._outcomes.bound(placement.attempt, placement.node.name, placement.cycle.annotations)
        await steps.post_bind()
        return None


def _is_stoppable(placement: Placement) -> bool:
    return not (placement.may_be_bound or placement.aborted)
