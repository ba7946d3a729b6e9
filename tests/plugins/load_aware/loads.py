"""Builders for the tests of load-aware placement."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import msgspec
from aiohttp import web

from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.sdk import format_time
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.harness import Harness, reasons, scores

NAME = LoadAwareScheduling.name
SK = "scheduling.koordinator.sh/"
NOW = datetime(2030, 1, 7, 8, tzinfo=UTC).timestamp()  # when a Cluster starts
CPU_EXCEEDED = "node(s) cpu usage exceed threshold"
EXPIRED = "node(s) nodeMetric expired"


def big(name="a", **fields):
    """The node of the worked examples."""
    return node(name, cpu=20, memory="64Gi", **fields)


def p(name="p", **fields):
    """The pod of the worked examples."""
    return pod(name, **{"cpu": 2, "memory": "4Gi", **fields})


def limited(manifest, **limits):
    manifest["spec"]["containers"][0].setdefault("resources", {})["limits"] = limits
    return manifest


def owned(manifest, name="web", kind="ReplicaSet"):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def placed(manifest, node_name="a", *, at=NOW - 3600, initialized=None):
    times = {"PodScheduled": at, "Initialized": initialized}
    conditions = [
        {"type": name, "status": "True", "lastTransitionTime": format_time(time)}
        for name, time in times.items()
        if time
    ]
    spec = {**manifest["spec"], "nodeName": node_name, "schedulerName": "default-scheduler"}
    return {**manifest, "spec": spec, "status": {"phase": "Running", "conditions": conditions}}


def usage(cpu, memory="0"):
    return {"resources": {"cpu": f"{cpu}m", "memory": memory}}


def node_metric(name="a", cpu=0, memory="0", *, at=NOW, pods=None, system=0, p90=None, batch=()):
    """`pods` and `p90` give millicores, by pod name and by duration."""
    windows = [{"duration": d, "usage": {"p90": usage(used)}} for d, used in (p90 or {}).items()]
    status = {
        "updateTime": format_time(at),
        "nodeMetric": {
            "nodeUsage": usage(cpu, memory),
            "systemUsage": usage(system),
            "aggregatedNodeUsages": windows,
        },
        "podsMetric": [
            {
                "namespace": "default",
                "name": pod_name,
                "priority": "koord-batch" if pod_name in batch else "koord-prod",
                "podUsage": usage(used),
            }
            for pod_name, used in (pods or {}).items()
        ],
    }
    header = {"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": "NodeMetric"}
    return {**header, "metadata": {"name": name}, "status": status}


def koordinated(*manifests, plugins=(), **args):
    args = {NAME: {"source": "NodeMetric", **args}}
    return Cluster(*manifests, plugins=[LoadAwareScheduling, *plugins], args=args)


def verdict(decision, name="a"):
    """The node's reason, or else its score. A score needs a second node that passes."""
    return reasons(decision).get(name) or scores(decision, NAME)[name]


def judged(*manifests, incoming=None, **args):
    """The verdict on node `a`, beside a node with a fresh report."""
    with koordinated(
        node("spare", cpu=40, memory="64Gi"), node_metric("spare"), *manifests, **args
    ) as cluster:
        return verdict(cluster.decide(incoming or p()))


def node_metrics(name, cpu, at, memory_kib=1024):
    """In metrics-server's form, from millicores."""
    used = {"cpu": f"{cpu * 10**6}n", "memory": f"{memory_kib}Ki"}
    metadata = {"name": name, "creationTimestamp": format_time(at)}
    return {"metadata": metadata, "timestamp": format_time(at), "window": "20.04s", "usage": used}


def pod_metrics(name, *cpus, at):
    containers = [
        {"name": f"c{n}", "usage": {"cpu": f"{cpu * 10**6}n", "memory": "0"}}
        for n, cpu in enumerate(cpus)
    ]
    metadata = {"name": name, "namespace": "default", "creationTimestamp": format_time(at)}
    return {
        "metadata": metadata,
        "timestamp": format_time(at),
        "window": "15s",
        "containers": containers,
    }


def metrics_list(kind, items):
    header = {"kind": f"{kind}MetricsList", "apiVersion": "metrics.k8s.io/v1beta1"}
    return msgspec.json.encode({**header, "metadata": {}, "items": items})


class Polling(Harness):
    """The engine, with `nodes` and `pods` as the items that `metrics.k8s.io` lists."""

    def __init__(self, *manifests, plugins=(), **args):
        super().__init__(*manifests, plugins=[LoadAwareScheduling, *plugins], args={NAME: args})
        self.nodes, self.pods = [], []
        self.load = self.plugin(LoadAwareScheduling)
        self.on_request = self.answer

    def answer(self, method, path, body):
        if path.endswith("/nodes"):
            return metrics_list("Node", self.nodes)
        return metrics_list("Pod", self.pods)

    async def request(self, *args, **options):
        reply = await super().request(*args, **options)
        return await reply if asyncio.iscoroutine(reply) else reply

    async def poll(self):
        await self.load.refresh()
        await self.settle()

    def metric(self, name):
        return self.registry.get_sample_value(name, {"profile": "berth"})


@asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


@asynccontextmanager
async def serving(handler, tls=None):
    """Gives the port, on loopback."""
    runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
