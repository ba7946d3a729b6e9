"""The debug port's own routes, over real HTTP."""

import re
from pathlib import Path

import pytest
from aiohttp.test_utils import TestClient, TestServer

from scheduler.sandbox.manifests import node, pod
from scheduler.server.debug import debug_routes
from tests.support.harness import Harness
from tests.support.plugins import Gate

SECRET = [{"name": "main", "image": "pause", "env": [{"name": "PASSWORD", "value": "hunter2"}]}]


@pytest.fixture
async def harness():
    nodes = node("a"), node("b", cpu=8), node("c", unschedulable=True)
    pods = (
        pod("bound", cpu=2, memory="4Gi"),
        pod("large", cpu=9),
        pod("waits", labels={"wait": "600"}, containers=SECRET),
    )
    async with Harness(*nodes, *pods, plugins=[Gate]) as harness:
        yield harness


@pytest.fixture
async def client(harness):
    async with TestClient(TestServer(debug_routes(harness.scheduler))) as client:
        yield client


@pytest.fixture
def get(client):
    async def get(path):
        return await (await client.get(f"/apis/v1/{path}")).json()

    return get


async def test_a_pods_recent_attempts(get):
    (bound,) = (await get("pods/default/bound/attempts"))["items"]
    assert (bound["node"], bound["failure"], bound["rejected"]) == ("b", None, None)
    assert [each["NodeResourcesFit"] for each in bound["scores"].values()] == [75, 62]
    (failed,) = (await get("pods/default/large/attempts"))["items"]
    assert failed["rejected"] == {"Insufficient cpu": 2, "node(s) were unschedulable": 1}
    assert failed["failure"].startswith("0/3 nodes are available")
    assert await get("pods/default/x/attempts") == {
        "message": "no recent attempt for pod default/x"
    }


async def test_the_queue_and_the_waiting_pods(get):
    queue = await get("queue")
    assert queue["counts"] == {"unschedulable": 1, "in flight": 1}
    assert (queue["items"][0]["pod"], queue["items"][0]["attempts"]) == ("default/large", 1)
    assert "NodeResourcesFit" in queue["items"][0]["waitsOn"]
    (waiting,) = (await get("waiting-pods"))["items"]
    assert (waiting["pod"], waiting["waitsOn"]) == ("default/waits", ["Gate"])


async def test_no_route_shows_an_environment_value(client, get, harness):
    (waiting,) = (await get("waiting-pods"))["items"]
    harness.plugin(Gate).waiting("waits").reject(harness.plugin(Gate), "no")
    await harness.settle()
    texts = ""
    for route in (await get("__services__"))["GET"]:
        for name in ("waits", waiting["node"]):
            path = route.replace("{namespace}", "default").replace("{name}", name)
            texts += await (await client.get(path)).text()
    assert ("default/waits" in texts, "hunter2" in texts) == (True, False)


async def test_the_switches_change_the_log_at_once(client, harness, caplog):
    caplog.set_level("INFO", "scheduler.engine.recorder")

    async def lines_after(name, **flags):
        caplog.clear()
        replies = [await client.put(f"/debug/flags/{k}", data=v) for k, v in flags.items()]
        harness.put(pod(name, cpu=1, memory="4Gi"))
        await harness.settle()
        lines = [r.getMessage() for r in caplog.records if r.name == "scheduler.engine.recorder"]
        return [await each.text() for each in replies], lines

    replies, (title, head, rule, first) = await lines_after("p", s="1")
    assert replies == ["successfully set debugTopNScores to 1\n"]
    assert title.startswith("Top1 scores for Pod: default/p, feasibleNodes: 2, plugins:[Taint")
    assert head.startswith("| # | Pod | Node | Score | TaintToleration | NodeResourcesFit |")
    assert first.startswith(f"| 0 | default/p | {harness.bound['p']} | ")
    assert head.count("|") == rule.count("|") == first.count("|")
    assert (await lines_after("q", s="0", f="true"))[1] == [
        'Failed to filter for Pod "default/q" on Node "c", '
        "failedPlugin: NodeUnschedulable, reason: node(s) were unschedulable"
    ]
    assert (await lines_after("r", f="false"))[1] == []


@pytest.mark.parametrize(("flag", "value"), [("s", "-1"), ("s", "²"), ("s", ""), ("f", "maybe")])
async def test_a_bad_value_is_refused(client, flag, value):
    assert (await client.put(f"/debug/flags/{flag}", data=value)).status == 400


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200),
        ({"Host": "[::1]:8080"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example:80"}, 403),
        ({"Host": "localhost:port"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8080", "Origin": "http://localhost:3000"}, 403),
    ],
    ids=str,
)
async def test_a_foreign_host_or_origin_is_refused(client, harness, headers, status):
    assert (await client.get("/apis/v1/queue", headers=headers)).status == status
    assert (await client.put("/debug/flags/s", data="3", headers=headers)).status == status
    assert harness.scheduler.recorder.scores_to_log == (3 if status == 200 else 0)


async def test_the_manual_lists_the_routes(get):
    page = (Path(__file__).parents[2] / "docs/records.md").read_text()
    served = {(m, path) for m, paths in (await get("__services__")).items() for path in paths}
    listed = set(re.findall(r"^\| `(GET|PUT) (\S+)`", page, re.M))
    assert listed == {each for each in served if "/plugins/" not in each[1]}
