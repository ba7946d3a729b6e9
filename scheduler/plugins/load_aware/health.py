"""Reports whether the load metrics are fresh: on /metrics, and in a log line for each change."""

import logging
from collections.abc import Mapping

from prometheus_client import Counter, Gauge

from scheduler.plugins.load_aware.args import LoadAwareArgs
from scheduler.plugins.load_aware.outage import Outage
from scheduler.plugins.load_aware.report import Report
from scheduler.sdk import Handle

log = logging.getLogger(__name__)


class Health:
    def __init__(
        self, args: LoadAwareArgs, handle: Handle, reports: Mapping[str, Report], outage: Outage
    ) -> None:
        self._args = args
        self._handle = handle
        self._reports = reports
        self._outage = outage
        self._was_stale = self._was_outage = False
        self.failure = ""
        """Why the last read failed, if it did."""

        def gauge(name: str, meaning: str) -> Gauge:
            return handle.metric(Gauge, name, meaning, ["profile"]).labels(handle.profile_name)

        def counter(name: str, meaning: str) -> Counter:
            return handle.metric(Counter, name, meaning, ["profile"]).labels(handle.profile_name)

        stale = gauge("berth_load_stale_nodes", "Nodes whose metrics have expired or are missing.")
        stale.set_function(lambda: sum(self.count_stale()))
        is_out = gauge("berth_load_outage", "1 while most nodes have no fresh metrics.")
        is_out.set_function(lambda: bool(outage.affected))
        self.unmatched = gauge("berth_load_unmatched_series", "Series that match no node.")
        self.estimator_errors = counter(
            "berth_load_estimator_errors_total", "Calls in which the estimator failed."
        )
        self._failures = counter("berth_load_read_errors_total", "Reads of metrics that failed.")

    def count_stale(self) -> tuple[int, int]:
        """How many nodes have an expired report, and how many have none."""
        too_old = self._handle.now() - self._args.node_metric_expiration_seconds
        reports = [self._reports.get(node.name) for node in self._handle.cluster.nodes]
        known = [each for each in reports if each and (each.usage or each.time <= too_old)]
        return sum(report.time <= too_old for report in known), len(reports) - len(known)

    def read_ended(self, failure: str) -> None:
        self.failure = " ".join(failure.split())
        self._failures.inc(bool(failure))

    def log_changes(self) -> None:
        expired, missing = self.count_stale()
        is_outage = bool(self._outage.affected)
        # A missing report alone is not logged: every new node starts without one.
        is_stale = bool(self.failure or expired or is_outage)
        if (is_stale, is_outage) == (self._was_stale, self._was_outage):
            return
        profile = self._handle.profile_name
        if is_stale:
            over = "the outage is over, but " if self._was_outage else ""
            state = self.describe(expired, missing)
            log.warning("profile %s: %sload metrics are %s", profile, over, state)
        else:
            log.info("profile %s: load metrics are fresh again", profile)
        self._was_stale, self._was_outage = is_stale, is_outage

    def describe(self, expired: int, missing: int) -> str:
        parts = [f"stale: {expired} node(s) have an expired report and {missing} have none"]
        if self._outage.affected:
            parts.append(f"{self._args.source} has an outage, {self._consequence()}")
        if self.failure:
            parts.append(f"reading {self._args.source} failed: {self.failure}")
        return "; ".join(parts)

    def _consequence(self) -> str:
        match self._args.enable_schedule_when_node_metrics_expired:
            case True:
                return (
                    "and enableScheduleWhenNodeMetricsExpired skips the load check on those nodes"
                )
            case _ if not self._args.filter_expired_node_metrics:
                return "so placement goes on by the last reports and estimates"
            case False:
                return "and enableScheduleWhenNodeMetricsExpired: false rejects expired nodes"
            case _:
                return "so placement goes on by estimates"
