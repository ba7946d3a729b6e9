"""Topology in several levels, by Berth's annotations and by Kueue's."""

from collections import Counter
from itertools import combinations
from random import Random

import pytest

from benchmarks import topology
from scheduler.sdk import Plugin, Rejected, Tally
from scheduler.sdk.testing import Cluster, node, pod
from tests.support import devices
from tests.support.gangs import GANG, PREFERRED, REQUIRED, bound, declared, holds, places, reasons

HOSTNAME = "kubernetes.io/hostname"
KUEUE = "kueue.x-k8s.io/podset"
IN_A_RACK = {f"{KUEUE}-required-topology": "rack"}
SLICED = {f"{KUEUE}-slice-required-topology": "rack", f"{KUEUE}-slice-size": "2"}


def fleet(cpu=1, **sizes):
    """The node `a1-0` is in block `a` and rack `1`: names of racks repeat in each block."""
    return [
        node(f"{rack}-{index}", cpu=cpu, labels={"block": rack[0], "rack": rack[1:]})
        for rack, size in sizes.items()
        for index in range(size)
    ]


def racks_of(cluster, pods):
    return [name and name.partition("-")[0] for name in places(cluster, pods)]


@pytest.mark.parametrize(
    ("sizes", "count", "expected"),
    [
        ({"a1": 5, "a2": 3, "b1": 4}, 4, {"b1": 4}),
        ({"a1": 5, "a2": 2, "a3": 1, "b1": 5}, 6, {"a1": 5, "a3": 1}),
        ({"a1": 2, "a2": 2, "a3": 2, "b1": 4, "b2": 4}, 6, {"b1": 4, "b2": 2}),
        ({"a1": 2, "a2": 2, "a3": 2, "b1": 4, "c1": 4}, 6, {"a1": 2, "a2": 2, "a3": 2}),
        ({"a1": 4, "a2": 3, "b1": 1, "b2": 1, "c1": 3}, 9, {"a1": 4, "a2": 3, "c1": 2}),
    ],
    ids=[
        "the tightest rack",
        "two racks of one block",
        "the block that needs the fewest racks",
        "fewer blocks before fewer racks",
        "two blocks",
    ],
)
def test_a_gang_takes_the_fewest_domains(sizes, count, expected):
    pods = declared("w", count, count, {PREFERRED: "block, rack"}, cpu=1)
    with Cluster(*fleet(**sizes), *pods) as cluster:
        assert Counter(racks_of(cluster, pods)) == expected


@pytest.mark.parametrize("seed", range(12))
def test_no_fewer_racks_would_do_and_neighbours_by_name_share_one(seed):
    random = Random(seed)
    sizes = {f"a{index}": random.randint(1, 5) for index in range(6)}
    count = random.randint(2, sum(sizes.values()))
    fewest = min(n for n in range(7) if max(map(sum, combinations(sizes.values(), n))) >= count)
    pods = declared("w", count, random.randint(1, count), {PREFERRED: "rack"}, cpu=1)
    with Cluster(*fleet(**sizes), *pods) as cluster:
        taken = racks_of(cluster, pods)
        assert (len(set(taken)), None in taken) == (fewest, False)
        assert taken == sorted(taken, key=taken.index)


def test_the_host_is_a_level_too():
    pods = declared("w", 6, 6, {REQUIRED: "block", PREFERRED: f"rack,{HOSTNAME}"}, cpu=1)
    with Cluster(*fleet(4, a1=1, a2=6), *pods) as cluster:
        assert sorted(Counter(places(cluster, pods)).values()) == [2, 4]
        assert set(racks_of(cluster, pods)) == {"a2"}


def test_required_levels_tell_racks_of_one_name_apart():
    pods = declared("w", 3, 3, {REQUIRED: "block,rack"}, cpu=1)
    with Cluster(*fleet(a1=2, b1=1), *pods) as cluster:
        assert "outside the gang's domain block=a,rack=1" in cluster.why_pending("w-0")


def test_a_later_member_goes_to_the_nearest_room_even_after_a_restart():
    pods = declared("w", 4, 2, {PREFERRED: "block,rack"}, cpu=1)
    with Cluster(*fleet(a1=2), *pods[:2]) as cluster:
        cluster.add(*fleet(64, b1=3), *fleet(a2=1))
        cluster.restart()
        cluster.add(pods[2])
        cluster.add(pods[3])
        assert racks_of(cluster, pods) == ["a1", "a1", "a2", "b1"]


def full_fleet(priorities=None):
    """Four racks of three nodes, listed so that neighbours are in different racks."""
    nodes = sorted(fleet(a1=3, a2=3, a3=3, a4=3), key=lambda each: each["metadata"]["name"][::-1])
    names, priorities = [each["metadata"]["name"] for each in nodes], priorities or {}
    return nodes + [
        pod(f"on-{name}", cpu=1, nodeName=name, priority=priorities.get(name[-1], 0))
        for name in names
    ]


@pytest.mark.parametrize(("count", "racks"), [(3, 1), (5, 2)])
def test_a_gang_evicts_in_the_fewest_racks(count, racks):
    pods = declared("w", count, count, {PREFERRED: "block,rack"}, cpu=1, priority=5)
    with Cluster(*full_fleet(), *pods) as cluster:
        cluster.advance(5)
        assert (len(set(racks_of(cluster, pods))), bound(cluster, pods)) == (racks, count)


@pytest.mark.parametrize(("count", "racks"), [(3, 1), (5, 2)])
def test_a_gang_has_room_held_in_the_fewest_racks(count, racks):
    pods = declared("w", count, count, {PREFERRED: "block,rack"}, cpu=1)
    with Cluster(*full_fleet(), *pods) as cluster:
        assert len({name[:2] for name in holds(cluster)["w"]["nodes"].values()}) == racks


def test_a_preference_costs_no_victim_of_a_higher_priority():
    pods = declared("w", 3, 3, {PREFERRED: "rack"}, cpu=1, priority=5)
    with Cluster(*full_fleet({"1": 1, "2": 1}), *pods) as cluster:
        cluster.advance(5)
        assert {name[-1] for name in places(cluster, pods)} == {"0"}


CARDS = Tally()


class TwoCards(Plugin):
    """Each node has two cards, which requests do not show."""

    tallies = (CARDS,)

    def filter_nodes(self, cycle, nodes):
        return {Rejected("node(s) had no card"): nodes.tally(CARDS, "card") >= 2}

    def claim(self, cycle, node):
        return {CARDS: {"card": 1}}


def test_the_fewest_racks_are_found_when_claims_limit_the_nodes():
    pods = declared("w", 10, 10, {PREFERRED: "rack"})
    with Cluster(*fleet(a1=1, a2=1, a3=3, a4=1, a5=2), *pods, plugins=[TwoCards]) as cluster:
        assert Counter(racks_of(cluster, pods)) == {"a3": 6, "a5": 4}


def test_a_gang_with_resource_claims_takes_the_fewest_racks():
    nodes = fleet(a1=1, a2=1, a3=3, a4=1, a5=2)
    slices = [devices.resource_slice(each["metadata"]["name"], 4) for each in nodes]
    terms = {f"{GANG}/name": "w", f"{GANG}/min-available": "10", PREFERRED: "rack"}
    made = [devices.with_claim(f"w-{i}", devices.wanted(2), annotations=terms) for i in range(10)]
    claims, pods = zip(*made, strict=True)
    with Cluster(*nodes, *slices, devices.device_class(), *claims, *pods) as cluster:
        assert Counter(racks_of(cluster, pods)) == {"a3": 6, "a5": 4}


def pod_set(name, count, minimum, annotations):
    indexes, labels = [f"{name}{index}" for index in range(count)], {KUEUE: name}
    return declared("w", indexes, minimum, annotations, cpu=1, labels=labels)


def test_each_of_kueues_pod_sets_has_its_own_domain_and_keeps_it():
    readers, workers = pod_set("reader", 2, 6, IN_A_RACK), pod_set("worker", 4, 6, IN_A_RACK)
    launcher = pod_set("launcher", 1, 6, {f"{KUEUE}-unconstrained-topology": "true"})
    with Cluster(
        *fleet(a1=2, a2=3), node("x", cpu=1), *readers, *workers[:3], *launcher
    ) as cluster:
        assert racks_of(cluster, readers + workers[:3] + launcher) == [
            *["a1"] * 2,
            *["a2"] * 3,
            "x",
        ]
        cluster.add(*fleet(a1=3), workers[3])
        assert "outside the gang's domain rack=2" in cluster.why_pending("w-worker3")


def test_pod_sets_of_one_group_share_a_domain():
    together = {**IN_A_RACK, f"{KUEUE}-group-name": "replica"}
    pods = pod_set("leader", 1, 3, together) + pod_set("worker", 2, 3, together)
    with Cluster(*fleet(a1=1, a2=2, a3=4), *pods) as cluster:
        assert set(racks_of(cluster, pods)) == {"a3"}


def test_kueues_preference_takes_the_fewest_racks():
    pods = pod_set("worker", 6, 6, {f"{KUEUE}-preferred-topology": "rack"})
    with Cluster(*fleet(**{f"a{index}": 5 for index in range(6)}), *pods) as cluster:
        assert len(set(racks_of(cluster, pods))) == 2


def test_slices_are_left_to_kueue_once_it_has_admitted_the_job():
    pods = pod_set("worker", 2, 2, {**SLICED, "kueue.x-k8s.io/workload": "job"})
    with Cluster(*fleet(a1=2), *pods) as cluster:
        assert bound(cluster, pods) == 2


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        (SLICED, "asks for slices, which Berth does not place"),
        ({**IN_A_RACK, f"{KUEUE}-preferred-topology": "rack"}, "a member has both"),
        ({**IN_A_RACK, f"{KUEUE}-unconstrained-topology": "true"}, "a member has both"),
        ({f"{KUEUE}-unconstrained-topology": "yes"}, "is 'yes', not true or false"),
        ({f"{KUEUE}-required-topology": "block,rack"}, f"{KUEUE}-required-topology"),
        ({**IN_A_RACK, PREFERRED: "block"}, f"it has both {PREFERRED} and {KUEUE}"),
        ({PREFERRED: "block,,rack"}, PREFERRED),
        ({REQUIRED: ",".join("abcdefghi")}, "has more than 8 levels"),
    ],
)
def test_a_topology_that_cannot_be_honoured_is_named(annotations, cause):
    with Cluster(*fleet(a1=2), *(pods := pod_set("worker", 2, 2, annotations))) as cluster:
        cluster.advance(2)
        (reason,) = reasons(cluster, pods)
        assert (cause in reason, bound(cluster, pods)) == (True, 0)


def test_the_benchmark_runs():
    result = topology.measure(nodes=64, members=20, gpus=8, levels="zone,block,rack")
    assert result.domains == {"zone": 1, "block": 1, "rack": 2}
