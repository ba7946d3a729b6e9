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
    """Percentages that the statistic must not exceed. They replace the usual thresholds."""
    usage_aggregation_type: Aggregation = ""
    """The statistic by which nodes are filtered."""
    usage_aggregated_duration: str = "0"
    """The period of that statistic. Zero means the longest reported, or 30m with Prometheus."""
    score_aggregation_type: Aggregation = ""
    """The statistic by which nodes are scored."""
    score_aggregated_duration: str = "0"
    """The period of that statistic. Zero means the longest reported, or 30m with Prometheus."""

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
    """Where metrics come from: metrics-server, Prometheus or Koordinator's NodeMetric objects."""
    prometheus: PrometheusArgs | None = None
    """How to query Prometheus. See `sources/prometheus_args.py`."""
    poll_interval_seconds: Seconds = 30
    """The pause between two reads of the source. Each profile of each replica reads for itself."""
    poll_timeout_seconds: Seconds = 30
    """The time limit for one read, including all its requests."""

    filter_expired_node_metrics: bool = True
    """If false, a node is still filtered by its expired metrics, even during an outage."""
    node_metric_expiration_seconds: Seconds = 180
    """The age at which a node's metrics expire."""
    enable_schedule_when_node_metrics_expired: bool | None = None
    """Whether a node with expired metrics is accepted without a check, or else rejected.

    If this is unset, such a node is rejected, except during an outage of the source.
    """
    resource_weights: dict[str, Factor] = field(default_factory=dict)
    """Each resource's weight in the score, which is the mean percentage left free.

    By default, cpu and memory both weigh 1.
    """
    dominant_resource_weight: Percent = 0
    """A further weight for whichever resource has the least left on the node."""
    usage_thresholds: dict[str, Percent] = field(default_factory=dict)
    """The highest percentage of each resource that a node may use. 0 means no threshold.

    The default is 65 for cpu and 95 for memory. A value replaces that whole default.
    """
    prod_usage_thresholds: dict[str, Percent] = field(default_factory=dict)
    """Thresholds that replace the others for prod pods, and count only the use of prod pods.

    `classes.py` says which pods are prod pods.
    """
    prod_usage_include_sys: bool = False
    """Whether the use of prod pods includes what the node uses outside all pods."""
    score_according_prod_usage: bool = False
    """Whether nodes are scored for a prod pod by the use of prod pods alone."""
    aggregated: Aggregated = field(default_factory=Aggregated)
    """Filter or score by an average or a percentile. metrics-server cannot provide these."""
    supported_resources: tuple[str, ...] = ()
    """Further resources to track, so that a node's annotation can give them thresholds."""

    estimator: Annotated[type[Estimator], DefaultEstimator, LearningEstimator] = DefaultEstimator
    """What predicts a new pod's use: `defaultEstimator`, `learningEstimator` or your own class."""
    estimated_scaling_factors: dict[str, Factor] = field(default_factory=dict)
    """The percentage of its request or limit, whichever is larger, that a pod is expected to use.

    The default is 85 for cpu and 70 for memory. A resource that is omitted keeps its default.
    """
    estimated_seconds_after_pod_scheduled: int = 0
    """For this long after it is scheduled, a pod counts as using at least its estimate."""
    estimated_seconds_after_initialized: int = 0
    """The same period, counted from the pod's initialization. It then replaces the one above."""
    allow_customize_estimation: bool = False
    """Whether pods may override the three args above with annotations.

    Their keys are `scheduling.koordinator.sh/load-estimated-` followed by `scaling-factors`,
    `seconds-after-pod-scheduled` or `seconds-after-initialized`.
    """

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
        """Whether the args say how to treat an expired report, which then holds in an outage."""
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
