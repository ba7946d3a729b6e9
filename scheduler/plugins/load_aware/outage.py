"""Detects an outage of the metrics source, and picks the nodes that then use estimates alone.

One node without a fresh report may be unhealthy, so it is avoided. When most nodes have none, the
source is at fault, and avoiding them all would stop placement.
"""

import math
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto

from scheduler.plugins.load_aware.args import LoadAwareArgs
from scheduler.plugins.load_aware.report import Report
from scheduler.sdk import Handle


class Freshness(Enum):
    FRESH = auto()
    EXPIRED = auto()
    UNREPORTED = auto()


class Outage:
    def __init__(self, args: LoadAwareArgs, handle: Handle, reports: Mapping[str, Report]) -> None:
        self._args = args
        self._handle = handle
        self._reports = reports
        self._freshness: dict[str, Freshness] = {}
        self._counts = Counter[Freshness]()
        self._next_expiry = math.inf
        self.expects_reports = args.source == "NodeMetric"
        """False while nothing polls the source, as in a simulation. That is no outage."""
        self.affected = frozenset[Freshness]()
        """The states that the last review attributed to an outage. Empty if there is no outage."""
        self.as_of = -math.inf
        """The time at which pods' ages are measured. It advances in steps, to allow caching."""

    def note(self, node_name: str) -> None:
        """Recounts a node after it or its report was added, changed or removed."""
        if old := self._freshness.pop(node_name, None):
            self._counts[old] -= 1
        if self._handle.cluster.node(node_name):
            self._count(node_name, self._handle.now())

    def needs_review(self, now: float) -> bool:
        return now >= self._next_expiry or self._is_old(now) or self._classify() != self.affected

    def review(self) -> set[str]:
        """Decides whether there is an outage. Returns the nodes whose figures are outdated."""
        now, before = self._handle.now(), self.estimated_nodes()
        self._freshness, self._counts, self._next_expiry = {}, Counter(), math.inf
        for node in self._handle.cluster.nodes:
            self._count(node.name, now)
        is_restarted = self._is_old(now) or not self.affected
        self.affected = self._classify()
        if is_restarted:
            self.as_of = now
            return before | self.estimated_nodes()
        return before ^ self.estimated_nodes()

    def goes_by_estimates(self, node_name: str) -> bool:
        if not self.affected or self._args.enable_schedule_when_node_metrics_expired:
            return False
        freshness = self._freshness.get(node_name, Freshness.UNREPORTED)
        if freshness is Freshness.EXPIRED and self._args.has_expiry_policy:
            return False
        return freshness in self.affected

    def estimated_nodes(self) -> set[str]:
        return set(filter(self.goes_by_estimates, self._freshness)) if self.affected else set()

    def _count(self, node_name: str, now: float) -> None:
        freshness = Freshness.UNREPORTED
        if report := self._reports.get(node_name):
            expiry = report.time + self._args.node_metric_expiration_seconds
            if expiry <= now:
                freshness = Freshness.EXPIRED
            else:
                freshness = Freshness.UNREPORTED if report.usage is None else Freshness.FRESH
                self._next_expiry = min(self._next_expiry, expiry)
        self._freshness[node_name] = freshness
        self._counts[freshness] += 1

    def _classify(self) -> frozenset[Freshness]:
        fresh = self._counts[Freshness.FRESH]
        if not self.expects_reports or 2 * fresh >= len(self._freshness):
            return frozenset()
        # If the source covers only a small pool, an expired node in that pool is still avoided.
        if self._counts[Freshness.EXPIRED] <= fresh:
            return frozenset([Freshness.UNREPORTED])
        return frozenset([Freshness.UNREPORTED, Freshness.EXPIRED])

    def _is_old(self, now: float) -> bool:
        """Whether an outage's `as_of` must advance. Polls advance it too, if there are any."""
        return bool(self.affected) and now >= self.as_of + self._args.node_metric_expiration_seconds
