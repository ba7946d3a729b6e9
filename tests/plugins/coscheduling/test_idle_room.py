"""Short pods in held room, and held room for a lone pod."""

import pytest

from scheduler.sdk import format_time
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.gangs import bound, existing, group, holds, members, nodes

HOLD_ROOM = {"scheduler.berth/hold-room": "true"}


def running(cluster, name, node_name, deadline=None, cpu=4):
    made = pod(name, cpu=cpu, nodeName=node_name, activeDeadlineSeconds=deadline)
    if deadline is None:
        del made["spec"]["activeDeadlineSeconds"]
    cluster.add(made | {"status": {"phase": "Running", "startTime": format_time(cluster.now)}})
    return made


@pytest.mark.parametrize(
    ("in_the_way", "fields", "may_run"),
    [
        (600, {"activeDeadlineSeconds": 500}, True),
        (600, {"activeDeadlineSeconds": 590}, False),
        (600, {"activeDeadlineSeconds": 500, "terminationGracePeriodSeconds": 100}, False),
        (600, {}, False),
        (None, {"activeDeadlineSeconds": 1}, False),
        (86400, {"activeDeadlineSeconds": 7200}, False),
    ],
    ids=[
        "it ends in time",
        "it may start late",
        "its grace period counts",
        "it has no deadline",
        "the pod in the gang's way may end at any time",
        "it runs for longer than any hold",
    ],
)
def test_a_pod_runs_in_held_room_only_if_it_is_sure_to_end_in_time(in_the_way, fields, may_run):
    with Cluster(*nodes(2)) as cluster:
        running(cluster, "old", "n0", in_the_way)
        cluster.add(group("w", 2), *members("w", 2, cpu=4))
        cluster.add(pod("short", cpu=1, **fields), pod("endless", cpu=1))
        assert (bool(cluster.node_of("short")), cluster.node_of("endless")) == (may_run, None)


def test_a_deadline_counts_only_for_a_pod_that_the_gang_must_wait_for():
    with Cluster(*nodes(2, cpu=5)) as cluster:
        running(cluster, "beside", "n0", 3000, cpu=1)
        running(cluster, "old", "n0", 100)
        cluster.add(group("w", 2), *members("w", 2, cpu=4))
        cluster.add(pod("short", cpu=2, activeDeadlineSeconds=500))
        assert not cluster.node_of("short")


def test_short_pods_do_not_put_a_gang_off_by_following_each_other():
    pods = members("w", 2, cpu=4)
    with Cluster(*nodes(2)) as cluster:
        old = running(cluster, "old", "n0", 3000)
        cluster.add(group("w", 2, scheduleTimeoutSeconds=600), *pods)
        first, second = (pod(name, cpu=1, activeDeadlineSeconds=300) for name in ("one", "two"))
        cluster.add(first)
        cluster.delete(old)
        cluster.advance(10)
        cluster.add(second)
        assert (bound(cluster, [first]), bound(cluster, [second])) == (1, 0)
        cluster.delete(first)
        cluster.advance(1)
        assert bound(cluster, pods) == 2


@pytest.mark.parametrize(("annotations", "starts"), [(HOLD_ROOM, True), ({}, False)])
def test_a_large_pod_can_ask_not_to_be_starved(annotations, starts):
    old = [pod(f"old{index}", cpu=1, nodeName="a") for index in range(4)]
    with Cluster(node("a"), *old, pod("large", cpu=4, annotations=annotations)) as cluster:
        for index, each in enumerate(old):
            cluster.delete(each)
            cluster.add(pod(f"new{index}", cpu=1))
            cluster.advance(5)
        assert bool(cluster.node_of("large")) == starts
        assert holds(cluster) == {}


def test_that_does_not_protect_it_from_preemption():
    pods = [pod("large", cpu=4, annotations=HOLD_ROOM), pod("other", cpu=4, priority=1)]
    with Cluster(*nodes(2), *pods) as cluster:
        cluster.add(pod("urgent", cpu=4, priority=9))
        assert existing(cluster, pods) == ["other"]


def test_a_bad_value_is_reported():
    with Cluster(node("a"), pod("p", annotations=dict.fromkeys(HOLD_ROOM, "yes"))) as cluster:
        assert "'yes' in the annotation scheduler.berth/hold-room" in cluster.why_pending("p")
