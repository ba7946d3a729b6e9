"""Metrics on how long each plugin's hooks take, and how often they fail."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Final

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from scheduler.engine.metrics.histogram import LoopHistogram, Series
from scheduler.engine.metrics.timing import status_name
from scheduler.sdk import Code

IS_TRIAL: Final = ContextVar("whether the task only tries decisions out", default=False)
"""While this is set, the task's calls to plugins are not counted in any metric."""
_AS_UPSTREAM: Final = {"NormalizeScore": "ScoreExtensionNormalize"}


class PluginMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.durations = LoopHistogram(
            "scheduler_plugin_execution_duration_seconds",
            "The time that a plugin takes at an extension point, in a sample of the calls.",
            ["extension_point", "plugin", "status"],
            buckets=[0.00001 * 1.5**step for step in range(20)],
            registry=registry,
        )
        self.errors = _Errors()
        registry.register(self.errors)

    def meters(self, profile: str) -> "Meters":
        """Returns a profile's meters. Pass "" for hooks that run outside attempts."""
        return lambda plugin, point: Meter(self, profile, plugin, point)


class Meter:
    """The series of one hook. The error counter starts at zero, so `rate` sees the first error."""

    def __init__(self, metrics: PluginMetrics, profile: str, plugin: str, point: str) -> None:
        self._metrics = metrics
        self._labels = _AS_UPSTREAM.get(point, point), plugin
        self._error_labels = *self._labels, profile
        self._durations: dict[Code, Series] = {}
        metrics.errors.counts.setdefault(self._error_labels, 0)

    def count_error(self) -> None:
        self._metrics.errors.counts[self._error_labels] += 1

    def observe(self, status: Code, seconds: float) -> None:
        if (series := self._durations.get(status)) is None:
            series = self._metrics.durations.labels(*self._labels, status_name(status))
            self._durations[status] = series
        series.observe(seconds)


class _Errors(Collector):
    """Plain numbers, since a `Counter` for each hook is a fifth of the cost of a new engine."""

    def __init__(self) -> None:
        self.counts: dict[tuple[str, str, str], int] = {}

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily(
            "berth_plugin_errors_total",
            "Calls in which a plugin raised an error, timed out or returned an invalid "
            "result. The profile is empty for hooks that run outside a scheduling attempt.",
            labels=["extension_point", "plugin", "profile"],
        )
        for labels, count in list(self.counts.items()):
            family.add_metric(labels, count)
        yield family

    describe = collect  # the registry then refuses another metric with this name


Meters = Callable[[str, str], Meter]
"""Returns the series for a plugin's name and an extension point."""
