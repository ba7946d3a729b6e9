"""Estimates pods' use by Koordinator's formulas, unless the configured estimator answers."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any, Final, NamedTuple

from prometheus_client import Counter

from scheduler.plugins.load_aware import annotations
from scheduler.plugins.load_aware.args import LoadAwareArgs
from scheduler.plugins.load_aware.classes import PriorityClass, class_of
from scheduler.plugins.load_aware.report import Report
from scheduler.sdk import CPU, MAX_AMOUNT, MEMORY, Estimator, Node, Pod, Resources

log = logging.getLogger(__name__)

Vector = tuple[int, ...]
"""An amount for each of the tracked resources."""

_READ_AS: Final[Mapping[PriorityClass, Mapping[str, str]]] = {
    PriorityClass.MID: {CPU: "kubernetes.io/mid-cpu", MEMORY: "kubernetes.io/mid-memory"},
    PriorityClass.BATCH: {CPU: "kubernetes.io/batch-cpu", MEMORY: "kubernetes.io/batch-memory"},
    PriorityClass.FREE: {},
}
_WHEN_UNSTATED: Final = {CPU: 250, MEMORY: 200 * 2**20}


class Demand(NamedTuple):
    """Everything that Filter and Score need to know about the pod being placed."""

    estimate: Vector
    is_prod: bool


class Estimates:
    def __init__(self, args: LoadAwareArgs, estimator: Estimator, errors: Counter) -> None:
        self.resources = args.resources
        self._args = args
        self._under_koordinator = args.source == "NodeMetric"
        self._estimator = estimator
        self.learns = type(estimator).learn is not Estimator.learn
        self._errors = errors
        self._logged: set[tuple[str, type[BaseException]]] = set()
        self._by_formula = lru_cache(maxsize=4096)(self._formula)
        self._has_deadlines = bool(
            args.allow_customize_estimation
            or args.estimated_seconds_after_pod_scheduled > 0
            or args.estimated_seconds_after_initialized > 0
        )

    def vector(self, amounts: Resources) -> Vector:
        return tuple([min(amounts.get(name, 0), MAX_AMOUNT) for name in self.resources])

    def is_prod(self, pod: Pod) -> bool:
        return class_of(pod, under_koordinator=self._under_koordinator) is PriorityClass.PROD

    def of_pod(self, pod: Pod) -> Vector:
        return self.demand(pod).estimate

    def demand(self, pod: Pod) -> Demand:
        rank = class_of(pod, under_koordinator=self._under_koordinator)
        customizes = self._args.allow_customize_estimation
        factors = pod.annotations.get(annotations.FACTORS) if customizes else None
        default = self._by_formula(pod.requests, pod.limits, rank, factors)
        estimate = self._ask(self._estimator.estimate_pod, pod, default)
        return Demand(estimate, rank is PriorityClass.PROD)

    def of_node(self, node: Node) -> Vector:
        offered = node.allocatable
        if text := node.annotations.get(annotations.RAW_ALLOCATABLE):
            offered = {**offered, **annotations.parse_allocatable(text)}
        return self._ask(self._estimator.estimate_node, node, self.vector(offered))

    def has_settled(self, pod: Pod, report: Report) -> bool:
        """Whether the report covers the pod: it ran for the whole interval, and has warmed up."""
        scheduled = pod.scheduled_time
        if scheduled is None or scheduled > report.time - report.interval:
            return False
        return not self._has_deadlines or self._deadline(pod, scheduled) <= report.time

    def learn(self, node_name: str, pods: Sequence[Pod], report: Report) -> None:
        if not self.learns:
            return
        measured = [
            (pod, usage)
            for pod in pods
            if (usage := report.usage_of(str(pod)))
            and not (pod.terminating or pod.stand_in_of)
            and self.has_settled(pod, report)
        ]
        try:
            self._estimator.learn(node_name, measured)
        except (Exception, SystemExit) as error:
            self._failed("learn", node_name, error)

    def _deadline(self, pod: Pod, scheduled: float) -> float:
        after_scheduled = self._args.estimated_seconds_after_pod_scheduled
        after_initialized = self._args.estimated_seconds_after_initialized
        if self._args.allow_customize_estimation:
            own, parse = pod.annotations.get, annotations.parse_seconds
            after_scheduled = parse(own(annotations.AFTER_SCHEDULED), after_scheduled)
            after_initialized = parse(own(annotations.AFTER_INITIALIZED), after_initialized)
        if after_initialized > 0 and pod.initialized_time is not None:
            return pod.initialized_time + after_initialized
        return scheduled + after_scheduled if after_scheduled > 0 else -math.inf

    def _formula(
        self, requests: Resources, limits: Resources, rank: PriorityClass, own_factors: str | None
    ) -> Vector:
        estimate = {}
        factors = {**self._args.factors, **annotations.parse_factors(own_factors or "{}")}
        for resource, factor in factors.items():
            name = resource if rank is PriorityClass.PROD else _READ_AS[rank].get(resource, "")
            limit = limits.get(name, 0)
            if stated := max(requests.get(name, 0), limit):
                scaled = (stated * factor + 50) // 100  # halves go up, unlike with `round`
                estimate[resource] = min(scaled, limit or scaled)
            elif rank in (PriorityClass.PROD, PriorityClass.BATCH):
                estimate[resource] = _WHEN_UNSTATED.get(resource, 0)
        return self.vector(estimate)

    def _ask(self, method: Callable[[Any], object], about: Pod | Node, default: Vector) -> Vector:
        try:
            answer = method(about)
            if answer is None:
                return default
            if not isinstance(answer, Mapping):
                raise TypeError(f"it gave {answer!r:.80}, not amounts by resource")
            amounts = map(answer.get, self.resources, default)
            return tuple(map(_checked, self.resources, amounts))
        except (Exception, SystemExit) as error:
            self._failed(f"estimate_{type(about).__name__.lower()}", about, error)
            return default

    def _failed(self, method: str, about: object, error: BaseException) -> None:
        self._errors.inc()
        if (method, type(error)) not in self._logged:
            self._logged.add((method, type(error)))
            text = "`%s` of estimator %s failed for %s; the default estimates apply where it does"
            log.error(text, method, self._estimator.name, about, exc_info=error)


def _checked(resource: str, amount: Any) -> int:
    is_number = isinstance(amount, int | Real) and not isinstance(amount, bool)
    if not (is_number and 0 <= amount < math.inf):
        raise ValueError(f"it gave {amount!r:.80} for {resource}, not a number from 0 up")
    return min(math.ceil(amount), MAX_AMOUNT)
