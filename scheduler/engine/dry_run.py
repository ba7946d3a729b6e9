"""The engine in dry-run mode, which decides on request and never writes."""

import random
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Final, Self

from prometheus_client import CollectorRegistry

from scheduler.engine.assembly import Engine
from scheduler.engine.clock import Clock
from scheduler.engine.handle import ProfileHandle
from scheduler.engine.ports import DryRunError, Event, ExtenderTransport, FailureReport
from scheduler.engine.scheduling.guided import Guide, GuidedDecider
from scheduler.engine.scheduling.journal import Outcome
from scheduler.engine.settings import Settings
from scheduler.model.formats import JSON
from scheduler.sdk import PODS, Claims, Decision, Eviction, Failure, Pod, Preemption

Get = Callable[[str], Awaitable[bytes]]
"""A function that sends a GET request for an API path."""

_ONLY_READS: Final = "a dry run changes nothing"


class _DryRunHandle(ProfileHandle):
    @property
    def is_dry_run(self) -> bool:
        return True

    def evict(self, preemptor: Pod, preemption: Preemption) -> Eviction:
        """Records the eviction in the journal at once, since the journal closes with the cycle."""
        engine, eviction = self._engine, Eviction(preemption)
        if not (engine.journal and engine.is_called_by_owner):
            eviction.error = "a dry run evicts no pod"
            return eviction
        self._admit(preemptor, eviction)
        if engine.guard.confirm(preemptor, eviction):
            engine.journal.evicted(preemptor, eviction)
        return eviction


class DryRun(Engine):
    """Answers what Berth would do with a pod.

    The task that enters `async with` becomes the owner. It should `put` the objects of `kinds`,
    call `settle`, and then call `attempt` as often as needed. `on_failure` and the hooks from
    Reserve on never run. Each attempt is undone, except for what plugins did, such as holding room.
    """

    _handle_class = _DryRunHandle

    def __init__(
        self,
        settings: Settings,
        registry: CollectorRegistry,
        clock: Clock,
        chance: random.Random,
        get: Get | None = None,
        extender_transport: ExtenderTransport | None = None,
    ) -> None:
        """Plugins can read the API server through `get`. Extenders only filter and score."""
        settings, writer = settings.without_verbs("bind", "preempt"), _ReadOnlyWriter(get)
        super().__init__(
            settings, writer, registry, clock, chance, extender_transport, is_dry_run=True
        )

    async def __aenter__(self) -> Self:
        self.become_owner()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.reconciler.stop()
        await self.close_plugins()

    async def settle(self, patience: float) -> Collection[str]:
        """Applies the events so far, and runs the `reconcile` hooks that are due.

        Returns the plugins whose hooks have not finished within `patience` seconds.
        """
        busy = await self.reconciler.finish_due(patience)
        await self.clock.pace(self.queue.catch_up())
        return busy

    async def attempt(
        self, pod: Pod, after: Sequence[Decision] = (), *, exhaustive: bool = False
    ) -> Outcome:
        """Runs a scheduling cycle, with plans and preemption, as if `after` had been committed.

        The pod must name a profile. A pod that is not in the queue is added for this cycle only.
        """
        self.require_owner("attempt")
        await self.clock.yield_if_due()
        self.inbox.drain()
        is_placed = pod.node_name or pod.finished or self.cache.pod(pod.uid)
        if is_placed or pod.scheduler_name not in self.profiles:
            raise ValueError(f"pod {pod} is not a pending pod of one of the profiles")
        if is_temporary := self.queue.get(pod.uid) is None:
            self.put(PODS, pod)
            self.inbox.drain()
        try:
            return await self._run_cycle(pod.uid, after, exhaustive)
        finally:
            if is_temporary:
                self.handlers.delete(PODS, pod)

    def recall_failures(self) -> None:
        """Calls `review_failure` for each queued pod whose condition says Unschedulable."""
        for pod in [entry.pod for entry in self.queue]:
            if (condition := pod.scheduled_condition) and condition.reason == "Unschedulable":
                for hook in self.profiles[pod.scheduler_name].review_failure:
                    hook.notify(pod, Failure(condition.message, {}))

    def guide(self, guide: Guide) -> None:
        """Passes every later decision to `guide`, which may choose another node for the pod."""
        for name, profile in self.profiles.items():
            decider = GuidedDecider(profile, self.queue.nominations, self.objects, self.chance)
            decider.guide, self.deciders[name] = guide, decider

    def assume(self, uid: str, node_name: str, claims: Claims, *, announce: bool = False) -> None:
        """Counts a queued pod on a node until it is bound or deleted. Reserve does not run.

        With `announce`, `on_change` hooks get an event that shows the pod on its node.
        """
        if entry := self.queue.get(uid):
            self.queue.take(entry).was_assumed = True
            self.queue.forget_taken()
            self.queue.nominations.set(entry.pod, "")
            self.holds.pod_assumed(placed := self.cache.assume(entry.pod, node_name, claims))
            if announce:
                self.handlers.observers.tell(PODS, entry.pod, placed)

    @contextmanager
    def supposing(self, placed: Sequence[Pod], absent: Sequence[str]) -> Iterator[None]:
        """Temporarily adds the `placed` pods to the cache, and removes the `absent` UIDs."""
        self.inbox.drain()
        cache = self.cache
        added = [self.objects.transform_pod(pod) for pod in placed if not cache.pod(pod.uid)]
        removed = [(pod, cache.assumed.get(pod.uid)) for pod in map(cache.pod, absent) if pod]
        for pod in added:
            cache.assume(pod, pod.node_name)
        for pod, _ in removed:
            cache.remove_pod(pod.uid)
        try:
            yield
        finally:
            for pod in added:
                cache.remove_pod(pod.uid)
            for pod, claims in removed:
                if claims is None:
                    cache.put_pod(pod)
                else:
                    cache.assume(pod, pod.node_name, claims)

    async def _run_cycle(self, uid: str, after: Sequence[Decision], exhaustive: bool) -> Outcome:
        entry, journal = self.queue.get(uid), self.journal
        assert entry is not None
        assert journal is not None
        try:
            for decision in after:
                journal.assume(decision.pod, decision)
            if not (gate := self.policy.gate(entry.pod)):
                await self.cycles.run(self.queue.take(entry), exhaustive=exhaustive)
                gate = self.policy.gate(entry.pod)  # a plan may have gated the pod meanwhile
        finally:
            outcome = journal.close()
        if gate and uid not in outcome.decisions:
            outcome.failures.setdefault(uid, gate)
        return outcome


class _ReadOnlyWriter:
    """Implements `Writer`. It passes plugins' reads on, and refuses their writes."""

    def __init__(self, get: Get | None) -> None:
        self._get = get

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        raise DryRunError(_ONLY_READS, HTTPStatus.FORBIDDEN)

    def report_failure(self, pod: Pod, report: FailureReport) -> None:
        """Failures go to the journal."""

    def report_wait(self, pod: Pod, node_name: str, on_permit: str = "") -> None:
        """No binding cycle runs, so no pod waits."""

    def record(self, event: Event) -> None:
        """Drops the Event."""

    async def request(
        self, method: str, path: str, body: object = None, *, content_type: str = JSON
    ) -> bytes:
        if method != "GET" or self._get is None:
            raise DryRunError(f"{method} {path}: {_ONLY_READS}", HTTPStatus.FORBIDDEN)
        return await self._get(path)
