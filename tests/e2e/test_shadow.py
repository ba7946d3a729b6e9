"""`berth shadow` beside real schedulers."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from random import Random
from urllib.request import urlopen

import pytest
import yaml

from benchmarks.objects import berths_definitions
from benchmarks.shadow import metric, mixed, report_of, start_shadow
from benchmarks.workloads import SCHEDULER_NAME
from scheduler.cli.shadow import shadow as command
from scheduler.kube import connect
from scheduler.sandbox.manifests import namespace, node, pod, priority_class
from scheduler.sdk import ApiError
from tests.support import devices, gangs
from tests.support.commands import berth
from tests.support.harness import HEADER
from tests.support.kubectl import node_of
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/shadow.md").read_text()
RULES = """
from scheduler.sdk import Plugin, Rejected

class NotInZoneOne(Plugin):
    def filter(self, cycle, node):
        in_zone = node.labels["topology.kubernetes.io/zone"] == "zone-1"
        return Rejected("zone 1") if in_zone and cycle.pod.name.startswith("urgent") else None

class Typo(Plugin):
    def pre_filter(self, cycle):
        return cycle.pod.lables if self.is_armed and cycle.pod.name.startswith("web") else None

    async def background(self):
        self.is_armed = True
        await self.handle.request("DELETE", "/api/v1/nodes")
"""


def with_rules(tmp_path):
    (tmp_path / "rules.py").write_text(RULES)
    enabled = [{"name": "NotInZoneOne"}, {"name": "Typo"}]
    own = {"apiVersion": "scheduler.berth/v1", "kind": "BerthConfiguration"}
    documents = [
        HEADER | {"profiles": [{"plugins": {"multiPoint": {"enabled": enabled}}}]},
        own | {"pluginSources": ["rules.py"]},
    ]
    (path := tmp_path / "rules.yaml").write_text(yaml.safe_dump_all(documents))
    return path


def as_a_reader(cluster, tmp_path):
    role = yaml.safe_load((ROOT / "examples/role.yaml").read_text())
    watched = [rule for rule in role["rules"] if "watch" in rule["verbs"]]
    role["rules"] = [rule | {"verbs": ["list", "watch"]} for rule in watched]
    binding = {
        "apiVersion": role["apiVersion"],
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "shadow"},
        "roleRef": {"kind": "ClusterRole", "name": role["metadata"]["name"]},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "shadow"}],
    }
    cluster.api.create_all([role, binding])
    token = cluster.service_account_token("default", "shadow")
    return cluster.write_kubeconfig(tmp_path / "kubeconfig", token=token)


def report_after(shadow, pods):
    wait_until(lambda: metric(shadow, "compared_total") == pods, f"{pods} comparisons", 60)
    return report_of(shadow)


def test_beside_kube_scheduler(cluster, tmp_path):
    workload, name = mixed(15, 200, Random(1)), f"--scheduler={SCHEDULER_NAME}"
    cluster.api.create_all([*workload.others, *workload.nodes])
    plain = start_shadow(cluster, name, f"--kubeconfig={as_a_reader(cluster, tmp_path)}")
    changed = start_shadow(cluster, name, f"--config={with_rules(tmp_path)}")
    cluster.kube_scheduler({"profiles": [{"schedulerName": SCHEDULER_NAME}]})
    cluster.api.create_all(workload.pending)

    with urlopen(f"{plain.url}/metrics") as reply:
        served = re.findall(r"^# TYPE (berth_\w+)", reply.read().decode(), re.M)
    assert sorted(served) == sorted(re.findall(r"`(berth_\w+)`", PAGE))
    report = report_after(plain, 200)
    assert report["agreed"] >= 198, json.dumps(report["differences"])
    assert not re.search("WARNING|ERROR", plain.output())

    report = report_after(changed, 200)
    nodes = cluster.api.list("/api/v1/nodes")
    zone = {e["metadata"]["name"] for e in nodes if "zone-1" in e["metadata"]["labels"].values()}
    names = [each["metadata"]["name"] for each in workload.pending]
    moved = {e for e in names if e.startswith("urgent") and node_of(cluster, e) in zone}
    found = {cause: set() for cause in ("refused", "error", "prefers")}
    for each in report["differences"]:
        found[each["cause"]].add(each["name"])
    assert moved
    assert found["refused"] == moved
    assert found["error"] == {each for each in names if each.startswith("web")}
    assert "has no attribute 'lables'" in report["groups"][0]["message"]
    assert len(nodes) == 15
    assert any("a dry run changes nothing" in each for each in report["errors"])
    assert {*report, *report["differences"][0]} <= set(re.findall(r"\w+", command.help))


@pytest.mark.usefixtures("device_api")
def test_devices_are_allocated_before_their_pods_are_bound(cluster):
    machines = [node(f"n{i}", cpu=8 + 8 * i) for i in range(6)]
    slices = [devices.resource_slice(f"n{i}", 4) for i in range(6)]
    options = {"cpu": "500m", "scheduler_name": "default-scheduler"}
    pairs = [devices.with_claim(f"p{i}", devices.wanted(1 + i % 2), **options) for i in range(20)]
    cluster.api.create_all([*machines, *slices, devices.device_class(), *(e[0] for e in pairs)])
    shadow = start_shadow(cluster)
    cluster.kube_scheduler()
    cluster.api.create_all(each[1] for each in pairs)
    assert not (found := report_after(shadow, len(pairs))["differences"]), json.dumps(found)


def test_beside_berth_with_gangs_reservations_and_preemption(cluster):
    cluster.api.create_all([*berths_definitions(), priority_class("high", 9)])
    cluster.api.create_all([*gangs.nodes(7, cpu=8), node("own", labels={"own": "yes"})])
    cluster.api.create(pod("victim", cpu=4, nodeName="own", terminationGracePeriodSeconds=0))
    shadow = start_shadow(cluster, "--scheduler=berth")
    cluster.berth()
    held = [
        cluster.api.path(each) for each in cluster.api.create_all(map(gangs.reservation, "01234"))
    ]
    wait_until(
        lambda: all("nodeName" in cluster.api.get(e).get("status", ()) for e in held), "room"
    )
    pods = [
        *gangs.members("g", 6, cpu=2),
        *gangs.declared("h", 5, 3, cpu=1),
        *gangs.declared("owning", 2, 2, cpu=2, labels={"team": "ml"}),
        *gangs.declared("incomplete", 2, 3),
        *(pod(f"owner-{i}", cpu=2, labels={"team": "ml"}) for i in range(4)),
        *(pod(f"plain-{i}", cpu="300m") for i in range(12)),
        pod("urgent", cpu=4, priorityClassName="high", nodeSelector={"own": "yes"}),
    ]
    Random(0).shuffle(pods)
    cluster.api.create_all([*pods, gangs.group("g", 6)])
    names = [each["metadata"]["name"] for each in pods]
    wait_until(lambda: sum(bool(node_of(cluster, e)) for e in names) == len(pods) - 2, "the binds")
    assert not (found := report_after(shadow, len(pods))["differences"]), json.dumps(found)
    assert not re.search("WARNING|ERROR", shadow.output())


def test_the_shadow_connects_with_the_configured_rate_limit(tmp_path):
    config = HEADER | {"clientConnection": {"qps": 5, "burst": 7}}
    (path := tmp_path / "config.json").write_text(json.dumps(config))
    code = (
        "import runpy, sys, scheduler.shadow.session as session;"
        "session.connect = lambda _, qps, burst, **rest: sys.exit(print(qps, burst));"
        "runpy.run_module('scheduler', run_name='__main__')"
    )
    argv = [sys.executable, "-c", code, "shadow", f"--config={path}"]
    assert subprocess.check_output(argv, text=True) == "5.0 7\n"


async def test_the_client_refuses_a_write_that_the_server_would_allow(cluster):
    connecting = connect(cluster.kubeconfig, only_reads=True)
    async with connecting as first, first.on_own_connections() as second:
        for client in first, second, first.with_own_throttle():
            for method in "POST", "put", "PATCH", "DELETE":
                with pytest.raises(ApiError, match="this client only reads"):
                    await client.request(method, "/api/v1/namespaces", namespace("new"))
            assert b'"new"' not in await client.request("GET", "/api/v1/namespaces")


@pytest.mark.parametrize(
    "line", [*re.findall(r"^\$ berth (.*)", PAGE, re.M), "shadow -n default -o json"]
)
def test_a_command_of_the_manual(line, cluster):
    cluster.api.create(node("a"))
    for name in "berth", "default-scheduler":
        path = cluster.api.path(cluster.api.create(pod(name, scheduler_name=name, cpu=9)))
        refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        cluster.api.patch(f"{path}/status", {"status": {"conditions": [refusal]}})
    args = [*shlex.split(line), "--duration=1ms", f"--kubeconfig={cluster.kubeconfig}"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "scheduler", *args], cwd=ROOT, text=True
    )
    if "json" in args:
        assert json.loads(printed)["agreed"] == 1
    else:
        assert re.fullmatch(r"Compared 1 pod of \S+: 1 agree \(100%\), 0 differ.\n", printed)


def test_a_terminal_gets_a_live_summary_and_ctrl_c_the_report(cluster):
    terminal, its_side = os.openpty()
    argv = [sys.executable, "-m", "scheduler", "shadow", f"--kubeconfig={cluster.kubeconfig}"]
    env, shown = os.environ | {"TERM": "xterm", "COLUMNS": "200"}, b""
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=its_side, env=env) as process:
        os.close(its_side)
        try:
            while b"0 differ. Ctrl-C ends with a report." not in shown:
                shown += os.read(terminal, 4096)
        finally:
            process.send_signal(signal.SIGINT)
        assert b"No pod was bound or refused" in process.communicate()[0]
    os.close(terminal)
    assert process.returncode == 1  # since it compared no pod


@pytest.mark.parametrize("flag", ["--duration=0s", "--duration=10", "-nA/b", "--scheduler=a b"])
def test_a_bad_flag_is_named(flag):
    result = berth("shadow", flag)
    assert (result.exit_code, "Invalid value for" in result.stderr) == (2, True)
