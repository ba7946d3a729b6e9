"""The daemon beside the real volume controllers. The tests play the external provisioner."""

from collections import Counter

import pytest

from scheduler.sandbox.manifests import node, priority_class
from tests.plugins.volumes.storage import (
    SELECTED_NODE,
    ZONE,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    dynamic_class,
    ephemeral,
    only_in,
    pod,
    reference,
    storage_class,
    three_nodes,
    volume,
)
from tests.support.waiting import wait_until

PODS = "/api/v1/namespaces/default/pods"
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
VOLUMES = "/api/v1/persistentvolumes"
CONTROLLERS = ["persistentvolume-binder-controller", "ephemeral-volume-controller"]


@pytest.fixture
def api(cluster):
    cluster.api.create_all([*three_nodes(), storage_class()])
    cluster.controller_manager(CONTROLLERS)
    cluster.berth()
    return cluster.api


def node_of(api, name):
    return wait_until(lambda: api.get(f"{PODS}/{name}")["spec"].get("nodeName"), f"{name}'s bind")


def wait_for_message(api, name, text):
    def says_so():
        conditions = api.get(f"{PODS}/{name}")["status"].get("conditions", [])
        return any(text in each.get("message", "") for each in conditions)

    wait_until(says_so, f"pod {name} to say {text!r}")


def selected_node(api, name):
    def annotation():
        found = api.list(CLAIMS, fieldSelector=f"metadata.name={name}")
        return found and found[0]["metadata"].get("annotations", {}).get(SELECTED_NODE)

    return wait_until(annotation, f"a node for claim {name}")


def provision(api, name):
    node_name = selected_node(api, name)
    ref = reference(name, uid=api.get(f"{CLAIMS}/{name}")["metadata"]["uid"])
    api.create(volume(f"made-for-{name}", node_name, class_name="dynamic", claimRef=ref))
    return node_name


def volume_of(api, claim_name):
    return api.get(f"{CLAIMS}/{claim_name}")["spec"].get("volumeName")


def test_a_pod_waits_for_its_claim_then_for_a_volume_and_follows_it(api):
    api.create(pod("p", "x"))
    wait_for_message(api, "p", 'persistentvolumeclaim "x" not found')
    api.create_all([claim("x", size="2Gi"), volume("small", "a")])
    wait_for_message(api, "p", "3 node(s) didn't find available persistent volumes to bind")
    api.create(volume("large", "c", size="2Gi"))
    assert node_of(api, "p") == "c"
    assert volume_of(api, "x") == "large"

    api.create(pod("second", "x"))
    assert node_of(api, "second") == "c"


def test_a_burst_gets_each_of_few_volumes_once_and_on_its_node(cluster):
    api, names = cluster.api, [f"n{number}" for number in range(20)]
    volumes = [volume(f"{host}{number}", host) for host in "abc" for number in range(3)]
    api.create_all([*three_nodes(), storage_class(), *volumes, *map(claim, names)])
    api.create_all(pod(name, name) for name in names)
    cluster.controller_manager(CONTROLLERS)
    wait_until(lambda: all(v["status"]["phase"] == "Available" for v in api.list(VOLUMES)), "PVs")
    cluster.berth()

    def outcomes():
        conditions = [each["status"].get("conditions") for each in api.list(PODS)]
        return all(conditions) and Counter(each[0].get("reason", "bound") for each in conditions)

    assert wait_until(outcomes, "a verdict on every pod") == {"bound": 9, "Unschedulable": 11}
    placed = {p["metadata"]["name"]: p["spec"].get("nodeName") for p in api.list(PODS)}
    granted = {volume_of(api, name): host for name, host in placed.items() if host}
    assert granted == {each["metadata"]["name"]: each["metadata"]["name"][0] for each in volumes}


def test_pods_that_share_a_claim_wait_on_one_node_until_it_is_provisioned(api):
    api.create_all([dynamic_class(allowedTopologies=only_in("east")), claim("x", "dynamic")])
    api.create_all(pod(name, "x") for name in "pqr")
    assert selected_node(api, "x") in "ab"
    assert not any(each["spec"].get("nodeName") for each in api.list(PODS))
    chosen = provision(api, "x")
    assert [node_of(api, name) for name in "pqr"] == [chosen] * 3


def test_a_pod_is_nominated_while_its_volume_is_made_and_no_longer_if_that_fails(api):
    def status():
        return api.get(f"{PODS}/p")["status"]

    api.create_all([dynamic_class(), claim("x", "dynamic"), pod("p", "x")])
    nominated = wait_until(lambda: status().get("nominatedNodeName"), "the nomination")
    assert nominated == selected_node(api, "x")
    for name in "abc":
        api.patch(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": True}})
    api.patch(f"{CLAIMS}/x", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    wait_for_message(api, "p", "3 node(s) were unschedulable")
    assert "nominatedNodeName" not in status()

    api.patch("/api/v1/nodes/c", {"spec": {"unschedulable": False}})
    wait_until(lambda: status().get("nominatedNodeName") == "c", "the second nomination")
    assert provision(api, "x") == node_of(api, "p") == "c"


def test_an_ephemeral_volume_is_provisioned_where_there_is_room(cluster):
    api = cluster.api
    api.create_all([*three_nodes(), dynamic_class(), csi_driver()])
    api.create(capacity("west", {ZONE: "west"}, "1Mi"))
    cluster.berth()
    api.create(pod("p", ephemeral("dynamic")))
    wait_for_message(api, "p", "waiting for ephemeral volume controller")
    cluster.controller_manager(CONTROLLERS)
    wait_for_message(api, "p", "3 node(s) did not have enough free storage")
    api.patch(api.path(capacity("west", None, "0")), {"capacity": "1Gi"})
    assert provision(api, "p-v0") == "c"
    assert node_of(api, "p") == "c"


def test_a_provisioner_that_gives_a_node_up_gets_another(api):
    api.create_all([dynamic_class(), claim("x", "dynamic"), pod("p", "x")])
    refused = selected_node(api, "x")
    api.patch(f"/api/v1/nodes/{refused}", {"spec": {"unschedulable": True}})
    api.patch(f"{CLAIMS}/x", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    wait_for_message(api, "p", 'binding volumes: provisioning failed for PVC "x"')
    chosen = provision(api, "x")
    assert node_of(api, "p") == chosen != refused


def test_the_timeout_frees_the_node_and_a_later_attempt_finds_the_volume_again(cluster):
    api = cluster.api
    api.create_all([node("a", cpu=1), storage_class(), claim("x"), volume("1", "a")])
    api.patch(f"{VOLUMES}/1/status", {"status": {"phase": "Available"}})
    timeout = {"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1}}
    cluster.berth({"profiles": [{"pluginConfig": [timeout]}]})  # and no controller to bind claims
    api.create(pod("p", "x", cpu=1))
    wait_until(lambda: api.get(f"{VOLUMES}/1")["spec"].get("claimRef"), "the volume's reservation")
    api.create(pod("rival", cpu=1))
    assert node_of(api, "rival") == "a"

    def timed_out():
        cause = 'running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded'
        return any(cause in each["message"] for each in api.list("/api/v1/events"))

    wait_until(timed_out, "an Event about the timeout")
    cluster.controller_manager(CONTROLLERS)
    api.delete(f"{PODS}/rival")
    assert node_of(api, "p") == "a"
    assert volume_of(api, "x") == "1"


def test_a_full_node_takes_the_pod_once_an_attachment_goes(cluster):
    api, lingering = cluster.api, attachment("pv-y", "a")
    api.create_all([node("a"), csi_node("a", 1), *bound("x"), *bound("y"), lingering])
    cluster.berth()
    api.create(pod("p", "x"))
    wait_for_message(api, "p", "1 node(s) exceed max volume count")
    api.delete(api.path(lingering))
    assert node_of(api, "p") == "a"


def test_an_urgent_pod_preempts_the_holder_of_its_read_write_once_pod_claim(cluster):
    api = cluster.api
    api.create_all([*three_nodes(), *bound("x", modes=["ReadWriteOncePod"])])
    api.create_all([priority_class("urgent", 100), pod("holder", "x", nodeName="b")])
    api.create_all(pod(f"on-{name}", nodeName=name) for name in "abc")
    with cluster.kubelet():
        cluster.berth()
        api.create(pod("p", "x", priorityClassName="urgent"))
        assert node_of(api, "p")
        assert [each["metadata"]["name"] for each in api.list(PODS)] == [
            "on-a",
            "on-b",
            "on-c",
            "p",
        ]
