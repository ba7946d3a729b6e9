"""The routes behind the web page. tests/page has the page itself."""

import asyncio
import json
import re
from contextlib import asynccontextmanager

import pytest
from aiohttp.test_utils import TestClient, TestServer

from scheduler.explain.ring import Ring
from scheduler.plugins import BUILT_IN
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Plugin, format_time, hook, pace
from scheduler.server.debug import debug_routes
from scheduler.server.page_data import pending, plugins, search
from tests.plugins.reservation.bookings import reusable
from tests.support.devices import device_class, resource_slice
from tests.support.gangs import declared
from tests.support.harness import Harness, decode, merged
from tests.support.plugins import Gate
from tests.support.quotas import GPU, quota

NO_FIT = "0/3 nodes are available: "


@asynccontextmanager
async def serving(*manifests, plugins=(Gate,)):
    async with (
        Harness(*manifests, plugins=plugins) as harness,
        TestClient(TestServer(debug_routes(harness.scheduler))) as client,
    ):

        async def data(route, **query):
            reply = await client.get(f"/page/data/{route}", params=query, raise_for_status=True)
            return await reply.json()

        yield harness, client, data


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        pytest.param(
            f"{NO_FIT}1 Too many pods, 2 Insufficient cpu. preemption: {NO_FIT}3 No victims.",
            "Insufficient cpu, Too many pods",
            id="counts, their order and preemption's part are left out",
        ),
        pytest.param(
            f"{NO_FIT}3 Insufficient nvidia.com/gpu. no new claims to deallocate",
            "Insufficient nvidia.com/gpu",
            id="a dot in a name ends nothing",
        ),
        pytest.param(
            f'{NO_FIT}persistentvolumeclaim "data" not found. preemption: {NO_FIT}3 No help.',
            'persistentvolumeclaim "data" not found',
            id="PreFilter's reason has no count",
        ),
        pytest.param("3 of 8 members exist", "3 of 8 members exist", id="other messages are whole"),
    ],
)
def test_the_reason_in_a_message(message, reason):
    assert pending.reason_in(message) == reason


async def test_a_pod_without_a_record_is_grouped_by_its_condition_or_its_plugins():
    condition = {"type": "PodScheduled", "message": f"{NO_FIT}3 Insufficient cpu."}
    told = merged(pod("told", cpu=9), status={"conditions": [condition]})
    gated = pod("gated", schedulingGates=[{"name": "example.com/later"}])
    async with serving(node("a"), told, pod("untold", cpu=9), gated) as (harness, _, data):
        harness.scheduler.recorder.ring = Ring()
        groups = (await data("overview"))["pending"]["groups"]
    reasons = {each["pods"][0]["pod"]: each["reason"] for each in groups}
    assert re.fullmatch("waiting for news from .*NodeResourcesFit.*", reasons.pop("default/untold"))
    assert reasons == {
        "default/told": "Insufficient cpu",
        "default/gated": "held back by SchedulingGates",
    }


class Slow(Plugin):
    @hook
    def prefetch_key(self, pod):
        return pod.name

    @hook
    async def prefetch(self, key):
        await asyncio.Event().wait()


async def test_a_pod_that_waits_for_a_prefetch_names_the_plugin():
    async with serving(node("a"), pod("p"), plugins=[Slow]) as (_, _, data):
        (group,) = (await data("overview"))["pending"]["groups"]
    assert group["reason"] == "waiting for an answer to Slow"


async def test_long_lists_are_cut_but_counted_and_can_be_searched():
    alike = [pod(f"alike-{n}", cpu=9) for n in range(20)]
    unlike = [pod(f"unlike-{n}", resources={f"example.com/r{n}": 1}) for n in range(40)]
    async with serving(node("a"), *unlike, *alike) as (_, _, data):
        shown = (await data("overview"))["pending"]
        found = (await data("overview", find="alike-19"))["pending"]
    assert (shown["count"], shown["reasons"], len(shown["groups"])) == (60, 41, pending.MOST_GROUPS)
    assert (shown["groups"][0]["count"], len(shown["groups"][0]["pods"])) == (
        20,
        pending.MOST_NAMED,
    )
    assert [[p["pod"] for p in each["pods"]] for each in found["groups"]] == [["default/alike-19"]]


async def test_a_new_pod_does_not_get_the_record_of_an_earlier_one_of_its_name():
    async with serving(node("a"), pod("p")) as (harness, client, data):
        harness.delete(pod("p"))
        await harness.settle()
        gone = await data("pod", pod="default/p")
        harness.put(merged(pod("p", schedulingGates=[{"name": "g"}]), metadata={"uid": "second"}))
        await harness.settle()
        new = await data("pod", pod="default/p")
        assert await data("pod", pod="default/unknown") is None
        assert (await client.get("/apis/v1/pods/default/p/attempts")).status == 404
    assert (gone["pod"], gone["latest"]["node"]) == (None, "a")
    assert (new["queued"]["state"], new["latest"]) == ("gated", None)


async def test_a_search_puts_the_whole_name_first_and_lets_the_scheduler_work(monkeypatch):
    monkeypatch.setattr(pace, "_LONGEST_RUN", 0)
    monkeypatch.setattr(search, "_AT_ONCE", 10)
    pods = [pod(f"web-{n}", nodeName="a") for n in reversed(range(200))]
    async with Harness(node("a"), *pods, pod("web-1-waits", cpu=9)) as harness:
        searching, turns = asyncio.create_task(search.pods_matching(harness.scheduler, "web-1")), 0
        while not searching.done():
            turns += 1
            await asyncio.sleep(0)
    count, found = searching.result()
    assert (count, len(found), found[0].name) == (112, search.MOST_FOUND, "web-1")
    assert turns >= 20


async def test_a_large_tree_of_quotas_keeps_its_top_and_a_search_keeps_ancestors():
    teams = [quota(f"team-{n}", parent="org") for n in range(plugins.MOST_QUOTAS + 5)]
    scene = *teams, quota("org", is_parent=True), quota("zoo")
    async with serving(plugins=[BUILT_IN["ElasticQuota"]]) as (harness, _, data):
        version = scene[0]["apiVersion"], "ElasticQuota"
        (kind,) = (k for k in harness.scheduler.kinds if (k.api_version, k.name) == version)
        for each in scene:
            harness.scheduler.put(kind, decode(each, kind))
        await harness.settle()
        shown, found = [(await data("overview", find=each))["quotas"] for each in ("", "TEAM-64")]
    assert (shown["count"], len(shown["items"])) == (len(scene), plugins.MOST_QUOTAS)
    assert (shown["items"][0]["name"], shown["items"][-1]["name"]) == ("org", "zoo")
    assert [each["name"] for each in found["items"]] == ["org", "team-64"]


async def test_a_service_that_fails_spoils_only_its_own_part(monkeypatch):
    monkeypatch.setattr("scheduler.plugins.reservation.plugin.describe", lambda _: 1 / 0)
    async with serving(node("a"), reusable()) as (_, _, data):
        shown = await data("overview")
    assert "ZeroDivisionError" in shown["reservations"]["error"]
    assert (shown["gangs"], shown["quotas"]) == ({"count": 0, "items": []}, None)


async def test_devices_that_serve_an_extended_resource_do_not_make_their_node_look_overfull():
    scene = (
        node("by-plugin", resources={GPU: 8}),
        node("by-driver"),
        resource_slice("by-driver", 2),
        device_class(extendedResourceName=GPU),
        pod("p", resources={GPU: 1}, nodeName="by-driver"),
    )
    async with serving(*scene) as (_, _, data):
        shown = await data("heat_map", resource=GPU)
    assert (shown["requested"], "under their driver" in shown["note"]) == ([0, 0], True)


async def test_the_heat_map_falls_back_to_cpu():
    async with serving(node("a"), node("b", unschedulable=True), pod("p", cpu=1)) as (_, _, data):
        assert await data("heat_map", resource="unknown") == {
            "resources": ["cpu", "memory", "pods"],
            "resource": "cpu",
            "names": ["a", "b"],
            "allocatable": [4000, 4000],
            "requested": [1000, 0],
            "held": [0, 0],
            "holding": [],
            "cordoned": [1],
            "note": "",
        }


async def test_held_room_is_shown_with_its_owner_and_its_end():
    scene = node("a"), pod("old", cpu=1, nodeName="a"), *declared("w", 1, 1, cpu=4)
    async with serving(*scene) as (harness, client, data):
        shown, heat = await data("node", node="a"), await data("heat_map")
        state = await (await client.get("/apis/v1/nodes/a")).json()
        until = format_time(harness.cache.holds_on("a")[0].hold.until)
    held = {"owner": "gang default/w", "pod": "default/w-0", "requests": {"cpu": 4000}}
    assert (
        shown["holds"]
        == state["holds"]
        == [held | {"kind": "Pod", "uid": "default/w-0", "until": until}]
    )
    cpu = {"name": "cpu", "allocatable": 4000, "requested": 1000, "held": 4000}
    assert (shown["resources"][0], heat["held"], heat["holding"]) == (cpu, [4000], [0])
    assert (state["requested"]["cpu"], state["remaining"]["cpu"]) == (1000, -1000)


async def test_neither_environment_values_nor_annotations_are_shown():
    secret = {
        "containers": [{"name": "main", "env": [{"name": "PASSWORD", "value": "hunter2"}]}],
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"},
    }
    pods = {
        "bound": {},
        "waits": {"labels": {"wait": "600"}},
        "pending": {"nodeSelector": {"disk": "ssd"}},
    }
    manifests = [pod(name, **secret, **fields) for name, fields in pods.items()]
    async with serving(node("a"), *manifests) as (_, _, data):
        answers = [await data("pod", pod=f"default/{name}") for name in pods]
        answers += [await data(route, node="a") for route in ("overview", "heat_map", "node")]
    assert all(answers)
    assert "hunter2" not in json.dumps(answers)


async def test_only_the_pages_own_files_are_served_and_only_to_be_read():
    async with serving() as (_, client, _):
        assert (await client.get("/page/main.js")).content_type == "text/javascript"
        assert (await client.get("/page/..%2Fdebug.py")).status == 404
        assert (await client.post("/page/data/overview")).status == 405
        assert (await client.get("/", headers={"Host": "rebound.example"})).status == 403
        for path in ("/", "/apis/v1/queue"):
            policy = (await client.get(path)).headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'none';")
