"""Where Berth follows Kubernetes 1.37, and what the real 1.34.3 does in the same place."""

import pytest

from scheduler.model.errors import ApiError
from scheduler.sandbox.manifests import node, pod
from tests.support.waiting import wait_until

PODS = "/api/v1/namespaces/default/pods"
FOUR = {"cpu": "4"}


def test_on_purpose_berth_alone_counts_these_statuses(cluster):
    api = cluster.api
    init = [{"name": "init", "image": "pause", "resources": {"requests": {"cpu": "1"}}}]
    statuses = {
        "init": {"initContainerStatuses": [{"name": "init", "resources": {"requests": FOUR}}]},
        "idle": {"containerStatuses": [{"name": "main", "allocatedResources": FOUR}]},
    }
    for name, status in statuses.items():
        api.create_all([node(name, cpu=4), pod(name, cpu=1, nodeName=name, initContainers=init)])
        api.patch(f"{PODS}/{name}/status", {"status": status})

    cluster.berth()
    api.create(pod("ours", cpu=2))
    (verdict,) = wait_until(
        lambda: api.get(f"{PODS}/ours")["status"].get("conditions"), "a verdict"
    )
    assert "2 Insufficient cpu" in verdict.get("message", "")

    cluster.kube_scheduler()
    api.create_all(pod(name, cpu=2, scheduler_name="default-scheduler") for name in "xy")

    def placed():
        return {api.get(f"{PODS}/{name}")["spec"].get("nodeName") for name in "xy"}

    wait_until(lambda: placed() == {"init", "idle"}, "kube-scheduler to use both nodes")


def test_no_pod_of_this_server_needs_a_feature_that_its_nodes_cannot_declare(cluster):
    api, main = cluster.api, pod("p")["spec"]["containers"][0]
    rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}}
    mount = {"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]}
    container = main | {"restartPolicyRules": [rule], "volumeMounts": [mount]}
    api.create(node("a"))
    api.create(pod("p", containers=[container], volumes=[{"name": "v", "emptyDir": {}}]))
    with pytest.raises(ApiError, match="hostNetwork"):
        api.create(pod("q", hostNetwork=True, hostUsers=False))
    cluster.berth()
    assert wait_until(lambda: api.get(f"{PODS}/p")["spec"].get("nodeName"), "the bind") == "a"
