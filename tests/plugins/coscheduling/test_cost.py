"""A gang's cost follows its size, and none holds up the event loop."""

import json

import pytest

from scheduler.offline.writer import MemoryWriter
from scheduler.queue.active import ActivePods
from scheduler.sdk import Plugin, Rejected, Wait
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.gangs import (
    GANG,
    PREFERRED,
    REQUIRED,
    bound,
    declared,
    holds,
    nodes,
    places,
    reasons,
)
from tests.support.work import calls_made, metered

IN_A_RACK = {REQUIRED: "rack"}


def racks(count, size, **fields):
    return [
        node(f"n{index}", labels={"rack": f"r{index // size}"}, **fields)
        for index in range(count * size)
    ]


def gang_groups(gangs, size, annotations=None, **fields):
    """Gangs of two pods, in groups of this size."""
    pods = []
    for index in range(gangs):
        first = index - index % size
        listed = json.dumps([f"default/g{each}" for each in range(first, first + size)])
        pods += declared(
            f"g{index}", 2, 2, {f"{GANG}/groups": listed, **(annotations or {})}, **fields
        )
    return pods


@pytest.mark.parametrize(
    ("size", "annotations"),
    [(None, {}), (None, IN_A_RACK), (2, {})],
    ids=["one group", "one group, with a rack for each gang", "many small groups"],
)
def test_ten_times_the_gangs_cost_ten_times_as_much(size, annotations):
    def cost(gangs):
        pods = gang_groups(gangs, size or gangs, annotations, cpu=3)
        with Cluster(*racks(100, 2)) as cluster:
            calls = calls_made(lambda: cluster.add(*pods))
            assert bound(cluster, pods) == len(pods)
            return calls + calls_made(lambda: cluster.delete(*pods))

    assert cost(100) < 12 * cost(10)


def test_every_gang_of_a_group_is_told_what_it_now_waits_for():
    pods = gang_groups(3, 3)
    with Cluster(*nodes(2), *pods[:2]) as cluster:
        for added, obstacle in [
            ([], "g1: no member exists"),
            (pods[2:3], "g1: 1 of 2 members exist"),
            (pods[3:4], "g2: no member exists"),
        ]:
            cluster.add(*added)
            cluster.advance(2)
            assert reasons(cluster, pods[:2]) == {
                f"gang default/g0 waits for gang default/{obstacle}"
            }


def test_judging_a_victim_costs_no_more_in_a_larger_group():
    def cost(size):
        pods = gang_groups(100, size, {"scheduler.berth/gang-evict-rest": "false"}, cpu=2)
        with Cluster(*nodes(100), *pods) as cluster:
            calls = calls_made(lambda: cluster.add(pod("urgent", cpu=2, priority=1)))
            assert cluster.node_of("urgent")
            return calls

    assert cost(100) < 1.3 * cost(10)


def test_a_member_of_a_large_group_costs_the_group_only_while_that_is_whole():
    pods = gang_groups(10, 10, cpu=4)
    with Cluster(*nodes(20), *pods) as cluster:
        cluster.add(node("a"), node("b"), *(lone := [pod(n, cpu=4, priority=1) for n in "xy"]))
        cluster.add(pod("first", cpu=4, priority=2))
        assert (sum(cluster.get(each) is None for each in lone), bound(cluster, pods)) == (1, 20)
        cluster.delete(pods[0])
        cluster.add(pod("second", cpu=4, priority=2), pod("third", cpu=4, priority=2))
        assert sum(cluster.get(each) is None for each in lone) == 1
        assert sum(cluster.get(each) is None for each in pods) == 2


def launcher_and_workers(launcher, worker, workers=8, **fields):
    def some(indexes, cpu):
        return declared("g", indexes, workers + 1, IN_A_RACK, cpu=cpu, priority=10, **fields)

    return some([0], launcher) + some(range(1, workers + 1), worker)


def apart(key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "g"}}}
    rules = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return {"labels": {"app": "g"}, "affinity": rules}


def full_racks(count):
    """Racks of eight nodes, each with a pod that could be evicted."""
    all_nodes = racks(count, 8)
    for each in all_nodes:
        each["metadata"]["labels"]["slot"] = each["metadata"]["name"]
    return [*all_nodes, *(pod(f"f{n}", cpu="3500m", nodeName=f"n{n}") for n in range(8 * count))]


TOO_LARGE = {
    "the sum of requests": launcher_and_workers(1, 4),
    "what each node has left": launcher_and_workers(2, 3),
    "a node for each": launcher_and_workers(1, 2, **apart("kubernetes.io/hostname")),
}
UNPROVABLE = launcher_and_workers(1, 2, **apart("slot"))


def fail_in(rack_count, gang):
    """Returns the calls, and the searches for victims."""
    with Cluster(*full_racks(rack_count)) as cluster:
        calls = calls_made(lambda: cluster.add(*gang))
        assert not bound(cluster, gang)
        assert not holds(cluster)
        assert all("room for" in each for each in reasons(cluster, gang))
        return calls, cluster.metric("scheduler_preemption_attempts_total")


@pytest.mark.parametrize("gang", TOO_LARGE.values(), ids=TOO_LARGE)
def test_racks_that_are_too_small_are_not_tried(gang):
    (few, _), (many, searches) = fail_in(3, gang), fail_in(30, gang)
    assert many < 2 * few
    assert not searches


def test_victims_are_not_sought_in_each_rack_that_a_filter_closes():
    (few, first_searches), (many, searches) = fail_in(2, UNPROVABLE), fail_in(20, UNPROVABLE)
    assert many < 12 * few
    assert searches == first_searches > 0


@pytest.mark.parametrize("gang", [*TOO_LARGE.values(), UNPROVABLE], ids=[*TOO_LARGE, "a filter"])
def test_the_only_rack_that_is_large_enough_is_found(gang):
    ninth = node("n32", labels={"rack": "r3", "slot": "n32"})
    with Cluster(*full_racks(4), ninth, pod("f32", cpu="3500m", nodeName="n32")) as cluster:
        cluster.add(*gang)
        cluster.advance(60)
        assert set(places(cluster, gang)) <= {f"n{index}" for index in range(24, 33)}


def test_a_search_that_finds_nothing_ends_within_its_bound():
    """No two nodes look alike, and only a filter knows that the members need 13 of the 12 slots."""

    class Counting(Plugin):
        cycles = 0

        def pre_filter(self, cycle):
            self.cycles += 1

    fleet = [node(f"n{i}", cpu=4 + i, labels={"slot": str(i)}) for i in range(12)]
    gang = declared("g", 6, 13, cpu=1, **apart("slot"))
    gang += declared("g", range(6, 13), 13, cpu=2, **apart("slot"))
    with Cluster(*fleet, *gang, plugins=[Counting]) as cluster:
        assert not bound(cluster, gang)
        assert 1000 < cluster.plugin(Counting).cycles < 1500


def test_members_with_a_port_each_are_not_tried_in_racks_that_are_too_small():
    def cost(rack_count):
        gang = declared("g", 12, 12, {PREFERRED: "rack"}, cpu=4)
        for port, each in enumerate(gang, 8000):
            each["spec"]["containers"][0]["ports"] = [{"hostPort": port, "containerPort": port}]
        with Cluster(*racks(rack_count, 8)) as cluster:
            calls = calls_made(lambda: cluster.add(*gang))
            assert len({int(name[1:]) // 8 for name in places(cluster, gang)}) == 2
            return calls

    assert cost(20) < 1.5 * cost(2)


class Doorman(Plugin):
    """It keeps the first member at Permit for a while, and then fails its PreBind if told to."""

    def permit(self, cycle, node):
        return Wait(600) if cycle.pod.name == "g-0" else None

    def pre_bind(self, cycle, node):
        return Rejected("no") if cycle.pod.name == "g-0" and "fail" in cycle.pod.labels else None


@pytest.mark.parametrize("fails", [False, True], ids=["and starts", "and gives up"])
def test_a_huge_gang_waits_for_held_room_without_stalling_the_loop(fails, monkeypatch):
    monkeypatch.setattr(MemoryWriter, "report_wait", lambda *_: None)  # the store's work, not ours
    gang = declared("g", 400, 400, cpu="100m", labels={"fail": ""} if fails else {})
    blocker = pod("blocker", cpu=1, nodeName="n0")
    with Cluster(*nodes(10), blocker, plugins=[Doorman]) as cluster:
        with metered(cluster, seconds_per_call=3e-6) as meter:
            cluster.add(*gang)
            cluster.advance(5)
            assert holds(cluster)
            cluster.delete(blocker)
            cluster.advance(70)
            doorman = cluster.plugin(Doorman)
            first = next(w for w in doorman.handle.waiting_pods() if w.pod.name == "g-0")
            first.allow(doorman)
            cluster.advance(0.5)
        assert bound(cluster, gang) == (0 if fails else 400)
        assert meter.longest_turn < 0.1


def test_a_gang_is_retried_for_room_in_a_rack_that_was_too_small_to_be_tried():
    """The only rack that is tried is closed by anti-affinity, so no node lacks resources."""
    rival = pod("rival", nodeName="n0", **apart("rack"))
    leaving = pod("leaving", cpu=2, nodeName="n1")
    gang = declared("g", 2, 2, IN_A_RACK, cpu=2, labels={"app": "g"})
    with Cluster(*racks(2, 1), rival, leaving, *gang) as cluster:
        cluster.advance(20)
        cluster.delete(leaving)
        cluster.advance(20)
        assert places(cluster, gang) == ["n1", "n1"]


def test_a_retry_that_evicts_is_not_charged_as_futile(monkeypatch):
    charge, verdicts = ActivePods.charge, []

    def noting(self, *args, is_futile=False):
        verdicts.append(is_futile)
        charge(self, *args, is_futile=is_futile)

    monkeypatch.setattr(ActivePods, "charge", noting)
    victim, pods = pod("low", cpu=4, nodeName="new"), declared("w", 1, 1, cpu=4, priority=5)
    with Cluster(node("small", cpu=1), victim, *pods) as cluster:
        cluster.advance(700)
        assert verdicts[-1]
        verdicts.clear()
        cluster.add(node("new"))
        cluster.advance(5)
        assert (bound(cluster, pods), any(verdicts)) == (1, False)
