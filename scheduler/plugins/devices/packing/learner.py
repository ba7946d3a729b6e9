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
"""A changed census is read again after this many pods or seconds, whichever comes first."""


class Learner:
    """Rebuilds the forecasts for every pod at first, and then at doubling intervals."""

    def __init__(self, families: Families, handle: Handle) -> None:
        self._families, self._handle = families, handle
        self.census = Census(families.is_gpu)
        self.generation = 0
        """How often the forecasts have been replaced."""
        self._forecasts: Mapping[Family, Forecast] = {}
        self._is_outdated = False
        self._interval, self._pods_to_go = 1, 0
        self._learnt_at = 0.0
        self._last: Cycle | None = None

    def forecast(self, family: Family) -> Forecast:
        return self._forecasts.get(family) or self._without_pods

    def supply_changed(self) -> None:
        """Marks the forecasts as outdated, since they depend on which nodes have which GPUs."""
        self._is_outdated = self.generation > 0

    def catch_up(self, cycle: Cycle) -> None:
        """Rebuilds the forecasts if that is due. Only the first call in a cycle counts."""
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
        self.generation += 1
        self.census.read(cluster)
        mix = Mix(self.census.footprints, self._families, cluster.nodes)
        self._forecasts, self._is_outdated = mix.forecasts(), mix.is_partial

    @cached_property
    def _without_pods(self) -> Forecast:
        return Forecast(Waste({}), {})
