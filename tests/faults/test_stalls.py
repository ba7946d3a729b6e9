"""A plugin holds up the scheduling loop: for longer than the Lease lasts, or for ever."""

from datetime import datetime
from urllib.request import urlopen

import pytest

from scheduler.sandbox.manifests import node, pod
from tests.support.leases import LONG_LEASE, NAME_LEASES, TIGHT_LEASE
from tests.support.proxy import Hold
from tests.support.scene import BINDS, until

LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/berth"
STUCK = "the scheduling loop is stuck, so this replica stops"


@pytest.fixture
def stall(scene, tmp_path):
    """Stalls a replica on a new pod. Returns the function that ends the stall."""

    def begin(berth, how):
        gate = tmp_path / how
        scene.api.create(pod(how, labels={"stall": how}, annotations={"until": str(gate)}))
        until(lambda: f"stalling on {how}" in berth.process.output(), "the stall")
        return gate.touch

    scene.api.create(node("a"))
    return begin


def leader_of(scene, lease, *plugins):
    leader = scene.berth(lease=lease, plugins=plugins)
    until(lambda: leader.metric("berth_leader"), "the first one to lead")
    return leader


def outlast_the_lease(scene, leader):
    def renewed_at():
        assert leader.process.exit_code is None
        return datetime.fromisoformat(scene.api.get(LEASE)["spec"]["renewTime"]).timestamp()

    end = renewed_at() + scene.api.get(LEASE)["spec"]["leaseDurationSeconds"] + 1
    until(lambda: renewed_at() > end, "renewals")


@pytest.mark.parametrize("how", ["sleeping", "computing"])
def test_a_leader_that_is_blocked_for_longer_than_its_lease_keeps_it(scene, stall, how):
    leader, standby = leader_of(scene, TIGHT_LEASE, "Staller"), scene.berth()
    end_the_stall = stall(leader, how)
    outlast_the_lease(scene, leader)
    with urlopen(f"{leader.process.url}/livez", timeout=30) as reply:
        assert reply.status == 200
    end_the_stall()
    scene.bound(how)
    assert len(leader.proxy.seen(BINDS)) == 1
    assert standby.proxy.seen("^(?!GET)") == []
    for lease in LEASE, f"{NAME_LEASES}/berth.berth":
        assert scene.api.get(lease)["spec"]["leaseTransitions"] == 0


@pytest.mark.parametrize("how", ["computing", "waiting"])
def test_a_stuck_leader_says_where_and_hands_over(scene, stall, how):
    leader, standby = leader_of(scene, LONG_LEASE, "Staller", "Impatient"), scene.berth()
    stall(leader, how)
    assert leader.process.wait(timeout=60) == 1
    (report,) = (line for line in leader.process.output().splitlines() if STUCK in line)
    assert "pre_filter (" in report
    scene.bound(how)  # long before the Lease would expire
    assert (len(leader.proxy.seen(BINDS)), len(standby.proxy.seen(BINDS))) == (0, 1)


def test_a_stuck_leader_with_a_bind_on_its_way_lets_the_lease_expire(scene, stall):
    leader = leader_of(scene, LONG_LEASE, "Staller", "Impatient")
    leader.proxy.inject(Hold(), BINDS)
    scene.api.create(pod("sent"))
    until(lambda: leader.proxy.seen(BINDS), "the bind")
    stall(leader, "sleeping")
    assert leader.process.wait(timeout=60) == 1
    assert STUCK in leader.process.output()
    assert scene.api.get(LEASE)["spec"]["holderIdentity"]


def test_a_blocked_standby_leaves_a_free_lease_to_another(scene):
    leader = leader_of(scene, LONG_LEASE)
    blocked = scene.berth()
    blocked.ask("block")
    until(lambda: "blocking" in blocked.process.output(), "the stall")
    assert leader.process.stop() == 0
    leader_of(scene, LONG_LEASE)
    assert blocked.proxy.seen("^(?!GET)") == []


def test_a_blocked_leader_whose_lease_is_taken_writes_nothing_when_it_wakes(scene, stall):
    leader = leader_of(scene, LONG_LEASE, "Staller")
    end_the_stall = stall(leader, "sleeping")
    reads = f"GET {LEASE}$"
    before = len(leader.answered(reads, 200))
    scene.api.patch(LEASE, {"spec": {"holderIdentity": "rival"}})
    until(lambda: len(leader.answered(reads, 200)) > before, "the leader to see its rival")
    urlopen(f"{leader.process.url}/livez", timeout=30).close()  # its thread has had the reply
    end_the_stall()
    assert leader.process.wait(timeout=60) == 1
    assert "rival holds it now" in leader.process.output()
    assert leader.proxy.seen(BINDS) == []
