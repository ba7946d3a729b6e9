"""A pod that leaves wakes those that its room could help, and no others."""

from scheduler.sdk.testing import Cluster, node, pod

SMALL = pod("small", cpu=1, nodeName="a")
LARGE = pod("large", cpu=3, nodeName="a")


def attempts(cluster):
    labels = {"result": "unschedulable", "profile": "berth"}
    return cluster.metric("scheduler_schedule_attempts_total", **labels)


def victim(name, node_name):
    manifest = pod(name, cpu=2, nodeName=node_name)
    manifest["metadata"]["deletionTimestamp"] = "2100-01-01T00:00:00Z"
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    return manifest | {"status": {"conditions": [mark]}}


def nominee(name, node_name):
    return pod(name, cpu=3, priority=9) | {"status": {"nominatedNodeName": node_name}}


def test_only_the_pods_that_now_fit_are_retried():
    waiting = pod("one", cpu=1), pod("two", cpu=2), pod("three", cpu=3)
    with Cluster(node("a"), SMALL, LARGE, *waiting) as cluster:
        cluster.delete(SMALL)
        assert (cluster.node_of("one"), attempts(cluster)) == ("a", 3)
        cluster.delete(LARGE)
        assert cluster.node_of("two") or cluster.node_of("three")


def test_a_pod_is_retried_for_room_on_any_of_the_nodes_that_lacked_it():
    names = [f"n{number}" for number in range(11)]
    hogs = {name: pod(f"hog-{name}", cpu=4, nodeName=name) for name in names[1:]}
    spare = pod("spare", cpu=1, nodeName="n0")
    nodes = node("n0", unschedulable=True), *map(node, names[1:])
    with Cluster(*nodes, spare, *hogs.values(), pod("p", cpu=1)) as cluster:
        cluster.delete(spare)
        assert attempts(cluster) == 1
        cluster.delete(hogs["n9"])
        assert cluster.node_of("p") == "n9"


def test_a_pod_is_retried_once_it_could_preempt_its_way_in():
    peer = pod("peer", cpu=2, priority=9, nodeName="a")
    with Cluster(
        node("a"), peer, pod("low", cpu=2, nodeName="a"), pod("p", cpu=3, priority=9)
    ) as cluster:
        cluster.delete(peer)
        assert cluster.node_of("p") == "a"


def test_a_preemptor_sleeps_through_the_departure_of_anothers_victims():
    victims = [victim(f"{name}{index}", name) for name in "ab" for index in (1, 2)]
    with Cluster(node("a"), node("b"), *victims, nominee("p", "a"), nominee("q", "b")) as cluster:
        before = attempts(cluster)
        cluster.delete(*victims[:2])
        assert (cluster.node_of("p"), attempts(cluster)) == ("a", before)
        cluster.delete(*victims[2:])
        assert cluster.node_of("q") == "b"


def test_a_preemptor_takes_room_that_comes_free_elsewhere():
    peer = pod("peer", cpu=4, priority=9, nodeName="b")
    with Cluster(node("a"), node("b"), victim("v", "a"), peer, nominee("p", "a")) as cluster:
        assert cluster.node_of("p") is None
        cluster.delete(peer)
        assert cluster.node_of("p") == "b"


def test_a_gang_is_retried_when_room_for_one_member_frees_a_place_for_another():
    gang = "gang.scheduling.koordinator.sh"
    terms = {f"{gang}/name": "g", f"{gang}/min-available": "2"}
    wide = pod("wide", cpu=3, memory="1Gi", annotations=terms)
    deep = pod("deep", cpu=1, memory="3Gi", annotations=terms)
    leaving = pod("leaving", cpu=3, memory="1Gi", nodeName="b")
    staying = pod("staying", cpu=1, memory="3Gi", nodeName="b")
    nodes = node("a", cpu=3, memory="3Gi"), node("b", cpu=4, memory="4Gi")
    with Cluster(*nodes, leaving, staying, wide, deep) as cluster:
        cluster.advance(20)
        cluster.delete(leaving)
        cluster.advance(20)
        assert (cluster.node_of("wide"), cluster.node_of("deep")) == ("b", "a")
