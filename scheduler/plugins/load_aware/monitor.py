"""Reads the metrics source, and keeps the nodes' reports and figures up to date."""

import asyncio
import math
from collections import Counter
from contextlib import suppress
from typing import Final

import msgspec

from scheduler.plugins.load_aware.args import LoadAwareArgs
from scheduler.plugins.load_aware.estimates import Estimates
from scheduler.plugins.load_aware.health import Health
from scheduler.plugins.load_aware.load import NodeLoad
from scheduler.plugins.load_aware.outage import Outage
from scheduler.plugins.load_aware.report import Report, Source, SourceError
from scheduler.plugins.load_aware.rules import Rules
from scheduler.plugins.load_aware.sources.metrics_api import MetricsApiSource
from scheduler.plugins.load_aware.sources.node_metric import NodeMetricSource
from scheduler.plugins.load_aware.sources.prometheus import PrometheusSource
from scheduler.plugins.load_aware.table import Table
from scheduler.sdk import Args, Handle, paced

FIRST_READ_WAIT: Final = 5
_TURNS_TO_START: Final = 10


class Monitor:
    def __init__(self, args: LoadAwareArgs, handle: Handle) -> None:
        self._args = args
        self._handle = handle
        self.reports: dict[str, Report] = {}
        self.listed = Counter[str]()
        """For each pod, as `namespace/name`, how many reports list it."""
        self.outage = Outage(args, handle, self.reports)
        self.health = Health(args, handle, self.reports, self.outage)
        estimator = args.estimator(Args(), handle)
        self.estimates = Estimates(args, estimator, self.health.estimator_errors)
        self.rules = Rules(args, self.estimates)
        self.table = Table(self.rules, self.reports, self.outage)
        self.source = self._make_source()
        self._has_begun = False
        self._has_read = asyncio.Event()
        self._outdated: set[str] = set()
        """The nodes whose figures `review` has yet to recompute."""

    @property
    def spares_unreported(self) -> bool:
        """Whether Filter passes a node that has no report, as Koordinator does.

        With a polled source, such a node is usually new, so it is filtered by its pods' estimates.
        Otherwise it would receive every pod that the other nodes reject.
        """
        if self._args.source == "NodeMetric" or not self._has_begun:
            return True
        return bool(self.outage.affected and self._args.enable_schedule_when_node_metrics_expired)

    def needs_review(self, now: float) -> bool:
        return bool(self._outdated) or self.outage.needs_review(now)

    async def review(self) -> None:
        """Begins or ends an outage if that is due, and recomputes the figures that this changes."""
        self._outdated |= self.outage.review()
        if self._has_read.is_set() or self._args.source == "NodeMetric":
            self.health.log_changes()
        async for _ in paced(range(len(self._outdated))):
            if self._outdated:  # a cycle and a poll may both run this loop
                self.table.recompute(self._handle.cluster, self._outdated.pop())

    async def refresh(self) -> None:
        """Polls the source. A node that gets no new report keeps its last until that expires."""
        self._has_begun = self.outage.expects_reports = True
        failure = await self._read()
        is_watched = self._args.source == "NodeMetric" and self._has_read.is_set()
        is_current = is_watched and not self.estimates.learns
        names = [] if is_current else [node.name for node in self._handle.cluster.nodes]
        async for name in paced(() if failure else names):
            if self._handle.cluster.node(name) and (report := self.source.report(name)):
                self.set_report(name, report)
        self.outage.as_of = self._handle.now()
        # A second loop, so that the estimator has first learned from every node.
        async for name in paced(names or self.outage.estimated_nodes()):
            self.table.recompute(self._handle.cluster, name)
        self.health.read_ended(failure)
        self._has_read.set()
        await self.review()

    async def wait_for_first_read(self) -> None:
        """Returns at once if `background` is not running, as in a simulation."""
        for _ in range(_TURNS_TO_START):  # `background` starts together with the first cycle
            await asyncio.sleep(0)
        if self._has_begun:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_read.wait(), FIRST_READ_WAIT)

    def set_report(self, node_name: str, report: Report | None) -> None:
        old = self.reports.pop(node_name, None)
        if report:
            self.reports[node_name] = report
        self._relist(old.listed() if old else set(), report.listed() if report else set())
        self.outage.note(node_name)
        self.table.end_epoch()
        self.estimates.learn(node_name, self._handle.cluster.pods_on(node_name), report or Report())

    def describe_node(self, name: str) -> dict[str, object] | None:
        cluster, estimates = self._handle.cluster, self.estimates
        if (node := cluster.node(name)) is None:
            return None
        report = self.reports.get(name, Report())
        pods = cluster.pods_on(name)
        load = NodeLoad(estimates, report, pods)
        age = self._handle.now() - report.time
        vectors = {
            "allocatable": estimates.of_node(node),
            "measured": load.whole.measured,
            "estimated": load.whole.estimated,
            "total": load.whole.total,
        }
        return {
            **{key: dict(zip(estimates.resources, v, strict=True)) for key, v in vectors.items()},
            "estimatedPods": [str(pod) for pod in pods if pod.uid in load.unsettled],
            "ageSeconds": round(age, 1) if age < math.inf else None,
            "stale": age >= self._args.node_metric_expiration_seconds,
            "byEstimates": self.outage.goes_by_estimates(name),
        }

    def describe_source(self) -> dict[str, object]:
        source, (expired, missing) = self.source, self.health.count_stale()
        return {
            "source": self._args.source,
            "error": self.health.failure or None,
            "outage": bool(self.outage.affected),
            "expiredNodes": expired,
            "unreportedNodes": missing,
            "unmatchedSeries": source.unmatched if isinstance(source, PrometheusSource) else [],
        }

    def _relist(self, old: set[str], new: set[str]) -> None:
        self.listed.update(new - old)
        for pod in old - new:
            self.listed[pod] -= 1
            if not self.listed[pod]:
                del self.listed[pod]

    async def _read(self) -> str:
        """Reads the source. Returns why that failed, or an empty string."""
        try:
            async with asyncio.timeout(self._args.poll_timeout_seconds):
                await self.source.read()
        except TimeoutError:
            return f"no full answer within pollTimeoutSeconds ({self._args.poll_timeout_seconds})"
        except SourceError as error:
            return str(error)
        except (ValueError, msgspec.MsgspecError, RecursionError) as error:
            return f"the reply is not in the expected form: {error}"
        return ""

    def _make_source(self) -> Source:
        match self._args.source:
            case "MetricsAPI":
                return MetricsApiSource(self._handle)
            case "Prometheus":
                return PrometheusSource(self._args, self._handle, self.health.unmatched)
            case "NodeMetric":
                return NodeMetricSource(self._handle)
