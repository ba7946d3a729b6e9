"""The daemon beside the real claim controller, with slices shaped like NVIDIA's."""

from pathlib import Path

import pytest
import yaml

from benchmarks.allocations import devices_in
from scheduler.sandbox.manifests import node, pod, priority_class
from tests.support.devices import (
    DRIVER,
    allocation,
    attribute,
    claim,
    counter_set,
    device_class,
    from_template,
    gpu,
    mig,
    resource_slice,
    shared_gpu,
    template,
    using,
    wanted,
    with_claim,
)
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("device_api")

PODS = "/api/v1/namespaces/default/pods"
ROLE = Path(__file__).parents[2] / "examples/role.yaml"
CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"


def start(sandbox, *manifests):
    sandbox.api.create_all(manifests)
    sandbox.controller_manager(["resourceclaim-controller"])
    sandbox.berth()
    return sandbox.api


def bound(api):
    return {each["metadata"]["name"] for each in api.list(PODS) if each["spec"].get("nodeName")}


def wait_for_binds(api, count):
    return wait_until(lambda: len(names := bound(api)) == count and names, f"{count} bound pods")


def allocated(api):
    return sorted(device for each in api.list(CLAIMS) for device in devices_in(each))


def test_pods_from_a_template_fill_the_gpus_follow_deletions_and_are_preempted(cluster):
    hopper = f"{attribute('cudaComputeCapability')}.major() >= 9"
    api = start(
        cluster,
        *map(node, "ab"),
        *(resource_slice(name, 4) for name in "ab"),
        device_class(),
        template("two", wanted(2, hopper)),
        priority_class("urgent", 9),
    )
    every_gpu = [f"{name}/gpu-{index}" for name in "ab" for index in range(4)]
    api.create_all([from_template(f"p{index}", "two") for index in range(5)])
    first = wait_for_binds(api, 4)
    assert allocated(api) == every_gpu

    api.delete(f"{PODS}/{min(first)}")
    wait_until(lambda: bound(api) - first, "the fifth pod to get the freed GPUs")
    assert allocated(api) == every_gpu

    api.create(from_template("urgent", "two", priorityClassName="urgent"))
    with cluster.kubelet():
        wait_until(lambda: "urgent" in bound(api), "the urgent pod to get a victim's GPUs")
    assert (len(bound(api)), allocated(api)) == (4, every_gpu)


def test_forty_pods_share_a_claim_without_a_failed_attempt(cluster):
    api = start(cluster, node("a"), resource_slice("a", 1), device_class(), claim("shared"))
    api.create_all([using(f"p{index}", "shared") for index in range(40)])
    wait_for_binds(api, 40)
    assert len(api.get(f"{CLAIMS}/shared")["status"]["reservedFor"]) == 40
    assert not api.list("/api/v1/events", fieldSelector="reason=FailedScheduling")


def test_a_claim_that_keeps_its_pod_from_the_only_large_node_is_deallocated(cluster):
    api = cluster.api
    api.create_all([node("a"), resource_slice("a", 1), device_class(), claim("p")])
    api.patch(f"{CLAIMS}/p/status", {"status": allocation("a", "gpu-0")})
    start(cluster, node("b", cpu=8), resource_slice("b", 1), using("p", cpu=6))
    wait_for_binds(api, 1)
    assert allocated(api) == ["b/gpu-0"]


def test_a_role_without_rights_to_devices_holds_up_only_pods_with_claims(cluster, tmp_path):
    api, role = cluster.api, yaml.safe_load(ROLE.read_text())
    others = [each for each in role["rules"] if each["apiGroups"] != ["resource.k8s.io"]]
    binding = {key: role[key] for key in ("apiVersion", "metadata")} | {
        "kind": "ClusterRoleBinding",
        "roleRef": {"kind": "ClusterRole", "name": role["metadata"]["name"]},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "berth"}],
    }
    api.create_all([role | {"rules": others}, binding])
    api.create_all([node("a"), resource_slice("a", 1), device_class(), *with_claim("p"), pod("q")])
    token = cluster.service_account_token("default", "berth")
    kubeconfig = cluster.write_kubeconfig(tmp_path / "kubeconfig", token=token)
    cluster.berth(None, "--kubeconfig", str(kubeconfig))
    assert wait_for_binds(api, 1) == {"q"}
    (condition,) = wait_until(lambda: api.get(f"{PODS}/p")["status"].get("conditions"), "a reason")
    assert "may not list resourceclaims" in condition["message"]
    api.patch(api.path(role), {"rules": role["rules"]})
    wait_for_binds(api, 2)


def test_the_features_that_kubernetes_1_36_turns_on(gated_sandbox):
    def model(name):
        return f"{attribute('productName')} == 'NVIDIA {name}'"

    attached = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
    devices = [
        shared_gpu(0, default="1Gi", validRange={"min": "1Gi", "step": "1Gi"}),
        gpu(1, model="tainted", taints=[{"key": "ecc", "effect": "NoSchedule"}]),
        gpu(2, model="remote", **attached),
    ]
    partitions = [mig(3, "4g.40gb", 0, 4), mig(3, "2g.20gb", 0, 2), mig(3, "2g.20gb", 4, 2)]
    api = start(
        gated_sandbox,
        node("a"),
        resource_slice("a", devices),
        resource_slice("a", partitions, pool="mig", sharedCounters=[counter_set(3)]),
        device_class(),
        device_class("mig", extendedResourceName="nvidia.com/mig"),
    )
    tolerations = [{"key": "ecc", "operator": "Exists", "effect": "NoSchedule"}]
    api.create_all(
        [
            *with_claim("half", wanted(1, model("H100"), memory="40Gi")),
            *with_claim("tenth", wanted(1, model("H100"), memory="8G")),
            *with_claim("tolerant", wanted(1, model("tainted"), tolerations=tolerations)),
            *with_claim("remote", wanted(1, model("remote"))),
            pod("extended", resources={"nvidia.com/mig": 2}),
        ]
    )
    assert "remote" not in wait_for_binds(api, 4)
    wait_until(lambda: "a/gpu-2" in allocated(api), "the remote GPU's allocation")
    assert allocated(api) == [
        *("a/gpu-0", "a/gpu-0", "a/gpu-1", "a/gpu-2"),
        *("mig/gpu-3-mig-2g20gb-4", "mig/gpu-3-mig-4g40gb-0"),
    ]
    (share,) = api.get(f"{CLAIMS}/tenth")["status"]["allocation"]["devices"]["results"]
    assert share["consumedCapacity"] == {"memory": "8Gi"}

    condition = {"type": "Attached", "status": "True", "reason": "Attached", "message": ""}
    condition["lastTransitionTime"] = "2030-01-01T00:00:00Z"
    report = {"driver": DRIVER, "pool": "a", "device": "gpu-2", "conditions": [condition]}
    api.patch(f"{CLAIMS}/remote/status", {"status": {"devices": [report]}})
    wait_for_binds(api, 5)

    status = api.get(f"{PODS}/extended")["status"]["extendedResourceClaimStatus"]
    api.delete(f"{PODS}/extended")
    api.delete(f"{CLAIMS}/{status['resourceClaimName']}")  # as the garbage collector would
    wait_until(lambda: len(allocated(api)) == 4, "the controller to free the partitions")
