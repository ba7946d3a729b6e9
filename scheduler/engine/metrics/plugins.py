"""Metrics on how long each plugin's hooks take, and how often they fail."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Final

from prometheus_client import CollectorRegistry, Counter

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
        self.errors = Counter(
            "berth_plugin_errors_total",
            "Calls in which a plugin raised an error, timed out or returned an invalid "
            "result. The profile is empty for hooks that run outside a scheduling attempt.",
            ["extension_point", "plugin", "profile"],
            registry=registry,
        )

    def meters(self, profile: str) -> "Meters":
        """Returns a profile's meters. Pass "" for hooks that run outside attempts."""
        return lambda plugin, point: Meter(self, profile, plugin, point)


class Meter:
    """The series of one hook. The error counter starts at zero, so `rate` sees the first error."""

    def __init__(self, metrics: PluginMetrics, profile: str, plugin: str, point: str) -> None:
        labels = _AS_UPSTREAM.get(point, point), plugin
        self.errors = metrics.errors.labels(*labels, profile)
        self.durations: Callable[[Code], Series] = cache(
            lambda status: metrics.durations.labels(*labels, status_name(status))
        )


Meters = Callable[[str, str], Meter]
"""Returns the series for a plugin's name and an extension point."""
