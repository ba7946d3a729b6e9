"""Gangs that own Reservations, and gangs beside those of others."""

import pytest

from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.reservation.bookings import (
    AFFINITY,
    WEB,
    home,
    owner,
    reservation,
    reusable,
    status,
)
from tests.support.everything import PROFILES, Everything
from tests.support.gangs import (
    PREFERRED,
    REQUIRED,
    bound,
    declared,
    group,
    holds,
    members,
    nodes,
    places,
)


def old(cpu, node_name="a", **fields):
    return pod(f"old-{node_name}", cpu=cpu, nodeName=node_name, **fields)


@pytest.mark.parametrize(("wanted", "starts"), [(4, 2), (5, 0)])
def test_a_gangs_reservations_count_towards_min_resources(wanted, starts):
    gang = members("w", 2, cpu=1, labels=WEB)
    with Cluster(node("a"), reusable(cpu=3)) as cluster:
        cluster.add(group("w", 2, minResources={"cpu": wanted}), *gang)
        assert bound(cluster, gang) == starts


@pytest.mark.parametrize("annotation", [REQUIRED, PREFERRED])
def test_a_gang_goes_to_the_rack_of_its_reservations_and_not_to_the_tightest(annotation):
    racks = node("a", cpu=2, labels={"rack": "a"}), node("b", cpu=8, labels={"rack": "b"})
    gang = declared("w", 2, 2, {annotation: "rack"}, cpu=1, labels=WEB)
    with Cluster(*racks, reusable(cpu=2, on="b")) as cluster:
        cluster.add(*gang)
        assert places(cluster, gang) == ["b", "b"]


def test_a_gang_finds_the_rack_in_which_each_member_has_a_reservation_by_name():
    racks = node("a", cpu=2, labels={"rack": "a"}), node("b", cpu=3, labels={"rack": "b"})
    booked = [
        reservation(f"r{n}", cpu=1, on="b", owners=[{"object": {"name": f"w-{n}"}}])
        for n in range(3)
    ]
    gang = declared("w", 3, 3, {REQUIRED: "rack"}, cpu=1)
    with Cluster(*racks, *booked) as cluster:
        cluster.add(*gang)
        assert places(cluster, gang) == ["b"] * 3


def test_a_gang_is_woken_when_it_gains_a_reservation():
    gang, booked = declared("w", 2, 2, cpu=2, labels={"app": "late"}), reusable(cpu=4)
    with Cluster(node("a"), booked) as cluster:
        cluster.add(*gang)
        cluster.advance(10)
        owners = [{"labelSelector": {"matchLabels": {"app": "late"}}}]
        cluster.patch(booked, {"spec": {"owners": owners}})
        cluster.advance(2)
        assert bound(cluster, gang) == 2


def test_what_is_reserved_for_a_member_is_not_held_a_second_time():
    gang = declared("w", 2, 2, cpu=4, labels=WEB)
    with Cluster(node("a", cpu=6), node("b"), reservation(cpu=4, on="a"), old(1, "b")) as cluster:
        cluster.add(*gang, pod("stranger", cpu=2))
        assert (list(holds(cluster)), cluster.node_of("stranger")) == (["w"], "a")
        cluster.delete(old(1, "b"))
        cluster.advance(2)
        assert (bound(cluster, gang), status(cluster)["phase"]) == (2, "Succeeded")


@pytest.mark.parametrize("how", ["a failed bind", "a nomination"])
def test_room_held_for_an_owner_in_its_reservation_costs_strangers_nothing(how):
    low = owner("low", affinity={}, cpu=2)
    with Everything(node("a", cpu=4), reusable(cpu=2), old(1)) as cluster:
        if how == "a failed bind":
            cluster.refused.add("w-0")
            cluster.add(*declared("w", 2, 2, cpu=1, labels=WEB, priority=5))
        else:
            cluster.add(low)
            cluster.add(owner("urgent", affinity={}, cpu=2, priority=5))
        victims = cluster.victims()
        assert len(cluster.view.holds_on("a")) == 2  # the Reservation, and the owner
        assert cluster.view.free("a", "cpu") == (1000 if how == "a failed bind" else -1000)
        if victims:
            cluster.patch(low, {"spec": {"containers": pod("low", cpu="1m")["spec"]["containers"]}})
        cluster.add(pod("stranger", cpu="999m", priority=5))
        assert (cluster.node_of("stranger"), cluster.victims()) == ("a", victims)


def test_other_owners_get_only_what_a_waiting_gang_does_not_need_of_a_reservation():
    gang = declared("w", 2, 2, cpu=4, labels=WEB)
    with Cluster(node("a", cpu=5), node("b"), reusable(cpu=5, on="a"), old(1, "b")) as cluster:
        cluster.add(*gang, owner("first", cpu=1), owner("second", cpu=1))
        assert (home(cluster, "first"), cluster.node_of("second")) == ("r", None)


@pytest.mark.parametrize("margin", ["0", "500"], ids=["plainly", "beside a transformer"])
@pytest.mark.parametrize(
    "owners",
    [
        [owner(cpu=2)],
        [owner(cpu=2, memory="1Gi")],
        declared("own", 2, 2, cpu=1, labels=WEB),
    ],
    ids=["a pod", "a pod that also needs what is not reserved", "a gang"],
)
def test_owners_use_their_reservation_on_a_node_that_is_held_for_another_gang(owners, margin):
    with Everything(
        node("a", cpu=5, labels={"margin": margin}), reusable(cpu=2), old(2)
    ) as cluster:
        cluster.add(*declared("w", 2, 2, cpu=1))
        cluster.add(*owners)
        assert (list(holds(cluster)), bound(cluster, owners)) == (["w"], len(owners))


def test_nothing_is_held_for_a_gang_that_needs_the_room_of_an_owner():
    with Cluster(node("a"), reusable(cpu=2)) as cluster:
        cluster.add(owner(cpu=2))
        cluster.add(*declared("w", 2, 2, cpu=2), pod("small", cpu=1))
        assert (holds(cluster), cluster.node_of("small")) == ({}, "a")


def test_a_gang_does_not_evict_in_the_hope_of_room_that_returns_to_a_reservation():
    with Everything(node("a"), node("b"), reusable(cpu=4, on="a"), old(4, "b")) as cluster:
        cluster.add(owner(cpu=4))
        cluster.patch(owner(), {"metadata": {"deletionTimestamp": "2030-01-07T08:00:30Z"}})
        cluster.add(*declared("w", 2, 2, cpu=4, priority=5))
        assert cluster.victims() == ["owner"]


def test_a_gang_counts_only_what_its_victim_took_beyond_a_reservation():
    with Everything(node("a"), reusable(cpu=2)) as cluster:
        cluster.add(owner(cpu=4))
        cluster.add(*declared("w", 2, 2, cpu=2, priority=5))
        assert cluster.victims() == []


@pytest.mark.parametrize("policy", ["Aligned", "Restricted"])
@pytest.mark.parametrize(
    "urgent",
    [
        [owner("urgent", affinity={}, cpu=2, priority=5)],
        members("w", 2, labels=WEB, annotations={AFFINITY: "{}"}, cpu=1, priority=5),
    ],
    ids=["a pod", "a gang"],
)
def test_room_made_in_a_reservation_is_kept_from_lesser_owners(urgent, policy):
    spare = 4 * (policy == "Restricted")
    low = [owner(f"low-{n}", affinity={}, cpu=1) for n in range(3)]
    booked = reusable(cpu=2, allocatePolicy=policy)
    with Everything(node("a", cpu=2 + spare), booked, group("w", 2)) as cluster:
        cluster.add(*low)
        cluster.add(*urgent)
        assert cluster.victims() == ["low-0", "low-1"]
        cluster.delete(low[0])
        cluster.advance(15)
        assert cluster.node_of("low-2") is None
        cluster.delete(low[1])
        cluster.advance(2)
        assert (bound(cluster, urgent), cluster.victims()) == (len(urgent), [])


@pytest.mark.parametrize("profile", PROFILES)
def test_after_a_crash_the_rest_of_a_gang_takes_the_reservations_that_are_left(profile):
    gang = members("w", 3, cpu=2, labels=WEB, scheduler_name=profile)
    booked = [reservation(f"r{n}", cpu=3) for n in range(3)]
    with Everything(*nodes(3), *booked, group("w", 3)) as cluster:
        cluster.refused |= {"w-1", "w-2"}
        cluster.add(*gang)
        cluster.refused.clear()
        cluster.restart()
        assert sorted(home(cluster, f"w-{n}") for n in range(3)) == ["r0", "r1", "r2"]
        assert {status(cluster, f"r{n}")["phase"] for n in range(3)} == {"Succeeded"}
