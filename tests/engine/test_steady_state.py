"""What a long life costs: routine updates, and tenants that come and go."""

import gc
from collections import Counter
from contextlib import closing
from types import FunctionType, ModuleType

import pytest

from benchmarks.scale import objects
from benchmarks.scale.churn import tenant
from scheduler import config
from scheduler.cache import incremental, lru
from scheduler.explain import ring
from scheduler.offline.run import OfflineRun
from scheduler.offline.store import Key
from scheduler.plugins import BUILT_IN
from scheduler.sandbox.manifests import pod

LATER = "2030-01-01T00:00:00Z"


@pytest.fixture
def run(monkeypatch):
    """Its bounded stores are small enough to fill at once."""
    monkeypatch.setattr(lru, "COLUMNS_KEPT", 8)
    monkeypatch.setattr(incremental, "_COLUMNS_KEPT", 8)
    monkeypatch.setattr(ring, "MOST_BYTES", 20_000)
    with closing(OfflineRun(config.parse({}, BUILT_IN).settings, epoch=0)) as run:
        for number in range(3):
            run.store.put(objects.node(f"node-{number}", "zone"))
        run.start()
        yield run


def update(run, manifest, changes):
    stored = run.store.patch(Key.of(manifest), changes)
    run.run_for(15)
    return stored


def attempts(run):
    return sum(event.reason == "FailedScheduling" for event in run.writer.events)


def test_heartbeats_and_pod_statuses_wake_no_pod_and_drop_no_mask(run):
    node = objects.node("node-0", "zone")
    running = run.store.put(objects.running_pod("running", "default", "app", "node-0"))
    run.store.put(pod("stuck", cpu=64, nodeSelector={"kubernetes.io/hostname": "node-0"}))
    run.run_for(15)
    cache = run.scheduler.cache
    masks = dict(cache.table.derived)
    assert masks
    assert attempts(run) == 1

    beats = [{**each, "lastHeartbeatTime": LATER} for each in node["status"]["conditions"]]
    update(run, node, {"status": {"conditions": beats}})
    version = cache.version
    restarted = [{**each, "restartCount": 1} for each in running["status"]["containerStatuses"]]
    latest = update(run, running, {"status": {"containerStatuses": restarted}})

    assert attempts(run) == 1
    assert cache.version == version
    assert all(cache.table.derived.get(key) is mask for key, mask in masks.items())
    (cached,) = cache.pods_on("node-0")
    assert cached.resource_version == latest["metadata"]["resourceVersion"]

    update(run, node, {"status": {"allocatable": {"cpu": "64100m"}}})
    assert attempts(run) == 2
    assert not any(cache.table.derived.get(key) is mask for key, mask in masks.items())
    run.store.delete(Key.of(running))
    run.run_for(15)
    assert cache.pods_on("node-0")[0].name == "stuck"


def census(run):
    """What the scheduler can reach, by type, and the entries of its containers."""
    seen = {id(run.store), id(run.writer), id(run.loop)}
    found, ahead = Counter(), [run.scheduler]
    while ahead:
        each = ahead.pop()
        if id(each) in seen or isinstance(each, type | ModuleType):
            continue
        seen.add(id(each))
        found[type(each).__name__] += 1
        if isinstance(each, dict | set | list):
            found["entries"] += len(each)
        if isinstance(each, FunctionType):
            ahead += each.__closure__ or ()
        elif not hasattr(each, "cache_info"):  # an lru_cache has its own limit
            ahead += gc.get_referents(each)
    return found


def come_and_go(run, numbers):
    for number in numbers:
        stored = [run.store.put(each) for each in tenant(number, "berth")]
        run.run_for(15)
        gone = [run.store.delete(Key.of(each)) for each in stored[:: (-1) ** number]]
        assert sum("nodeName" in each.get("spec", {}) for each in gone) == 3
        run.run_for(60)


def test_tenants_that_have_gone_leave_nothing_behind(run):
    come_and_go(run, range(100, 180))
    before = census(run)
    come_and_go(run, range(180, 260))
    grown = census(run) - before
    assert {name: count for name, count in grown.items() if count >= 40} == {}
