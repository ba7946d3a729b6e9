"""The metrics of the process, its watches and its writes. The engine adds its own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler.model.kind import Kind


def new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


@dataclass(eq=False)
class ReplicaMetrics(Collector):
    """A collector that calls each of these functions on every scrape."""

    is_leader: Callable[[], bool]
    loop_lag: Callable[[], float]
    event_backlog: Callable[[], int]
    events_dropped: Callable[[], int]
    watch_ages: Callable[[], Iterable[tuple[Kind[Any], float]]]

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "berth_leader",
            "1 on the replica that is scheduling, and 0 on a standby.",
            self.is_leader(),
        )
        yield GaugeMetricFamily(
            "berth_loop_lag_seconds",
            "The longest delay of the event loop in the last minute. A plugin that blocks, or "
            "a CPU limit, raises it.",
            self.loop_lag(),
        )
        yield GaugeMetricFamily(
            "berth_event_backlog",
            "Kubernetes Events that are waiting to be written.",
            self.event_backlog(),
        )
        yield CounterMetricFamily(
            "berth_events_dropped_total",
            "Kubernetes Events that were dropped, because the backlog was full or the API "
            "server rejected them.",
            self.events_dropped(),
        )
        yield self._ages()

    def _ages(self) -> Metric:
        """Returns the watches' ages. For two watches of one resource, the older age is shown."""
        oldest: dict[str, float] = {}
        for kind, age in self.watch_ages():
            group = kind.api_version.rpartition("/")[0]
            resource = f"{kind.plural}.{group}" if group else kind.plural
            oldest[resource] = max(age, oldest.get(resource, 0))
        family = GaugeMetricFamily(
            "berth_watch_age_seconds",
            "The time since the watch of a resource was last known to work. A healthy watch "
            "stays under 135 seconds, even if nothing changes.",
            labels=["kind"],
        )
        for resource, age in oldest.items():
            family.add_metric([resource], age)
        return family
