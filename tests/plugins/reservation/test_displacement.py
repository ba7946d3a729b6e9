"""A Reservation whose node no longer has its room says so, and moves if it can."""

import pytest

from scheduler.plugins.reservation import Reservation
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Hold, Plugin, Pod, Rejected, Wait
from scheduler.sdk.testing import Cluster
from tests.plugins.reservation.bookings import (
    WEB,
    home,
    intruder,
    owner,
    reservation,
    reusable,
    said,
    standing,
    status,
    why_not_ready,
    with_port,
)
from tests.support.harness import merged
from tests.support.specs import apart, term

GPU = "nvidia.com/gpu"
TOOK = "pod default/intruder took its room on node a: it lacks "
POOL = {"pool": "x"}


def machine(name, **fields):
    return node(name, **{"resources": {GPU: 1}, "labels": POOL} | fields)


def with_spec(**spec):
    return merged(machine("a"), spec=spec)


def free(cluster, names="ab"):
    return [cluster.view.free(name, "cpu") // 1000 for name in names]


LOSSES = {
    "another scheduler's pod": (intruder(cpu=2), "RoomTaken", TOOK + "2 cpu"),
    "a pod with a nodeName": (pod("intruder", cpu=1, nodeName="a"), "RoomTaken", TOOK + "1 cpu"),
    "a device": (intruder(resources={GPU: 1}), "RoomTaken", TOOK + f"1 {GPU}"),
    "a host port": (intruder(containers=with_port(80)), "RoomTaken", TOOK + "host port 80"),
    "a resize": (
        intruder("early", cpu=2),
        "RoomTaken",
        "pod default/early took its room on node a: it lacks 1500m cpu",
    ),
    "a smaller node": (machine("a", cpu=3), "RoomTaken", "node a shrank: it lacks 1 cpu"),
    "fewer pod slots": (machine("a", pods=2), "RoomTaken", "node a shrank: it lacks 1 pods"),
    "a failed device": (
        machine("a", resources={GPU: 0}),
        "RoomTaken",
        f"node a shrank: it lacks 1 {GPU}",
    ),
    "a removed device": (
        machine("a", resources={}),
        "RoomTaken",
        f"node a shrank: it lacks 1 {GPU}",
    ),
    "a cordon": (with_spec(unschedulable=True), "NodeUnusable", "node a is cordoned"),
    "a taint": (
        with_spec(taints=[{"key": "k", "value": "v", "effect": "NoSchedule"}]),
        "NodeUnusable",
        "node a has the untolerated taint {k: v}",
    ),
    "a label": (
        machine("a", labels={}),
        "NodeUnusable",
        "node a no longer matches the template's node affinity or selector",
    ),
}
each_loss = pytest.mark.parametrize(("loss", "reason", "message"), LOSSES.values(), ids=LOSSES)
NEEDS = {"containers": with_port(80, cpu=3, **{GPU: 1}), "nodeSelector": POOL}


@pytest.fixture
def full():
    """Node `a` has just enough room for `r` beside two pods."""
    with Cluster(machine("a"), reservation(template=NEEDS), intruder("early", cpu="500m")) as c:
        c.advance(5)
        c.add(intruder("late", cpu="500m"))
        c.advance(5)
        assert standing(c) == ("Available", "a")
        yield c


@each_loss
def test_it_says_what_took_its_room_and_moves_when_a_node_has_room(full, loss, reason, message):
    full.add(loss)
    for _ in "before a restart", "and after":
        assert standing(full) == ("Waiting", "a")
        assert said(status(full)) == ["Scheduled/True/Scheduled", f"Ready/False/{reason}"]
        assert why_not_ready(status(full)) == message
        assert full.events("r").count(("Displaced", message)) == 1
        assert full.metric("berth_reservations", phase="Waiting") == 1
        full.restart()
    before = full.view.free("a", "cpu")
    full.add(machine("b"))
    full.advance(2)
    assert standing(full) == ("Available", "b")
    assert said(status(full)) == ["Scheduled/True/Scheduled", "Ready/True/Available"]
    assert full.events("r")[-1] == ("Scheduled", "Successfully assigned r to b, in place of a")
    assert [full.view.free(name, "cpu") for name in "ab"] == [before + 3000, 1000]
    assert full.metric("berth_reservation_unused_resources", resource="cpu") == 3


@each_loss
def test_it_is_ready_again_when_its_room_returns_and_no_stranger_is_quicker(
    full, loss, reason, message
):
    earlier = full.get(loss)
    full.add(loss)
    full.add(pod("stranger", cpu=1), owner(affinity={}, **NEEDS))
    assert (standing(full), full.node_of("owner")) == (("Waiting", "a"), None)
    full.add(earlier) if earlier else full.delete(loss)
    full.advance(2)
    assert (home(full), full.node_of("stranger")) == ("r", None)


def test_the_return_of_its_room_is_an_event(full):
    full.add(intruder(cpu=1))
    full.delete(intruder())
    assert standing(full) == ("Available", "a")
    assert full.events("r")[-1] == ("Restored", "it has all its room on node a again")


def test_a_pending_owner_follows_it():
    with Cluster(node("a"), reservation(cpu=4), intruder("blocker", "b", cpu=4), node("b")) as c:
        c.add(intruder(cpu=1))
        c.add(owner(cpu=4, affinity={}))
        c.delete(intruder("blocker"))
        c.advance(2)
        assert (c.node_of("owner"), home(c)) == ("b", "r")


def test_room_that_was_taken_while_no_scheduler_ran_is_noticed():
    placed = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "4"}}
    with Cluster(reservation(cpu=4, status=placed), intruder(cpu=1), node("a")) as cluster:
        assert why_not_ready(status(cluster)) == TOOK + "1 cpu"


def test_one_with_owners_stays_takes_more_that_fit_and_moves_when_they_have_gone():
    with Cluster(node("a"), reusable(cpu=4), owner(cpu=1, affinity={})) as cluster:
        cluster.advance(2)
        cluster.add(node("b"), intruder(cpu=1))
        assert why_not_ready(status(cluster)) == TOOK + "1 cpu; it cannot move while it has owners"
        cluster.add(owner("second", cpu=2, affinity={}))
        assert (standing(cluster), home(cluster, "second")) == (("Waiting", "a"), "r")
        cluster.delete(owner(), owner("second"))
        assert (standing(cluster), free(cluster)) == (("Available", "b"), [3, 0])


@pytest.mark.parametrize(
    ("sizes", "taken", "displaced"),
    [
        ({"x": 4, "y": 2, "z": 2}, 4, "x"),
        ({"x": 5, "y": 1, "z": 2}, 1, "y"),
        ({"x": 5, "y": 1, "z": 2}, 6, "xy"),
        ({"x": 2, "y": 2, "z": 2}, 2, ""),
        ({"x": 4, "y": 2, "z": 2}, 9, "xyz"),
    ],
    ids=["one large, not two small", "the smallest that will do", "two", "none", "all"],
)
def test_only_as_many_are_displaced_as_needed(sizes, taken, displaced):
    with Cluster(node("a", cpu=8), *(reservation(n, cpu=cpu) for n, cpu in sizes.items())) as c:
        c.add(intruder(cpu=taken))
        assert "".join(name for name in sizes if standing(c, name)[0] == "Waiting") == displaced


@pytest.mark.parametrize(
    "weaker", [{"template": {"priority": 1}}, {}], ids=["the lower priority", "the one not pinned"]
)
@pytest.mark.parametrize("names", ["xy", "yx"])
def test_who_gives_way(weaker, names):
    stays, goes = names
    with Cluster(
        node("a"), reservation(stays, cpu=2, on="a"), reservation(goes, cpu=2, **weaker)
    ) as c:
        c.add(intruder(cpu=1))
        assert [standing(c, name)[0] for name in names] == ["Available", "Waiting"]


@pytest.mark.parametrize("affinity", [{"name": "x"}, {}])
def test_a_displaced_neighbour_does_not_keep_an_owner_out(affinity):
    with Cluster(node("a", cpu=6), reservation("x", cpu=4), reservation("y", cpu=2)) as cluster:
        cluster.add(intruder(cpu=1))
        cluster.add(owner(cpu=4, affinity=affinity))
        assert (home(cluster), standing(cluster, "y")) == ("x", ("Waiting", "a"))


def test_a_stranger_evicts_no_one_for_room_that_a_displaced_one_would_get():
    with Cluster(node("a"), reservation(cpu=4)) as cluster:
        cluster.add(intruder(cpu=2), pod("stranger", cpu=1, priority=9))
        assert cluster.get(intruder())


def test_another_schedulers_is_never_written_and_ours_gives_way_to_it():
    placed = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "2"}}
    theirs = reservation("theirs", cpu=2, status=placed, template={"schedulerName": "koord"})
    with Cluster(node("a"), theirs, reservation(cpu=2)) as cluster:
        cluster.add(intruder(cpu=1))
        assert standing(cluster) == ("Waiting", "a")
        cluster.add(node("b"), intruder(cpu=4))
        assert status(cluster, "theirs") == placed


class NotOnB(Plugin):
    def filter(self, cycle, node):
        return Rejected("not here") if node.name == "b" else None


def test_it_moves_through_the_whole_profile_with_the_amounts_that_it_was_given():
    r = reservation(cpu=4, labels=WEB, template=apart(term("zone", "web")))
    a, b, c = (node(name, labels={"zone": "z"}) for name in "abc")
    with Cluster(a, b, r, plugins=[NotOnB]) as cluster:
        smaller = {"containers": [{"resources": {"requests": {"cpu": 1}}}]}
        cluster.patch(r, {"spec": {"template": {"spec": smaller}}})
        cluster.add(intruder(cpu=1))
        assert "1 not here" in cluster.events("r")[-1][1]
        cluster.add(c)
        cluster.advance(2)
        assert (status(cluster)["allocatable"], free(cluster, "abc")) == ({"cpu": "4"}, [3, 4, 0])


def test_it_does_not_hop_between_nodes_that_the_profile_takes_for_large_enough():
    args = {"NodeResourcesFit": {"ignoredResources": [GPU]}}
    nodes = (machine(name, resources={GPU: 0}) for name in "ab")
    with Cluster(*nodes, reservation(template=NEEDS), args=args) as cluster:
        cluster.advance(600)
        assert [reason for reason, _ in cluster.events("r")].count("Scheduled") == 1


def test_a_resource_that_only_an_extender_counts_is_not_missed():
    args = {"NodeResourcesFit": {"ignoredResources": [GPU]}}
    with Cluster(machine("a", resources={}), reservation(template=NEEDS), args=args) as cluster:
        assert standing(cluster) == ("Available", "a")


def test_a_taint_with_the_name_of_such_a_resource_does_not_make_it_missed():
    args = {"NodeResourcesFit": {"ignoredResources": [GPU]}}
    plain = machine("a", resources={})
    with Cluster(plain, reservation(template=NEEDS), args=args) as cluster:
        cluster.patch(plain, {"spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}]}})
        assert standing(cluster) == ("Waiting", "a")
        cluster.patch(plain, {"spec": {"taints": None}})
        assert standing(cluster) == ("Available", "a")


@pytest.mark.parametrize("fault", ["refused", "unanswered"])
def test_it_moves_once_when_the_write_of_its_new_node_goes_wrong(faults, fault):
    with Cluster(node("a"), reservation(cpu=4)) as cluster:
        faults += [None, fault]
        cluster.add(node("b"), node("c"), intruder(cpu=1))
        cluster.advance(2)
        assert sorted(free(cluster, "abc")) == [0, 3, 4]
        assert free(cluster, status(cluster)["nodeName"]) == [0]


class HoldsOnB(Plugin):
    def permit(self, cycle, node):
        return Wait(60) if cycle.pod.stand_in_of and node.name == "b" else None


@pytest.mark.parametrize(
    ("ending", "left"),
    [
        (lambda cluster: cluster.delete(reservation()), [3, 4]),
        (lambda cluster: cluster.delete(intruder()), [0, 4]),
        (lambda cluster: cluster.patch(reservation(), {"spec": {"ttl": "1ns"}}), [3, 4]),
    ],
    ids=["it is deleted", "its room returns", "it expires"],
)
def test_a_move_that_is_cut_short_leaves_nothing_behind(ending, left):
    with Cluster(node("a"), reservation(cpu=4), plugins=[HoldsOnB]) as cluster:
        cluster.add(node("b"), intruder(cpu=1))
        cluster.advance(1)
        assert free(cluster) == [-1, 0]
        ending(cluster)
        assert free(cluster) == left


def test_it_takes_no_owner_in_the_middle_of_a_move_and_wakes_it_if_the_move_fails():
    with Cluster(node("a"), reservation(cpu=4), plugins=[HoldsOnB]) as cluster:
        cluster.add(node("b"), intruder(cpu=1))
        cluster.add(owner(cpu=1, affinity={}))
        assert "1 Reservation(s) is moving to another node" in cluster.why_pending("owner")
        cluster.advance(61)
        assert (cluster.node_of("owner"), home(cluster), free(cluster)) == ("a", "r", [2, 4])


def test_it_moves_into_room_that_is_held_for_a_lower_priority():
    with Cluster(node("a"), reservation(cpu=4)) as cluster:
        plugin, held = cluster.plugin(Reservation), Pod(name="x", uid="x", requests={"cpu": 4000})
        plugin.handle.hold(plugin, held, "b", terms=Hold("x", priority=-1))
        cluster.add(node("b"), intruder(cpu=1))
        cluster.advance(2)
        assert standing(cluster) == ("Available", "b")
