"""Computes one node's load: its measured use, plus estimates for pods that are not yet measured."""

from collections.abc import Iterable, Sequence
from operator import add
from typing import NamedTuple

from scheduler.plugins.load_aware.args import Window
from scheduler.plugins.load_aware.estimates import Estimates, Vector
from scheduler.plugins.load_aware.report import Report
from scheduler.sdk import Pod, Resources


class Load(NamedTuple):
    measured: Vector
    estimated: Vector
    if_emptied: Vector
    """The load that would remain if all pods were evicted, until the next report."""

    @property
    def total(self) -> Vector:
        return tuple(map(add, self.measured, self.estimated))


class NodeLoad:
    def __init__(self, estimates: Estimates, report: Report, pods: Sequence[Pod]) -> None:
        self._estimates = estimates
        self._report = report
        self._pods = [pod for pod in pods if not pod.stand_in_of]
        self._zero = (0,) * len(estimates.resources)
        self.unsettled = {
            pod.uid: excess for pod in self._pods if (excess := self._excess(pod)) is not None
        }
        """For each pod that the report does not cover yet, what it adds."""
        self.whole = self._on_top_of(report.usage or {})

    def aggregated(self, window: Window) -> Load:
        if (usage := self._report.usage_in(window)) is not None:
            return self._on_top_of(usage)
        return Load(self._zero, self._sum(map(self._estimates.of_pod, self._pods)), self._zero)

    def prod(self, *, with_system: bool) -> Load:
        report, estimates = self._report, self._estimates
        system = estimates.vector(report.system) if with_system else self._zero
        measured, estimated = [system], []
        for pod in filter(estimates.is_prod, self._pods):
            if (usage := report.usage_of(key := str(pod))) and key not in report.not_prod:
                measured.append(estimates.vector(usage))
                estimated.append(self.unsettled.get(pod.uid, self._zero))
            else:
                estimated.append(estimates.of_pod(pod))
        return Load(self._sum(measured), self._sum(estimated), system)

    def _excess(self, pod: Pod) -> Vector | None:
        report, estimates = self._report, self._estimates
        is_listed = report.lists(key := str(pod))
        if (is_listed or self._is_in_node_usage(pod)) and estimates.has_settled(pod, report):
            return None
        estimate = estimates.of_pod(pod)
        if not is_listed:
            return estimate
        pairs = zip(estimate, estimates.vector(report.usage_of(key)), strict=True)
        return tuple([max(expected - used, 0) for expected, used in pairs])

    def _is_in_node_usage(self, pod: Pod) -> bool:
        if pod.phase != "Running" or pod.scheduled_time is None:
            return False
        since = max(pod.scheduled_time, pod.initialized_time or 0)
        return since < self._report.includes_pods_before

    def _on_top_of(self, usage: Resources) -> Load:
        measured = self._estimates.vector(usage)
        return Load(measured, self._sum(self.unsettled.values()), measured)

    def _sum(self, vectors: Iterable[Vector]) -> Vector:
        return tuple(map(sum, zip(self._zero, *vectors, strict=True)))
