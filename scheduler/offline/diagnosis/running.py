"""Explains a pod from inside a running scheduler, with its real holds, waits and plugins."""

import asyncio
import random
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, Final

import msgspec

from scheduler.cache.view import CacheView
from scheduler.engine.framework.object_transformers import ObjectTransformers
from scheduler.engine.framework.prefetch.prefetcher import Prefetcher
from scheduler.engine.scheduler import Scheduler
from scheduler.engine.scheduling.decide import Decider
from scheduler.offline.diagnosis import holds, verdict
from scheduler.offline.diagnosis.answer import Answer
from scheduler.offline.diagnosis.examination import Examination, describe_fit, examine_bound
from scheduler.offline.diagnosis.remedies import without_gates
from scheduler.offline.diagnosis.trials import Trials
from scheduler.offline.diagnosis.verdict import Evidence
from scheduler.queue.entry import Entry, State
from scheduler.sdk import PODS, Decision, Pod

PATIENCE: Final = 20
"""Seconds that one request may take, including its wait for earlier requests."""
MOST_MEMBERS: Final = 128
"""How many of a gang's members are placed in one turn."""
_REST_FACTOR: Final = 4
"""After each pause for a trial, the scheduler runs undisturbed for this many times as long."""


class Explainer:
    """Takes one request at a time, and at most a fifth of the scheduler's time."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._lock = asyncio.Lock()
        self._rest_until = 0.0

    async def explain(self, uid: str) -> dict[str, Any] | None:
        """Returns the JSON of `berth explain`, or None if no profile serves a pod with this UID.

        Raises `TimeoutError` after `PATIENCE` seconds.
        """
        async with asyncio.timeout(PATIENCE), self._lock:
            answer = await self._answer(uid)
        found: dict[str, Any] | None = msgspec.to_builtins(answer)
        return found

    async def _answer(self, uid: str) -> Answer | None:
        scheduler, entry = self._scheduler, self._scheduler.queue.get(uid)
        pod = entry.pod if entry else scheduler.cache.pod(uid)
        if not pod or pod.stand_in_of or pod.scheduler_name not in scheduler.profiles:
            return None
        trials = _LiveTrials(self, scheduler, pod.scheduler_name)
        answer = await (_about_pending(trials, entry) if entry else _about_bound(trials, pod))
        if scheduler.queue.get(uid) is not entry:  # the pod was bound or deleted between two turns
            return await self._answer(uid)
        answer.configuration = f"profile {pod.scheduler_name} of the running scheduler"
        return answer

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        now = self._scheduler.clock.monotonic
        await asyncio.sleep(self._rest_until - now())
        async with self._scheduler.paused():
            began = now()
            try:
                yield
            finally:
                self._rest_until = now() + _REST_FACTOR * (now() - began)


class _LiveTrials(Trials):
    """Has its own decider, so the scheduler's batch, sampling and random state stay the same."""

    engine: Scheduler
    most_decisions = 500
    most_nodes = 100

    def __init__(self, explainer: Explainer, scheduler: Scheduler, profile_name: str) -> None:
        super().__init__(scheduler)
        self._explainer = explainer
        self._objects = ObjectTransformers()
        self._objects.pod_hooks = scheduler.objects.pod_hooks
        profile, nominations = scheduler.profiles[profile_name], scheduler.queue.nominations
        self._profile = profile.for_trials()
        # A new prefetcher has no answer that could expire in the middle of a turn.
        self._profile.prefetcher = Prefetcher(scheduler.queue, scheduler.inbox, scheduler.clock)
        self._profile.prefetcher.fetchers[profile_name] = profile.prefetches
        self._decider = Decider(self._profile, nominations, self._objects, random.Random(0))
        self.remarks.missing += [
            f"The extender at {e.name} was not asked." for e in profile.extenders
        ]

    @asynccontextmanager
    async def turn(self, pods: Sequence[Pod]) -> AsyncIterator[None]:
        """Makes the pods' `prefetch` calls first, so that the scheduler does not wait for them."""
        if self._profile.prefetches:
            await self._profile.prefetcher.fetch_ahead(map(self._transformed, pods))
        async with self._explainer.turn():
            yield

    async def _decide(self, pod: Pod, view: CacheView, *, exhaustive: bool) -> Decision:
        await self.engine.clock.yield_if_due()
        return await self._decider.decide(self._transformed(pod), view, exhaustive=exhaustive)

    def _transformed(self, pod: Pod) -> Pod:
        """Applies the transformers, except to a bound pod, which is transformed already."""
        return self._objects.transform_pod(pod) if pod.json else pod

    async def place_again(self, bound: Pod) -> Decision:
        view = self.engine.cache.overlay()
        view.remove_pod(bound)
        return await self._decide(_unbound(bound), view, exhaustive=True)


def _unbound(pod: Pod) -> Pod:
    return pod.replace(node_name="", json=b"")


async def _about_bound(trials: _LiveTrials, pod: Pod) -> Answer:
    answer = Answer(namespace=pod.namespace, name=pod.name, state="bound", node=pod.node_name)
    async with trials.turn([_unbound(pod)]):
        answer.reservation = await trials.questions.about_pod(pod)
        await examine_bound(answer, trials, await trials.place_again(pod))
    trials.remarks.add_to(answer)
    return verdict.of_bound(answer)


async def _about_pending(trials: _LiveTrials, entry: Entry) -> Answer:
    """Starts from the pod's manifest, since the queue's copy has been transformed already."""
    pod = PODS.decode(entry.pod.json)
    answer = Answer(namespace=pod.namespace, name=pod.name, state="pending")
    if not _evidence(trials.engine, entry).is_waiting:
        answer = await _examined(trials, pod)
    if entry.state is State.GATED and answer.state == "fits":
        answer.state, answer.node = "pending", None
        answer.causes.append(f"It is held back by {', '.join(sorted(entry.listens_to))}.")
        answer.suggestions = await without_gates(trials, pod) if pod.scheduling_gates else []
    return verdict.of_pending(answer, _evidence(trials.engine, entry))


async def _examined(trials: _LiveTrials, pod: Pod) -> Answer:
    if not trials.engine.races.is_scheduling:
        trials.remarks.missing.append(
            "This replica is a standby, so it does not know what the leader holds for gangs."
        )
    gang = await trials.questions.gang_of(pod)
    others = await _other_members(trials, pod, gang) if gang else []
    if is_cut := len(others) >= MOST_MEMBERS:
        trials.remarks.missing.append(
            f"Only {MOST_MEMBERS} of the gang's {len(others) + 1:,} pending members were tried. "
            "`berth explain` tries them all."
        )
    pods = [pod, *(PODS.decode(each.json) for each in others[: MOST_MEMBERS - 1])]
    examination = Examination(trials, pods, gang)
    await examination.run()
    answer, fits = examination.answer, not examination.decisions[-1].failure
    async with trials.turn(pods[:1]):
        (decision,) = await trials.place(pods[:1], exhaustive=True) if fits else (None,)
        if decision and decision.node_name:
            await describe_fit(answer, trials, decision)
        answer.reservation = await trials.questions.about_pod(pod, decision)
    if not (fits or is_cut):
        await examination.advise()
    if gang and answer.suggestions:
        trials.remarks.missing.append(
            "The changes were checked against the filters, and not against the gang's own rules."
        )
    trials.remarks.add_to(answer)
    return answer


def _evidence(scheduler: Scheduler, entry: Entry) -> Evidence:
    pod = entry.pod
    if placed := scheduler.cache.pod(pod.uid):
        waiting = scheduler.bindings.waiting_pod(pod.uid)
        plugins = ", ".join(sorted(waiting.waiting_for)) if waiting else ""
        step = f"it waits on Permit for {plugins}" if plugins else "it is in PreBind or Bind"
        return Evidence(step, nominated=placed.node_name, is_waiting=True, served=True)
    evidence = Evidence.in_status(PODS.decode(pod.json))
    if scheduler.races.is_scheduling:  # a standby replica knows only the pod's status
        evidence.served, evidence.is_waiting = True, False
    return evidence


async def _other_members(trials: _LiveTrials, pod: Pod, gang: str) -> list[Pod]:
    scheduler = trials.engine
    queued = [each.pod for each in scheduler.queue if each.pod.uid not in scheduler.cache.assumed]
    members = (await holds.pending_gangs(trials, queued)).get((pod.scheduler_name, gang), ())
    return [each for each in members if each.uid != pod.uid and each.json and not each.terminating]
