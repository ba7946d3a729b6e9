"""One cluster with everything on, under the chart's rights, and a failover in the middle."""

import math
import random

import pytest

from benchmarks.shadow import metric, report_of
from scheduler.sandbox.manifests import definition, priority_class
from tests.faults.release import SHADOW, Release
from tests.faults.stories import (
    GangUnderLoad,
    MarginAndNominee,
    PreemptingGang,
    PreemptorAndReservation,
    ReservedGang,
)
from tests.faults.story import FAILOVER
from tests.faults.team_stories import MovingReservation, OptedInGangs, ReclaimingGang, RepairedGang
from tests.support import helm
from tests.support.churn import Churn
from tests.support.devices import device_class
from tests.support.everything import PROFILES, licensed
from tests.support.extender import ExtenderServer, binder
from tests.support.history import ClaimHistory, name_of
from tests.support.scene import until

INTERRUPTED_ANYWHERE = (
    PreemptorAndReservation,
    MarginAndNominee,
    PreemptingGang,
    GangUnderLoad,
    OptedInGangs,
)
AWAITING_THE_FAILOVER = MovingReservation, RepairedGang, ReclaimingGang, ReservedGang
"""In the order in which they come to that point: the later, the sooner its timeouts end."""
STALL = "nothing has run for"
"""The watchdog's error, which a busy machine can bring about."""
STEPS_PER_TURN = 12


class RationedChurn(Churn):
    """Stops once it has taken `allowed` steps.

    Each deletion wakes the stories' pending pods. If deletions never ended, a slow Berth would
    never empty its queue, and would not reach the pods that borrow quota, which come last.
    """

    allowed = math.inf

    def allow(self, steps):
        self.allowed = self._steps + steps

    def _step(self, name):
        if self._steps < self.allowed:
            super()._step(name)


@pytest.fixture
def extender(cluster):
    with ExtenderServer(filter=licensed, bind=binder(cluster)) as server:
        yield server


def take_turn(play, churn):
    churn.allow(STEPS_PER_TURN)
    return next(play, StopIteration)


def take_turns(plays, churn, chance, rounds=math.inf):
    """Each goes on to its next pause, again and again. Those that end leave the list."""
    while plays and (rounds := rounds - 1) >= 0:
        for play in chance.sample(plays, len(plays)):
            if take_turn(play, churn) is StopIteration:
                plays.remove(play)


def assert_within_its_rights(proxy, token):
    assert [(e.method, e.path) for e in proxy.seen() if e.status in (401, 403)] == []
    assert {e.headers["Authorization"] for e in proxy.seen()} == {f"Bearer {token}"}


@pytest.mark.timeout(900)  # its stories take turns, and each of their waits has a limit
def test_every_feature_at_once(scene, extender, tmp_path_factory):
    chance = random.Random(scene.seed)
    scene.api.create(definition("slo.koordinator.sh/v1alpha1", "NodeMetric", "Cluster"))
    scene.api.create_all(
        [priority_class("middle", 10), priority_class("high", 100), device_class()]
    )
    release = Release(scene, extender, tmp_path_factory.mktemp("release"))
    plays = [story(scene, chance).turns() for story in INTERRUPTED_ANYWHERE]
    awaiting = [story(scene, chance).turns() for story in AWAITING_THE_FAILOVER]
    claims = ClaimHistory(scene.api)
    scene.cluster.kube_scheduler()
    leader = release.start_replica()
    until(lambda: leader.metric("berth_leader"), "the first one to lead")
    standby = release.start_replica()
    webhook = release.start_webhook(beside=standby)
    shadow, shadows_proxy = release.start_shadow()
    churn = scene.churn = RationedChurn(scene.api, scene.history, scene.seed)
    churn.schedulers = [*PROFILES, "default-scheduler"]
    scene.start_churn()

    take_turns(plays, churn, chance, rounds=chance.randint(2, 5))
    assert all(take_turn(play, churn) is FAILOVER for play in awaiting)
    churn.allow(STEPS_PER_TURN)
    scene.fail_over(leader, standby, helm.NAMESPACE)
    take_turns(plays + awaiting, churn, chance)
    churn.allow(math.inf)

    # kube-scheduler shares the nodes of the churn, and the last binds of the leader may land late.
    for each in scene.settle(standby):
        assert (each.is_a_race, name_of(each.node).startswith("churn")) == (True, True), each
    assert claims.crossings() == []
    binds = scene.history.binds
    assert {each["spec"]["schedulerName"] for each in binds} == set(churn.schedulers)
    assert len(extender.seen("bind")) >= 2
    for berth in (leader, standby):
        assert any(map(berth.sent, binds))
        assert_within_its_rights(berth.proxy, release.tokens["berth"])
    assert "Traceback" not in webhook.output()

    until(lambda: metric(shadow, "compared_total"), "the shadow to compare a pod")
    report = report_of(shadow)
    print("the shadow's report:", report)
    assert [each for each in report["errors"] if not each.startswith(STALL)] == []
    assert [each for each in report["differences"] if each["cause"] == "error"] == []
    assert shadows_proxy.seen(r"^(?!GET)") == []
    assert_within_its_rights(shadows_proxy, release.tokens[SHADOW])
