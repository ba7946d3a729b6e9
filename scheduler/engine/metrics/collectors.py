"""The engine's metrics, under kube-scheduler's names, labels and buckets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from functools import cache, partial
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from scheduler.engine.metrics.histogram import LoopHistogram, Series
from scheduler.engine.metrics.plugins import PluginMetrics
from scheduler.engine.metrics.timing import Timers, status_name
from scheduler.queue.entry import State
from scheduler.queue.queue import Queue
from scheduler.sdk import Code, PluginError
from scheduler.sdk.handle import M


def _doubling(start: float, count: int) -> list[float]:
    return [start * 2**step for step in range(count)]


class Metrics:
    def __init__(
        self, registry: CollectorRegistry, profiles: Iterable[str], queue: Queue, inbox: Sized
    ) -> None:
        self._registry = registry
        self._of_plugins: dict[str, object] = {}
        attempts = Counter(
            "scheduler_schedule_attempts_total",
            "Attempts to schedule a pod, by result: scheduled, unschedulable or error.",
            ["profile", "result"],
            registry=registry,
        )
        durations = LoopHistogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "The duration of a scheduling attempt, including the binding.",
            ["profile", "result"],
            buckets=_doubling(0.001, 15),
            registry=registry,
        )
        self._by_result = {
            (profile, result): (attempts.labels(profile, result), durations.labels(profile, result))
            for profile in profiles
            for result in ("scheduled", "unschedulable", "error")
        }
        self._attempts_per_pod = LoopHistogram(
            "scheduler_pod_scheduling_attempts",
            "The number of attempts that each bound pod needed.",
            buckets=_doubling(1, 5),
            registry=registry,
        ).labels()
        waits = LoopHistogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "The time from a pod's first entry into the active queue until it is bound.",
            ["attempts"],
            buckets=_doubling(0.01, 20),
            registry=registry,
        )
        self._waits = cache(lambda attempts: waits.labels(str(attempts)))
        self.preemption_attempts = Counter(
            "scheduler_preemption_attempts_total",
            "Searches for pods to preempt.",
            registry=registry,
        )
        self.preemption_victims = Histogram(
            "scheduler_preemption_victims",
            "The number of pods that each preemption evicts.",
            buckets=_doubling(1, 7),
            registry=registry,
        )
        self.pending = pending = Gauge(
            "scheduler_pending_pods",
            "Pending pods by queue: active, backoff, unschedulable, gated, permit (waiting "
            "for a Permit plugin) or prefetch (waiting for a plugin's call to a service).",
            ["queue"],
            registry=registry,
        )
        for state in set(State) - {State.IN_FLIGHT}:
            pending.labels(state).set_function(partial(queue.sizes.__getitem__, state))
        registry.register(_QueueCounters(queue))
        deferred = Gauge(
            "berth_deferred_pods",
            "Pods that wait behind others, because they or similar pods were slow to schedule.",
            registry=registry,
        )
        deferred.set_function(lambda: queue.active.deferred)
        self._points = LoopHistogram(
            "scheduler_framework_extension_point_duration_seconds",
            "The time that all plugins together take at an extension point. In a series of "
            "identical pods, only the first is timed from PreFilter to Score.",
            ["extension_point", "profile", "status"],
            buckets=_doubling(0.0001, 12),
            registry=registry,
        )
        self.meters = PluginMetrics(registry).meters
        self._transformers = LoopHistogram(
            "berth_transformer_duration_seconds",
            "The time that all transformer plugins together take at a hook.",
            ["hook"],
            buckets=_doubling(0.00001, 14),
            registry=registry,
        )
        self.overcommits = Counter(
            "berth_overcommits_total",
            "Bindings, by any scheduler, that overcommitted a node that runs one of Berth's pods.",
            registry=registry,
        )
        backlog = Gauge(
            "berth_inbox_backlog",
            "Watch events and results of bindings that the scheduling loop has yet to process.",
            registry=registry,
        )
        backlog.set_function(inbox.__len__)

    def of_plugin(
        self,
        kind: type[M],
        name: str,
        meaning: str,
        labels: Sequence[str],
        options: Mapping[str, Any],
    ) -> M:
        if name not in self._of_plugins:
            self._of_plugins[name] = kind(name, meaning, labels, registry=self._registry, **options)
        if not isinstance(metric := self._of_plugins[name], kind):
            raise PluginError(f"the metric {name} exists already, and is no {kind.__name__}")
        return metric

    def timers(self, profile: str) -> Timers:
        @cache
        def series(point: str, status: Code) -> Series:
            if point.startswith(("Before", "After", "Transform")):
                return self._transformers.labels(point)
            return self._points.labels(point, profile, status_name(status))

        return series

    def attempt_ended(self, profile: str, result: str, seconds: float) -> None:
        count, duration = self._by_result[profile, result]
        count.inc()
        duration.observe(seconds)

    def pod_bound(self, attempts: int, seconds: float) -> None:
        self._attempts_per_pod.observe(attempts)
        self._waits(attempts if attempts < 15 else "15+").observe(seconds)


class _QueueCounters(Collector):
    def __init__(self, queue: Queue) -> None:
        self._queue = queue

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily(
            "scheduler_queue_incoming_pods",
            "Pods that entered each queue, by the event that moved them.",
            labels=["event", "queue"],
        )
        for labels, count in list(self._queue.arrivals.items()):
            family.add_metric(labels, count)
        yield family
        yield CounterMetricFamily(
            "berth_costly_attempt_seconds",
            "The time spent on scheduling attempts that were slow enough to be rationed.",
            self._queue.active.costly_seconds,
        )
        hints = CounterMetricFamily(
            "berth_wake_up_hint_seconds",
            "The time that each plugin spent choosing which pending pods to retry after a change.",
            labels=["plugin"],
        )
        for plugin, seconds in self._queue.listeners.seconds_by_plugin().items():
            hints.add_metric([plugin], seconds)
        yield hints
