"""What a running scheduler shows: its routes, its annotations and its metrics."""

import asyncio
import json
import re
from collections import defaultdict
from contextlib import contextmanager, suppress

from aiohttp.test_utils import make_mocked_request
from prometheus_client import CollectorRegistry

from scheduler.cli.daemon import Daemon
from scheduler.explain import keys
from scheduler.plugins import BUILT_IN
from scheduler.sdk import Plugin, Wait
from scheduler.sdk.testing import Cluster, node, pod
from scheduler.server import web_page
from scheduler.server.debug import debug_routes
from scheduler.server.listener import Address
from scheduler.server.routes import public_routes
from tests.plugins.load_aware.loads import node_metric
from tests.plugins.reservation.bookings import owner, reusable, with_port
from tests.support.devices import claim, device_class, resource_slice, using
from tests.support.gangs import group
from tests.support.gangs import members as gang_members
from tests.support.harness import configuration
from tests.support.waiting import eventually
from tests.surface.fields import of_examples
from tests.surface.listing import members

_LOAD = {"LoadAwareScheduling": {"source": "NodeMetric", "usageThresholds": {"cpu": 100}}}
_NODES = ("node-a", "node-b")
_FULL = {keys.REQUEST: "full"}
_PODS = [
    owner("an-owner", cpu=1, annotations=_FULL),
    using("a-user"),
    pod("a-giant", cpu=100, annotations=_FULL),
    pod("a-waiter"),
    *gang_members("a-gang", 2, cpu=6),
]
_NAMES = {
    "cpu",
    "memory",
    "r",
    "app",
    "a-gang",
    *_NODES,
    *BUILT_IN,
    *(each["metadata"]["name"] for each in _PODS),
}


class _Gate(Plugin):
    def permit(self, cycle, node):
        return Wait(600) if cycle.pod.name == "a-waiter" else None


@contextmanager
def _busy_cluster():
    """Pods are bound, pending and waiting, a gang holds room, and a Reservation is used."""
    nodes = [each for name in _NODES for each in (node(name, cpu=10), node_metric(name))]
    busy = pod("busy", cpu=5, nodeName=_NODES[0])
    room = reusable(template={"containers": with_port(80, cpu="1")}, on=_NODES[0])
    gpus = resource_slice(_NODES[0], 1), device_class(), claim("a-user")
    with Cluster(*nodes, *gpus, busy, room, plugins=[_Gate, *_LOAD], args=_LOAD) as cluster:
        cluster.add(group("a-gang", 2))
        for each in _PODS:
            cluster.add(each)
        cluster.advance(2)
        yield cluster
        cluster.delete(*_PODS)


async def _public_routes():
    return public_routes(CollectorRegistry(), bool, bool)  # which needs a running loop


def routes():
    for route in _routes_of(asyncio.run(_public_routes())):
        yield f"{route.method} {route.resource.canonical}", "on --listen"
    with _busy_cluster() as cluster:
        run = cluster._run
        for route in _routes_of(debug_routes(run.scheduler)):
            path = route.resource.canonical
            yield f"{route.method} {path}", "on --debug-listen"
            if route.method == "GET" and path.startswith("/apis/"):
                replies = run.loop.run_until_complete(_replies(route))
                assert replies, f"{path} shows nothing: add to the cluster what it is about"
                yield from of_examples(f"GET {path} $", replies, _NAMES)


def _routes_of(app):
    routes = (each for each in app.router.routes() if each.method != "HEAD")
    return [each for each in routes if not each.resource.canonical.startswith(web_page.PRIVATE)]


async def _replies(route):
    path, replies = route.resource.canonical, []
    parts = re.findall(r"\{(\w+)\}", path)
    for name in _NAMES - BUILT_IN.keys() if parts else [""]:
        values = {part: "default" if part == "namespace" else name for part in parts}
        reply = await route.handler(make_mocked_request("GET", path, match_info=values))
        assert reply.status in (200, 404), reply.text
        replies += [json.loads(reply.text)] if reply.status == 200 else []
    return replies


def written_annotations():
    """Those in kube-scheduler-simulator's format have only their names listed."""
    documents = defaultdict(list)
    with _busy_cluster() as cluster:
        for each in _PODS:
            for key, text in cluster.get(each)["metadata"].get("annotations", {}).items():
                yield key, "key"
                if not key.startswith(keys.PREFIXES):
                    with suppress(json.JSONDecodeError):
                        documents[key] += [json.loads(text)]
    for key, values in documents.items():
        yield from of_examples(f"{key} $", values, _NAMES) if values else ()


def metrics(kubeconfig):
    registry = asyncio.run(_registry(kubeconfig))
    # A scrape would not show the labels of a metric that has no series yet.
    for collector in registry._collector_to_names:
        for family in collector.collect():
            if not family.name.startswith(("process_", "python_")):
                yield from _metric(family, getattr(family, "_labelnames", None), collector)


async def _registry(kubeconfig):
    settings = configuration([BUILT_IN[name] for name in _LOAD], _LOAD)
    daemon = Daemon(settings, kubeconfig, Address("127.0.0.1", 0))
    task = asyncio.create_task(daemon.run())
    try:
        await eventually(lambda: daemon.is_ready or task.done(), "the daemon to sync")
    finally:
        daemon.stop()
        await task
    return daemon.scheduler.metrics._registry


def _metric(family, labels, collector):
    name = family.name + "_total" * (family.type == "counter")
    labels = labels or getattr(collector, "_labelnames", ())
    yield name, f"{family.type} by ({', '.join(sorted(labels))})"
    for label in set(labels) - {"profile", "kind"}:  # whose values the configuration decides
        if values := {sample.labels[label] for sample in family.samples}:
            yield f"{name} {label}", members(values)
