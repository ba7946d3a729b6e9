"""`berth run` as an operator meets it: routes, logs, signals and bad starts."""

import http.client
import json
import signal
import socket
import subprocess
import sys
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from scheduler.kube.informer.informer import STARTUP_RETRY_SECONDS
from scheduler.sandbox.manifests import node, pod
from tests.support.harness import HEADER
from tests.support.kubectl import PODS, all_events, condition, node_of
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


def get(address, path, **headers):
    with closing(http.client.HTTPConnection(address.removeprefix("http://"))) as connection:
        connection.request("GET", path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def failed_start(*args):
    command = [sys.executable, "-m", "scheduler", "run", "--listen", "127.0.0.1:0", *map(str, args)]
    command.append("--log-level=warning")  # it may already have found a custom resource absent
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


def test_metrics_health_and_the_debug_port(cluster):
    cluster.api.create_all([node("a"), pod("fits", cpu=1), pod("whale", cpu=9)])
    debug = free_address()
    berth = cluster.berth(None, "--debug-listen", debug)
    wait_until(lambda: node_of(cluster, "fits") and condition(cluster, "whale"), "both outcomes")

    def sample(name, **labels):
        families = text_string_to_metric_families(get(berth.url, "/metrics")[1])
        return sum(
            s.value for f in families for s in f.samples if (s.name, s.labels) == (name, labels)
        )

    attempts = "scheduler_schedule_attempts_total"
    wait_until(lambda: sample(attempts, profile="berth", result="scheduled") == 1, "the count")
    assert sample(attempts, profile="berth", result="unschedulable") == 1
    assert sample("scheduler_pending_pods", queue="unschedulable") == 1
    assert sample("scheduler_pod_scheduling_sli_duration_seconds_count", attempts="1") == 1
    for route in "/healthz", "/livez", "/readyz":
        assert get(berth.url, route) == (200, "ok")

    shown = json.loads(get(debug, "/apis/v1/nodes/a")[1])
    assert (shown["pods"], shown["remaining"]["cpu"]) == (["default/fits"], 3000)
    assert get(debug, "/apis/v1/nodes/b")[0] == get(berth.url, "/apis/v1/nodes/a")[0] == 404
    assert get(debug, "/apis/v1/nodes/a", Host="example.com")[0] == 403


CLOSER = """
import asyncio, pathlib
from scheduler.sdk import Plugin, hook

class Closer(Plugin):
    @hook
    async def close(self):
        await asyncio.sleep(0)
        pathlib.Path(__file__).with_name("closed").touch()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_in_a_burst_closes_plugins_and_leaves_an_event_for_every_bind(
    cluster, tmp_path, number
):
    (source := tmp_path / "closer.py").write_text(CLOSER)
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Closer"}]}}}
    documents = (
        {**HEADER, "leaderElection": {"leaderElect": False}, "profiles": [profile]},
        {
            "apiVersion": "scheduler.berth/v1",
            "kind": "BerthConfiguration",
            "pluginSources": [str(source)],
        },
    )
    (config := tmp_path / "berth.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
    cluster.api.create_all([node("a", pods=500), *(pod(f"p{n:03}") for n in range(300))])
    berth = cluster.berth(None, "--config", str(config), "--log-format", "json")
    wait_until(lambda: node_of(cluster, "p000"), "the first bind")
    berth.send_signal(number)
    assert berth.wait() == 0
    assert (tmp_path / "closed").exists()
    bound = [
        each["metadata"]["name"] for each in cluster.api.list(PODS) if "nodeName" in each["spec"]
    ]
    written = all_events(cluster)
    assert sorted(e["regarding"]["name"] for e in written if e["reason"] == "Scheduled") == bound
    lines = list(map(json.loads, berth.output().splitlines()))
    assert lines[0]["message"].endswith(f", for the API server at {cluster.url}")
    assert ({line["level"] for line in lines}, lines[-1]["message"]) == ({"info"}, "stopped")


def test_a_bad_configuration_stops_the_start_before_any_write(cluster, tmp_path):
    created = cluster.api.create_all([node("a"), pod("p")])[1]
    config = tmp_path / "berth.yaml"
    config.write_text(
        "apiVersion: kubescheduler.config.k8s.io/v1\n"
        "kind: KubeSchedulerConfiguration\n"
        "percentageOfNodesToScore: 101\n"
    )
    line = failed_start("--config", config, "--kubeconfig", cluster.kubeconfig)
    assert all(part in line for part in (str(config), "percentageOfNodesToScore", "100"))
    assert cluster.api.get(f"{PODS}/p") == created


def test_an_unreachable_server_is_one_line_with_its_address(sandbox, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{deaf.getsockname()[1]}"
        sandbox.write_kubeconfig(tmp_path / "kubeconfig", server=server)
        assert server in failed_start("--kubeconfig", tmp_path / "kubeconfig")


def test_with_an_election_it_waits_for_the_server_alive_and_not_ready(cluster, tmp_path):
    config, address = tmp_path / "berth.yaml", free_address()
    config.write_text(json.dumps({**HEADER, "leaderElection": {"resourceNamespace": "default"}}))
    cluster.api.create_all([node("a"), pod("p")])
    with Proxy(cluster) as proxy:
        proxy.go_down()
        flags = ["--config", config, "--kubeconfig", proxy.kubeconfig, "--listen", address]
        berth = cluster.run("berth", [sys.executable, "-m", "scheduler", "run", *flags])
        age = 'berth_watch_age_seconds{kind="pods"} '

        def outlasted_the_usual_patience():
            text = get(address, "/metrics")[1]
            return float(text.partition(age)[2].split()[0]) > 2 * STARTUP_RETRY_SECONDS

        wait_until(lambda: "cannot reach the API server" in berth.output(), "the warning")
        wait_until(outlasted_the_usual_patience, "the watch's age to grow")
        assert (get(address, "/livez")[0], get(address, "/readyz")[0]) == (200, 503)
        proxy.come_up()
        wait_until(lambda: node_of(cluster, "p"), "the bind")
        assert berth.stop() == 0


def test_a_missing_right_is_one_line_with_the_verb_and_the_resource(cluster, tmp_path):
    token = cluster.service_account_token("default", "nobody")
    cluster.write_kubeconfig(tmp_path / "kubeconfig", token=token)
    assert 'cannot list resource "' in failed_start("--kubeconfig", tmp_path / "kubeconfig")


@pytest.mark.parametrize("flag", ["--listen", "--debug-listen"])
def test_a_taken_port_is_one_line_with_the_flag(sandbox, flag):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        line = failed_start("--kubeconfig", sandbox.kubeconfig, flag, address)
    problem = f"cannot listen on {address}: address already in use"
    assert line == f"Error: {problem}; choose another address with {flag}"


def test_a_wrong_context_is_a_line_of_the_json_log(sandbox):
    flags = "--kubeconfig", sandbox.kubeconfig, "--context=typo", "--log-format=json"
    line = json.loads(failed_start(*flags))
    assert line["level"] == "error"
    assert line["message"].endswith("there is no context 'typo'; it has 'sandbox'")
