"""Plugins that keep state, or work outside an attempt, in a shadow."""

import asyncio
import logging
import random

import pytest

from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import PODS, ApiError, Plugin, Rejected, depends_on, hook
from scheduler.shadow import screen
from scheduler.shadow.logged_errors import MOST_FROM_ONE_LINE, LoggedErrors
from tests.support.gangs import group, members, nodes
from tests.support.harness import Harness
from tests.support.plugins import plugin
from tests.support.quotas import GPU, gpu_nodes, quota, team


def with_built_in(name):
    return {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": name}]}}}]}


class Reconciling(Plugin):
    watches = (PODS,)

    def on_change(self, event):
        self.handle.reconcile(self, "key")


class RaisesInReconcile(Reconciling):
    def reconcile(self, key):
        return key.lables


class FailsToRead(Reconciling):
    def reconcile(self, key):
        raise ApiError("lables are forbidden", 403)


class Writes(Reconciling):
    async def reconcile(self, key):
        await self.handle.request("DELETE", "/api/v1/nodes/a")


@pytest.mark.parametrize(
    ("faulty", "errors"),
    [
        (plugin("Typo", watches=(PODS,), on_change=lambda event: event.lables), 1),
        (plugin("Typo", close=hook(lambda: node("a").lables)), 1),
        (RaisesInReconcile, 1),
        (FailsToRead, 1),
        (Writes, 0),
    ],
)
async def test_an_error_that_fails_no_pod_is_in_the_report(watched, faulty, errors):
    shadow = watched(node("a"), pod("old", nodeName="a"), plugins=[faulty])
    running = asyncio.create_task(shadow.follower.run())
    shadow.put(pod("p"))
    shadow.bind(pod("p"), "a")
    for _ in range(5):
        await asyncio.sleep(0)
    shadow.follower.replay.stop()
    await running
    found = shadow.report.as_json()["errors"]
    assert [faulty.name in each and "lables" in each for each in found] == [True] * errors
    assert ("1 error logged" in screen.summary(shadow.report)) == bool(errors)
    assert shadow.registry.get_sample_value("berth_shadow_errors") == errors


def test_a_flood_of_errors_is_cut_off_and_hides_no_other():
    errors, log = LoggedErrors(), logging.getLogger("a.plugin")
    with errors.collecting():
        for index in range(100):
            log.error("pod %d", index)
        log.warning("only a warning")
        log.error("another")
    assert errors.messages[MOST_FROM_ONE_LINE:] == ["another"]


async def test_a_quota_refuses_the_pods_past_its_maximum(watched):
    shadow = watched(*gpu_nodes(1, gpus=8), quota("a", 1, 2), **with_built_in("ElasticQuota"))
    shadow.put(*(pods := team("a", 4)))
    for each in pods[:3]:
        shadow.bind(each, "n0")
    shadow.refuse(pods[3])
    assert await shadow.end() == {"a-2": ("refused", "ElasticQuota")}
    assert (shadow.report.agreed, shadow.json["errors"]) == (3, [])


async def test_the_room_of_a_lost_member_is_held_for_its_replacement(watched):
    placed = [members("w", [index], cpu=4, nodeName=f"n{index}")[0] for index in range(2)]
    shadow = watched(*nodes(2), group("w", 2), *placed)
    await shadow.wait(2)
    shadow.delete(placed[0])
    shadow.refuse(pod("waits", cpu=1))
    await shadow.wait(15)
    shadow.put(replacement := members("w", [2], cpu=4)[0])
    shadow.bind(replacement, "n0")
    assert (await shadow.end(), shadow.report.agreed, shadow.json["errors"]) == ({}, 2, [])


async def test_a_declared_rule_reads_what_was_prefetched_and_is_closed(watched):
    calls = []

    class Near(Plugin):
        @hook
        def prefetch_key(self, pod):
            return pod.labels["near"]

        @hook
        async def prefetch(self, key):
            calls.append(key)
            return key

        @depends_on("prefetched", "node")
        def filter(self, cycle, node):
            return None if node.name == cycle.prefetched(self) else Rejected("far")

        @hook
        def close(self):
            calls.append("close")

    shadow = watched(*nodes(2), plugins=[Near])
    for name, near in ("p", "n0"), ("q", "n1"), ("r", "n0"):
        shadow.put(each := pod(name, labels={"near": near}))
        shadow.bind(each, "n0")
    assert await shadow.end() == {"q": ("refused", "Near")}
    assert calls == ["n0", "n1", "close"]


@pytest.mark.parametrize("is_backlog", [True, False])
async def test_packing_agrees_with_itself(watched, is_backlog):
    chance, options = random.Random(0), with_built_in("GpuPacking")
    machines = gpu_nodes(30, gpus=8, cpu=96)
    sizes = [chance.choice([1, 1, 1, 2, 2, 4, 8]) for _ in range(70)]
    pods = [
        pod(f"p{index:02}", cpu=gpus * chance.choice([4, 8, 12]), resources={GPU: gpus})
        for index, gpus in enumerate(sizes)
    ]
    async with Harness(*machines, *(pods if is_backlog else ()), **options) as live:
        for each in () if is_backlog else pods:
            live.put(each)
            await live.settle()
    shadow = watched(*machines, **options)
    shadow.put(*(pods if is_backlog else ()))
    for each in pods:
        shadow.put(*(() if is_backlog else [each]))
        shadow.bind(each, live.bound[each["metadata"]["name"]])
    assert (await shadow.end(), shadow.report.agreed) == ({}, len(pods))
