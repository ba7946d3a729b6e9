"""The longest that taking in a full report of load holds the event loop, for each source.

    python -m benchmarks.load_report

The engine and its HTTP clients are the real ones. Another process serves prepared replies on
loopback, and NodeMetric objects are handed over in pages, as the informer does with a list.
"""

import asyncio
import gc
import multiprocessing
import random
import socket
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import click
import msgspec
import uvloop
from aiohttp import web
from prometheus_client import CollectorRegistry

from scheduler import config
from scheduler.engine.clock import Clock
from scheduler.engine.scheduler import Scheduler
from scheduler.kube.client.client import connect
from scheduler.kube.informer.listing import PAGE_SIZE
from scheduler.kube.writers.writer import ApiWriter
from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.plugins.load_aware.sources.node_metric import NODE_METRICS
from scheduler.sandbox import manifests
from scheduler.sdk import NODES, PODS, format_time

SOURCES = ("MetricsAPI", "Prometheus", "NodeMetric")
ROUNDS = 2  # the second also frees what the first left
_API = "/apis/metrics.k8s.io/v1beta1"

encode = msgspec.json.encode


class Replies:
    """A cluster's report in each source's form. Pod n runs on node n % nodes."""

    def __init__(self, nodes: int, pods: int) -> None:
        self.nodes, self.pods, self._now = nodes, pods, time.time()
        self._stamp = format_time(self._now)

    def metrics_api(self) -> dict[str, bytes]:
        when = {"timestamp": self._stamp, "window": "20.04s"}
        nodes = [
            {"metadata": self._metadata(f"node-{n}"), **when, "usage": _usage(n, 30)}
            for n in range(self.nodes)
        ]
        pods = [
            {
                "metadata": {**self._metadata(_pod_name(n)), "namespace": "default"},
                **when,
                "containers": [{"name": "main", "usage": _usage(n)}],
            }
            for n in range(self.pods)
        ]
        return {f"{_API}/nodes": encode({"items": nodes}), f"{_API}/pods": encode({"items": pods})}

    def prometheus(self) -> dict[str, bytes]:
        def vector(labels: list[dict[str, str]]) -> bytes:
            result = [
                {"metric": each, "value": [self._now, str(n / 70001)]}
                for n, each in enumerate(labels)
            ]
            return encode({"status": "success", "data": {"resultType": "vector", "result": result}})

        nodes = [{"instance": f"node-{n}:9100", "job": "node"} for n in range(self.nodes)]
        pods = [{"namespace": "default", "pod": _pod_name(n)} for n in range(self.pods)]
        return {"node": vector(nodes), "container": vector(pods)}

    def node_metrics(self) -> Iterator[bytes]:
        for node in range(self.nodes):
            pods = [
                {"namespace": "default", "name": _pod_name(n), "podUsage": {"resources": _usage(n)}}
                for n in range(node, self.pods, self.nodes)
            ]
            usage = {"nodeUsage": {"resources": _usage(node, 30)}}
            status = {"updateTime": self._stamp, "nodeMetric": usage, "podsMetric": pods}
            yield encode({"metadata": {"name": f"node-{node}"}, "status": status})

    def _metadata(self, name: str) -> dict[str, Any]:
        labels = {"app.kubernetes.io/name": "storefront", "pod-template-hash": "7d9c8b6f5d"}
        return {"name": name, "creationTimestamp": self._stamp, "labels": labels}


def _pod_name(number: int) -> str:
    return f"storefront-7d9c8b6f5d-{number:06}"


def _usage(number: int, pods: int = 1) -> dict[str, str]:
    return {"cpu": f"{(10**8 + number) * pods}n", "memory": f"{(10**5 + number) * pods}Ki"}


def _serve(listener: socket.socket, replies: Replies, ready: Event) -> None:
    bodies = replies.metrics_api() | replies.prometheus()

    async def answer(request: web.Request) -> web.Response:
        kind = "container" if "container" in await request.text() else "node"
        return web.Response(body=bodies.get(request.path) or bodies[kind])

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    ready.set()
    web.run_app(app, sock=listener, print=None)


def _profile(source: str, url: str) -> dict[str, Any]:
    args = {"source": source, "prometheus": {"url": url} if source == "Prometheus" else None}
    return {
        "schedulerName": source.lower(),
        "plugins": {"multiPoint": {"enabled": [{"name": LoadAwareScheduling.name}]}},
        "pluginConfig": [{"name": LoadAwareScheduling.name, "args": args}],
    }


def _fill(scheduler: Scheduler, replies: Replies) -> None:
    for n in range(replies.nodes):
        scheduler.put(NODES, NODES.decode(encode(manifests.node(f"node-{n}", cpu=32))))
    template = PODS.decode(encode(manifests.pod("", cpu="100m", memory="128Mi", nodeName="any")))
    template = template.replace(phase="Running", scheduled_time=time.time() - 300)
    for n in range(replies.pods):
        node_name = f"node-{n % replies.nodes}"
        scheduler.put(PODS, template.replace(name=_pod_name(n), uid=str(n), node_name=node_name))
    scheduler.inbox.drain()


async def _stalls(work: Callable[[], Awaitable[None]]) -> tuple[float, float, float]:
    """The longest turn of the loop by the clock and in CPU time, and the CPU time of one round."""
    longest = longest_cpu = 0.0
    began = time.thread_time()
    for _ in range(ROUNDS):
        task = asyncio.ensure_future(work())
        while not task.done():
            clock, cpu = time.perf_counter(), time.thread_time()
            await asyncio.sleep(0.001)
            longest = max(longest, time.perf_counter() - clock)
            longest_cpu = max(longest_cpu, time.thread_time() - cpu)
        task.result()
    return longest, longest_cpu, (time.thread_time() - began) / ROUNDS


async def _list(scheduler: Scheduler, plugin: LoadAwareScheduling, objects: list[bytes]) -> None:
    for start in range(0, len(objects), PAGE_SIZE):
        await scheduler.wait_for_room()
        for each in objects[start : start + PAGE_SIZE]:
            scheduler.put(NODE_METRICS, NODE_METRICS.decode(each))
        await asyncio.sleep(0.001)
    await plugin.reconcile(NODE_METRICS.plural)


async def _measure(replies: Replies, url: str, kubeconfig: Path, ready: Event) -> None:
    settings = config.parse({"profiles": [_profile(source, url) for source in SOURCES]}).settings
    async with connect(kubeconfig) as client:
        writer, chance = ApiWriter(client), random.Random(0)
        scheduler = Scheduler(settings, writer, CollectorRegistry(), Clock(), chance)
        _fill(scheduler, replies)
        objects = list(replies.node_metrics())
        if not ready.wait(120):
            raise click.ClickException("the server of replies did not start")
        gc.collect()  # of what filling the cache left, which a running scheduler has behind it
        owner = asyncio.create_task(scheduler.run())
        scheduler.open()
        click.echo("| Source | Longest stall, ms | In CPU time, ms | CPU for a report, s |")
        click.echo("|---|---|---|---|")
        plugins = [each for each in scheduler.plugins if isinstance(each, LoadAwareScheduling)]
        for source, plugin in zip(SOURCES, plugins, strict=True):
            listing = partial(_list, scheduler, plugin, objects)
            stall, cpu, total = await _stalls(listing if source == "NodeMetric" else plugin.refresh)
            state, last = plugin.source_state(), plugin.one_node(f"node-{replies.nodes - 1}")
            if state["error"] or state["unreportedNodes"] or not last or last["estimatedPods"]:
                raise click.ClickException(f"the report was not taken in whole: {state}")
            click.echo(f"| `{source}` | {stall * 1000:.0f} | {cpu * 1000:.0f} | {total:.1f} |")
        scheduler.stop(0)
        await owner


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(1), default=5000, show_default=True)
@click.option("--pods", type=click.IntRange(1), default=150_000, show_default=True)
def main(nodes: int, pods: int) -> None:
    replies, ready = Replies(nodes, pods), multiprocessing.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as temp:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        kubeconfig = Path(temp, "kubeconfig")
        entries = {
            "clusters": [{"name": "replies", "cluster": {"server": url}}],
            "users": [{"name": "replies", "user": {}}],
            "contexts": [{"name": "replies", "context": {"cluster": "replies", "user": "replies"}}],
        }
        kubeconfig.write_bytes(encode({**entries, "current-context": "replies"}))
        server = multiprocessing.Process(target=_serve, args=(listener, replies, ready))
        server.start()
        try:
            uvloop.run(_measure(replies, url, kubeconfig, ready))
        finally:
            server.kill()
            server.join()


if __name__ == "__main__":
    main()
