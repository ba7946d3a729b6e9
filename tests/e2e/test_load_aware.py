"""Each source of load, with a real API server and a real Prometheus."""

import asyncio
import json
import ssl
import time
from pathlib import Path

import psutil
import pytest
from aiohttp import web

from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.sandbox.certificates import Authority
from scheduler.sandbox.manifests import definition, node, pod
from tests.plugins.load_aware.loads import (
    CPU_EXCEEDED,
    NAME,
    big,
    metrics_list,
    node_metric,
    node_metrics,
    p,
    pod_metrics,
    serving,
)
from tests.support.kubectl import condition, node_of
from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/estimator/berth.yaml"
NODE_METRICS = "/apis/slo.koordinator.sh/v1alpha1/nodemetrics"
DEFINITION = definition("slo.koordinator.sh/v1alpha1", "NodeMetric", "Cluster", status=True)


@pytest.fixture
def start(start_daemon):
    async def start(**args):
        scheduler = await start_daemon(plugins=[LoadAwareScheduling], args={NAME: args})
        return scheduler.profiles["berth"].plugins[NAME]

    return start


@pytest.fixture
def keys(tmp_path):
    return Authority(tmp_path / "ca.crt").serving(tmp_path / "serving")


def measured(plugin, name, resource="cpu"):
    return (plugin.one_node(name) or {}).get("measured", {}).get(resource)


async def rejected(cluster, name):
    return (await eventually(lambda: condition(cluster, name), "the condition")).get("message")


async def bound(cluster, name):
    return await eventually(lambda: node_of(cluster, name), f"pod {name} to be bound")


async def test_node_metric_objects(cluster, start):
    def report(name, cpu, **fields):
        status = node_metric(name, cpu, at=time.time(), **fields)["status"]
        cluster.api.patch(f"{NODE_METRICS}/{name}/status", {"status": status})

    cluster.api.create(DEFINITION)
    cluster.api.create_all([big("a"), big("b"), node_metric("a"), node_metric("b"), p()])
    report("a", 12000)
    report("b", 15000)
    plugin = await start(source="NodeMetric")
    assert f"2 {CPU_EXCEEDED}" in await rejected(cluster, "p")
    report("b", 1000)
    assert await bound(cluster, "p") == "b"
    await eventually(lambda: plugin.one_node("b")["total"]["cpu"] == 2700, "the estimate")
    report("b", 1500, pods={"p": 500})
    await eventually(lambda: measured(plugin, "b") == 1500, "the report")
    assert plugin.one_node("b")["total"]["cpu"] == 2700


async def test_node_metrics_that_are_all_old(cluster, start, caplog):
    cluster.api.create(DEFINITION)
    cluster.api.create_all([big("a"), node_metric("a"), p()])
    status = node_metric("a", 19000, at=time.time() - 3600)["status"]
    cluster.api.patch(f"{NODE_METRICS}/a/status", {"status": status})
    await start(source="NodeMetric")
    assert await bound(cluster, "p") == "a"
    assert "NodeMetric has an outage" in caplog.text


async def test_a_cluster_without_metrics_server_goes_by_estimates(cluster, start, caplog):
    cluster.api.create_all([big("a"), p("first", cpu=10)])
    await start()
    assert await bound(cluster, "first") == "a"
    cluster.api.create(p("second", cpu=10))
    assert CPU_EXCEEDED in await rejected(cluster, "second")
    assert "by estimates; reading MetricsAPI failed" in caplog.text


class MetricsServer:
    """What metrics-server would answer, behind the API server's aggregation layer."""

    def __init__(self):
        self.nodes, self.pods = {}, {}

    async def answer(self, request):
        now = time.time()
        match request.path.removeprefix("/apis/metrics.k8s.io/v1beta1"):
            case "":
                discovery = {"kind": "APIResourceList", "groupVersion": "metrics.k8s.io/v1beta1"}
                return web.json_response({**discovery, "apiVersion": "v1", "resources": []})
            case "/nodes":
                body = metrics_list("Node", [node_metrics(*i, now) for i in self.nodes.items()])
            case "/pods":
                body = metrics_list("Pod", [pod_metrics(*i, at=now) for i in self.pods.items()])
            case _:
                raise web.HTTPNotFound
        return web.Response(body=body, content_type="application/json")


@pytest.fixture
async def metrics_server(cluster, keys):
    def is_listed():
        return "metrics.k8s.io" in [group["name"] for group in cluster.api.get("/apis")["groups"]]

    def is_available():
        conditions = cluster.api.get(path).get("status", {}).get("conditions", [])
        return [each["status"] for each in conditions] == ["True"]

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*keys)
    server = MetricsServer()
    async with serving(server.answer, tls) as port:
        where = {"name": "metrics-server", "namespace": "default"}
        spec = {"type": "ExternalName", "externalName": "localhost"}
        cluster.api.create({"apiVersion": "v1", "kind": "Service", "metadata": where, "spec": spec})
        registration = {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": "v1beta1.metrics.k8s.io"},
            "spec": {
                "group": "metrics.k8s.io",
                "version": "v1beta1",
                "service": {**where, "port": port},
                "insecureSkipTLSVerify": True,
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
            },
        }
        path = cluster.api.path(cluster.api.create(registration))
        try:
            await eventually(is_available, "the API server to reach it")
            yield server
        finally:  # or discovery would be broken for the next test
            cluster.api.delete(path)
            await eventually(lambda: not is_listed(), "the API to go")


async def test_the_metrics_api(cluster, metrics_server, start):
    metrics_server.nodes = {"a": 12000, "b": 15000}
    cluster.api.create_all([big("a"), big("b"), p()])
    plugin = await start(pollIntervalSeconds=1)
    assert f"2 {CPU_EXCEEDED}" in await rejected(cluster, "p")
    metrics_server.nodes["b"] = 1000
    assert await bound(cluster, "p") == "b"
    metrics_server.pods["p"] = 500
    await eventually(lambda: plugin.one_node("b")["estimated"]["cpu"] == 1200, "the pod's use")


async def test_the_example_estimator_in_a_real_process(cluster, metrics_server):
    metrics_server.nodes = {"small": 0, "large": 9000}
    hungry = pod("hungry", cpu="500m", annotations={"example.com/expected-cpu": "3"})
    cluster.api.create_all([node("small"), big("large"), hungry])
    berth = await asyncio.to_thread(cluster.berth, None, "--config", str(EXAMPLE))
    assert await bound(cluster, "hungry") == "large"
    cluster.api.create(pod("plain", cpu="500m"))
    assert await bound(cluster, "plain") == "small"
    assert await asyncio.to_thread(berth.stop) == 0


def exposition(cores):
    """node-exporter's and cAdvisor's series. With timestamps, so that rates are exact."""
    now = time.time_ns() // 10**6
    seconds = now % 10**9 / 1000
    lines = []
    for instance, busy in cores.items():
        for mode, share in {"user": busy * 0.75, "system": busy * 0.25, "idle": 5}.items():
            for cpu in "01":
                labels = f'instance="{instance}",cpu="{cpu}",mode="{mode}"'
                lines.append(f"node_cpu_seconds_total{{{labels}}} {share / 2 * seconds}")
        available = "NaN" if instance == "broken" else 3 * 2**30
        lines.append(f'node_memory_MemTotal_bytes{{instance="{instance}"}} {4 * 2**30}')
        lines.append(f'node_memory_MemAvailable_bytes{{instance="{instance}"}} {available}')
    for container, busy in {"main": 0.3, "helper": 0.2, "POD": 0.1, "": 0.6}.items():
        labels = f'namespace="default",pod="p",container="{container}"'
        lines.append(f"container_cpu_usage_seconds_total{{{labels}}} {busy * seconds}")
        lines.append(f"container_memory_working_set_bytes{{{labels}}} 1000")
    return "".join(f"{line} {now}\n" for line in lines)


@pytest.fixture
async def prometheus(cluster, keys, tmp_path):
    async def export(request):
        cores = {"hot:9100": 15, "127.0.0.2:9100": 1, "broken": 1, "stranger:9100": 1}
        return web.Response(text=exposition(cores))

    async with serving(export) as port:
        job = {"job_name": "all", "honor_labels": True, "scrape_interval": "500ms"}
        scrapes = [{**job, "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}]
        (tmp_path / "scrape.yaml").write_text(json.dumps({"scrape_configs": scrapes}))
        tls = {"cert_file": str(keys.certificate), "key_file": str(keys.key)}
        (tmp_path / "web.yaml").write_text(json.dumps({"tls_server_config": tls}))
        flags = {
            "config.file": tmp_path / "scrape.yaml",
            "web.config.file": tmp_path / "web.yaml",
            "web.listen-address": "127.0.0.1:0",
            "storage.tsdb.path": tmp_path / "data",
        }
        argv = [cluster.binary("prometheus"), *(f"--{k}={v}" for k, v in flags.items())]
        with cluster.run("prometheus", argv) as server:
            sockets = psutil.Process(server.pid).net_connections
            ports = await eventually(
                lambda: [s.laddr.port for s in sockets() if not s.raddr], "a port"
            )
            url = f"https://127.0.0.1:{ports[0]}"
            yield server, {"url": url, "caFile": str(tmp_path / "ca.crt"), "window": "4s"}


async def test_prometheus(cluster, prometheus, start, caplog):
    def near(amount, expected):
        return amount == pytest.approx(expected, rel=0.02)

    def usage():
        return plugin._monitor.reports["cool"].usage_of("default/p")

    server, address = prometheus
    cool = big("cool")
    cool["status"]["addresses"] = [{"type": "InternalIP", "address": "127.0.0.2"}]
    cluster.api.create_all([big("hot"), cool, big("broken", unschedulable=True)])
    aggregated = {
        "usageThresholds": {"cpu": 60},
        "usageAggregationType": "p99",
        "usageAggregatedDuration": "10s",
        "scoreAggregationType": "avg",
    }
    queries = {"memory": "node_memory_MemTotal_bytes - node_memory_MemAvailable_bytes # in use"}
    plugin = await start(
        source="Prometheus",
        prometheus={**address, "nodeQueries": queries},
        pollIntervalSeconds=1,
        nodeMetricExpirationSeconds=5,
        aggregated=aggregated,
    )
    await eventually(lambda: near(measured(plugin, "hot"), 15000), "a full window", 90)
    await eventually(lambda: near(measured(plugin, "cool"), 1000), "the node with an address")
    assert measured(plugin, "cool", "memory") == 2**30
    assert plugin.one_node("broken")["stale"]
    assert plugin.source_state()["unmatchedSeries"] == ["stranger:9100"]
    assert "1 series match no node's name or address: stranger:9100" in caplog.text

    cluster.api.create(p())
    assert await bound(cluster, "p") == "cool"
    await eventually(lambda: not plugin.one_node("cool")["estimatedPods"], "the pod to settle")
    await eventually(lambda: near(usage().get("cpu"), 500), "the use of its two containers")
    assert usage()["memory"] == 2000

    cluster.api.create(p("picky", nodeSelector={"kubernetes.io/hostname": "hot"}))
    assert "1 node(s) cpu aggregated usage exceed threshold" in await rejected(cluster, "picky")

    assert "nodes' memory gives no series for" in caplog.text
    server.kill()
    assert await bound(cluster, "picky") == "hot"
    assert "by estimates; reading Prometheus failed" in caplog.text
