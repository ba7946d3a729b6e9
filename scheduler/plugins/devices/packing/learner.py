"""Keeps the forecasts up to date with the census, at a bounded cost for each pod."""

from collections.abc import Mapping
from functools import cached_property
from typing import Final

from scheduler.plugins.devices.packing.census import Census
from scheduler.plugins.devices.packing.families import Families, Family
from scheduler.plugins.devices.packing.mix import Forecast, Mix
from scheduler.plugins.devices.packing.waste import Waste
from scheduler.sdk import Cycle, Handle

_MOST_PODS: Final = 1024
_MOST_SECONDS: Final = 60
"""After either, a changed census is read again."""


class Learner:
    """At first it learns for each pod, and then after twice as many pods each time."""

    def __init__(self, families: Families, handle: Handle) -> None:
        self._families, self._handle = families, handle
        self.census = Census(families.is_gpu)
        self.lessons = 0
        """How often the forecasts have been replaced."""
        self._forecasts: Mapping[Family, Forecast] = {}
        self._is_outdated = False
        self._interval, self._pods_to_go = 1, 0
        self._learnt_at = 0.0
        self._last: Cycle | None = None

    def forecast(self, family: Family) -> Forecast:
        return self._forecasts.get(family) or self._without_pods

    def supply_changed(self) -> None:
        """Forecasts leave out the pods that no node could take, and name the scarce nodes."""
        self._is_outdated = self.lessons > 0

    def catch_up(self, cycle: Cycle) -> None:
        """Learns anew if that is due. Only the first call in a cycle counts."""
        if cycle is self._last:
            return
        self._last, self._pods_to_go = cycle, self._pods_to_go - 1
        if not (self.census.has_changed or self._is_outdated):
            return
        if self._pods_to_go <= 0 or self._handle.now() >= self._learnt_at + _MOST_SECONDS:
            self._learn()

    def _learn(self) -> None:
        cluster = self._handle.cluster
        self._pods_to_go = self._interval
        self._interval = min(2 * self._interval, _MOST_PODS)
        self._learnt_at = self._handle.now()
        self.lessons += 1
        self.census.read(cluster)
        mix = Mix(self.census.wishes, self._families, cluster.nodes)
        self._forecasts, self._is_outdated = mix.forecasts(), mix.is_partial

    @cached_property
    def _without_pods(self) -> Forecast:
        return Forecast(Waste({}), {})
