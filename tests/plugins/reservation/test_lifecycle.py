"""A Reservation's own way: from its template to a node, and to its end."""

import json

import pytest

from scheduler.plugins.reservation.model.objects import RESERVATIONS
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Plugin, Wait
from scheduler.sdk.testing import Cluster
from tests.plugins.reservation.bookings import (
    ALLOCATED,
    home,
    owner,
    reservation,
    reusable,
    said,
    status,
)
from tests.support.harness import Harness, decode, merged

ON_A = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "4"}}


def containers(**resources):
    return {"containers": [{"resources": resources}]}


def test_a_template_gets_the_api_servers_defaults():
    term = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["app"]}
    resources = {"requests": {"cpu": 1}, "limits": {"cpu": 2, "memory": "1Ki"}}
    template = {
        "hostNetwork": True,
        "containers": [{"resources": resources, "ports": [{"containerPort": 80}], "stray": None}],
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
    }
    made = decode(reservation(template=template, labels={"app": "x"}), RESERVATIONS).stand_in
    assert made.requests == {"cpu": 1000, "memory": 1024}
    assert ([port.port for port in made.host_ports], made.priority) == ([80], 2**31 - 1)
    assert not made.affinity.pod_affinity.required[0].label_selector.matches({"app": "y"})


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"ttl": "1 day"}, "'1 day' is not a duration"),
        ({"template": containers(requests={"cpu": "lots"})}, "'lots' is not a quantity"),
        ({"template": containers(limits={"cpu": -1})}, "cpu is below zero"),
        ({"template": {"containers": "one"}}, "at `spec.containers`"),
        ({"template": {"affinity": []}}, "at `spec.affinity`"),
        ({"owners": []}, "at `owners`"),
        ({"owners": [{"labelSelector": {"matchLabels": {"a": "b c"}}}]}, "cannot test 'a'"),
        ({"preAllocation": True}, "does not support preAllocation"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_one_says_why_and_blocks_nothing(spec, words):
    with Cluster(node("a"), reservation(cpu=4, **spec), reservation("good", cpu=4)) as cluster:
        assert said(status(cluster)) == ["Scheduled/False/Invalid"]
        assert words in status(cluster)["conditions"][0]["message"]
        assert status(cluster, "good")["phase"] == "Available"


def test_an_edit_cannot_move_or_grow_a_placed_one_and_a_bad_one_closes_it():
    with Cluster(node("a"), reservation(cpu=2)) as cluster:
        edit = {"ttl": "soon", "template": {"spec": containers(requests={"cpu": 4})}}
        cluster.patch(reservation(), {"spec": edit})
        assert cluster.view.free("a", "cpu") == 2000
        assert said(status(cluster))[1] == "Ready/False/Invalid"
        assert cluster.decide(owner(cpu=3)).failure


def test_a_pending_one_expires_too():
    with Cluster(node("a"), reservation(cpu=5, ttl="1m")) as cluster:
        assert status(cluster)["phase"] == "Pending"
        cluster.advance(61)
        cluster.add(node("large", cpu=8))
        assert said(status(cluster)) == ["Scheduled/False/Unschedulable", "Ready/False/Expired"]
        assert cluster.view.free("large", "cpu") == 8000


def test_one_whose_node_is_gone_fails_and_is_soon_deleted():
    with Cluster(node("a"), reservation(cpu=1)) as cluster:
        cluster.delete(node("a"))
        assert cluster.events("r")[-1] == ("Expired", "node a is gone")
        cluster.advance(61)
        assert cluster.get(reservation()) is None


def test_garbage_collection_can_be_switched_off():
    args = {"Reservation": {"disableGarbageCollection": True}}
    with Cluster(node("a"), reservation(ttl="1s"), args=args) as cluster:
        cluster.advance(10**6)
        assert status(cluster)["phase"] == "Failed"


def test_an_unset_policy_waits_until_a_set_one_has_left_the_node():
    aligned = reservation("aligned", allocatePolicy="Aligned", on="a")
    with Cluster(node("a"), node("b"), aligned, reservation(on="a")) as cluster:
        message = status(cluster)["conditions"][0]["message"]
        assert "1 node(s) reservation allocate policy conflict" in message
        assert "1 node(s) didn't match the nodeName specified by reservation" in message
        cluster.delete(aligned)
        assert status(cluster)["nodeName"] == "a"


@pytest.mark.parametrize("enabled", [False, True])
def test_it_preempts_only_when_that_is_enabled(enabled):
    victim, args = pod("victim", cpu=4, nodeName="a"), {"enablePreemption": enabled}
    with Cluster(node("a"), victim, reservation(cpu=4), args={"Reservation": args}) as cluster:
        assert (cluster.get(victim) is None) == enabled
        assert status(cluster)["phase"] == ("Available" if enabled else "Pending")


def test_another_schedulers_is_respected_and_never_written():
    theirs = {"template": {"schedulerName": "koord-scheduler"}, "ttl": "1s", "cpu": 4}
    placed, pending = reusable(**theirs, status=ON_A), reservation("pending", **theirs)
    with Cluster(node("a"), placed, pending, pod("stranger", cpu=1), owner(cpu=1)) as cluster:
        cluster.advance(200)
        assert (cluster.node_of("stranger"), home(cluster)) == (None, "r")
        assert (status(cluster), status(cluster, "pending")) == (ON_A, {})


async def test_a_pod_of_one_profile_owns_a_reservation_of_another():
    r = reservation(cpu=4, status=ON_A, template={"schedulerName": "first"})
    profiles = [{"schedulerName": "first"}, {"schedulerName": "berth"}]
    async with Harness(node("a"), r, owner(cpu=1), owner("late", cpu=1), profiles=profiles) as h:
        assert list(h.bound) == ["owner"]
        assert ALLOCATED in h.annotations["owner"]
        assert h.requests[-1][2]["status"]["phase"] == "Succeeded"


@pytest.mark.parametrize("fault", ["refused", "unanswered"])
def test_it_is_placed_once_when_the_write_of_its_node_goes_wrong(faults, fault):
    faults.append(fault)
    with Cluster(node("a"), node("b"), reservation(cpu=4)) as cluster:
        cluster.advance(2)
        free = {name: cluster.view.free(name, "cpu") for name in "ab"}
        assert free == {"a": 4000, "b": 4000, status(cluster)["nodeName"]: 0}


class HoldsTheFirst(Plugin):
    def permit(self, cycle, node):
        return Wait(60) if cycle.pod.requests["cpu"] == 4000 else None


@pytest.mark.parametrize("identity", [{}, {"uid": "new"}], ids=["edited", "recreated"])
def test_a_change_while_it_is_being_placed_starts_it_afresh(identity):
    with Cluster(node("a"), reservation(cpu=4), plugins=[HoldsTheFirst]) as cluster:
        assert cluster.view.free("a", "cpu") == 0
        cluster.add(merged(reservation(cpu=1), metadata=identity))
        cluster.advance(100)
        assert status(cluster)["allocatable"] == {"cpu": "1"}
        assert cluster.view.free("a", "cpu") == 3000


async def test_it_is_placed_by_the_profile_that_it_names():
    only_b = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}
    added = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only_b]}}
    config = [{"name": "NodeAffinity", "args": {"addedAffinity": added}}]
    profiles = [{"schedulerName": "first"}, {"schedulerName": "berth", "pluginConfig": config}]
    metadata = {"uid": "r", "resourceVersion": "1", "creationTimestamp": "2999-01-01T00:00:00Z"}
    r = merged(reservation(cpu=4), metadata=metadata)
    h = Harness(node("a", cpu=64), node("b"), r, profiles=profiles)
    h.on_request = lambda method, path, body: json.dumps(
        merged(r, metadata={"resourceVersion": "2"}, status=body["status"])
    ).encode()
    async with h:
        assert [body["status"]["nodeName"] for _, _, body in h.requests] == ["b"]
        h.put(r)  # a version from before the write
        await h.settle()
        assert (len(h.requests), h.cache.free("b", "cpu")) == (1, 0)
