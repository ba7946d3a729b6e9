"""The plugin's args: Koordinator's, and those that choose where metrics come from."""

from collections.abc import Mapping
from typing import Annotated, Final, Literal, NamedTuple

from msgspec import Meta, field

from scheduler.plugins.load_aware.estimators import DefaultEstimator, LearningEstimator
from scheduler.plugins.load_aware.sources.prometheus_args import PrometheusArgs
from scheduler.sdk import CPU, MEMORY, Args, Estimator, parse_duration

Percent = Annotated[int, Meta(ge=0, le=100)]
Factor = Annotated[int, Meta(ge=1, le=100)]
Seconds = Annotated[int, Meta(ge=1, le=10**9)]
Aggregation = Literal["", "avg", "p50", "p90", "p95", "p99"]

_THRESHOLDS: Final = {CPU: 65, MEMORY: 95}
_FACTORS: Final = {CPU: 85, MEMORY: 70}


class Window(NamedTuple):
    """A statistic over a stretch of time, such as the 90th percentile of five minutes."""

    aggregation: str
    seconds: float
    """0 for the longest that is reported."""


class Aggregated(Args, frozen=True):
    usage_thresholds: dict[str, Percent] = field(default_factory=dict)
    usage_aggregation_type: Aggregation = ""
    usage_aggregated_duration: str = "0"
    score_aggregation_type: Aggregation = ""
    score_aggregated_duration: str = "0"

    def __post_init__(self) -> None:
        for text in (self.usage_aggregated_duration, self.score_aggregated_duration):
            if parse_duration(text) < 0:
                raise ValueError(f"a duration cannot be negative, as {text} is")

    @property
    def filter_window(self) -> Window | None:
        if not (self.usage_thresholds and self.usage_aggregation_type):
            return None
        return Window(self.usage_aggregation_type, parse_duration(self.usage_aggregated_duration))

    @property
    def score_window(self) -> Window | None:
        if not self.score_aggregation_type:
            return None
        return Window(self.score_aggregation_type, parse_duration(self.score_aggregated_duration))


class LoadAwareArgs(Args, frozen=True):
    source: Literal["MetricsAPI", "Prometheus", "NodeMetric"] = "MetricsAPI"
    prometheus: PrometheusArgs | None = None
    poll_interval_seconds: Seconds = 30
    poll_timeout_seconds: Seconds = 30

    filter_expired_node_metrics: bool = True
    node_metric_expiration_seconds: Seconds = 180
    enable_schedule_when_node_metrics_expired: bool | None = None
    resource_weights: dict[str, Factor] = field(default_factory=dict)
    dominant_resource_weight: Percent = 0
    usage_thresholds: dict[str, Percent] = field(default_factory=dict)
    prod_usage_thresholds: dict[str, Percent] = field(default_factory=dict)
    prod_usage_include_sys: bool = False
    score_according_prod_usage: bool = False
    aggregated: Aggregated = field(default_factory=Aggregated)
    supported_resources: tuple[str, ...] = ()

    estimator: Annotated[type[Estimator], DefaultEstimator, LearningEstimator] = DefaultEstimator
    estimated_scaling_factors: dict[str, Factor] = field(default_factory=dict)
    estimated_seconds_after_pod_scheduled: int = 0
    estimated_seconds_after_initialized: int = 0
    allow_customize_estimation: bool = False

    def __post_init__(self) -> None:
        if unscaled := sorted(self.weights.keys() - self.factors.keys()):
            raise ValueError(f"{unscaled[0]} has a weight: add it to estimatedScalingFactors")
        if self.source == "Prometheus" and not self.prometheus:
            raise ValueError("the source Prometheus needs `prometheus.url`")
        if self.source != "Prometheus" and self.prometheus:
            raise ValueError("`prometheus` is given: set `source: Prometheus`, or remove it")
        if self.source != "NodeMetric":
            self._check_polling()

    @property
    def thresholds(self) -> Mapping[str, int]:
        return self.usage_thresholds or _THRESHOLDS

    @property
    def has_expiry_policy(self) -> bool:
        """Whether the args say how to treat an expired report. They then apply in an outage too."""
        is_set = self.enable_schedule_when_node_metrics_expired is not None
        return is_set or not self.filter_expired_node_metrics

    @property
    def factors(self) -> Mapping[str, int]:
        return _FACTORS | self.estimated_scaling_factors

    @property
    def weights(self) -> Mapping[str, int]:
        if self.resource_weights or self.dominant_resource_weight:
            return self.resource_weights
        return {CPU: 1, MEMORY: 1}

    @property
    def resources(self) -> tuple[str, ...]:
        """The tracked resources, in the order in which thresholds are tested."""
        thresholds = self.thresholds, self.prod_usage_thresholds, self.aggregated.usage_thresholds
        return tuple(sorted(set(self.supported_resources).union(self.factors, *thresholds)))

    @property
    def windows(self) -> set[Window]:
        return set(filter(None, (self.aggregated.filter_window, self.aggregated.score_window)))

    def _check_polling(self) -> None:
        if self.poll_interval_seconds >= self.node_metric_expiration_seconds:
            raise ValueError(
                f"metrics would expire between polls: set pollIntervalSeconds "
                f"({self.poll_interval_seconds}) below nodeMetricExpirationSeconds"
            )
        served = self.prometheus.for_nodes.keys() if self.prometheus else {CPU, MEMORY}
        if unserved := [name for name in self.resources if name not in served]:
            fix = "add it to prometheus.nodeQueries" if self.prometheus else "use another source"
            raise ValueError(f"the source {self.source} does not measure {unserved[0]}: {fix}")
        if self.source == "MetricsAPI" and self.aggregated != Aggregated():
            raise ValueError(
                "the source MetricsAPI keeps no history: remove `aggregated`, "
                "or use the source Prometheus or NodeMetric"
            )
