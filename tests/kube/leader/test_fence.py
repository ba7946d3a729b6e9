"""No write leaves a replica that may not write, however long ago it was asked for."""

import asyncio
import json
import math
import time

import pytest

from scheduler.engine.ports import Event, FailureReport
from scheduler.kube import ApiWriter, connect
from scheduler.kube.leader.fence import Fence, FencedError
from scheduler.kube.writers import events
from scheduler.model.decode import PODS
from tests.support.kubectl import all_events
from tests.support.proxy import Answer, Hold, LoseRequest, Tunnel
from tests.support.waiting import eventually

WRITES = "^(POST|PUT|PATCH|DELETE) "
BINDS = "POST .*/binding"
REPORT = FailureReport("Unschedulable", "no room", "")


def event(pod):
    return Event("berth", PODS, pod, "Normal", "Scheduled", "Binding", "done")


@pytest.fixture
async def standby(client, background):
    writer = ApiWriter(client, needs_lease=True)
    background(writer.run())
    return writer


@pytest.fixture
def leader(standby):
    standby.hold_lease_until(math.inf)
    return standby


async def test_a_standby_reads_but_neither_writes_nor_saves_writes_up(standby, proxy, new_pod):
    pod = new_pod()
    path = PODS.path(pod.namespace, pod.name)
    assert pod.uid.encode() in await standby.request("GET", path)
    for write in standby.bind(pod, "a", {}), standby.request("delete", path):
        with pytest.raises(FencedError, match="does not hold the Lease"):
            await write
    standby.record(event(pod))
    standby.report_failure(pod, REPORT)
    standby.hold_lease_until(math.inf)
    await standby.flush(30)
    assert (proxy.seen(WRITES), standby.events_dropped) == ([], 0)


async def test_queued_binds_stop_at_the_deadline(client, proxy, new_pod):
    writer, held = ApiWriter(client), proxy.inject(Hold(), BINDS)
    turn = asyncio.Lock()

    async def bind(name):
        async with turn:
            await writer.bind(new_pod(name), "a", {})

    sent, queued = (asyncio.create_task(bind(name)) for name in "ab")
    await eventually(lambda: proxy.seen(BINDS), "the first bind")
    writer.hold_lease_until(time.monotonic())
    held.release()
    await sent
    with pytest.raises(FencedError):
        await queued
    assert len(proxy.seen(WRITES)) == 1


async def test_retries_stop_when_the_lease_is_lost(leader, proxy, new_pod, monkeypatch):
    monkeypatch.setattr(events, "MAX_DEFERRAL", 0)  # or the Event would wait for the other two
    pod = new_pod()
    proxy.inject(Answer(429, retry_after=60), WRITES, math.inf)
    leader.record(event(pod))
    leader.report_failure(new_pod("other"), REPORT)
    bind = asyncio.create_task(leader.bind(pod, "a", {}))
    await eventually(lambda: len(proxy.seen(WRITES)) == 3, "the first tries")
    await asyncio.to_thread(leader.lose_lease)
    leader.hold_lease_until(math.inf)  # a late renewal does not undo that
    async with asyncio.timeout(30):
        with pytest.raises(FencedError, match="lost the Lease"):
            await bind
        await leader.flush(60)
    assert (len(proxy.seen(WRITES)), leader.events_dropped) == (3, 1)


@pytest.mark.parametrize("through_a_proxy", [False, True])
async def test_a_fence_that_closes_while_connecting_stops_the_write(
    cluster, new_pod, stored, tmp_path, through_a_proxy
):
    path, fence = PODS.path("default", new_pod().name), Fence()
    with Tunnel(cluster) as tunnel:
        config = json.loads(cluster.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["proxy-url"] = tunnel.url if through_a_proxy else ""
        (tmp_path / "config").write_text(json.dumps(config))
        async with connect(tmp_path / "config") as client:
            asyncio.get_running_loop().call_soon(fence.shut, "the test says so")
            with pytest.raises(FencedError):
                await client.behind(fence).request("DELETE", path)
        assert bool(tunnel.targets) == through_a_proxy
    assert stored()


async def test_a_hand_over_settles_a_sent_bind_and_then_writes_only_events(
    cluster, leader, proxy, new_pod, stored
):
    sent, unsent = new_pod("sent"), new_pod("unsent")
    proxy.inject(LoseRequest(), BINDS)
    read = proxy.inject(Hold(), "GET .*/pods/sent")
    bind = asyncio.create_task(leader.bind(sent, "a", {}))
    await eventually(lambda: proxy.seen("GET .*/pods/sent"), "the outcome to be looked for")
    leader.leave_unsent_binds()
    with pytest.raises(FencedError, match="handing over"):
        await leader.bind(unsent, "a", {})
    leader.report_failure(unsent, REPORT)
    leader.record(event(unsent))
    read.release()
    await bind

    leader.give_up_lease()
    leader.record(event(sent))
    with pytest.raises(FencedError, match="given up"):
        await leader.request("DELETE", PODS.path("default", "sent"))
    await leader.flush(30)
    assert stored("sent")["spec"]["nodeName"] == "a"
    assert [each["regarding"]["name"] for each in all_events(cluster)] == ["sent"]
    assert not proxy.seen("unsent")


async def test_writes_wait_for_a_late_renewal_where_there_is_no_election(
    cluster, client, proxy, background, new_pod, stored
):
    writer = ApiWriter(client, needs_lease=True, outlasts_outages=True)
    background(writer.run())
    writer.hold_lease_until(time.monotonic())
    pod = new_pod()
    writer.record(event(pod))
    writer.report_failure(new_pod("other"), REPORT)
    bind = asyncio.create_task(writer.bind(pod, "a", {}))
    await eventually(lambda: len(proxy.seen(f"GET .*/pods/{pod.name}")) > 1, "the bind's retries")
    assert not proxy.seen(WRITES)
    writer.hold_lease_until(math.inf)
    await bind
    await writer.flush(30)
    assert stored()["spec"]["nodeName"] == "a"
    assert stored("other")["status"]["conditions"][0]["message"] == "no room"
    assert len(all_events(cluster)) == 1
