"""Held room and nominations, beside profiles, transformers, load, volumes and extenders."""

import pytest

from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.load_aware.loads import CPU_EXCEEDED, node_metric
from tests.plugins.reservation.bookings import home, owner, reservation
from tests.plugins.volumes import storage
from tests.support.everything import FPGA, Everything
from tests.support.gangs import (
    KOORDINATOR,
    PLUGINS,
    bound,
    declared,
    group,
    holds,
    members,
    nodes,
    places,
)
from tests.support.specs import HOST, ZONE, apart, budget, term

BATCH = {"scheduler_name": "batch"}


def filling(count, cpu=4, **fields):
    return [pod(f"low{n}", cpu=cpu, nodeName=f"n{n}", **fields) for n in range(count)]


@pytest.mark.parametrize(("key", "free"), [(HOST, {"near", "far"}), (ZONE, {"far"})])
@pytest.mark.parametrize("whose", ["the members'", "the pod's"])
def test_held_room_heeds_anti_affinity(whose, key, free):
    zones = {"held": "east", "near": "east", "far": "west"}
    hosts = [
        node(name, cpu=8 if name == "held" else 2, labels={ZONE: zones[name]}) for name in zones
    ]
    of_gang = apart(term(key, "web")) if whose == "the members'" else {}
    of_pod = {} if of_gang else apart(term(key, "train"))
    gang = declared("w", 2, 2, cpu=3, labels={"app": "train"}, **of_gang)
    web = {"labels": {"app": "web"}, **of_pod}
    with Cluster(*hosts, pod("old", cpu=3, nodeName="held"), *gang) as cluster:
        for other in (pod("plain"), pod("abroad", namespace="other", **web)):
            assert set(cluster.decide(other).feasible_nodes()) == set(zones)
        assert set(cluster.decide(pod("web", **web)).feasible_nodes()) == free


@pytest.mark.parametrize(
    "claimant",
    [
        [reservation(cpu=3, template={"schedulerName": "batch"})],
        [pod("urgent", cpu=4, priority=5, **BATCH)],
        declared("w", 2, 2, cpu=2, **BATCH),
        declared("w", 2, 2, cpu=2, priority=5, **BATCH),
    ],
    ids=["a Reservation", "a nomination", "the head of the queue", "a gang's preemption"],
)
def test_room_kept_in_one_profile_is_heeded_in_another(claimant):
    with Everything(*nodes(1), *filling(1, cpu=1)) as cluster:
        cluster.add(*claimant)
        cluster.add(pod("small", cpu=1))
        assert cluster.node_of("small") is None
        cluster.delete(*claimant)
        cluster.advance(2)
        assert cluster.node_of("small") == "n0"


@pytest.mark.parametrize("dialect", [PLUGINS, KOORDINATOR])
@pytest.mark.parametrize("crashes", [False, True], ids=["a failed bind", "a crash"])
def test_a_half_bound_gang_goes_ahead_of_another_profiles_pods(crashes, dialect):
    gang, rival = members("w", 3, dialect, cpu=4, **BATCH), pod("rival", cpu=4)
    gated = pod("rival", cpu=4, schedulingGates=[{"name": "g"}])
    with Everything(*nodes(3), gated, group("w", 3, dialect)) as cluster:
        cluster.refused |= {"w-1", "w-2"}
        cluster.add(*gang)
        cluster.add(rival)  # which keeps its early place in the list
        cluster.refused.clear()
        if crashes:
            cluster.restart()
        cluster.advance(5)
        assert (bound(cluster, gang), cluster.node_of("rival"), holds(cluster)) == (3, None, {})


@pytest.mark.parametrize("restart", [False, True])
def test_a_transformer_and_a_nominated_pod_both_count(restart):
    with Everything(node("n0", cpu=5, labels={"margin": "1000"}), *filling(1, cpu=2)) as cluster:
        cluster.add(pod("urgent", cpu=3, priority=5))
        if restart:
            cluster.restart()
        cluster.add(pod("first", cpu=1), pod("second", cpu=1))
        assert (cluster.victims(), cluster.node_of("first")) == (["low0"], None)
        cluster.let_victims_go()
        cluster.advance(2)
        assert list(map(cluster.node_of, ["urgent", "first", "second"])) == ["n0", "n0", None]


@pytest.mark.parametrize(
    ("cpu", "meanwhile", "expected"),
    [
        (2, [], "r"),
        (3, [], None),
        (2, [pod("squatter", cpu=2, nodeName="n0", priority=9)], None),
    ],
    ids=["it need not wait", "unless it needs more", "or another scheduler took the room"],
)
def test_an_owner_while_a_strangers_victims_leave(cpu, meanwhile, expected):
    with Everything(*nodes(1, cpu=5), *filling(1, cpu=2), reservation(cpu=2)) as cluster:
        cluster.add(pod("urgent", cpu=3, priority=5))
        cluster.add(*meanwhile, owner(cpu=cpu))
        assert (cluster.victims(), home(cluster)) == (["low0"], expected)
        assert expected or "Insufficient cpu" in cluster.why_pending("owner")
        cluster.let_victims_go()
        cluster.delete(*meanwhile)
        cluster.advance(2)
        assert cluster.node_of("urgent") == "n0"


def test_a_gang_that_a_budget_stopped_is_woken_when_it_allows_more():
    gang, low = declared("w", 2, 2, cpu=2, priority=5), filling(1, labels={"app": "low"})
    args = {"Coscheduling": {"neverBreakBudgets": True}}
    with Cluster(*nodes(1), *low, budget("low", 0), *gang, args=args) as cluster:
        cluster.advance(10)
        assert bound(cluster, gang) == 0
        cluster.add(budget("low", 1))
        cluster.advance(2)
        assert bound(cluster, gang) == 2


def test_a_gang_evicts_nothing_where_measured_load_would_keep_it_out():
    gang = declared("w", 2, 2, cpu=2, priority=5)
    reports = node_metric("n0", 0), node_metric("n1", 3000)
    with Everything(*nodes(2), *filling(2), *reports, *gang) as cluster:
        assert (cluster.victims(), holds(cluster)) == ([], {})
        cluster.add(node_metric("n1", 0))
        cluster.let_victims_go()
        cluster.delete(*filling(2))
        cluster.advance(2)
        assert sorted(places(cluster, gang)) == ["n0", "n1"]


def test_a_gang_starts_when_a_report_makes_room_for_one_more_member():
    gang = declared("w", 2, 2, cpu=1)
    with Everything(*nodes(1), node_metric("n0", 1500), *gang) as cluster:
        assert CPU_EXCEEDED in cluster.why_pending("w-0")
        cluster.add(node_metric("n0", 0))
        cluster.advance(31)
        assert bound(cluster, gang) == 2


@pytest.mark.parametrize("restart", [False, True])
def test_a_gang_evicts_only_where_it_has_a_volume_and_the_extenders_leave(restart):
    disks = [storage.volume(f"disk-{n}", f"n{n}") for n in (0, 2, 3)]
    claims = [storage.claim(f"data-{n}") for n in range(2)]
    fields = {"cpu": 4, "resources": {FPGA: 1}, "priority": 5}
    labels = members("w", 1)[0]["metadata"]["labels"]
    gang = [storage.pod(f"w-{n}", f"data-{n}", labels=labels, **fields) for n in range(2)]
    setting = *nodes(4, resources={FPGA: 1}), *filling(4), storage.storage_class(), *disks, *claims
    with Everything(*setting, group("w", 2), *gang) as cluster:
        assert cluster.victims() == ["low2", "low3"]
        cluster.let_victims_go()
        cluster.advance(2)
        if restart:
            cluster.restart()
        assert bound(cluster, gang) == 0
        cluster.bind_claims()
        cluster.advance(2)
        volumes = [cluster.get(each)["spec"]["volumeName"] for each in claims]
        assert [f"disk-{host[1]}" for host in places(cluster, gang)] == volumes
        assert cluster.victims() == []
