"""Implements Koordinator's Filter and Score as arithmetic on a matrix.

A node's figures are the numbers that Filter and Score read, such as its capacity and its room under
each threshold. They are floats, which are exact up to 90 TB, never wrap, and divide much faster
than integers.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial, reduce
from typing import Final, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from scheduler.plugins.load_aware import annotations
from scheduler.plugins.load_aware.annotations import Thresholds
from scheduler.plugins.load_aware.args import LoadAwareArgs
from scheduler.plugins.load_aware.estimates import Demand, Estimates, Vector
from scheduler.plugins.load_aware.load import Load, NodeLoad
from scheduler.plugins.load_aware.report import Report
from scheduler.sdk import MAX_SCORE, Amounts, Mask, Node, Pod, Rejected, Scores

Figures = NDArray[np.float64]
"""A matrix with a row for each figure and a column for each node."""

EXPIRED: Final = Rejected("node(s) nodeMetric expired")

_NO_REPORT: Final = Report()
_EXPIRES: Final = 0
"""The row of the times at which reports expire, with NaN for a node that has none."""
_BY_ESTIMATES: Final = 1
"""The row that has 1 for a node that uses estimates alone, in an outage."""


class Stale(NamedTuple):
    expired: Mask
    unreported: Mask
    measured: Mask
    """The nodes that are judged by their reports, and not by estimates alone."""

    @classmethod
    def among(cls, figures: Figures, now: float) -> "Stale | None":
        expires = figures[_EXPIRES]
        if expires.min(initial=math.inf) > now:
            return None
        return cls(expires <= now, np.isnan(expires), figures[_BY_ESTIMATES] == 0)


def next_expiry(figures: Figures, after: float) -> float:
    expires = figures[_EXPIRES]
    return float(expires.min(where=expires > after, initial=math.inf))


class _Rows(NamedTuple):
    """The row numbers for one class of pods. A slice has a row for each resource."""

    checks_expiry: int
    """1 for the nodes on which an expired report matters to Filter."""
    is_aggregated: int
    """1 for the nodes that use aggregated thresholds, which changes the message."""
    room: slice
    """The largest estimate that passes."""
    room_if_emptied: slice
    free: slice
    """The free amount times 100, so that dividing by capacity gives a percentage."""

    @classmethod
    def starting_at(cls, row: int, resources: int) -> "_Rows":
        starts = (row + 2 + each * resources for each in range(3))
        return cls(row, row + 1, *(slice(start, start + resources) for start in starts))


class Rules:
    def __init__(self, args: LoadAwareArgs, estimates: Estimates) -> None:
        self._args = args
        self._estimates = estimates
        self._resources = args.resources
        self._weights = [args.weights.get(name, 0) for name in self._resources]
        self._total_weight = sum(args.weights.values()) + args.dominant_resource_weight
        self._score_window = args.aggregated.score_window
        own = args.thresholds, args.prod_usage_thresholds, args.aggregated.usage_thresholds
        self._thresholds = Thresholds(*own, args.aggregated.filter_window)
        self._overridden = lru_cache(1024)(partial(annotations.overridden, self._thresholds))
        self._reasons = [
            [Rejected(f"node(s) {name} {kind}usage exceed threshold") for name in self._resources]
            for kind in ("", "aggregated ")
        ]
        count = len(self._resources)
        self._capacity = slice(2, 2 + count)
        self._ordinary = _Rows.starting_at(self._capacity.stop, count)
        self._prod = _Rows.starting_at(self._ordinary.free.stop, count)
        self._has_aggregated = False
        self.taken_by = lru_cache(1024)(self._taken_by)
        self.rows: int = self._prod.free.stop

    # One node

    def figures(self, node: Node, report: Report | None, pods: Sequence[Pod]) -> list[float]:
        known = report or _NO_REPORT
        load = NodeLoad(self._estimates, known, pods)
        capacity = self._estimates.of_node(node)
        # A report without usage passes Filter. With no report, estimates count (see `rejections`).
        limit = partial(self._limits, capacity, bool(report and report.usage is None))
        scorable = capacity if known.usage is not None else (0,) * len(capacity)
        limits, prod_limits = self._for_filter(node, load, limit)
        free, prod_free = self._for_score(scorable, load)
        return [*self._header(report, capacity, False), *limits, *free, *prod_limits, *prod_free]

    def figures_by_estimates(
        self, node: Node, report: Report | None, pods: Sequence[Pod], now: float
    ) -> list[float]:
        """Returns the figures, during an outage, of a node whose report has expired or is missing.

        Filter counts only recent pods, which keeps a burst from flooding the node. The estimates of
        all pods often far exceed their use, and would reject every node until the source is back.
        Score counts all pods, or uses the last report if that is higher.
        """
        estimates = self._estimates
        if report and report.usage is None:
            report = None
        lately = Report(time=now, interval=self._args.node_metric_expiration_seconds)
        recent = [pod for pod in pods if not estimates.has_settled(pod, lately)]
        capacity = estimates.of_node(node)
        limit = partial(self._limits, capacity, False)
        limits, prod_limits = self._for_filter(node, NodeLoad(estimates, _NO_REPORT, recent), limit)
        guessed = self._for_score(capacity, NodeLoad(estimates, _NO_REPORT, pods))
        last = self._for_score(capacity, NodeLoad(estimates, report, pods)) if report else guessed
        free, prod_free = (map(min, *pair) for pair in zip(guessed, last, strict=True))
        return [*self._header(report, capacity, True), *limits, *free, *prod_limits, *prod_free]

    def _header(self, report: Report | None, capacity: Vector, by_estimates: bool) -> list[float]:
        expires = report.time + self._args.node_metric_expiration_seconds if report else math.nan
        return [expires, by_estimates, *(max(amount, 1) for amount in capacity)]

    def _for_filter(
        self, node: Node, load: NodeLoad, limit: Callable[..., list[float]]
    ) -> tuple[list[float], list[float]]:
        """Returns the values that Filter reads, for ordinary pods and for prod pods."""
        thresholds = self._thresholds
        if text := node.annotations.get(annotations.THRESHOLDS):
            thresholds = self._overridden(text)
        if window := thresholds.window:
            self._has_aggregated = True
            limits = limit(thresholds.aggregated, load.aggregated(window), is_aggregated=True)
        else:
            limits = limit(thresholds.whole, load.whole)
        if not any(map(thresholds.prod.get, self._resources)):
            return limits, limits
        prod = load.prod(with_system=self._args.prod_usage_include_sys)
        return limits, limit(thresholds.prod, prod)

    def _for_score(self, capacity: Vector, load: NodeLoad) -> tuple[list[float], list[float]]:
        """Returns the values that Score reads, for ordinary pods and for prod pods."""

        def free(load: Load) -> list[float]:
            return [MAX_SCORE * amount for amount in _left(capacity, load.total)]

        left = free(load.aggregated(self._score_window) if self._score_window else load.whole)
        if not self._args.score_according_prod_usage:
            return left, left
        return left, free(load.prod(with_system=self._args.prod_usage_include_sys))

    def _taken_by(self, estimate: Vector) -> Figures:
        """Returns what to subtract from a node's figures for a prod pod that its report omits."""
        taken = np.zeros(self.rows)
        for rows in (self._ordinary, self._prod):
            taken[rows.room] = estimate
            taken[rows.free] = [MAX_SCORE * amount for amount in estimate]
        return taken

    def _limits(
        self,
        capacity: Vector,
        is_empty: bool,
        thresholds: Mapping[str, int],
        load: Load,
        *,
        is_aggregated: bool = False,
    ) -> list[float]:
        percentages = [thresholds.get(name, 0) for name in self._resources]
        most = list(map(most_that_passes, capacity, percentages))
        if is_empty:
            most = [math.inf] * len(most)
        checks_expiry = self._args.filter_expired_node_metrics and any(percentages)
        rooms = *_left(most, load.total), *_left(most, load.if_emptied)
        return [checks_expiry, is_aggregated, *rooms]

    # Many nodes. `pods` is the number of such pods that each node would get.

    def rejections(
        self,
        figures: Figures,
        demand: Demand,
        stale: Stale | None,
        *,
        spare_unreported: bool,
        emptied: bool = False,
        pods: Amounts | int = 1,
    ) -> dict[Rejected, Mask]:
        """Returns the rejected nodes by reason. A node has one reason at most."""
        rows = self._prod if demand.is_prod else self._ordinary
        found: dict[Rejected, Mask] = {}
        decided: list[Mask] = []
        if stale:
            expired = stale.expired & stale.measured & (figures[rows.checks_expiry] > 0)
            decided = (
                [expired, stale.unreported & stale.measured] if spare_unreported else [expired]
            )
            if not self._args.enable_schedule_when_node_metrics_expired:
                found[EXPIRED] = expired
        first = (rows.room_if_emptied if emptied else rows.room).start
        for index, amount in enumerate(demand.estimate):
            over = figures[first + index] < float(amount) * pods
            if not np.count_nonzero(over):
                continue
            for mask in decided:
                over &= ~mask
            decided.append(over)
            if self._has_aggregated:
                aggregated = over & (figures[rows.is_aggregated] > 0)
                found[self._reasons[True][index]], over = aggregated, over ^ aggregated
            found[self._reasons[False][index]] = over
        return found

    def resources_of(self, rejected: Rejected) -> list[str]:
        """Returns the resource whose threshold the rejection is about, if it is about one."""
        pairs = zip(self._resources, *self._reasons, strict=True)
        return [name for name, *reasons in pairs if rejected in reasons]

    def scores(
        self, figures: Figures, demand: Demand, stale: Stale | None, pods: Amounts | int = 1
    ) -> Scores:
        free = (self._prod if demand.is_prod else self._ordinary).free.start
        each = []
        for index, amount in enumerate(demand.estimate):
            score = figures[free + index] - float(MAX_SCORE * amount) * pods
            score /= figures[self._capacity.start + index]
            each.append(np.floor(np.maximum(score, 0.0, out=score), out=score))
        pairs = zip(each, self._weights, strict=True)
        parts = [score if weight == 1 else score * weight for score, weight in pairs if weight]
        if dominant := self._args.dominant_resource_weight:
            parts.append(reduce(np.minimum, each) * dominant)
        total = reduce(np.add, parts)
        total /= self._total_weight
        if stale:
            total[stale.expired & stale.measured] = 0
        return cast(Scores, total.astype(np.int64))


@lru_cache(maxsize=16384)
def most_that_passes(capacity: int, threshold: int) -> float:
    """The highest use whose percentage, as Go computes and rounds it, is within the threshold."""
    if threshold <= 0 or capacity <= 0:
        return math.inf
    passes, fails = 0, capacity * (threshold + 1) // 100 + 1
    while fails - passes > 1:
        middle = (passes + fails) // 2
        if float(middle) / float(capacity) * 100 < threshold + 0.5:
            passes = middle
        else:
            fails = middle
    return passes


def _left(whole: Sequence[float], used: Vector) -> list[float]:
    return [amount - part for amount, part in zip(whole, used, strict=True)]
