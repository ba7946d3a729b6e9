"""No device twice: through rivals, failures and crashes between the decision and the bind."""

import asyncio
from contextlib import closing

import pytest

from scheduler.offline.run import OfflineRun
from scheduler.sdk import Plugin, Rejected, Wait
from scheduler.sdk.testing import Cluster, node, pod
from tests.support import gangs
from tests.support.devices import (
    DRIVER,
    PROTECTED,
    allocation,
    claim,
    device_class,
    devices_of,
    gpu,
    resource_slice,
    using,
    with_claim,
)
from tests.support.harness import configuration
from tests.support.work import metered

RIVAL = claim("rival")
CONFLICTS = "berth_device_conflicts_total"


class WaitsOnPermit(Plugin):
    def permit(self, cycle, node):
        return Wait(60)


class LaterPreBind(Plugin):
    """Runs after the claims have been written."""

    async def pre_bind(self, cycle, node):
        await asyncio.sleep(10)
        return Rejected("refused") if "refused" in cycle.pod.labels else None


def one_node(devices, *more, **options):
    return Cluster(node("a"), device_class(), resource_slice("a", devices), RIVAL, *more, **options)


def report(cluster, condition):
    """Sets a condition of the first GPU, as its driver would."""
    conditions = [{"type": condition, "status": "True"}]
    device = {"driver": DRIVER, "pool": "a", "device": "gpu-0", "conditions": conditions}
    cluster.patch(claim("p"), {"status": {"devices": [device]}})


def test_a_device_that_a_rival_took_since_the_decision_is_not_written():
    with one_node(2, *with_claim("p"), plugins=[WaitsOnPermit]) as cluster:
        cluster.patch(RIVAL, {"status": allocation("a", "gpu-0")})
        plugin = cluster.plugin(WaitsOnPermit)
        for expected in [], ["a/gpu-1"]:
            plugin.handle.waiting_pods()[0].allow(plugin)
            cluster.advance(2)
            assert devices_of(cluster, "p") == expected
        assert cluster.metric(CONFLICTS, outcome="gave_way") == 1


def test_berth_gives_way_to_a_rival_whose_write_came_just_before_its_own(monkeypatch):
    with one_node(2) as cluster:
        store, patch = cluster._run.store, cluster._run.store.patch

        def cross(key, changes):
            if key.name == "p" and (changes.get("status") or {}).get("allocation"):
                store.put(RIVAL | {"status": allocation("a", "gpu-0")})
            return patch(key, changes)

        monkeypatch.setattr(store, "patch", cross)
        cluster.add(*with_claim("p"))
        cluster.advance(2)
        assert (cluster.node_of("p"), devices_of(cluster, "p")) == ("a", ["a/gpu-1"])
        assert cluster.metric(CONFLICTS, outcome="gave_way") == 1


def test_a_rival_that_takes_the_device_of_a_bound_pod_is_reported():
    with one_node(1, *with_claim("p")) as cluster:
        assert cluster.metric(CONFLICTS, outcome="over_allocated") == 0
        cluster.patch(RIVAL, {"status": allocation("a", "gpu-0")})
        assert cluster.metric(CONFLICTS, outcome="over_allocated") == 1
        assert cluster.events("rival")[0][0] == "DeviceConflict"


def test_a_gang_gives_way_to_a_rival_while_it_waits_for_its_last_member():
    class SlowForOne(Plugin):
        async def pre_bind(self, cycle, node):
            await asyncio.sleep(10 * (cycle.pod.name == "q"))

    labels = {gangs.LABELS[gangs.PLUGINS]: "g"}
    members = [each for name in "pq" for each in with_claim(name, labels=labels)]
    with one_node(3, gangs.group("g", 2), *members, plugins=[SlowForOne]) as cluster:
        assert (devices_of(cluster, "p"), cluster.node_of("p")) == (["a/gpu-0"], None)
        cluster.patch(RIVAL, {"status": allocation("a", "gpu-0")})
        cluster.advance(60)
        assert sorted(devices_of(cluster, "p") + devices_of(cluster, "q")) == ["a/gpu-1", "a/gpu-2"]
        assert cluster.node_of("p") == cluster.node_of("q") == "a"
        assert cluster.metric(CONFLICTS, outcome="gave_way") == 1
        assert cluster.metric(CONFLICTS, outcome="over_allocated") == 0


def test_a_failure_after_the_write_frees_the_device_for_others():
    with one_node(1, *with_claim("p", labels={"refused": ""}), plugins=[LaterPreBind]) as cluster:
        cluster.add(*with_claim("q", priority=1, preemptionPolicy="Never"))
        cluster.advance(25)
        assert (devices_of(cluster, "p"), cluster.node_of("q")) == ([], "a")


def test_a_device_that_is_given_back_wakes_the_pods_of_other_profiles_too():
    own = {"plugins": {"multiPoint": {"enabled": [{"name": LaterPreBind.name}]}}}
    profiles = [own | {"schedulerName": "berth"}, {"schedulerName": "other"}]
    settings = configuration([LaterPreBind], profiles=profiles).settings
    with closing(OfflineRun(settings, epoch=1e9)) as run:
        first = with_claim("p", labels={"refused": ""})
        for each in node("a"), device_class(), resource_slice("a", 1), *first:
            run.store.put(each)
        run.start()
        run.run_for(1)
        for each in with_claim("q", scheduler_name="other", priority=1, preemptionPolicy="Never"):
            run.store.put(each)
        run.run_for(15)
        assert [each.name for each in run.scheduler.cache.pods_on("a")] == ["q"]


def test_after_a_crash_the_pod_goes_to_the_devices_that_were_written_for_it():
    with one_node(1, *with_claim("p"), plugins=[LaterPreBind]) as cluster:
        cluster.add(*with_claim("q", priority=1, preemptionPolicy="Never"))
        assert (devices_of(cluster, "p"), cluster.node_of("p")) == (["a/gpu-0"], None)
        cluster.restart()
        cluster.advance(30)
        assert (cluster.node_of("p"), devices_of(cluster, "q")) == ("a", [])


def test_after_a_crash_a_pod_that_no_longer_fits_gives_its_devices_back():
    with one_node(1, *with_claim("p", cpu=3), plugins=[LaterPreBind]) as cluster:
        cluster._run.store.put(pod("large", cpu=3, nodeName="a"))
        cluster.restart()
        assert devices_of(cluster, "p") == []


@pytest.mark.parametrize(
    ("condition", "outcome"),
    [("Attached", None), ("Broken", "gpu-0 has Broken"), ("Other", "device binding timeout")],
)
def test_the_bind_waits_for_binding_conditions(condition, outcome):
    device = gpu(0, bindingConditions=["Attached"], bindingFailureConditions=["Broken"])
    args = {"DynamicResources": {"bindingTimeout": "30s"}}
    with one_node([device], *with_claim("p"), args=args) as cluster:
        cluster.advance(20)
        assert (devices_of(cluster, "p"), cluster.node_of("p")) == (["a/gpu-0"], None)
        report(cluster, condition)
        cluster.advance(15)
        if outcome:
            assert outcome in cluster.why_pending("p")
            assert "devices" not in cluster.get(claim("p"))["status"]
        assert (cluster.node_of("p") is None) == bool(outcome)


def slow_down(cluster, monkeypatch):
    """Makes each write to a claim take a second, and land even if its sender is cancelled."""
    request = cluster._run.writer.request

    async def arrive(method, path, *args, **options):
        await asyncio.sleep(method == "PATCH")
        return await request(method, path, *args, **options)

    monkeypatch.setattr(
        cluster._run.writer, "request", lambda *a, **k: asyncio.shield(arrive(*a, **k))
    )


def test_a_device_whose_write_is_on_its_way_stays_taken_when_its_pod_is_deleted(monkeypatch):
    with one_node(1, claim("q") | {"metadata": claim("q")["metadata"] | PROTECTED}) as cluster:
        slow_down(cluster, monkeypatch)
        cluster.add(*with_claim("p"))
        cluster.advance(1.5)
        cluster.delete(pod("p"))
        cluster.add(using("q"))
        for _ in range(12):
            cluster.advance(0.5)
            assert len(devices_of(cluster, "p") + devices_of(cluster, "q")) <= 1
        assert cluster.node_of("q") == "a"


def test_deciding_does_not_run_far_ahead_of_the_writes(monkeypatch):
    with one_node(100) as cluster:
        slow_down(cluster, monkeypatch)
        with metered(cluster):  # so that binding cycles start between decisions, as they do live
            cluster.add(*(each for index in range(100) for each in with_claim(f"p{index}")))
        assert 0 < len(cluster.view.pods_on("a")) < 100
        cluster.advance(10)
        assert all(cluster.node_of(f"p{index}") for index in range(100))


def test_berth_gives_way_to_a_rival_that_came_during_the_wait_for_binding_conditions():
    devices = [gpu(0, bindingConditions=["Attached"]), gpu(1)]
    with one_node(devices, *with_claim("p")) as cluster:
        cluster.patch(RIVAL, {"status": allocation("a", "gpu-0")})
        report(cluster, "Attached")
        cluster.advance(2)
        assert devices_of(cluster, "p") == ["a/gpu-1"]
