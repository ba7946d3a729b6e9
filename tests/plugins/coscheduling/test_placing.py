"""Plans, topology, and the reasons that members are given."""

import pytest

from scheduler.explain import keys
from scheduler.sdk import Plugin, Rejected
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.gangs import (
    GANG,
    KOORDINATOR,
    PREFERRED,
    REQUIRED,
    bound,
    declared,
    group,
    holds,
    members,
    nodes,
    places,
    reasons,
)

HOSTNAME = "kubernetes.io/hostname"


def near(kind, key, **labels):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def by_labels(index):
    prefix = "pod-group.scheduling.sigs.k8s.io"
    return pod(f"w-{index}", labels={f"{prefix}/name": "w", f"{prefix}/min-available": "3"})


@pytest.mark.parametrize(
    "manifests",
    [
        [group("w", 3), *members("w", 3)],
        [group("w", 3, KOORDINATOR), *members("w", 3, KOORDINATOR)],
        declared("w", 3, 3),
        [by_labels(index) for index in range(3)],
    ],
    ids=["scheduler-plugins", "Koordinator's PodGroup", "annotations", "labels"],
)
def test_each_way_to_declare_a_gang(manifests):
    with Cluster(node("a"), *manifests[:-1]) as cluster:
        cluster.advance(2)
        assert reasons(cluster, manifests[-3:-1]) == {"gang default/w: 2 of 3 members exist"}
        cluster.add(manifests[-1])
        assert bound(cluster, manifests[-3:]) == 3


@pytest.mark.parametrize("size", [8, 80], ids=["one by one", "all nodes at once"])
def test_members_are_told_how_many_fit_and_why_the_next_does_not(size):
    tainted = node("t", cpu=99, taints=[{"key": "k", "effect": "NoSchedule"}])
    pods = declared("w", size, size, cpu=1)
    with Cluster(*nodes(2, cpu=size // 2 - 1), tainted, *pods) as cluster:
        assert reasons(cluster, pods) == {
            f"gang default/w: room for {size - 2} of {size}: 0/3 nodes are available: "
            "1 node(s) had untolerated taint(s), 2 Insufficient cpu."
        }
        assert cluster.get(pods[0])["status"]["conditions"][0]["reason"] == "Unschedulable"
        assert (holds(cluster), cluster.view.pods_on("n0")) == ({}, ())
        cluster.add(node("new", cpu=2))
        cluster.advance(3)
        assert bound(cluster, pods) == size
        assert cluster.metric("berth_gang_attempts_total", result="placed") == 1
        assert cluster.metric("berth_gangs", stage="started") == 1


def test_the_hardest_member_goes_first():
    gpu = {"nvidia.com/gpu": 1}
    pods = (
        *declared("w", ["launcher"], 2, cpu=3),
        *declared("w", ["worker"], 2, cpu=6, resources=gpu),
    )
    with Cluster(node("gpu", cpu=8, resources=gpu), node("small", cpu=3), *pods) as cluster:
        assert places(cluster, pods) == ["small", "gpu"]


def test_members_are_packed_if_spreading_them_leaves_no_room():
    pods = *declared("w", 2, 5, cpu=3), *declared("w", [2, 3, 4], 5, cpu=2)
    with Cluster(*nodes(2, cpu=6), *pods) as cluster:
        assert bound(cluster, pods) == 5


def test_a_large_member_beyond_the_minimum_does_not_keep_the_others_out():
    pods = *declared("w", 2, 3, cpu=2), *declared("w", [2, 3], 3, cpu=1)
    with Cluster(node("a"), *pods) as cluster:
        assert places(cluster, pods) == ["a", None, "a", "a"]


def test_members_see_each_other():
    apart = near("podAntiAffinity", HOSTNAME, role="worker")
    beside = near("podAffinity", HOSTNAME, role="worker")
    workers = declared("w", 2, 3, labels={"role": "worker"}, affinity=apart)
    (launcher,) = declared("w", ["launcher"], 3, cpu=2, affinity=beside)
    with Cluster(*nodes(4), launcher, *workers) as cluster:
        assert len(set(places(cluster, workers))) == 2
        assert cluster.node_of("w-launcher") in places(cluster, workers)


def test_the_first_member_moves_if_the_others_cannot_follow_it():
    """The best node is alone in its zone, among many that look alike."""
    fleet = [node("best", cpu=9, labels={"zone": "x"}), *nodes(40, labels={"zone": "y"})]
    together = near("podAffinity", "zone", app="w")
    pods = declared("w", 20, 20, cpu=3, labels={"app": "w"}, affinity=together)
    with Cluster(*fleet, *pods) as cluster:
        assert (bound(cluster, pods), cluster.view.pods_on("best")) == (20, ())


def test_a_gang_wakes_on_what_its_filters_wait_for():
    class Door(Plugin):
        is_open = False

        def filter(self, cycle, node):
            return None if self.is_open or cycle.pod.name != "w-2" else Rejected("shut")

    pods = declared("w", 3, 3)
    with Cluster(node("a"), *pods, plugins=[Door]) as cluster:
        cluster.advance(30)
        door = cluster.plugin(Door)
        door.is_open = True
        door.handle.wake(door)
        cluster.advance(0)
        assert bound(cluster, pods) == 3


def test_gangs_that_cannot_fit_are_retried_sparingly_and_told_nothing_twice():
    gangs = [declared(f"g{index}", 8, 8, cpu=3) for index in range(20)]
    with Cluster(*nodes(7), *(each for pods in gangs for each in pods)) as cluster:
        for index in range(100):
            cluster.add(pod(f"p{index}", cpu=1))
            cluster.delete(pod(f"p{index}"))
            cluster.advance(0.1)
        assert 20 < cluster.metric("berth_gang_attempts_total", result="unschedulable") < 80
        assert len(cluster.events("g0-0")) == 1


def test_a_growing_gang_is_told_once():
    pods = declared("w", 30, 40)
    with Cluster(node("a")) as cluster:
        for each in pods:
            cluster.add(each)
            cluster.advance(0.1)
        cluster.advance(2)
        assert cluster.events("w-0") == [
            ("FailedScheduling", "gang default/w: 30 of 40 members exist")
        ]


def test_every_member_of_a_large_gang_keeps_its_summary():
    pods = declared("w", 70, 70)
    with Cluster(*nodes(3), *pods) as cluster:
        for each in pods:
            assert (
                '"feasible":3,"score"' in cluster.get(each)["metadata"]["annotations"][keys.SUMMARY]
            )


def racks(**sizes):
    return [n for r, size in sizes.items() for n in nodes(size, r, cpu=1, labels={"rack": r})]


def racks_of(cluster, pods):
    return {name and name[0] for name in places(cluster, pods)}


@pytest.mark.parametrize(
    ("annotation", "count", "minimum", "expected"),
    [
        (REQUIRED, 3, 3, {"b"}),
        (PREFERRED, 3, 3, {"b"}),
        (REQUIRED, 4, 2, {"c"}),
        (REQUIRED, 6, 6, {None}),
        (PREFERRED, 11, 11, {"a", "b", "c", "x"}),
    ],
    ids=[
        "a requirement takes the tightest rack",
        "so does a preference",
        "members beyond the minimum are allowed for",
        "a requirement is never given up",
        "a preference is",
    ],
)
def test_topology(annotation, count, minimum, expected):
    pods = members("w", count, cpu=1)
    terms = group("w", minimum, annotations={annotation: "rack"})
    with Cluster(*racks(a=2, b=3, c=5), node("x", cpu=1), terms, *pods) as cluster:
        assert racks_of(cluster, pods) == expected


def test_a_rack_that_only_seems_to_fit_is_passed_over():
    apart = near("podAntiAffinity", HOSTNAME, app="w")
    pods = declared("w", 3, 3, {REQUIRED: "rack"}, cpu="100m", labels={"app": "w"}, affinity=apart)
    with Cluster(*racks(a=2, b=4), *pods) as cluster:
        assert racks_of(cluster, pods) == {"b"}


def test_a_rack_is_preferred_inside_the_required_zone():
    fleet = [
        node(f"{rack}{index}", cpu=1, labels={"rack": rack, "zone": zone})
        for rack, zone, size in [("a", "1", 2), ("b", "1", 2), ("c", "2", 1), ("d", "2", 1)]
        for index in range(size)
    ]
    pods = declared("w", 3, 3, {REQUIRED: "zone", PREFERRED: "rack"}, cpu=1)
    with Cluster(*fleet, *pods) as cluster:
        assert racks_of(cluster, pods) == {"a", "b"}


def test_a_gang_too_large_for_any_rack_says_so_and_takes_a_node_that_joins_one():
    pods = declared("w", 3, 3, {REQUIRED: "rack"}, cpu=1)
    with Cluster(*racks(a=1, b=2), node("x"), *pods) as cluster:
        assert reasons(cluster, pods) == {
            "gang default/w: room for 2 of 3: 0/4 nodes are available: 2 Insufficient cpu, "
            "2 node(s) were outside the gang's domain rack=b."
        }
        cluster.patch(node("x"), {"metadata": {"labels": {"rack": "b"}}})
        cluster.advance(1)
        assert bound(cluster, pods) == 3


@pytest.mark.parametrize(("annotation", "fourth"), [(REQUIRED, None), (PREFERRED, "b")])
def test_later_members_join_the_others(annotation, fourth):
    pods = declared("w", 4, 2, {annotation: "rack"}, cpu=1)
    with Cluster(*racks(a=3), *nodes(5, "b", cpu=64, labels={"rack": "b"}), *pods[:2]) as cluster:
        cluster.restart()
        cluster.add(*pods[2:])
        assert (racks_of(cluster, pods[:3]), racks_of(cluster, pods[3:])) == ({"a"}, {fourth})


def grouped(name, *others):
    listed = ", ".join(f'"default/{other}"' for other in others)
    return declared(name, 1, 1, {f"{GANG}/groups": f"[{listed}]"})


@pytest.mark.parametrize(
    ("manifests", "cause"),
    [
        (members("w", 2), "its PodGroup of scheduling.x-k8s.io does not exist"),
        ([group("w", 0, KOORDINATOR), *members("w", 2, KOORDINATOR)], "minMember is 0, not a"),
        (declared("w", 2, "-1"), "min-available is '-1', not a positive number"),
        (declared("w", 2, "0"), "min-available is '0', not a positive number"),
        (declared("w", 2, "many"), "min-available is 'many', not a positive number"),
        (declared("w", 2, ""), f"no member has the annotation {GANG}/min-available"),
        (declared("w", 1, 1) + declared("w", [1], 2), f"disagree on {GANG}/min-available: 1 and 2"),
        (declared("w", 1, 2) + members("w", [1]), "disagree on how it is declared"),
        (
            declared("w", 1, 2) + declared("w", [1], 2, scheduler_name="other"),
            "name different schedulers: berth and other",
        ),
        (declared("w", 1, 1, {f"{GANG}/groups": "w,v"}), "groups is 'w,v', not a JSON list"),
        (declared("w", 1, 1, {f"{GANG}/waiting-time": "60"}), "waiting-time is '60', not a"),
        (declared("w", 1, 1, {f"{GANG}/match-policy": "all"}), "match-policy is 'all', not one"),
        (declared("w", 1, 1, {REQUIRED: "a rack"}), REQUIRED),
        ([group("w", 1, minResources={"cpu": "x"}), *members("w", 1)], "minResources, 'x' is not"),
        (grouped("w", "v"), "waits for gang default/v: no member exists"),
        (grouped("w", "v") + grouped("v", "u"), "the two disagree on who is in their gang group"),
        (declared("w", 1, 1, {REQUIRED: "rack"}), "didn't have the gang's topology label rack"),
    ],
)
def test_bad_input_is_named_and_other_pods_go_on(manifests, cause):
    with Cluster(node("a"), *manifests, pod("p")) as cluster:
        cluster.advance(2)
        assert cause in cluster.why_pending("w-0")
        assert [each.name for each in cluster.view.pods_on("a")] == ["p"]


def test_a_gang_starts_once_it_is_put_right():
    pods, odd = members("w", 2), members("w", [2], scheduler_name="other")
    with Cluster(node("a"), *pods, *odd) as cluster:
        cluster.advance(2)
        cluster.delete(*odd)
        cluster.advance(2)
        assert "does not exist" in cluster.why_pending("w-0")
        cluster.add(group("w", 2))
        assert bound(cluster, pods) == 2
