"""Many preemptors that must stay even across zones."""

import random

import pytest

from scheduler.offline.store import Key
from scheduler.sdk.testing import Cluster, node, pod
from tests.engine.preemption.scenes import evicted, leave_slowly
from tests.support.specs import ZONE, spread


def fleet(zones, nodes_each):
    """Full nodes. Victims in the lower zones cost less, so preemptors crowd into those."""
    for zone in range(zones):
        for name in (f"{zone}-{i}" for i in range(nodes_each)):
            yield node(f"n{name}", labels={ZONE: str(zone)})
            yield pod(f"f{name}", cpu=4, nodeName=f"n{name}", priority=zone)


def urgent(name):
    return pod(name, cpu=4, priority=100, labels={"app": "w"}, **spread(ZONE, "w"))


def attempts(cluster):
    events = cluster._run.writer.events
    return sum(each.reason in ("FailedScheduling", "Scheduled") for each in events)


def unbound(cluster, count):
    return [i for i in range(count) if not cluster.node_of(f"w{i}")]


@pytest.fixture
def crowd():
    """Ten nominees in each of three zones. Those of zone 0 have their room, and one is bound."""
    with Cluster(*fleet(3, 10)) as cluster:
        leave_slowly(cluster)
        cluster.add(*(urgent(f"w{i}") for i in range(30)))
        for i in range(10):
            cluster.delete(pod(f"f0-{i}"))
        assert len(unbound(cluster, 30)) == 29
        yield cluster


def test_a_bind_wakes_no_nominee_whose_zone_stays_ahead(crowd):
    before = attempts(crowd)
    crowd.delete(pod("f1-0"))
    assert (attempts(crowd) - before, len(unbound(crowd, 30))) == (1, 28)


def test_a_bind_that_evens_the_zones_wakes_a_nominee(crowd):
    crowd.delete(pod("f1-0"))
    crowd.delete(pod("f2-0"))
    assert len(unbound(crowd, 30)) == 26


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("zones", "nodes_each", "count"), [(3, 8, 12), (6, 7, 7), (3, 50, 30)])
def test_preemptors_are_bound_as_fast_as_their_victims_leave(zones, nodes_each, count, seed):
    """The clock stands still, so no timer can make up for a lost wake-up or end a pause."""
    chance, gone = random.Random(seed), set()
    with Cluster(*fleet(zones, nodes_each)) as cluster:
        leave_slowly(cluster)
        cluster.add(*(urgent(f"w{i}") for i in range(count)))
        while leaving := sorted({*evicted(cluster)} - gone):
            gone.add(name := chance.choice(leaving))
            cluster.delete(pod(name))
        assert unbound(cluster, count) == []


def test_nominees_that_no_other_can_help_look_for_new_victims_together():
    with Cluster(*fleet(2, 6)) as cluster:
        leave_slowly(cluster)
        cluster.add(*(urgent(f"w{i}") for i in range(4)))
        for name in evicted(cluster):
            cluster.delete(pod(name))
        assert [name[:2] for name in evicted(cluster)[4:6]] == ["f1", "f1"]


def test_a_nominee_waits_for_like_pods_that_have_yet_to_be_tried():
    with Cluster(*fleet(2, 3)) as cluster:
        leave_slowly(cluster)
        cluster.add(urgent("w0"), urgent("w1"))
        first, second = evicted(cluster)
        cluster.delete(pod(first))
        cluster._run.store.delete(Key.of(pod(second)))  # in the same turn as the next pod comes
        cluster.add(urgent("w2"))
        assert [name[:2] for name in evicted(cluster)] == ["f0", "f0", "f1"]


@pytest.mark.parametrize(
    ("are_peers", "rounds"), [(True, 4), (False, 3)], ids=["by its peers", "by other pods"]
)
def test_a_preemptor_that_is_overtaken_is_paused_unless_its_peers_did_it(are_peers, rounds):
    with Cluster(*fleet(4, 1)) as cluster:
        leave_slowly(cluster)
        cluster.add(urgent("w0"))
        for zone in range(3):
            labels, priority = {"app": "w"}, 100 if are_peers else 101
            cluster.add(pod(f"peer{zone}", nodeName=f"n{zone}-0", labels=labels, priority=priority))
            cluster.delete(pod(f"f{zone}-0"))
        assert len(evicted(cluster)) == rounds
