"""Reads Koordinator's NodeMetric objects, which the koordlet on each node keeps up to date."""

import logging
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Annotated, Final

import msgspec
from msgspec import field

from scheduler.plugins.load_aware.args import Window
from scheduler.plugins.load_aware.classes import PriorityClass
from scheduler.plugins.load_aware.report import PodUsage, Report
from scheduler.plugins.load_aware.sources.decoding import parse_amount, parse_usage
from scheduler.sdk import Frozen, Handle, Kind, Object, Quantity, parse_duration

log = logging.getLogger(__name__)


class _Usage(Frozen, frozen=True):
    resources: dict[str, Quantity] = field(default_factory=dict)


class _Aggregated(Frozen, frozen=True):
    duration: str = "0"
    usage: dict[str, _Usage] = field(default_factory=dict)


class _OfNode(Frozen, frozen=True):
    node_usage: _Usage = field(default_factory=_Usage)
    system_usage: _Usage = field(default_factory=_Usage)
    aggregated_node_usages: tuple[_Aggregated, ...] = ()


class _OfPod(Frozen, frozen=True):
    namespace: str = ""
    name: str = ""
    priority: str = ""
    pod_usage: _Usage = field(default_factory=_Usage)


class _Status(Frozen, frozen=True):
    update_time: datetime | None = None
    node_metric: _OfNode | None = None
    pods_metric: tuple[_OfPod, ...] = ()


class _Policy(Frozen, frozen=True):
    report_interval_seconds: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] = 60


class _Spec(Frozen, frozen=True):
    metric_collect_policy: _Policy = _Policy()


class _Body(Frozen, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _Header(Frozen, frozen=True):
    metadata: Object


@dataclass
class _Content:
    """Decodes the report on first use, since decoding a whole list would stall the loop."""

    name: str
    json: bytes

    @cached_property
    def report(self) -> Report:
        json, self.json = self.json, b""
        try:
            return _report(msgspec.json.decode(json, type=_Body))
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            log.warning("NodeMetric %s cannot be read, so it has expired: %s", self.name, error)
            return Report()


class NodeMetric(Object, frozen=True):
    content: _Content


def _decode(data: bytes | msgspec.Raw) -> NodeMetric:
    identity = msgspec.json.decode(data, type=_Header).metadata
    return NodeMetric(_Content(identity.name, bytes(data)), **msgspec.structs.asdict(identity))


def _report(body: _Body) -> Report:
    status = body.status
    node = status.node_metric or _OfNode()
    pods = {f"{p.namespace}/{p.name}": p for p in status.pods_metric if p.pod_usage.resources}
    amounts: PodUsage = {}
    for key, pod in pods.items():
        for resource, quantity in pod.pod_usage.resources.items():
            amounts.setdefault(resource, {})[key] = parse_amount(resource, quantity)
    return Report(
        time=status.update_time.timestamp() if status.update_time else Report().time,
        interval=body.spec.metric_collect_policy.report_interval_seconds,
        usage=parse_usage(node.node_usage.resources) if status.node_metric else None,
        system=parse_usage(node.system_usage.resources),
        windows={
            Window(aggregation, parse_duration(each.duration)): parse_usage(usage.resources)
            for each in node.aggregated_node_usages
            for aggregation, usage in each.usage.items()
            if usage.resources
        },
        pods=amounts,
        not_prod={key: None for key, pod in pods.items() if pod.priority != PriorityClass.PROD},
    )


NODE_METRICS: Final = Kind(
    "slo.koordinator.sh/v1alpha1", "NodeMetric", "nodemetrics", _decode, optional=True
)


class NodeMetricSource:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    async def read(self) -> None:
        """Does nothing: the watch keeps the objects current."""

    def report(self, node_name: str) -> Report | None:
        metric = self._handle.cluster.get(NODE_METRICS, node_name)
        return metric.content.report if metric else None
