"""Several profiles in one process, a profile's say in preemption, and a standby replica."""

import random

import pytest
from prometheus_client import CollectorRegistry

from scheduler import config
from scheduler.engine.clock import Clock
from scheduler.engine.scheduler import Scheduler
from scheduler.offline.run import OfflineRun
from scheduler.offline.store import Key
from scheduler.plugins import BUILT_IN
from scheduler.sandbox.manifests import node, pod
from tests.support.gangs import declared, nodes


@pytest.fixture
def start():
    def start(profiles, *manifests):
        runs.append(
            run := OfflineRun(config.parse({"profiles": profiles}, BUILT_IN).settings, epoch=1)
        )
        for each in manifests:
            run.store.put(each)
        run.start()
        run.run_for(5)
        return run

    runs = []
    yield start
    for run in runs:
        run.close()


def placed(run):
    return {key.name for key, each in run.store.objects.items() if each["spec"].get("nodeName")}


def test_room_held_in_one_profile_is_heeded_and_released_in_another(start):
    old, gang = pod("old", cpu=1, nodeName="a"), declared("w", 2, 2, cpu=2, scheduler_name="batch")
    profiles = [{"schedulerName": "berth"}, {"schedulerName": "batch"}]
    run = start(profiles, node("a"), old, *gang, pod("small", cpu=1))
    assert placed(run) == {"old"}
    run.store.put(node("b"))
    run.run_for(5)
    assert placed(run) == {"old", "w-0", "w-1", "small"}


def test_a_profile_without_default_preemption_evicts_nothing_for_a_gang(start):
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "DefaultPreemption"}]}}}
    low = pod("low", cpu=4, nodeName="a")
    run = start([profile], node("a"), low, *declared("w", 1, 1, cpu=4, priority=5))
    assert Key.of(low) in run.store.objects


def test_a_standby_that_takes_over_completes_a_half_bound_gang_first(start):
    run = start([{}])
    settings, clock = config.parse({}, BUILT_IN).settings, Clock(run.loop.time, run.now)
    standby = Scheduler(settings, run.writer, CollectorRegistry(), clock, random.Random(0))
    run.store.connect(standby, standby.kinds, lambda *_: None)
    task = run.loop.create_task(standby.run())
    gang = declared("w", 4, 3, cpu=4)
    for each in (*nodes(3), pod("rival", cpu=4), *gang):
        run.store.put(each)
    run.run_for(5)
    run.store.patch(Key.of(gang[0]), {"spec": {"nodeName": "n0"}})  # the leader's last act
    run.run_for(5)
    assert placed(run) == {"w-0"}
    standby.open()
    run.run_for(5)
    assert (placed(run), task.done()) == ({"w-0", "w-1", "w-2"}, False)
