"""Permit, the binding cycle and transformers, against the real API server."""

import pytest

from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import ApiError
from tests.support.kubectl import PODS, condition, events, node_of
from tests.support.plugins import Gate, HideFirstChoice, plugin, witnesses
from tests.support.waiting import eventually, wait_until


async def test_a_pod_that_waits_on_permit_holds_its_room_and_does_not_delay_the_next(
    cluster, start_daemon
):
    cluster.api.create(node("a"))
    gate = (await start_daemon(plugins=[Gate])).profiles["berth"].plugins["Gate"]
    for manifest in (
        pod("waiter", cpu=3, labels={"wait": "600"}),
        pod("big", cpu=2),
        pod("next", cpu=1),
    ):
        cluster.api.create(manifest)
    await eventually(
        lambda: node_of(cluster, "next") and condition(cluster, "big"), "the later pods"
    )
    assert (node_of(cluster, "waiter"), node_of(cluster, "big")) == (None, None)
    gate.waiting("waiter").allow(gate)
    assert await eventually(lambda: node_of(cluster, "waiter"), "the bind") == "a"


def reject(cluster, gate):
    gate.waiting("first").reject(gate, "not today")


def time_out(cluster, gate):
    """The pod's own label sees to it."""


def delete_pod(cluster, gate):
    cluster.api.delete(f"{PODS}/first")


def replace_node(cluster, gate):
    cluster.api.delete("/api/v1/nodes/a")
    cluster.api.create(node("a"))


def allow(cluster, gate):
    gate.waiting("first").allow(gate)


def deny_bindings_of_first(cluster):
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "deny"}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    rule |= {"resources": ["pods/binding"], "resourceNames": ["first"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": "not this one"}],
    }
    binding = {"policyName": "deny", "validationActions": ["Deny"]}
    cluster.api.create({**header, "kind": "ValidatingAdmissionPolicy", "spec": policy})
    cluster.api.create({**header, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding})

    def is_enforced():
        probe = {"metadata": {"name": "first"}, "target": {"kind": "Node", "name": "a"}}
        with pytest.raises(ApiError) as refusal:  # the pod does not exist yet
            cluster.api.request("POST", f"{PODS}/first/binding", probe)
        return "not this one" in str(refusal.value)

    wait_until(is_enforced, "the policy to be enforced")


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        pytest.param(reject, "1 not today.", id="rejection"),
        pytest.param(time_out, "timeout after waiting 2s at plugin Gate.", id="timeout"),
        pytest.param(delete_pod, None, id="deletion"),
        pytest.param(replace_node, 'node "a" was deleted', id="a vanished node"),
        pytest.param(allow, "not this one", id="a failed bind"),
    ],
)
async def test_a_failure_unreserves_frees_the_room_and_wakes_who_wanted_it(
    cluster, start_daemon, failure, message
):
    if failure is allow:
        deny_bindings_of_first(cluster)
    log = []
    slow_retries = {"podInitialBackoffSeconds": 60, "podMaxBackoffSeconds": 60}
    waiter = pod("first", cpu=4, labels={"wait": "2" if failure is time_out else "600"})
    cluster.api.create_all([node("a"), waiter, pod("second", cpu=4)])  # listed by name
    scheduler = await start_daemon(plugins=[Gate, *witnesses(log)], **slow_retries)
    await eventually(
        lambda: any("Insufficient cpu" in event["note"] for event in events(cluster, "second")),
        "the second pod to find the node full",
    )

    failure(cluster, scheduler.profiles["berth"].plugins["Gate"])
    await eventually(lambda: node_of(cluster, "second"), "the room to pass on")
    assert [line for line in log if line.endswith("first")] == [
        "First reserves first",
        "Second reserves first",
        "Second frees first",
        "First frees first",
    ]
    assert [each.name for each in scheduler.cache.pods_on("a")] == ["second"]

    def verdict():
        why = condition(cluster, "first")
        return why and why["reason"] != "WaitingOnPermit" and why

    if message:
        why = await eventually(verdict, "the first pod's condition")
        assert message in why["message"]


async def test_a_transformer_changes_a_placement_and_leaves_the_cache_as_it_was(
    cluster, start_daemon
):
    cluster.api.create_all([node("roomy", cpu=64), node("tight")])
    cache = (await start_daemon(plugins=[HideFirstChoice])).cache
    cluster.api.create(pod("steered", cpu=1, labels={"avoid": "roomy"}))
    assert await eventually(lambda: node_of(cluster, "steered"), "the bind") == "tight"
    assert cache.nodes.allocatable("cpu").tolist() == [64_000, 4000]
    assert cache.nodes.free("cpu").tolist() == [64_000, 3000]
    cluster.api.create(pod("plain", cpu=1))
    assert await eventually(lambda: node_of(cluster, "plain"), "the bind") == "roomy"


async def test_a_plugin_that_raises_is_named_in_the_condition_and_the_rest_go_on(
    cluster, start_daemon
):
    picky = plugin("Picky", filter=lambda cycle, node: cycle.pod.labels["team"] and None)
    cluster.api.create_all([node("a"), pod("bad"), pod("good", labels={"team": "x"})])
    await start_daemon(plugins=[picky])
    why = await eventually(lambda: node_of(cluster, "good") and condition(cluster, "bad"), "both")
    assert why["reason"] == "SchedulerError"
    assert why["message"] == """running "Picky" filter plugin: KeyError: 'team'"""
