"""The examples, loaded by `berth run` as a user's plugins are."""

import time
from pathlib import Path

import yaml

from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import format_time
from tests.support.kubectl import PODS, condition, node_of
from tests.support.pip import pip
from tests.support.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
GPU = "nvidia.com/gpu"


def bound(cluster, name):
    return wait_until(lambda: node_of(cluster, name), f"pod {name} to be bound")


def place(cluster, manifest):
    return bound(cluster, cluster.api.create(manifest)["metadata"]["name"])


def why_pending(cluster, manifest):
    name = cluster.api.create(manifest)["metadata"]["name"]
    return wait_until(lambda: condition(cluster, name), f"the condition of {name}").get("message")


def test_the_folder_of_plugins(cluster):
    cluster.api.create_all(node(f"node-{n}", resources={GPU: 2}) for n in (1, 2, 3))
    aside = cluster.api.create(node("big", cpu=64, annotations={"example.com/set-aside": "60"}))
    cluster.berth(None, "--config", str(EXAMPLES / "plugins.yaml"))

    assert "4 Insufficient cpu" in why_pending(cluster, pod("in-the-headroom", cpu="3700m"))
    assert cluster.api.get(cluster.api.path(aside)) == aside

    cluster.api.create(pod("gated-3", annotations={"example.com/approved": "false"}))
    assert {place(cluster, pod(f"pod-{n}2", cpu="500m")) for n in range(3)} == {"node-2"}
    assert node_of(cluster, "gated-3") is None
    approval = {"metadata": {"annotations": {"example.com/approved": "true"}}}
    cluster.api.patch(f"{PODS}/gated-3", approval)
    assert bound(cluster, "gated-3") == "node-3"

    places = [place(cluster, pod(name, cpu="500m", resources={GPU: 1})) for name in "xyz"]
    assert places[0] == places[1] != places[2]


def test_the_custom_resource_and_its_controller(cluster):
    definition, _ = yaml.safe_load_all((EXAMPLES / "maintenance/definition.yaml").read_text())
    cluster.api.create_all([definition, node("a")])
    header = {"apiVersion": "example.com/v1", "kind": "Maintenance", "metadata": {"name": "m"}}
    spec = {"nodeName": "a", "until": "2999-01-01T00:00:00Z"}
    window = cluster.api.create({**header, "spec": spec})
    berth = cluster.berth(None, "--config", str(EXAMPLES / "maintenance/berth.yaml"))
    assert "1 node(s) were under maintenance" in why_pending(cluster, pod("p"))
    cluster.api.patch(cluster.api.path(window), {"spec": {"until": format_time(time.time() + 1)}})
    assert bound(cluster, "p") == "a"
    assert cluster.api.list("/apis/example.com/v1/maintenances") == []
    assert "ERROR" not in berth.output()


def test_the_installed_package(cluster, tmp_path):
    pip("install", "--target", tmp_path, EXAMPLES / "package")
    cluster.api.create_all([node("roomy", cpu=64), node("ours", labels={"team": "ml"})])
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "TeamPools"}]}}}
    cluster.berth({"profiles": [profile]}, env={"PYTHONPATH": str(tmp_path)})
    assert place(cluster, pod("member", cpu=1, labels={"team": "ml"})) == "ours"
    assert place(cluster, pod("anyone", cpu=1)) == "roomy"
