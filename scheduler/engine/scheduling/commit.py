"""The second half of the scheduling cycle: assume, Reserve and Permit, for all pods or none."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final, TypeVar

from scheduler.cache.cache import Cache
from scheduler.engine.attempts.attempt import Attempt, Placement
from scheduler.engine.attempts.outcomes import Outcomes
from scheduler.engine.binding.cycle import BindingCycles
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.kubelet_fit import KubeletFit
from scheduler.engine.framework.uncounted import why_uncountable
from scheduler.engine.framework.waiting_pods import Waiting, rejected_on_its_node
from scheduler.engine.holds import HoldKeeper
from scheduler.queue.queue import Queue
from scheduler.sdk import SERVED_BY_DEVICES, Code, Decision, Failure, Rejected, Wait

T = TypeVar("T")

PODS_PER_TURN: Final = 32
"""How many of a plan's pods are processed before the owner yields to the event loop."""


async def for_each_in_turns(items: Iterable[T], action: Callable[[T], object]) -> None:
    """Calls `action` for every item, even if the task is cancelled meanwhile."""
    remaining = iter(items)
    try:
        for count, item in enumerate(remaining, 1):
            action(item)
            if not count % PODS_PER_TURN:
                await asyncio.sleep(0)
    except asyncio.CancelledError:
        for item in remaining:
            action(item)
        raise


class Committer:
    """Commits decisions. Other tasks run during a large commit, and may see it half done.

    Until all pods have passed Permit, no other cycle runs, no event is applied and no pod of the
    commit is bound.
    """

    _unstarted: Sequence[Placement] = ()

    def __init__(
        self,
        cache: Cache,
        fit: KubeletFit,
        queue: Queue,
        holds: HoldKeeper,
        bindings: BindingCycles,
        outcomes: Outcomes,
    ) -> None:
        self._cache = cache
        self._fit = fit
        self._queue = queue
        self._holds = holds
        self._bindings = bindings
        self._outcomes = outcomes

    async def commit(
        self, attempts: Mapping[Attempt, Decision], planner: str = ""
    ) -> Failure | None:
        """Starts every attempt's binding cycle, or fails them all and leaves nothing behind."""
        placements: list[Placement] = []
        failure: Failure | None = Failure("the commit was interrupted")
        try:
            for attempt, decision in attempts.items():
                placements.append(self._assume(attempt, decision, planner))
                if not len(placements) % PODS_PER_TURN:
                    await asyncio.sleep(0)
            failure = await self._reserve(placements) or await self._permit(placements)
        except HookError as error:
            failure = Failure(str(error))
        finally:
            if failure:
                await self._fail(attempts, placements, failure)
            elif len(placements) > PODS_PER_TURN:
                self._unstarted = [*self._unstarted, *placements]
            else:
                for placement in placements:
                    self._bindings.start(placement)
        return failure

    async def start_large_commits(self) -> None:
        """Starts large commits' binding cycles. It runs after `plan`, outside that timeout."""
        if placements := self._unstarted:
            self._unstarted = ()
            await for_each_in_turns(placements, self._bindings.start)

    async def _fail(
        self, attempts: Iterable[Attempt], placements: Sequence[Placement], failure: Failure
    ) -> None:
        try:
            await for_each_in_turns(reversed(placements), self._bindings.undo)
        finally:
            await for_each_in_turns(attempts, lambda each: self._outcomes.failed(each, failure))

    def _assume(self, attempt: Attempt, decision: Decision, planner: str) -> Placement:
        attempt.note(decision)
        pod, node = attempt.entry.pod, self._cache.node(decision.node_name or "")
        if node is None:
            raise HookError(f'plugin "{planner}" chose node {decision.node_name}, which is gone')
        altered_by = [each.plugin for each in decision.transformations]
        served = decision.cycle.get(SERVED_BY_DEVICES) or ()
        self._fit.check_fits(pod, node, [planner, *altered_by] if planner else altered_by, served)
        placed = self._cache.assume(pod, node.name, decision.claims)
        is_uncounted = self._cache.placed_pods.failed_tallies(pod.uid)
        if is_uncounted and (why := why_uncountable(attempt.profile, placed, decision.claims)):
            self._cache.remove_pod(pod.uid)
            raise HookError(why)
        self._holds.pod_assumed(placed)
        if self._queue.nominations.node_of(pod) == node.name:
            self._queue.nominations.set(pod, "")  # frees no room, so wakes no pod
            self._holds.room_was_taken(placed)
        else:
            self._queue.nominate(pod, "")
        placement = Placement(attempt, decision.cycle.seeing(self._cache, placed), node)
        attempt.entry.was_assumed = True
        self._bindings.track(placement)
        return placement

    async def _reserve(self, placements: Sequence[Placement]) -> Failure | None:
        for count, placement in enumerate(placements, 1):
            if not count % PODS_PER_TURN:
                await asyncio.sleep(0)
            with placement.attempt.profile.timed("Reserve") as timed:
                for hook in placement.attempt.profile.reserve:
                    if rejected := await hook.awaited(placement.cycle, placement.node):
                        timed.status = rejected.code
                        return rejected_on_its_node(hook.plugin, rejected)
        return None

    async def _permit(self, placements: Sequence[Placement]) -> Failure | None:
        for count, placement in enumerate(placements, 1):
            if not count % PODS_PER_TURN:
                await asyncio.sleep(0)
            waits: dict[str, float] = {}
            with placement.attempt.profile.timed("Permit") as timed:
                for hook in placement.attempt.profile.permit:
                    match await hook.awaited(placement.cycle, placement.node):
                        case Wait(seconds):
                            timed.status = Code.WAIT
                            waits[hook.plugin] = seconds
                        case Rejected() as rejected:
                            timed.status = rejected.code
                            return rejected_on_its_node(hook.plugin, rejected)
            if waits:  # register the wait now, so that the next pod's Permit can end it
                self._bindings.make_wait(placement, Waiting(placement.cycle.pod, waits))
        return None
