"""Feeds the informers' events to a dry run of the engine, and runs the replay."""

import asyncio
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, Final

from prometheus_client import CollectorRegistry, Gauge

from scheduler.engine.clock import Clock
from scheduler.engine.dry_run import DryRun, Get
from scheduler.engine.ports import ExtenderTransport, ListObserver, Sink
from scheduler.engine.settings import Settings
from scheduler.kube.informer.listing import as_number
from scheduler.sdk import PODS, Kind, Object, Pod
from scheduler.shadow.replay import BACKLOG_TO_HURRY, Replay
from scheduler.shadow.report import Report

MAX_BACKLOG: Final = 2 * BACKLOG_TO_HURRY
"""With this many unplayed changes, the watches are paused."""
PERIOD: Final = 0.05


class Follower(Sink, ListObserver):
    def __init__(
        self,
        settings: Settings,
        scheduler_names: Sequence[str],
        namespaces: Collection[str],
        registry: CollectorRegistry,
        clock: Clock,
        get: Get | None = None,
        extenders: ExtenderTransport | None = None,
    ) -> None:
        """Each scheduler gets the profile of its name, or else a copy of the first."""
        named = {each.name: each for each in settings.profiles}
        chosen = {name: named.get(name, settings.profiles[0]) for name in scheduler_names}
        # The real node must be among those that are scored, even with a per-node plugin.
        profiles = tuple(
            replace(each, name=name, percentage_of_nodes_to_score=100)
            for name, each in chosen.items()
        )
        # The engine's metrics are not served, because they would look like a stuck scheduler's.
        self.engine = DryRun(
            replace(settings, profiles=profiles),
            CollectorRegistry(),
            clock,
            random.Random(),
            get,
            extenders,
        )
        self.report = Report([*chosen], registry)
        percentages = {name: each.percentage_of_nodes_to_score for name, each in chosen.items()}
        self.replay = Replay(self.engine, percentages, namespaces, self.report)
        lag = Gauge(
            "berth_shadow_lag_seconds",
            "The age of the oldest binding that is not yet compared. It is normally under 2 "
            "seconds. At 60 seconds, the shadow skips pods until it has caught up.",
            registry=registry,
        )
        lag.set_function(lambda: self.replay.lag)
        self.has_started = False
        self.misses_changes: Callable[[], bool] = lambda: False
        """Whether the watch of any kind is broken."""
        self._pending: dict[str, Pod] = {}
        """The pending pods of the first list, by UID."""
        self._is_listing_pods = False

    def put(self, kind: Kind[Any], obj: Object) -> None:
        if self.has_started:
            is_in_gap = kind is PODS and (self._is_listing_pods or self.misses_changes())
            self.replay.timeline.add(kind, obj, is_in_gap=is_in_gap)
        elif kind is PODS and isinstance(obj, Pod) and not obj.node_name:
            self._pending[obj.uid] = obj
        else:
            self._pending.pop(obj.uid, None)
            self.engine.put(kind, obj)

    def delete(self, kind: Kind[Any], obj: Object) -> None:
        if self.has_started:
            self.replay.timeline.add(kind, obj, is_deletion=True)
        else:
            self._pending.pop(obj.uid, None)
            self.engine.delete(kind, obj)

    async def wait_for_room(self) -> None:
        if not self.has_started:
            await self.engine.wait_for_room()
        while len(self.replay.timeline) >= MAX_BACKLOG:  # noqa: ASYNC110 (the replay polls as well)
            await asyncio.sleep(PERIOD)

    def list_began(self, kind: Kind[Any]) -> None:
        self._is_listing_pods |= kind is PODS

    def list_ended(self, kind: Kind[Any]) -> None:
        self._is_listing_pods &= kind is not PODS
        if kind.dispensable:
            self.engine.list_ended(kind)

    def list_forbidden(self, kind: Kind[Any]) -> None:
        self.engine.list_forbidden(kind)

    def start(self) -> None:
        """Starts comparing, also the pods that are already pending. Call after the first lists."""
        self.has_started = True
        for pod in sorted(self._pending.values(), key=lambda pod: as_number(pod.resource_version)):
            self.engine.put(PODS, pod)
            self.replay.timeline.add(PODS, pod)
        self._pending.clear()

    async def run(self) -> None:
        """Runs the replay. After `Replay.stop`, it compares the remaining pods and returns."""
        with self.report.errors.collecting():
            async with self.engine:
                while not self.replay.is_stopping:
                    await self.replay.catch_up()
                    await self.engine.inbox.wait(PERIOD)
                await self.replay.catch_up()
