"""The room that is held at the head of the queue, and preemption as a unit."""

import pytest

from scheduler.offline.writer import MemoryWriter
from scheduler.sdk import ApiError, format_time
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.gangs import (
    GANG,
    REQUIRED,
    bound,
    declared,
    group,
    holds,
    members,
    nodes,
    owned,
    places,
    reasons,
    reservation,
)

PATIENT = {"Coscheduling": {"podGroupBackoffSeconds": 5}}
BRIEF = {f"{GANG}/waiting-time": "10s"}


def on(node_name, name, cpu, **fields):
    return pod(name, cpu=cpu, nodeName=node_name, **fields)


def run_stream(cluster, gang, *, lasting, seconds, **fields):
    """Two small pods a second, far more than fit. Returns when the gang started."""
    alive = {}
    for now in range(seconds):
        for each in (pod(f"s{now}-{i}", cpu=1, **fields) for i in range(2)):
            cluster.add(each)
            alive[each["metadata"]["name"]] = None
        if now == 20:
            cluster.add(*gang)
        cluster.advance(1)
        for name, since in list(alive.items()):
            if since is None and cluster.node_of(name):
                alive[name] = now + len(alive) % 3
            elif since is not None and now - since >= lasting:
                cluster.delete(pod(name))
                del alive[name]
        if now >= 20 and bound(cluster, gang):
            return now
    return None


@pytest.mark.parametrize(
    ("args", "lasting", "starts"),
    [({}, 5, True), ({}, 25, True), ({"maxHoldSeconds": 0}, 5, False)],
    ids=["a hold", "holds grow until they outlast the pods", "without holds it starves"],
)
def test_a_large_gang_under_an_endless_stream(args, lasting, starts):
    gang = declared("w", 2, 2, BRIEF, cpu=4)
    with Cluster(*nodes(2), args={"Coscheduling": args}) as cluster:
        started = run_stream(cluster, gang, lasting=lasting, seconds=130 if starts else 50)
        assert (started is not None, holds(cluster)) == (starts, {})


def test_held_room_is_shown_bounded_and_no_obstacle_to_a_higher_priority():
    gang = members("w", 2, cpu=4)
    terms = group("w", 2, scheduleTimeoutSeconds=30)
    with Cluster(*nodes(2), on("n0", "old", 1), terms, *gang, pod("small", cpu=1)) as cluster:
        until = format_time(cluster.now + 30)
        assert reasons(cluster, gang) == {
            "gang default/w: room for 1 of 2: 0/2 nodes are available: 2 Insufficient cpu. "
            f"Room on 2 node(s) is held for it until {until}."
        }
        assert holds(cluster)["w"] == {
            "purpose": "head of the queue",
            "until": until,
            "nodes": {"w-0": "n1", "w-1": "n0"},
            "waitsFor": [],
        }
        assert cluster.metric("berth_gang_held_nodes") == 2
        assert "2 node(s) had room held for gang default/w" in cluster.why_pending("small")
        cluster.add(pod("urgent", cpu=1, priority=1))
        cluster.advance(29)
        assert (bool(cluster.node_of("urgent")), cluster.node_of("small")) == (True, None)
        cluster.advance(2)
        assert cluster.node_of("small")
        assert (holds(cluster), "held" in cluster.why_pending("w-0")) == ({}, False)


def test_what_a_hold_does_not_need_stays_free_and_its_ports_do_not():
    def with_port(manifest):
        manifest["spec"]["containers"][0]["ports"] = [{"hostPort": 80, "containerPort": 80}]
        return manifest

    gang = [with_port(each) for each in declared("w", 2, 2, cpu=3)]
    others = pod("fits", cpu=1), with_port(pod("web"))
    with Cluster(*nodes(2), on("n0", "old", 2), *gang, *others) as cluster:
        assert places(cluster, others) == ["n1", None]


@pytest.mark.parametrize(
    "manifests",
    [
        declared("w", 3, 3, cpu=4),
        declared("w", 2, 2, cpu=4, nodeSelector={"kubernetes.io/hostname": "n0"}),
        [*declared("w", 2, 2, cpu=4), *owned([on("n1", "agent", 1)], "agent", "DaemonSet")],
        [group("w", 2, minResources={"cpu": 9}), *members("w", 2, cpu=4)],
    ],
    ids=["too many", "too few suitable nodes", "a DaemonSet in the way", "minResources"],
)
def test_nothing_is_held_for_a_gang_that_would_not_fit_an_empty_cluster(manifests):
    with Cluster(*nodes(2), on("n0", "old", 1), *manifests, pod("small", cpu=1)) as cluster:
        assert cluster.node_of("small")
        assert holds(cluster) == {}


def test_an_owner_can_use_its_reservation_on_a_held_node():
    with Cluster(node("a"), reservation(0), on("a", "old", 1)) as cluster:
        cluster.add(*declared("w", 2, 2, cpu=1))
        cluster.add(pod("stranger", cpu=1), pod("owner", cpu=2, labels={"team": "ml"}))
        assert (cluster.node_of("stranger"), cluster.node_of("owner")) == (None, "a")


def test_waiting_time_on_a_pod_group_of_scheduler_plugins(caplog):
    def hold(annotations=None, **spec):
        gang = group("w", 2, annotations=annotations, **spec), *members("w", 2, cpu=4)
        with Cluster(*nodes(2), on("n0", "old", 1), *gang) as cluster:
            return holds(cluster)["w"]

    assert hold(BRIEF) == hold(scheduleTimeoutSeconds=10) != hold()
    assert hold(BRIEF, scheduleTimeoutSeconds=20) == hold(scheduleTimeoutSeconds=20)
    assert hold({f"{GANG}/waiting-time": "soon"}) == hold()
    assert "PodGroup default/w: waiting-time is 'soon', not a duration" in caplog.text


@pytest.mark.parametrize(
    ("key", "value"),
    [("waiting-time", "9s"), ("groups", '["default/absent"]'), ("match-policy", "only-waiting")],
)
def test_a_pod_groups_annotation_on_its_pods_is_logged_once(key, value, caplog):
    def warnings(name, on_group):
        pods = members(name, 2, annotations={f"{GANG}/{key}": value})
        with Cluster(*nodes(2), group(name, 2, annotations=on_group), *pods):
            return caplog.text.count(f"gang default/{name}: {GANG}/{key} is ignored on its pods")

    assert warnings("only-on-pods", None) == 1
    assert warnings("on-both", {f"{GANG}/{key}": value}) == 0


def test_only_the_gang_at_the_head_holds_room():
    first, second = declared("a", 2, 2, cpu=4), declared("b", 2, 2, cpu=4)
    urgent = declared("c", 2, 2, cpu=4, priority=5, preemptionPolicy="Never")
    with Cluster(*nodes(2), on("n0", "old", 1), *first, *second) as cluster:
        assert list(holds(cluster)) == ["a"]
        cluster.add(*urgent)
        cluster.advance(5)
        assert (list(holds(cluster)), "held for it" in cluster.why_pending("a-0")) == (["c"], False)
        cluster.delete(*urgent)
        cluster.advance(5)
        assert list(holds(cluster)) == ["a"]
        cluster.delete(pod("old"))
        cluster.advance(5)
        assert (bound(cluster, first), list(holds(cluster))) == (2, ["b"])


def test_a_node_that_was_held_in_vain_is_not_held_again():
    pods = on("n0", "for-ever", 1), on("n1", "job", 3), *declared("w", 1, 1, BRIEF, cpu=4)
    with Cluster(*nodes(2), *pods) as cluster:
        assert holds(cluster)["w"]["nodes"] == {"w-0": "n0"}
        cluster.advance(21)
        assert holds(cluster)["w"]["nodes"] == {"w-0": "n1"}


@pytest.mark.parametrize("change", ["delete", "edit", "lose a member", "lose a node"])
def test_a_change_releases_what_was_held(change):
    gang, terms = members("w", 2, cpu=4), group("w", 2)
    with Cluster(*nodes(2), on("n0", "old", 1), terms, *gang, pod("small", cpu=1)) as cluster:
        cluster.advance(5)  # in which its status is written
        assert cluster.node_of("small") is None
        if change == "edit":
            cluster.patch(terms, {"spec": {"minMember": 3}})
        else:
            cluster.delete({"delete": terms, "lose a member": gang[0]}.get(change, node("n1")))
        cluster.advance(0)
        assert (bool(cluster.node_of("small")), holds(cluster)) == (True, {})


def left(cluster, pods):
    return [each["metadata"]["name"] for each in pods if cluster.get(each)]


def test_a_gang_evicts_only_if_all_of_it_will_then_fit():
    low = on("n0", "low0", 4), on("n1", "low1", 4)
    gang = declared("w", 3, 3, cpu=4, priority=5)
    with Cluster(*nodes(3), *low, on("n2", "high", 4, priority=9), *gang) as cluster:
        cluster.advance(30)
        assert (left(cluster, low), bound(cluster, gang)) == (["low0", "low1"], 0)
        cluster.delete(pod("high"))
        cluster.advance(5)
        assert (left(cluster, low), bound(cluster, gang)) == ([], 3)


@pytest.mark.parametrize(
    ("fields", "args"),
    [({"preemptionPolicy": "Never"}, {}), ({}, {"enablePreemption": False})],
    ids=["a member that never preempts", "the arg"],
)
def test_preemption_can_be_ruled_out(fields, args):
    gang = declared("w", 1, 2, cpu=2, priority=5) + declared("w", [1], 2, priority=5, **fields)
    with Cluster(node("a"), on("a", "low", 4), *gang, args={"Coscheduling": args}) as cluster:
        cluster.advance(30)
        assert cluster.node_of("low") == "a"


def test_no_victim_outranks_a_member():
    gang = declared("w", 1, 2, cpu=4, priority=9) + declared("w", [1], 2, priority=1)
    with Cluster(node("a"), on("a", "middle", 4, priority=5), *gang) as cluster:
        cluster.advance(30)
        assert cluster.node_of("middle") == "a"


def running(name, minimum, *node_names, cpu=4):
    return [
        declared(name, [index], minimum, cpu=cpu, nodeName=node_name)[0]
        for index, node_name in enumerate(node_names)
    ]


@pytest.mark.parametrize(
    ("victims", "size", "expected"),
    [
        ([*running("a", 2, "n0", "n1"), on("n2", "lone", 4, priority=3)], 1, {"lone"}),
        (running("a", 3, "n0", "n1", "n2") + running("b", 2, "n3", "n4"), 1, {"b"}),
        (running("a", 2, "n0", "n1") + running("b", 2, "n2", "n3", "n4"), 1, {"b"}),
        (running("a", 2, "n0", "n1") + running("b", 2, "n2", "n3"), 2, "one gang"),
        (running("a", 4, *["n0", "n0", "n1", "n1", "n1"], cpu=1) + running("b", 1, "n2"), 1, {"b"}),
        (running("a", 2, "n0", "n0", cpu=2) + running("b", 3, "n1", "n2", "n3"), 1, {"a"}),
    ],
    ids=[
        "a lone pod before a gang",
        "the smaller gang",
        "a member beyond the minimum",
        "a gang that is lost already",
        "a gang that can spare one but not two",
        "two members of one gang lose it once",
    ],
)
@pytest.mark.parametrize("by_a_gang", [True, False], ids=["for a gang", "for a lone pod"])
def test_the_choice_of_victims(victims, size, expected, by_a_gang):
    fleet = [node(name) for name in {each["spec"]["nodeName"] for each in victims}]
    pods = declared("w", size, size, cpu=4, priority=5)
    if not by_a_gang:
        pods = [pod(f"p{index}", cpu=4, priority=5) for index in range(size)]
    with Cluster(*fleet, *victims) as cluster:
        for each in pods:
            cluster.add(each)
        cluster.advance(5)
        hit = {p["metadata"]["name"].partition("-")[0] for p in victims if not cluster.get(p)}
        assert bound(cluster, pods) == size
        assert len(hit) == 1 if expected == "one gang" else hit == expected


def test_all_of_a_gangs_victims_draw_on_one_budget():
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web", "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}},
        "status": {"disruptionsAllowed": 1},
    }
    web = [on(f"n{index}", f"web{index}", 4, labels={"app": "web"}) for index in range(2)]
    gang = declared("w", 2, 2, cpu=4, priority=5)
    with Cluster(*nodes(3), budget, *web, on("n2", "other", 4, priority=3), *gang) as cluster:
        cluster.advance(5)
        assert (len(left(cluster, web)), bound(cluster, gang)) == (1, 2)


def test_a_gang_preempts_in_the_rack_where_that_does_least_harm():
    fleet = [each for rack in "ab" for each in nodes(2, rack, labels={"rack": rack})]
    victims = on("a0", "dear", 4, priority=3), on("b0", "x", 4), on("b1", "y", 4)
    gang = declared("w", 2, 2, {REQUIRED: "rack"}, cpu=4, priority=5)
    with Cluster(*fleet, *victims, *gang) as cluster:
        cluster.advance(5)
        assert (left(cluster, victims), sorted(places(cluster, gang))) == (["dear"], ["b0", "b1"])


def leave_slowly(cluster, name, seconds):
    ends = format_time(cluster.now + seconds)
    cluster.patch(pod(name), {"metadata": {"deletionTimestamp": ends}})


def test_a_gang_keeps_the_room_that_is_coming_and_evicts_no_more_even_after_a_restart():
    gang, low = (
        declared("w", 2, 2, cpu=4, priority=5),
        [on(f"n{i}", f"low{i}", 4) for i in range(3)],
    )
    with Cluster(*nodes(3), *low) as cluster:
        leave_slowly(cluster, "low0", 30)
        leave_slowly(cluster, "low1", 30)
        cluster.add(*gang)
        cluster.restart()
        cluster.delete(low[0])
        cluster.add(pod("rival", cpu=4, priority=5, preemptionPolicy="Never"))
        cluster.advance(20)
        assert "It waits for 2 pod(s) to leave." in cluster.why_pending("w-0")
        cluster.delete(low[1])
        cluster.advance(1)
        assert (left(cluster, low), bound(cluster, gang)) == (["low2"], 2)


def test_a_refused_eviction_is_named_and_tried_again(monkeypatch):
    async def refuse(*_, **__):
        raise ApiError("a webhook said no", 403)

    gang = declared("w", 2, 2, cpu=2, priority=5)
    with Cluster(node("a"), on("a", "low", 4)) as cluster:
        monkeypatch.setattr(MemoryWriter, "request", refuse)
        cluster.add(*gang)
        cluster.advance(5)
        assert "Preemption: could not evict pod default/low" in cluster.why_pending("w-1")
        monkeypatch.undo()
        cluster.advance(10)
        assert bound(cluster, gang) == 2


def test_a_gang_whose_room_is_taken_again_and_again_stops_evicting():
    gang = declared("w", 2, 2, cpu=2, priority=5)
    with Cluster(node("a"), on("a", "thief0", 4), *gang, args=PATIENT) as cluster:
        for index in range(1, 4):
            cluster.advance(1)
            cluster.add(on("a", f"thief{index}", 4, scheduler_name="other"))
            cluster.advance(4.1)
        assert cluster.node_of("thief3") == "a"
        assert "Preemption: paused until" in cluster.why_pending("w-0")
        cluster.advance(65)
        assert bound(cluster, gang) == 2


def test_a_victim_that_never_leaves_is_given_up():
    gang = declared("w", 1, 1, cpu=4, priority=5)
    with Cluster(*nodes(2), on("n0", "stuck", 4), on("n1", "low", 4, priority=1)) as cluster:
        leave_slowly(cluster, "stuck", 30)
        cluster.add(*gang)
        cluster.advance(55)
        assert bound(cluster, gang) == 0
        cluster.advance(10)
        assert places(cluster, gang) == ["n1"]


def driver(cpu):
    return [group("w", 1, minResources={"cpu": cpu}), *members("w", 1, cpu=1, priority=5)]


@pytest.mark.parametrize(
    ("cpu", "survivors", "starts"),
    [(3, ["dear", "high"], True), (7, ["high"], True), (10, ["cheap", "dear", "high"], False)],
    ids=["the cheapest victim", "victims on several nodes", "none if all would be too few"],
)
def test_a_gang_of_one_evicts_for_its_min_resources(cpu, survivors, starts):
    others = [
        on("n0", "cheap", 4),
        on("n1", "dear", 4, priority=3),
        on("n2", "high", 3, priority=9),
    ]
    with Cluster(*nodes(3), *others, *driver(cpu)) as cluster:
        cluster.advance(5)
        assert (left(cluster, others), bool(cluster.node_of("w-0"))) == (survivors, starts)


def test_the_room_that_was_freed_for_min_resources_is_held():
    others = [on("n0", "low0", 4), on("n1", "low1", 4)]
    with Cluster(*nodes(2), node("small", cpu=1), *others, args=PATIENT) as cluster:
        cluster.add(*driver(9))
        cluster.add(again := pod("again", cpu=1))
        assert "3 node(s) had room held" in cluster.why_pending("again")
        cluster.advance(6)
        assert cluster.node_of("w-0")
        assert cluster.get(again)
