"""More than one process places pods on the same nodes, in turn or at once."""

import math

from scheduler.engine.binding.cycle import MOST_BINDINGS_SENT
from scheduler.sandbox.manifests import pod, priority_class
from tests.support.history import name_of
from tests.support.kubectl import condition
from tests.support.leases import LONG_LEASE, SHORT_LEASE
from tests.support.proxy import Hold
from tests.support.scene import BINDS, until


def two_replicas(scene, leaders_lease):
    leader = scene.berth(lease=leaders_lease)
    until(lambda: leader.metric("berth_leader"), "the first one to lead")
    standby = scene.berth()
    scene.start_churn()
    return leader, standby


def burst(scene, count):
    pods = (pod(f"burst-{n}", cpu="100m", nodeSelector={"pool": "wide"}) for n in range(count))
    scene.api.create_all(pods)


def test_the_leader_is_killed_in_a_burst(scene):
    leader, standby = two_replicas(scene, LONG_LEASE)
    scene.add_pool("wide", nodes=4)
    leader.proxy.inject(None, "burst.*/binding", times=15)  # these get through
    leader.proxy.inject(Hold(), "burst.*/binding", times=math.inf)
    burst(scene, 50)  # for 40 places
    until(lambda: len(leader.proxy.seen("burst.*/binding")) > 15, "the middle of the burst")
    scene.fail_over(leader, standby)
    scene.check(standby)
    assert sum(map(standby.sent, scene.history.binds)) >= 25


def test_the_leader_is_frozen_past_its_lease(scene):
    leader, standby = two_replicas(scene, SHORT_LEASE)
    scene.add_pool("spare")
    scene.add_pool("wide", cpu=8)
    scene.api.create(priority_class("first", 10, preemptionPolicy="Never"))
    in_flight = leader.proxy.inject(Hold(), BINDS, times=math.inf)
    scene.add_pod("late", "spare")
    until(lambda: leader.proxy.seen("late/binding"), "the bind that will land late")
    scene.add_pod("rival", "spare", priorityClassName="first")
    burst(scene, MOST_BINDINGS_SENT + 8)  # so that some binds wait for their turn
    until(lambda: len(leader.answered(BINDS, 0)) >= MOST_BINDINGS_SENT, "every slot to be taken")

    with leader.process.frozen():
        scene.bound("rival")
        sent = leader.proxy.seen(BINDS)
        held = {seen.body["metadata"]["uid"] for seen in sent if not seen.status}
        in_flight.release()
        until(lambda: all(seen.status for seen in sent), "the replies that will free the slots")
    assert leader.process.wait(timeout=60) != 0
    assert "did not end" not in leader.process.output()
    assert len(leader.proxy.seen(BINDS)) == len(sent)

    overcommits = scene.check_races(standby)
    assert "late" in [name_of(each.culprit) for each in overcommits]
    for each in overcommits:
        assert any(leader.sent(p) and p["metadata"]["uid"] in held for p in each.pods), each


def test_kube_scheduler_fills_the_same_nodes(scene):
    scene.cluster.kube_scheduler()
    scene.churn.schedulers.append("default-scheduler")
    berth = scene.begin()
    scene.add_pool("yielded")
    scene.add_pool("raced")
    berth.holds(scene.add_pod("waiting", "yielded", labels={"hold": ""}))
    in_flight = berth.proxy.inject(Hold(), "sent/binding", times=math.inf)
    scene.add_pod("sent", "raced")
    until(lambda: berth.proxy.seen("sent/binding"), "the bind to be on its way")

    for pool in ("yielded", "raced"):
        scene.add_pod(f"theirs-{pool}", pool, scheduler_name="default-scheduler")
        scene.bound(f"theirs-{pool}")

    def has_given_way():
        verdict = condition(scene.cluster, "waiting")
        return verdict and verdict["reason"] != "WaitingOnPermit"

    until(has_given_way, "the waiting pod to give way")
    berth.ask("allow/waiting")
    in_flight.release()
    scene.binds_go_on(30)
    culprits = [name_of(each.culprit) for each in scene.check_races(berth)]
    assert [name for name in culprits if not name.startswith("churn")] == ["sent"]
