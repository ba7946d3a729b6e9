"""Reads metrics by instant queries to Prometheus, or to any server with the same HTTP API."""

import logging
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from typing import Final, Literal

import msgspec
from prometheus_client import Gauge

from scheduler.plugins.load_aware.args import LoadAwareArgs, Window
from scheduler.plugins.load_aware.report import PodUsage, Report
from scheduler.plugins.load_aware.sources.decoding import slices
from scheduler.plugins.load_aware.sources.polled import PolledSource
from scheduler.sdk import CPU, Frozen, Handle, paced

log = logging.getLogger(__name__)

_Query = Callable[[str], Awaitable[bytearray]]

_LONGEST_WINDOW: Final = 1800  # the longest that Koordinator reports by default
_POINTS_IN_A_WINDOW: Final = 30


class _Labels(Frozen, frozen=True):
    node: str = ""
    instance: str = ""
    namespace: str = ""
    pod: str = ""


class _Sample(Frozen, frozen=True):
    metric: _Labels
    value: tuple[float, str] = (0, "NaN")  # a native histogram has none


class _Data(Frozen, frozen=True):
    result_type: Literal["vector"]
    result: list[_Sample] | None


class _Reply(Frozen, frozen=True):
    data: _Data
    status: Literal["success"] = "success"
    warnings: tuple[str, ...] | None = None
    is_partial: bool = False  # VictoriaMetrics sets this instead of a warning


class PrometheusSource(PolledSource):
    def __init__(self, args: LoadAwareArgs, handle: Handle, unmatched: Gauge) -> None:
        super().__init__(handle, "Prometheus")
        assert args.prometheus
        self._args = args.prometheus
        self._timeout = args.poll_timeout_seconds
        self._resources = args.resources
        self._windows = args.windows
        self._gauge = unmatched
        self._warnings: set[str] = set()
        self._logged: set[str] = set()
        # aiohttp is slow to import, and only this source needs it.
        from scheduler.plugins.load_aware.sources.prometheus_http import connect

        self._connect = connect
        self.unmatched: Collection[str] = ()
        """The series of the last read that name no node."""

    async def read(self) -> None:
        self._warnings = set()
        unmatched: set[str] = set()
        async with self._connect(self._args, self._timeout) as query:
            # Pods first, so that a listed pod is certain to be included in its node's usage.
            pods = await self._read_pods(query)
            nodes = await self._read_nodes(query, unmatched)
        for resource, amounts in pods.items():
            if amounts:
                await self._check_pods(f"pods' {resource}", amounts)
        self._nodes, self._pods, self.unmatched = nodes, pods, sorted(unmatched)
        self._gauge.set(len(unmatched))
        if unmatched:
            some = ", ".join(self.unmatched[:3])
            self._warnings.add(f"{len(unmatched)} series match no node's name or address: {some}")
        empty = [resource for resource, amounts in pods.items() if nodes and not amounts]
        self._warnings.update(f"the query for pods' {name} gives no series" for name in empty)
        for warning in sorted(self._warnings - self._logged):
            log.warning("Prometheus: %s", warning)
        self._logged = self._warnings

    async def _read_pods(self, query: _Query) -> PodUsage:
        pods: PodUsage = {}
        for resource, text in self._args.for_pods.items():
            amounts = pods[resource] = {}
            async for samples in self._ask(query, text, resource):
                amounts |= {f"{each.namespace}/{each.pod}": amount for each, _, amount in samples}
        return pods

    async def _read_nodes(self, query: _Query, unmatched: set[str]) -> dict[str, Report]:
        node_names = await self._node_names()
        found = defaultdict[Window | None, defaultdict[str, dict[str, int]]](
            lambda: defaultdict(dict)
        )
        times: dict[str, float] = {}
        for window in (None, *self._windows):
            for resource in self._resources:
                text = _over(window, self._args.for_nodes[resource])
                async for samples in self._ask(query, text, resource):
                    for labels, time, amount in samples:
                        if name := _node_of(labels, node_names):
                            usage = found[window][name]  # two jobs may scrape one exporter
                            usage[resource] = max(amount, usage.get(resource, 0))
                            times.setdefault(name, time)
                        else:
                            unmatched.add(labels.instance or labels.node or "(no labels)")
                answered = [name for name, usage in found[window].items() if resource in usage]
                statistic = f" ({window.aggregation})" if window else ""
                self._check_nodes(f"nodes' {resource}{statistic}", answered)
        wanted = len(self._resources)
        return {
            name: Report(
                time=times[name],
                interval=self._args.window_seconds,
                usage=usage,
                windows={w: found[w][name] for w in self._windows if len(found[w][name]) == wanted},
            )
            async for name, usage in paced(found[None].items())
            if len(usage) == wanted
        }

    async def _ask(
        self, query: _Query, text: str, resource: str
    ) -> AsyncIterator[list[tuple[_Labels, float, int]]]:
        """Yields batches of samples in Berth's units. Skips NaN, infinite and negative values."""
        unit = 1000 if resource == CPU else 1
        async for document in paced(slices(await query(text), "result", b"]}}")):
            reply = msgspec.json.decode(document, type=_Reply)
            warnings = reply.warnings or (("isPartial",) if reply.is_partial else ())
            self._warnings.update(f"a reply may be partial: {each!r:.200}" for each in warnings)
            yield [
                (sample.metric, sample.value[0], round(amount))
                for sample in reply.data.result or ()
                if 0 <= (amount := float(sample.value[1]) * unit) < math.inf
            ]

    async def _node_names(self) -> Mapping[str, str]:
        """Maps node names and addresses to node names. A shared address maps to no name."""
        nodes = list(self._handle.cluster.nodes)
        names: dict[str, str] = {}
        async for node in paced(nodes):
            for address in map(str.lower, node.addresses):
                names[address] = node.name if names.get(address, node.name) == node.name else ""
        return names | {node.name: node.name for node in nodes}


def _node_of(labels: _Labels, node_names: Mapping[str, str]) -> str | None:
    instance = labels.instance.lower()
    host = instance.rpartition(":")[0] if instance.count(":") == 1 or "]:" in instance else instance
    return node_names.get(labels.node) or node_names.get(host.strip("[]"))


def _over(window: Window | None, query: str) -> str:
    if window is None:
        return query
    seconds = math.ceil(window.seconds or _LONGEST_WINDOW)
    # The line break ends a comment at the end of the query.
    history = f"({query}\n)[{seconds}s:{max(seconds // _POINTS_IN_A_WINDOW, 1)}s]"
    if window.aggregation == "avg":
        return f"avg_over_time({history})"
    return f"quantile_over_time(0.{window.aggregation.removeprefix('p')}, {history})"
