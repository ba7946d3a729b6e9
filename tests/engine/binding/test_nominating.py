"""A pod that waits on Permit or in PreBind says where, and Berth is not misled by that."""

import pytest

from scheduler.model.nomination import WAITS_ON
from scheduler.sdk import Plugin, Wait
from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.volumes import storage
from tests.support import gangs
from tests.support.plugins import Gate, Stall, plugin

PENDING = "scheduler_pending_pods"


def shown(cluster, manifest):
    stored = cluster.get(manifest)
    annotations = stored["metadata"].get("annotations", {})
    return stored.get("status", {}).get("nominatedNodeName"), annotations.get(WAITS_ON)


def test_a_pod_that_waits_on_permit_is_nominated_until_the_attempt_fails():
    waiter = pod("p", labels={"wait": "30"})
    with Cluster(node("a"), waiter, plugins=[Gate]) as cluster:
        cluster.advance(0.9)
        assert shown(cluster, waiter) == (None, None)
        cluster.advance(0.2)
        assert shown(cluster, waiter) == ("a", "a")
        cluster.advance(60)
        assert shown(cluster, waiter) == (None, None)
        assert cluster.node_of("p") is None, "neither write may wake the pod"


def test_a_pod_that_waits_on_permit_says_for_whom_and_is_counted():
    other = plugin("Other", permit=lambda cycle, node: Wait(30))
    waiter = pod("p", labels={"wait": "30", "stall": ""})
    with Cluster(node("a"), waiter, plugins=[Gate, other, Stall]) as cluster:
        waiting = cluster.plugin(Gate).waiting("p")

        def state():
            cluster.advance(1.1)
            return cluster.why_pending("p"), cluster.metric(PENDING, queue="permit")

        both = "waiting on node a for Gate, Other to allow it"
        assert state() == (both, 1)
        assert cluster.events("p") == [("WaitingOnPermit", both)]
        waiting.allow(cluster.plugin(Gate))
        assert state() == ("waiting on node a for Other to allow it", 1)
        waiting.allow(cluster.plugin(other))
        assert (state(), shown(cluster, waiter)) == ((None, 0), ("a", "a"))


def test_the_writes_do_not_wake_a_pod_that_listens_to_its_own_changes():
    class Holder(Plugin):  # without `wake_ups`, any change wakes its pods
        tries = 0

        def permit(self, cycle, node):
            self.tries += 1
            return Wait(5)

    with Cluster(node("a"), pod("p"), plugins=[Holder]) as cluster:
        cluster.advance(100)
        assert cluster.plugin(Holder).tries == 1


def test_the_nomination_ends_also_when_a_plugin_takes_over_the_failure():
    waiter, silent = pod("p", labels={"wait": "5"}), plugin(on_failure=lambda pod, failure: True)
    with Cluster(node("a"), waiter, plugins=[Gate, silent]) as cluster:
        cluster.advance(2)
        assert shown(cluster, waiter) == ("a", "a")
        cluster.advance(5)
        assert (shown(cluster, waiter), cluster.why_pending("p")) == ((None, None), None)


def test_a_waiting_pod_takes_its_room_once():
    with Cluster(
        node("a", cpu=4), pod("p", cpu=2, labels={"wait": "30"}), plugins=[Gate]
    ) as cluster:
        cluster.advance(2)
        cluster.add(pod("other", cpu=2))
        assert cluster.node_of("other") == "a"


def test_pods_that_pass_at_once_are_never_nominated():
    pods = [pod("plain"), *gangs.members("g", 20)]
    with Cluster(node("a"), gangs.group("g", 20), *pods) as cluster:
        cluster.advance(5)
        assert gangs.bound(cluster, pods) == 21
        assert {shown(cluster, each) for each in pods} == {(None, None)}
        assert [reason for reason, _ in cluster.events("g-0")] == ["Scheduled"]


def test_a_stand_in_that_waits_is_not_written_of(monkeypatch):
    written = []
    monkeypatch.setattr(
        "scheduler.offline.writer.MemoryWriter.report_wait",
        lambda self, pod, *_: written.append(pod.name),
    )
    asked = []
    holder = plugin(permit=lambda cycle, node: asked.append(cycle.pod.stand_in_of) or Wait(5))
    with Cluster(node("a"), gangs.reservation(0), pod("p"), plugins=[holder]) as cluster:
        cluster.advance(2)
        assert (set(asked), written) == ({"", "Reservation"}, ["p"])


@pytest.fixture
def waiting_gang():
    """Two members that fill a node, and of which one waits for its volume."""
    volumes = storage.pod("", "x")["spec"]["volumes"]
    pods = [*gangs.members("g", [0], cpu=2), *gangs.members("g", [1], cpu=2, volumes=volumes)]
    objects = storage.dynamic_class(), storage.claim("x", "dynamic"), gangs.group("g", 2)
    with Cluster(node("a", cpu=4), *objects, *pods) as cluster:
        cluster.advance(2)
        assert {shown(cluster, each) for each in pods} == {("a", "a")}
        yield cluster, pods


def test_after_a_restart_a_gangs_nominations_are_not_in_its_own_way(waiting_gang):
    cluster, _ = waiting_gang
    cluster.restart()
    assert [each.name for each in cluster.view.pods_on("a")] == ["g-0", "g-1"]


def test_after_a_restart_a_gang_that_cannot_start_keeps_no_room(waiting_gang):
    cluster, (first, _) = waiting_gang
    cluster.patch(gangs.group("g", 2), {"spec": {"minMember": 3}})
    cluster.restart()
    cluster.add(pod("other", cpu=4))
    assert (cluster.node_of("other"), shown(cluster, first)) == ("a", (None, None))


@pytest.mark.parametrize(("annotations", "is_kept"), [({}, True), ({WAITS_ON: "a"}, False)])
def test_only_a_preemptors_nomination_keeps_room_at_the_start(annotations, is_kept):
    gated = pod("p", cpu=4, annotations=annotations, schedulingGates=[{"name": "closed"}])
    with Cluster(node("a", cpu=4), gated | {"status": {"nominatedNodeName": "a"}}) as cluster:
        cluster.add(pod("other", cpu=4))
        assert (cluster.node_of("other") is None) == is_kept
