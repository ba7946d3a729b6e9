"""Builds the profiles and their plugins on top of the shared parts."""

import asyncio
import logging
import random

from prometheus_client import CollectorRegistry

from scheduler.cache.view import CacheView
from scheduler.engine.clock import Clock
from scheduler.engine.components import Components
from scheduler.engine.framework.extenders.extender import Extender
from scheduler.engine.framework.hooks import Hook, HookError, hooks_of
from scheduler.engine.framework.profile import Profile, Shared, build_plugin
from scheduler.engine.framework.queue_grouping import grouping_of
from scheduler.engine.handle import ProfileHandle
from scheduler.engine.ports import ExtenderTransport, Writer
from scheduler.engine.scheduling.decide import Decider
from scheduler.engine.settings import Settings
from scheduler.sdk import Decision, Plugin, Pod

log = logging.getLogger(__name__)


class Engine(Components):
    """The base of `Scheduler` and `DryRun`, which add the logic that starts cycles."""

    _handle_class = ProfileHandle

    def __init__(
        self,
        settings: Settings,
        writer: Writer,
        registry: CollectorRegistry,
        clock: Clock,
        chance: random.Random,
        extender_transport: ExtenderTransport | None,
        *,
        is_dry_run: bool = False,
    ) -> None:
        super().__init__(settings, writer, registry, clock, chance, is_dry_run=is_dry_run)
        # Plugins are built last, because a plugin may use its handle in `__init__`.
        self._build_plugins(settings, extender_transport)

    def _build_plugins(self, settings: Settings, transport: ExtenderTransport | None) -> None:
        first = self._handle_class(settings.profiles[0].name, self)
        for transformer in settings.transformers:
            self.transformers[transformer.type.name] = build_plugin(transformer, first)
        extenders = [Extender(each, transport) for each in settings.extenders] if transport else []
        shared = Shared(self.transformers, extenders, self.recorder, self.prefetcher, self.clock)
        meters = self.metrics.meters(first.profile_name)
        self.objects.pod_hooks = hooks_of(self.transformers.values(), "transform_pod", meters)
        self.objects.node_hooks = hooks_of(self.transformers.values(), "transform_node", meters)
        for each in settings.profiles:
            handle = self._handle_class(each.name, self)
            timers, meters = self.metrics.timers(each.name), self.metrics.meters(each.name)
            limits = self.eviction_limits[each.name]
            profile = Profile(each, handle, shared, timers, meters, limits)
            self.profiles[each.name] = profile
            if profile.prefetches:
                self.prefetcher.fetchers[each.name] = profile.prefetches
            self.deciders[each.name] = Decider(
                profile, self.queue.nominations, self.objects, self.chance
            )
        self.handlers.observers.add(self.plugins, self.metrics.meters(""))
        if grouping := grouping_of(self.plugins, self.metrics.meters("")):
            self.queue.serve_by_group(grouping)

    @property
    def plugins(self) -> list[Plugin]:
        """All plugin instances: the global transformers, then each profile's own."""
        instances = (p for profile in self.profiles.values() for p in profile.plugins.values())
        return list({id(each): each for each in instances}.values())

    async def close_plugins(self) -> None:
        """Runs the `close` hooks concurrently, and logs their failures."""

        async def close(hook: Hook) -> None:
            try:
                await hook.awaited()
            except HookError as error:
                log.error("%s", error)

        await asyncio.gather(*map(close, hooks_of(self.plugins, "close")))

    def check_rules(self) -> None:
        """For tests: raises AssertionError if a rule has read more than its `@depends_on` names."""
        for profile in self.profiles.values():
            for rule in (*profile.filter_rules, *profile.score_rules):
                for fault in rule.faults(self.cache):
                    raise AssertionError(fault)

    async def decide(
        self, pod: Pod, view: CacheView | None = None, *, exhaustive: bool = False
    ) -> Decision:
        """Filters and scores a pod, by default on the cache. Must not run during a cycle."""
        try:
            pod, decider = self.objects.transform_pod(pod), self.deciders[pod.scheduler_name]
            return await decider.decide(pod, view or self.cache, exhaustive=exhaustive)
        finally:
            if not (self.queue.get(pod.uid) or self.cache.pod(pod.uid)):
                self.objects.forget_pod(pod.uid)
