import json

import pytest

from scheduler.model.decode import decode_pod
from scheduler.model.formats import STRATEGIC_MERGE_PATCH
from scheduler.sandbox.manifests import node, pod
from tests.support.kubectl import minor_version
from tests.support.waiting import wait_until

PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture
def api(cluster):
    cluster.api.create(node("n", cpu=2, pods=2))
    with cluster.kubelet():
        yield cluster.api


def start(api, name, **fields):
    api.create(pod(name, nodeName="n", **fields))
    return settled(api, name)


def settled(api, name):
    def status():
        status = api.get(f"{PODS}/{name}")["status"]
        return status["phase"] != "Pending" and status

    return wait_until(status, f"the kubelet to take up {name}")


def test_a_pod_runs_once_it_is_bound_and_keeps_its_conditions(api):
    api.create_all([pod("bound"), pod("unbound")])
    api.request(
        "POST", f"{PODS}/bound/binding", {"metadata": {"name": "bound"}, "target": {"name": "n"}}
    )

    status = settled(api, "bound")

    assert status["phase"] == "Running"
    assert status["startTime"]
    assert {condition["type"] for condition in status["conditions"]} == {"PodScheduled", "Ready"}
    assert api.get(f"{PODS}/unbound")["status"]["phase"] == "Pending"


@pytest.mark.parametrize(
    ("running", "fields", "reason"),
    [
        (1, {"cpu": "1001m"}, "OutOfcpu"),
        (2, {}, "OutOfpods"),
        (0, {"resources": {"example.com/gpu": 1}}, "OutOfexample.com/gpu"),
    ],
)
def test_a_pod_that_does_not_fit_fails(api, running, fields, reason):
    for index in range(running):
        assert start(api, f"p{index}", cpu=1)["phase"] == "Running"
    status = start(api, "late", **fields)
    assert (status["phase"], status["reason"]) == ("Failed", reason)


def test_a_pod_deleted_with_a_grace_period_goes_and_frees_its_room(api):
    start(api, "first", cpu=2)
    api.delete(f"{PODS}/first", grace=3600)
    wait_until(lambda: not api.list(PODS), "the pod to go")
    assert start(api, "second", cpu=2)["phase"] == "Running"


def test_a_container_is_ready_and_can_be_resized(api, cluster):
    (status,) = start(api, "p", cpu=2)["containerStatuses"]
    assert (status["ready"], *status["state"]) == (True, "running")
    if minor_version(cluster) >= 33:
        smaller = {"name": status["name"], "resources": {"requests": {"cpu": "1"}}}
        api.patch(f"{PODS}/p/resize", {"spec": {"containers": [smaller]}}, STRATEGIC_MERGE_PATCH)
        assert decode_pod(json.dumps(api.get(f"{PODS}/p")).encode()).requests["cpu"] == 1000


def test_a_pod_on_a_missing_node_does_not_stop_the_rest(api):
    api.create(pod("lost", nodeName="gone"))
    assert start(api, "p")["phase"] == "Running"
