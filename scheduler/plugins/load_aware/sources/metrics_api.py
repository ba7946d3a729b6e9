"""Reads metrics-server's `metrics.k8s.io` API through the API server."""

from collections.abc import AsyncIterator
from datetime import datetime
from http import HTTPStatus
from typing import Final, Generic, TypeVar

import msgspec

from scheduler.plugins.load_aware.report import PodUsage, Report, SourceError
from scheduler.plugins.load_aware.sources.decoding import parse_amount, parse_usage, slices
from scheduler.plugins.load_aware.sources.polled import PolledSource
from scheduler.sdk import CPU, MEMORY, ApiError, Frozen, Handle, Quantity, paced, parse_duration

T = TypeVar("T")

_ROOT: Final = "/apis/metrics.k8s.io/v1beta1"


class _Name(Frozen, frozen=True):
    name: str
    namespace: str = ""


class _NodeMetrics(Frozen, frozen=True):
    metadata: _Name
    timestamp: datetime | None = None
    window: str = "0"
    usage: dict[str, Quantity] | None = None


class _Container(Frozen, frozen=True):
    usage: dict[str, Quantity] | None = None


class _PodMetrics(Frozen, frozen=True):
    metadata: _Name
    containers: tuple[_Container, ...] | None = None


class _List(Frozen, Generic[T], frozen=True):
    items: list[T] | None


class MetricsApiSource(PolledSource):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle, "MetricsAPI")

    async def read(self) -> None:
        # Pods first, so that a listed pod is certain to be included in its node's usage.
        pods: PodUsage = {CPU: {}, MEMORY: {}}
        async for some in self._list("pods", _List[_PodMetrics]):
            for pod in some:
                _add_up(pod, pods)
        nodes: dict[str, Report] = {}
        async for others in self._list("nodes", _List[_NodeMetrics]):
            nodes |= {node.metadata.name: report for node in others if (report := _report(node))}
        self._check_nodes("nodes' metrics", nodes)
        await self._check_pods("pods' metrics", pods[CPU])
        self._nodes, self._pods = nodes, pods

    async def _list(self, plural: str, shape: type[_List[T]]) -> AsyncIterator[list[T]]:
        try:
            reply = await self._handle.request("GET", f"{_ROOT}/{plural}")
        except ApiError as error:
            is_absent = error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.SERVICE_UNAVAILABLE)
            hint = "; is metrics-server running?" if is_absent else ""
            raise SourceError(f"{error}{hint}") from None
        async for document in paced(slices(reply, "items", b"]}")):
            yield msgspec.json.decode(document, type=shape).items or []


def _report(node: _NodeMetrics) -> Report | None:
    if not (node.timestamp and node.usage and CPU in node.usage and MEMORY in node.usage):
        return None
    seconds = parse_duration(node.window)
    return Report(time=node.timestamp.timestamp(), interval=seconds, usage=parse_usage(node.usage))


def _add_up(pod: _PodMetrics, pods: PodUsage) -> None:
    key = f"{pod.metadata.namespace}/{pod.metadata.name}"
    for container in pod.containers or ():
        for resource, quantity in (container.usage or {}).items():
            if (amounts := pods.get(resource)) is not None:
                amounts[key] = amounts.get(key, 0) + parse_amount(resource, quantity)
