"""One cluster with everything on, under the chart's rights, and a failover in the middle."""

import random
from pathlib import Path

import pytest

from scheduler.sandbox.manifests import definition, priority_class
from tests.faults.stories import FAILOVER, STORIES
from tests.support import containers, helm
from tests.support.everything import FPGA, PROFILES, licensed, profiles
from tests.support.extender import ExtenderServer, binder
from tests.support.history import name_of
from tests.support.leases import LONG_LEASE
from tests.support.scene import until

PLUGINS = [Path(__file__).with_name(name) for name in ("probe.py", "margin.py")]


@pytest.fixture
def extender(cluster):
    with ExtenderServer(filter=licensed, bind=binder(cluster)) as server:
        yield server


def install(cluster, extender, folder):
    """Returns the release's configuration file, and a token with no rights but the release's."""
    values = {
        "plugins": {each.name: each.read_text() for each in PLUGINS},
        "berthConfig": {"transformers": [{"name": "Margin"}]},
        "config": {
            "profiles": profiles("Probe"),
            "extenders": [extender.config(managedResources=[{"name": FPGA}])],
            "leaderElection": LONG_LEASE,
            "podMaxBackoffSeconds": 1,
        },
    }
    helm.install(cluster, values)
    files = containers.files(helm.render(values)["Deployment", "berth"]["spec"]["template"])
    for name, text in files.items():
        (folder / name).write_text(text)
    for right in ({"resource": "pods"}, {"resource": "leases", "group": "coordination.k8s.io"}):
        until(lambda right=right: helm.allows(cluster, "get", name="berth", **right), "its roles")
    return folder / "berth.yaml", cluster.service_account_token(helm.NAMESPACE, "berth")


def test_every_feature_at_once(scene, extender, tmp_path_factory):
    chance = random.Random(scene.seed)
    scene.api.create(definition("slo.koordinator.sh/v1alpha1", "NodeMetric", "Cluster"))
    scene.api.create_all([priority_class("middle", 10), priority_class("high", 100)])
    release = install(scene.cluster, extender, tmp_path_factory.mktemp("release"))
    plays = [story(scene, chance).play() for story in STORIES]
    scene.cluster.kube_scheduler()
    leader = scene.run(*release)
    until(lambda: leader.metric("berth_leader"), "the first one to lead")
    standby = scene.run(*release)
    scene.churn.schedulers = [*PROFILES, "default-scheduler"]
    scene.start_churn()

    while plays:
        for play in chance.sample(plays, len(plays)):
            pause = next(play, StopIteration)
            if pause is StopIteration:
                plays.remove(play)
            elif pause is FAILOVER:
                scene.fail_over(leader, standby, helm.NAMESPACE)

    # kube-scheduler shares the nodes of the churn, and the last binds of the leader may land late.
    for each in scene.settle(standby):
        assert (each.is_a_race, name_of(each.node).startswith("churn")) == (True, True), each
    binds = scene.history.binds
    assert {each["spec"]["schedulerName"] for each in binds} == set(scene.churn.schedulers)
    assert len(extender.seen("bind")) >= 2
    for berth in (leader, standby):
        assert any(map(berth.sent, binds))
        assert [(e.method, e.path) for e in berth.proxy.seen() if e.status in (401, 403)] == []
        assert {e.headers["Authorization"] for e in berth.proxy.seen()} == {f"Bearer {release[1]}"}
