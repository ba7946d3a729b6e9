"""The parts of the engine that all profiles share, and how they are wired together."""

import asyncio
import random
from collections.abc import Callable
from typing import Any

from prometheus_client import CollectorRegistry

from scheduler.cache.cache import Cache
from scheduler.engine.attempts.outcomes import Outcomes
from scheduler.engine.binding.cycle import BindingCycles
from scheduler.engine.clock import Clock
from scheduler.engine.event_handlers.handlers import EventHandlers
from scheduler.engine.event_handlers.races import Races
from scheduler.engine.framework.eviction_limits import Limits
from scheduler.engine.framework.kubelet_fit import KubeletFit
from scheduler.engine.framework.object_transformers import ObjectTransformers
from scheduler.engine.framework.prefetch.prefetcher import Prefetcher
from scheduler.engine.framework.profile import Profile
from scheduler.engine.framework.queue_policy import PluginPolicy
from scheduler.engine.framework.reconciler import Reconciler
from scheduler.engine.framework.uncounted import TallyLog
from scheduler.engine.holds import HoldKeeper
from scheduler.engine.inbox import Inbox
from scheduler.engine.metrics.collectors import Metrics
from scheduler.engine.ports import Sink, Writer
from scheduler.engine.preemption.evictor import Evictor
from scheduler.engine.preemption.guard import Guard
from scheduler.engine.preemption.history import History
from scheduler.engine.recorder import Recorder
from scheduler.engine.scheduling.commit import Committer
from scheduler.engine.scheduling.cycle import SchedulingCycles
from scheduler.engine.scheduling.decide import Decider
from scheduler.engine.scheduling.journal import Journal
from scheduler.engine.settings import Settings
from scheduler.model.shared_kind import parts_of
from scheduler.queue.nominations import Nominations
from scheduler.queue.queue import Queue
from scheduler.sdk import NODES, PODS, Claims, Failure, Hold, Kind, Object, Plugin, PluginError, Pod
from scheduler.sdk.handle import Ts


class Components(Sink):
    """The shared parts, which a profile's handle can reach. `Engine` adds the plugins."""

    def __init__(
        self,
        settings: Settings,
        writer: Writer,
        registry: CollectorRegistry,
        clock: Clock,
        chance: random.Random,
        *,
        is_dry_run: bool,
    ) -> None:
        self.kinds = settings.kinds
        self.writer = writer
        self.clock = clock
        self.chance = chance
        self.inbox = Inbox()
        self.cache = Cache(
            [tally for each in settings.plugins for tally in each.type.tallies],
            [part for kind in self.kinds if kind not in (NODES, PODS) for part in parts_of(kind)],
        )
        self.profiles: dict[str, Profile] = {}
        self.deciders: dict[str, Decider] = {}

        self.policy = PluginPolicy(self.profiles, self._report_gate_error)
        nominations = Nominations(self.cache.holds.nominate)
        self.queue = Queue(
            self.policy,
            nominations,
            clock.monotonic,
            settings.initial_backoff,
            settings.max_backoff,
        )
        names = [each.name for each in settings.profiles]
        self.metrics = Metrics(registry, names, self.queue, self.inbox)
        self.prefetcher = Prefetcher(self.queue, self.inbox, clock)
        self.metrics.pending.labels("prefetch").set_function(lambda: self.prefetcher.pods_aside)
        self.recorder = Recorder(settings.annotations, writer, clock)
        self.reconciler = Reconciler(self.inbox, clock)
        self.outcomes: Outcomes = Outcomes(
            self.queue, self.cache.holds, writer, self.metrics, clock
        )
        self.holds = HoldKeeper(self.cache, self.queue, self.inbox, clock, names, self._delete_now)
        self.bindings = BindingCycles(
            self.cache, self.queue, self.holds, self.inbox, writer, self.outcomes
        )
        self.metrics.pending.labels("permit").set_function(self.bindings.count_waiting)
        self.evictor = Evictor(
            self.queue, self.cache.leaving, self.bindings, self.inbox, writer, clock
        )
        self.history = History(self.cache, self.queue, clock, self.profiles)
        self.guard = Guard(self.cache, self.queue, self.history, self.inbox, clock)
        self.eviction_limits = {name: Limits() for name in names}
        self.objects = ObjectTransformers()
        fit = KubeletFit(self.cache, self.objects)
        committer = Committer(self.cache, fit, self.queue, self.holds, self.bindings, self.outcomes)
        self.journal = Journal(self.cache, self.queue, self.history) if is_dry_run else None
        """In a dry run, the journal replaces the committer, the outcomes and the evictor."""
        self.cycles = SchedulingCycles(
            self.cache,
            self.queue,
            self.profiles,
            self.deciders,
            self.journal or committer,
            self.journal or self.outcomes,
            self.guard,
            clock,
        )
        self.races = Races(self.cache, fit, self.bindings, self.profiles, self.metrics)
        self.handlers = EventHandlers(
            self.inbox,
            self.cache,
            self.queue,
            self.holds,
            self.history,
            self.bindings,
            self.prefetcher,
            self.profiles,
            self.objects,
            self.races,
            self.metrics.timers(""),
            TallyLog(self.cache, settings.plugins),
        )
        self._owner: asyncio.Task[Any] | None = None
        self.transformers: dict[str, Plugin] = {}
        self.shared: dict[object, Any] = {}
        """The instances of `Handle.shared`, by class."""

    def put(self, kind: Kind[Any], obj: Object) -> None:
        self.inbox.post(self.handlers.put, kind, obj)

    def delete(self, kind: Kind[Any], obj: Object) -> None:
        self.inbox.post(self.handlers.delete, kind, obj)

    def place_stand_in(self, stand_in: Pod, claims: Claims | None, hold: Hold) -> None:
        """Adds a stand-in and its hold. Only the owner may call this, between cycles."""
        self.holds.add(stand_in, claims, hold)
        self.handlers.put(PODS, stand_in)

    def _report_gate_error(self, profile: Profile, pod: Pod, failure: Failure) -> None:
        if self.journal is None:
            self.outcomes.report(profile, pod, failure)

    def _delete_now(self, stand_in: Pod) -> None:
        self.handlers.delete(PODS, stand_in)

    def list_began(self, kind: Kind[Any]) -> None:
        self.inbox.post(self.handlers.list_began, kind)

    def list_ended(self, kind: Kind[Any]) -> None:
        self.inbox.post(self.handlers.list_ended, kind)

    def list_forbidden(self, kind: Kind[Any]) -> None:
        self.inbox.post(self.handlers.list_forbidden, kind)

    async def wait_for_room(self) -> None:
        await self.inbox.wait_for_room()

    def become_owner(self) -> None:
        """Makes the current task the owner: the one task that may change the cache and queue."""
        self._owner = asyncio.current_task()
        self.holds.start()

    @property
    def is_called_by_owner(self) -> bool:
        try:
            return asyncio.current_task() is self._owner
        except RuntimeError:  # no event loop runs in this thread
            return False

    def by_owner(self, action: Callable[[*Ts], object], *args: *Ts) -> None:
        """Calls `action` now if the caller is the owner, and otherwise between cycles."""
        if self.is_called_by_owner:
            action(*args)
        else:
            self.inbox.post(action, *args)

    def require_owner(self, call: str) -> None:
        if not self.is_called_by_owner:
            raise PluginError(f"`{call}` works only in a hook of the scheduling cycle")
