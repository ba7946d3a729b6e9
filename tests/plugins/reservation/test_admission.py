"""A template holds what its pod would take, once classes and LimitRanges have had their say."""

import pytest

from scheduler.sandbox.manifests import node, pod, priority_class
from scheduler.sdk.testing import Cluster
from tests.plugins.reservation.bookings import (
    DEFAULTS,
    SANDBOXED,
    intruder,
    reservation,
    said,
    standing,
    status,
)
from tests.support.harness import merged

TAINTS = [{"key": "sandbox", "effect": "NoSchedule"}]


def sandbox(name):
    return merged(node(name, labels={"sandbox": "yes"}), spec={"taints": TAINTS})


def test_a_runtime_class_adds_its_overhead_and_chooses_the_nodes_also_for_a_move():
    r = reservation(cpu=1, template={"runtimeClassName": "sandboxed"})
    with Cluster(node("plain", cpu=64), sandbox("a"), r, SANDBOXED) as cluster:
        assert standing(cluster) == ("Available", "a")
        cluster.restart()
        cluster.add(sandbox("b"), intruder(cpu=3))
        assert standing(cluster) == ("Available", "b")
        assert status(cluster)["allocatable"] == {"cpu": "1250m"}


def test_a_placed_one_outlives_its_class():
    r = reservation(cpu=1, template={"runtimeClassName": "sandboxed"})
    with Cluster(sandbox("a"), r, SANDBOXED) as cluster:
        cluster.delete(SANDBOXED)
        assert (standing(cluster), cluster.view.free("a", "cpu")) == (("Available", "a"), 2750)


@pytest.mark.parametrize(
    ("template", "missing"),
    [
        ({"runtimeClassName": "sandboxed"}, SANDBOXED),
        ({"priorityClassName": "low"}, priority_class("low", 1)),
    ],
    ids=["runtime", "priority"],
)
def test_it_waits_for_a_class_that_is_missing(template, missing):
    with Cluster(node("a"), sandbox("b"), reservation(cpu=1, template=template)) as cluster:
        assert said(status(cluster)) == ["Scheduled/False/Invalid"]
        assert f"there is no {missing['kind']} " in status(cluster)["conditions"][0]["message"]
        cluster.add(missing)
        assert status(cluster)["phase"] == "Available"


@pytest.mark.parametrize(
    ("given", "labels", "evicts"),
    [
        (priority_class("c", 1), {}, False),
        (priority_class("c", 9), {}, True),
        (priority_class("c", 9, preemptionPolicy="Never"), {}, False),
        (priority_class("c", 1), {"koordinator.sh/priority": "9"}, True),
    ],
    ids=["lower", "higher", "never preempts", "the label comes first"],
)
def test_a_priority_class_decides_whom_it_may_evict(given, labels, evicts):
    victim = pod("victim", cpu=4, nodeName="a", priority=5)
    r = reservation(cpu=4, labels=labels, template={"priorityClassName": "c"})
    args = {"Reservation": {"enablePreemption": True}}
    with Cluster(node("a"), victim, r, given, args=args) as cluster:
        assert (cluster.get(victim) is None) == evicts


@pytest.mark.parametrize(
    ("namespace", "memory"), [("default", {"memory": "1Gi"}), ("other", {}), (None, {})]
)
def test_the_limit_ranges_of_the_namespace_that_it_names_fill_in_requests(namespace, memory):
    r = reservation(cpu=1)
    r["spec"]["template"]["metadata"] = {"namespace": namespace}
    with Cluster(node("a"), r, DEFAULTS) as cluster:
        assert status(cluster)["allocatable"] == {"cpu": "1", **memory}
