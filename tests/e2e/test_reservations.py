"""Each phase of a Reservation, with the real API server, kopf and kubectl."""

import asyncio
import math
import subprocess
from pathlib import Path

import pytest
import yaml

from scheduler.plugins.reservation.model.objects import RESERVATIONS
from scheduler.sandbox.manifests import node, pod
from tests.plugins.reservation.bookings import (
    DEFAULTS,
    SANDBOXED,
    intruder,
    link,
    owner,
    reservation,
    reusable,
    said,
    why_not_ready,
)
from tests.support.kubectl import PODS, condition, events, node_of
from tests.support.proxy import Answer, Hold, Proxy
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
DEFINITION = yaml.safe_load((ROOT / "charts/berth/definitions/reservations.yaml").read_text())


def reaches(cluster, phase, name="r", test=bool):
    def status():
        found = cluster.api.get(RESERVATIONS.path(name=name)).get("status", {})
        return found.get("phase") == phase and test(found) and found

    return eventually(status, f"Reservation {name} to be {phase}")


async def kubectl(cluster, *words):
    argv = [cluster.binary("kubectl"), f"--kubeconfig={cluster.kubeconfig}", "--cache-dir=", *words]
    return await asyncio.to_thread(subprocess.check_output, argv, text=True, timeout=60)


async def test_the_example_succeeds_and_kubectl_shows_it(cluster, start_daemon):
    cluster.api.create(DEFINITION)
    cluster.api.create(node("a", cpu=2))
    await start_daemon()
    await kubectl(cluster, "apply", "-f", ROOT / "examples/reservation.yaml")
    status = await reaches(cluster, "Succeeded", "checkout")
    stored = cluster.api.get(f"{PODS}/checkout")
    assert link(stored) == "checkout"
    assert status["allocatable"] == {"cpu": "2", "memory": "4Gi"}
    assert status["allocated"] == {"cpu": "1500m", "memory": "4Gi"}
    assert [each["uid"] for each in status["currentOwners"]] == [stored["metadata"]["uid"]]
    assert said(status) == ["Scheduled/True/Scheduled", "Ready/False/Succeeded"]
    head, row = map(str.split, (await kubectl(cluster, "get", "reservations")).splitlines())
    assert head == ["NAME", "PHASE", "NODE", "TTL", "EXPIRES", "AGE"]
    assert row[:4] == ["checkout", "Succeeded", "a", "2h"]
    cluster.api.create(pod("stranger", cpu="500m"))
    await eventually(lambda: node_of(cluster, "stranger"), "the unused room to return")


async def test_one_waits_is_shared_expires_and_is_deleted(cluster, start_daemon):
    cluster.api.create(DEFINITION)
    cluster.api.create_all([node("small", cpu=1), reusable(cpu=4), reservation("bad", ttl="soon")])
    await start_daemon(args={"Reservation": {"gcDurationSeconds": 3600}})
    assert said(await reaches(cluster, "Pending", "bad")) == ["Scheduled/False/Invalid"]
    assert "1 Insufficient cpu" in (await reaches(cluster, "Pending"))["conditions"][0]["message"]

    cluster.api.create(node("a"))
    assert (await reaches(cluster, "Available"))["nodeName"] == "a"
    cluster.api.create_all([pod("stranger", cpu=2), owner("one", cpu=2), owner("two", cpu=2)])
    await reaches(cluster, "Available", test=lambda s: s.get("allocated") == {"cpu": "4"})
    cluster.api.delete(f"{PODS}/one")
    await reaches(cluster, "Available", test=lambda s: s.get("allocated") == {"cpu": "2"})
    await eventually(lambda: condition(cluster, "stranger"), "the stranger's rejection")
    assert node_of(cluster, "stranger") is None

    path = RESERVATIONS.path(name="r")
    cluster.api.patch(path, {"spec": {"ttl": "1ms"}})
    assert said(await reaches(cluster, "Failed"))[1] == "Ready/False/Expired"
    await eventually(lambda: node_of(cluster, "stranger"), "the room to return")
    wanted = {"FailedScheduling", "Scheduled", "Expired"}
    await eventually(lambda: {e["reason"] for e in events(cluster, "r")} == wanted, "its Events")

    long_ago = {"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    cluster.api.patch(f"{path}/status", {"status": {"conditions": [long_ago]}})
    await eventually(lambda: len(cluster.api.list(RESERVATIONS.path())) == 1, "its deletion")


async def test_kube_scheduler_takes_its_room_and_it_moves_with_its_owner(cluster, start_daemon):
    cluster.api.create(DEFINITION)
    cluster.api.create_all([node("a"), reservation(cpu=4)])
    cluster.kube_scheduler()
    await start_daemon()
    await reaches(cluster, "Available")
    cluster.api.create(pod("theirs", cpu=3, scheduler_name="default-scheduler"))
    status = await reaches(cluster, "Waiting")
    assert said(status) == ["Scheduled/True/Scheduled", "Ready/False/RoomTaken"]
    assert why_not_ready(status) == "pod default/theirs took its room on node a: it lacks 3 cpu"

    cluster.api.delete(f"{PODS}/theirs")
    assert said(await reaches(cluster, "Available"))[1] == "Ready/True/Available"
    cluster.api.create(pod("again", cpu=1, scheduler_name="default-scheduler"))
    await reaches(cluster, "Waiting")
    cluster.api.create(owner(cpu=4, affinity={}))
    await eventually(lambda: condition(cluster, "owner"), "the owner's rejection")

    cluster.api.create(node("b"))
    assert (await reaches(cluster, "Succeeded"))["nodeName"] == "b"
    assert node_of(cluster, "owner") == "b"
    cluster.api.create(pod("stranger", cpu=3))
    await eventually(lambda: node_of(cluster, "stranger") == "a", "the old room to be free")
    wanted = {"Displaced", "Restored", "Scheduled"}
    await eventually(lambda: {e["reason"] for e in events(cluster, "r")} >= wanted, "its Events")


@pytest.mark.parametrize("has_moved", [False, True], ids=["placed", "moved"])
async def test_an_owner_uses_it_before_the_watch_shows_it_available(
    cluster, proxy, start_daemon, has_moved
):
    def is_on_b():
        return any("assigned r to b" in each["note"] for each in events(cluster, "r"))

    cluster.api.create(DEFINITION)
    cluster.api.create_all([node("a", cpu=2 if has_moved else 1), reservation(cpu=2)])
    cache = (await start_daemon(proxy.kubeconfig)).cache
    if has_moved:
        await reaches(cluster, "Available")
        cluster.api.create(intruder(cpu=2))
    phase = "Waiting" if has_moved else "Pending"
    await eventually(lambda: cache.get(RESERVATIONS, "r").status.phase == phase, phase)
    proxy.silence("reservations")
    cluster.api.create(node("b"))
    await eventually(is_on_b, "Berth to have the reply")
    cluster.api.create(owner(cpu=1))
    assert await eventually(lambda: node_of(cluster, "owner"), "the owner's bind") == "b"
    assert link(cluster.api.get(f"{PODS}/owner")) == "r"


async def test_a_used_one_stays_used_though_the_scheduler_is_killed(cluster, start_daemon):
    cluster.api.create(DEFINITION)
    cluster.api.create_all([node("a"), reservation(cpu=4)])
    with Proxy(cluster) as proxy:
        first = cluster.berth(None, "--kubeconfig", str(proxy.kubeconfig))
        await reaches(cluster, "Available")
        binding = proxy.inject(Hold(), "POST .*/binding")
        cluster.api.create(owner(cpu=1))
        await eventually(lambda: proxy.seen("POST .*/binding"), "the Binding to be sent")
        first.kill()
        binding.release()
        await eventually(lambda: node_of(cluster, "owner"), "the Binding to land")
    cluster.api.delete(f"{PODS}/owner")
    cluster.api.create(owner("second", cpu=1))
    await start_daemon()
    status = await reaches(cluster, "Succeeded")
    assert [each["name"] for each in status["currentOwners"]] == ["owner"]
    await eventually(lambda: node_of(cluster, "second"), "the room to return")
    assert link(cluster.api.get(f"{PODS}/second")) is None


async def test_a_refused_binding_does_not_use_it_up(cluster, start_daemon):
    cluster.api.create(DEFINITION)
    cluster.api.create_all([node("a"), reservation(cpu=4)])
    with Proxy(cluster) as proxy:
        await start_daemon(proxy.kubeconfig)
        await reaches(cluster, "Available")
        proxy.inject(Answer(403), "POST .*/owner/binding", times=math.inf)
        cluster.api.create(owner(cpu=1))
        await eventually(lambda: condition(cluster, "owner"), "the bind to fail")
        cluster.api.delete(f"{PODS}/owner")
        await reaches(cluster, "Available", test=lambda s: "currentOwners" not in s)
        cluster.api.create(owner("second", cpu=1))
        status = await reaches(cluster, "Succeeded")
        assert [each["name"] for each in status["currentOwners"]] == ["second"]


async def test_it_holds_what_the_api_server_makes_its_pod_request(cluster, start_daemon):
    cluster.api.create(DEFINITION)
    r = reservation(cpu=1, template={"runtimeClassName": "sandboxed"})
    r["spec"]["template"]["metadata"] = {"namespace": "default"}
    cluster.api.create_all([node("a", labels={"sandbox": "yes"}), SANDBOXED, DEFAULTS, r])
    cache = (await start_daemon()).cache
    held = (await reaches(cluster, "Available"))["allocatable"]
    assert held == {"cpu": "1250m", "memory": "1Gi"}
    await eventually(lambda: cache.get(RESERVATIONS, "r").held_node, "Berth to see its own write")
    cluster.api.create(owner(cpu=1, runtimeClassName="sandboxed"))
    assert (await reaches(cluster, "Succeeded"))["allocated"] == held
