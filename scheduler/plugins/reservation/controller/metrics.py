"""The Prometheus metrics of Reservations."""

from functools import partial

from prometheus_client import Gauge

from scheduler.plugins.reservation.cache import ReservationCache
from scheduler.plugins.reservation.model.objects import Phase
from scheduler.plugins.reservation.use import Use
from scheduler.sdk import CPU, Handle


class Metrics:
    def __init__(self, handle: Handle, cache: ReservationCache) -> None:
        self._cache = cache
        self._unused: dict[str, int] = {}  # a gauge's own sum is a float, and would drift
        by_phase = handle.metric(Gauge, "berth_reservations", "Reservations by phase.", ["phase"])
        for phase in Phase:
            by_phase.labels(phase).set_function(partial(self._count, phase))
        owners = handle.metric(Gauge, "berth_reservation_owners", "Pods in Reservations.")
        owners.set_function(lambda: len(cache.by_pod))
        self._gauge = handle.metric(
            Gauge,
            "berth_reservation_unused_resources",
            "What is reserved and not used by owners, in cores, bytes or units.",
            ["resource"],
        )

    def use_changed(self, old: Use, new: Use) -> None:
        for name in {*old.left, *new.left}:
            if change := new.left.get(name, 0) - old.left.get(name, 0):
                total = self._unused[name] = self._unused.get(name, 0) + change
                self._gauge.labels(name).set(total / 1000 if name == CPU else total)

    def _count(self, phase: Phase) -> int:
        statuses = [entry.reservation.status for entry in list(self._cache.entries.values())]
        return sum((status.phase or Phase.PENDING) == phase for status in statuses)
