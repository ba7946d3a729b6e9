"""Builds the engine, and runs its owner: the one task that changes the cache and the queue."""

import asyncio
import random
from typing import Any

from prometheus_client import CollectorRegistry

from scheduler.cache.cache import Cache
from scheduler.engine.background import run_in_background
from scheduler.engine.binding import BindingCycles
from scheduler.engine.clock import Clock
from scheduler.engine.commit import Committer
from scheduler.engine.decide import Decider
from scheduler.engine.extenders.extender import Extender
from scheduler.engine.handle import ProfileHandle
from scheduler.engine.hooks import hooks_of
from scheduler.engine.inbox import Inbox
from scheduler.engine.intake import Intake
from scheduler.engine.journal import Journal
from scheduler.engine.metrics import Metrics
from scheduler.engine.objects import ObjectTransformers
from scheduler.engine.outcomes import Outcomes
from scheduler.engine.ports import ExtenderTransport, Sink, Writer
from scheduler.engine.preemption.evictor import Evictor
from scheduler.engine.preemption.guard import Guard
from scheduler.engine.preemption.limits import Limits
from scheduler.engine.profile import Profile, Shared, build_plugin
from scheduler.engine.queue_policy import PluginPolicy
from scheduler.engine.races import Races
from scheduler.engine.reconciler import Reconciler
from scheduler.engine.room import RealRoom
from scheduler.engine.scheduling import SchedulingCycles
from scheduler.engine.settings import Settings
from scheduler.engine.uncounted import TallyLog
from scheduler.queue.nominations import Nominations
from scheduler.queue.queue import Queue
from scheduler.sdk import NODES, PODS, Decision, Kind, Object, Plugin, PluginError, Pod


class Scheduler(Sink):
    """Feed it objects of its `kinds`, `run` it, and `open` it once it has seen them all."""

    def __init__(
        self,
        settings: Settings,
        writer: Writer,
        registry: CollectorRegistry,
        clock: Clock,
        chance: random.Random,
        extender_transport: ExtenderTransport | None = None,
    ) -> None:
        """Without a transport, extenders are left out."""
        self.kinds = settings.kinds
        self.writer = writer
        self.clock = clock
        self.chance = chance
        self.inbox = Inbox()
        self.cache = Cache(
            [tally for each in settings.plugins for tally in each.type.tallies],
            [kind for kind in self.kinds if kind not in (NODES, PODS)],
        )
        self.profiles: dict[str, Profile] = {}
        self.deciders: dict[str, Decider] = {}

        # The outcomes need the queue, which needs the policy: hence the late lookup.
        policy = PluginPolicy(self.profiles, lambda *args: self._outcomes.report(*args))
        nominations = Nominations(self.cache.nominated.update)
        self.queue = Queue(
            policy, nominations, clock.monotonic, settings.initial_backoff, settings.max_backoff
        )
        names = [each.name for each in settings.profiles]
        self.metrics = Metrics(registry, names, self.queue, self.inbox)
        self.journal = Journal(settings.annotations, writer, clock)
        self.reconciler = Reconciler(self.inbox, clock)
        self._outcomes: Outcomes = Outcomes(self.queue, writer, self.metrics, clock)
        self.bindings = BindingCycles(self.cache, self.queue, self.inbox, writer, self._outcomes)
        self.evictor = Evictor(self.queue, self.bindings, self.inbox, writer, clock)
        self.guard = Guard(self.cache, self.queue, self.bindings, self.inbox)
        self.eviction_limits = {name: Limits() for name in names}
        self.objects = ObjectTransformers()
        room = RealRoom(self.cache, self.objects)
        committer = Committer(self.cache, room, self.queue, self.bindings, self._outcomes)
        self.cycles = SchedulingCycles(
            self.cache,
            self.queue,
            self.profiles,
            self.deciders,
            committer,
            self._outcomes,
            self.guard,
            clock,
        )
        self._races = Races(self.cache, room, self.bindings, self.profiles, self.metrics)
        self._intake = Intake(
            self.cache,
            self.queue,
            self.bindings,
            self.profiles,
            self.objects,
            self._races,
            self.metrics.timers(""),
            TallyLog(self.cache, settings.plugins),
        )
        self._owner: asyncio.Task[Any] | None = None
        self._is_open = False
        self._grace: float | None = None
        """Set once it is to stop."""
        self.transformers: dict[str, Plugin] = {}
        # Last, since a plugin may use its handle at once.
        self._build_plugins(settings, extender_transport)

    def _build_plugins(self, settings: Settings, transport: ExtenderTransport | None) -> None:
        first = ProfileHandle(settings.profiles[0].name, self)
        for transformer in settings.transformers:
            self.transformers[transformer.type.name] = build_plugin(transformer, first)
        extenders = [Extender(each, transport) for each in settings.extenders] if transport else []
        shared = Shared(self.transformers, extenders, self.journal)
        self.objects.pod_hooks = hooks_of(self.transformers.values(), "transform_pod")
        self.objects.node_hooks = hooks_of(self.transformers.values(), "transform_node")
        for each in settings.profiles:
            handle = ProfileHandle(each.name, self)
            timers = self.metrics.timers(each.name)
            limits = self.eviction_limits[each.name]
            profile = self.profiles[each.name] = Profile(each, handle, shared, timers, limits)
            self.deciders[each.name] = Decider(
                profile, self.queue.nominations, self.cache.nominated, self.objects, self.chance
            )
        self._intake.observers.add(self.plugins)

    @property
    def plugins(self) -> list[Plugin]:
        """Every instance: the global transformers, then each profile's own."""
        instances = (p for profile in self.profiles.values() for p in profile.plugins.values())
        return list({id(each): each for each in instances}.values())

    # From any task

    def put(self, kind: Kind[Any], obj: Object) -> None:
        self.inbox.post(self._intake.put, kind, obj)

    def delete(self, kind: Kind[Any], obj: Object) -> None:
        self.inbox.post(self._intake.delete, kind, obj)

    def list_began(self, kind: Kind[Any]) -> None:
        self.inbox.post(self._intake.list_began, kind)

    def list_ended(self, kind: Kind[Any]) -> None:
        self.inbox.post(self._intake.list_ended, kind)

    async def wait_for_room(self) -> None:
        await self.inbox.wait_for_room()

    def open(self) -> None:
        """Scheduling and reconciling start when all that was put so far has been taken in."""
        self.inbox.post(self._open)

    async def run_background(self) -> None:
        """Runs the plugins' `background` hooks, which a standby does too."""
        await run_in_background(hooks_of(self.plugins, "background"), self.clock)

    def stop(self, grace: float) -> None:
        """`run` returns after this cycle, and after up to `grace` seconds for binds to finish."""
        self._outcomes.is_stopping = True
        self.inbox.post(self._stop, grace)

    async def decide(self, pod: Pod) -> Decision:
        """What a cycle would make of a pod that is not queued, while the owner rests."""
        try:
            pod = self.objects.transform_pod(pod)
            return await self.deciders[pod.scheduler_name].decide(pod, self.cache)
        finally:
            if not (self.queue.get(pod.uid) or self.cache.pod(pod.uid)):
                self.objects.forget_pod(pod.uid)

    @property
    def is_called_by_owner(self) -> bool:
        try:
            return asyncio.current_task() is self._owner
        except RuntimeError:  # no event loop runs in this thread
            return False

    def require_owner(self, call: str) -> None:
        if not self.is_called_by_owner:
            raise PluginError(f"`{call}` works only in a hook of the scheduling cycle")

    # The owner

    def become_owner(self) -> None:
        """Also for a task that never calls `run`, and drains the inbox and runs cycles itself."""
        self._owner = asyncio.current_task()

    async def run(self) -> None:
        self.become_owner()
        try:
            self.inbox.drain()
            while self._grace is None:
                await self._step()
                self.inbox.drain()
        finally:
            grace = self._grace or 0
            parts = self.bindings.stop(grace), self.evictor.stop(grace), self.reconciler.stop()
            await asyncio.gather(*parts)
            self.inbox.drain()
            await self.journal.stop(min(grace, 1))

    def _open(self) -> None:
        self._is_open = self._races.is_scheduling = True

    def _stop(self, grace: float) -> None:
        self._grace = grace

    async def _step(self) -> None:
        if not self._is_open:
            await self.inbox.wait(None)
            return
        self.reconciler.start_due()
        if self.bindings.is_saturated:
            await self._rest(self.reconciler.next_deadline())
        elif entry := self.queue.pop():
            await self.cycles.run(entry)
            await self.clock.breathe()
        else:
            await self._rest(self.queue.next_deadline(), self.reconciler.next_deadline())

    async def _rest(self, *deadlines: float | None) -> None:
        deadline = min((each for each in deadlines if each is not None), default=None)
        # A timer may ring a little early, and is not worth spinning for.
        seconds = None if deadline is None else max(deadline - self.clock.monotonic(), 0.001)
        await self.inbox.wait(seconds)
