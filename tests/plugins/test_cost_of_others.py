"""An event or a pod costs no more for the pods that it does not concern."""

from contextlib import closing
from itertools import chain

import pytest

from scheduler.offline.run import OfflineRun
from scheduler.offline.store import Key
from scheduler.sdk.testing import Cluster, node, pod
from tests.engine.preemption.scenes import leave_slowly
from tests.plugins.reservation.bookings import reservation
from tests.plugins.volumes import storage
from tests.support.harness import configuration
from tests.support.specs import HOST, PREFERRED, ZONE, apart, host_port, near, spread, term
from tests.support.work import calls_made, metered

WEB = {"app": "web"}
TAINT = {"key": "k", "effect": "NoSchedule"}
A = node("a", labels={ZONE: "1"})
BLOCKER = pod("blocker", labels=WEB, nodeName="a", **host_port(80))
HOG = pod("hog", cpu=3, nodeName="a")
ROOM = reservation(
    owners=[{"labelSelector": {"matchLabels": {"app": "other"}}}],
    template={"tolerations": [{"operator": "Exists"}]},
)


def cost_of_unrelated_events(pending, cluster):
    with closing(OfflineRun(configuration().settings, epoch=0)) as run:
        for each in *cluster, ROOM, *pending:
            run.store.put(each)
        run.start()
        run.run_for(0)

        def churn():
            for number in range(5):
                other = pod("other", namespace="other", labels=WEB, nodeName="a", **host_port(81))
                run.store.delete(Key.of(run.store.put(other)))
                soft = {"key": f"tick-{number}", "effect": "PreferNoSchedule"}
                taints = [*cluster[0]["spec"].get("taints", ()), soft]
                run.store.patch(Key.of(A), {"spec": {"taints": taints}})
                run.store.patch(Key.of(A), {"metadata": {"labels": {"tick": str(number)}}})
                run.store.patch(Key.of(ROOM), {"metadata": {"labels": {"tick": str(number)}}})
                run.store.put(storage.claim(f"other-{number}"))
                run.store.put(storage.volume(f"v{number}", claimRef=storage.reference("other")))
                run.run_for(0)

        assert run.scheduler.queue.sizes["unschedulable"] == len(pending)
        return calls_made(churn)


@pytest.mark.parametrize(
    ("spec", "cluster"),
    [
        pytest.param(lambda n: apart(term(HOST, "web")), [A, BLOCKER], id="anti-affinity"),
        pytest.param(
            lambda n: {"cpu": 1, **apart(term(HOST, "web"))},
            [A, BLOCKER, node("small", cpu="500m")],
            id="anti-affinity, and resources on another node",
        ),
        pytest.param(lambda n: near(term(HOST, f"app-{n}")), [A], id="affinity, each its own"),
        pytest.param(
            lambda n: {"labels": WEB | {"n": str(n)}},
            [A, pod("loner", nodeName="a", **apart(term(HOST, "web")))],
            id="a running pod's anti-affinity",
        ),
        pytest.param(lambda n: spread("rack", f"app-{n}"), [A], id="spread"),
        pytest.param(lambda n: {"cpu": 2}, [A, HOG], id="resources"),
        pytest.param(
            lambda n: {"cpu": 2},
            [A, HOG, pod("low", priority=-1, nodeName="a")],
            id="resources, where a pod of lower priority runs",
        ),
        pytest.param(lambda n: host_port(80), [A, BLOCKER], id="ports"),
        pytest.param(lambda n: {"nodeSelector": {"pool": str(n)}}, [A], id="a node selector"),
        pytest.param(lambda n: {}, [node("a", taints=[TAINT])], id="a taint"),
        pytest.param(
            lambda n: {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": f"c{n}"}}]},
            [A],
            id="a missing claim",
        ),
    ],
)
def test_unrelated_events_cost_the_same_beside_more_pods_that_wait_on(spec, cluster):
    few, many = (
        cost_of_unrelated_events([pod(f"p{n}", **spec(n)) for n in range(count)], cluster)
        for count in (5, 50)
    )
    assert many < 1.05 * few


def test_deletions_beside_many_pending_pods_do_not_hold_the_loop():
    others = [pod(f"o{n}", namespace="other", nodeName="a") for n in range(50)]
    pending = [pod(f"p{n}", **apart(term(HOST, "web"))) for n in range(200)]
    with Cluster(A, BLOCKER, *others, *pending) as cluster, metered(cluster, 1e-5) as meter:
        cluster.delete(*others)
    assert meter.longest_turn < 0.1


def test_a_pod_that_leaves_one_node_can_open_another_to_preemption():
    nodes = node("a", labels={ZONE: "1"}), node("b", cpu=1, labels={ZONE: "1"})
    rival = pod("rival", priority=9, labels=WEB, nodeName="b")
    urgent = pod("urgent", cpu=3, priority=9, **apart(term(ZONE, "web")))
    with Cluster(*nodes, rival, pod("low", cpu=3, nodeName="a"), urgent) as cluster:
        assert cluster.node_of("urgent") is None
        cluster.delete(rival)
        assert cluster.node_of("urgent") == "a"


def test_deletions_cost_the_same_beside_more_pods_that_wait_for_their_victims():
    def cost(count):
        full = [(node(f"n{n}"), pod(f"low{n}", cpu=3, nodeName=f"n{n}")) for n in range(count)]
        small = pod("small", cpu="10m", nodeName="a")
        with Cluster(*chain(*full)) as cluster:
            leave_slowly(cluster)
            cluster.add(*(pod(f"p{n}", cpu=3, priority=1 + n) for n in reversed(range(count))))
            cluster.add(A, HOG, small)
            return calls_made(lambda: cluster.delete(small))

    assert cost(50) < 1.05 * cost(5)


def test_a_pod_that_waits_for_its_victim_takes_room_that_comes_free_elsewhere():
    equal = pod("equal", cpu=3, priority=9, nodeName="b")
    with Cluster(A, HOG, node("b"), equal) as cluster:
        leave_slowly(cluster)
        cluster.add(pod("urgent", cpu=3, priority=9))
        assert cluster.node_of("urgent") is None
        cluster.delete(equal)
        assert cluster.node_of("urgent") == "b"


def test_a_pod_whose_victim_is_overdue_wakes_when_it_could_preempt_elsewhere():
    equal = pod("equal", cpu=2, priority=9, nodeName="b")
    with Cluster(A, HOG, node("b"), equal, pod("low", cpu=2, nodeName="b")) as cluster:
        leave_slowly(cluster)
        cluster.add(pod("urgent", cpu=3, priority=9))
        cluster.advance(100)
        assert "Still there after the grace period" in cluster.why_pending("urgent")
        cluster.delete(equal)
        assert "deletionTimestamp" in cluster.get(pod("low"))["metadata"]


def preferring(number, keys, **fields):
    terms = [
        {"weight": 1, "podAffinityTerm": {"topologyKey": f"k{number}-{n}", **fields}}
        for n in range(keys)
    ]
    terms[0]["podAffinityTerm"]["topologyKey"] = HOST
    affinity = {"podAntiAffinity": {PREFERRED: terms}}
    return pod(f"odd{number}", scheduler_name="other", nodeName="a", affinity=affinity)


EVERYWHERE = {"labelSelector": {}, "namespaceSelector": {}}
RARE = {"matchExpressions": [{"key": "rare", "operator": "Exists"}]}


@pytest.mark.parametrize(
    "running",
    [
        pytest.param(lambda n: [preferring(0, 100 * n, **EVERYWHERE)], id="one pod past the limit"),
        pytest.param(
            lambda n: [preferring(0, 2 * n - 1, **EVERYWHERE)], id="keys that no node has"
        ),
        pytest.param(
            lambda n: [preferring(i, 20, labelSelector={}) for i in range(5 * n)],
            id="pods that select all of another namespace",
        ),
        pytest.param(
            lambda n: [preferring(i, 20, **EVERYWHERE | {"labelSelector": RARE}) for i in range(n)],
            id="pods that select by a key that it lacks",
        ),
        pytest.param(
            lambda n: [
                preferring(i, 20, labelSelector={}, namespaceSelector=RARE) for i in range(n)
            ],
            id="pods that select other namespaces by label",
        ),
    ],
)
def test_a_plain_pod_costs_the_same_beside_more_topology_keys_in(running):
    def cost(size):
        with Cluster(A, node("b"), *running(size)) as cluster:
            cluster.add(pod("first", namespace="x", labels=WEB))
            return calls_made(lambda: cluster.add(pod("p", namespace="x", labels=WEB, cpu=1)))

    cost(1)  # fills the caches of decoded values
    assert cost(10) < 1.05 * cost(1)
