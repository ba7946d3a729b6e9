"""An `allocateOnce` is used once, whenever the scheduler stops, and never by a bind that failed."""

import asyncio

import pytest

from scheduler.offline.store import Key
from scheduler.offline.writer import MemoryWriter
from scheduler.sandbox.manifests import node
from scheduler.sdk import ApiError, Plugin, Rejected
from scheduler.sdk.testing import Cluster
from tests.plugins.reservation.bookings import home, owner, reservation, said, status, why_not_ready


class Stalls(Plugin):
    """Keeps the pod `owner` for 10 s between the mark and the Binding, and then fails it."""

    async def pre_bind(self, cycle, node):
        if cycle.pod.name != "owner" or "free" in cycle.pod.labels:
            return None
        await asyncio.sleep(10)
        return Rejected("it failed")


def listed(cluster):
    return [each["name"] for each in status(cluster).get("currentOwners", [])]


ENDINGS = {
    "is deleted": lambda cluster: cluster.delete(owner()),
    "finishes": lambda cluster: cluster.patch(owner(), {"status": {"phase": "Succeeded"}}),
    "is replaced by a namesake": lambda cluster: (
        cluster.delete(owner()),
        cluster.add(owner(cpu=9)),
    ),
}


@pytest.mark.parametrize("crashes", [False, True], ids=["running", "crash"])
@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_it_stays_used_when_its_owner_goes_before_succeeded_is_written(no_success, ending, crashes):
    with Cluster(node("a"), reservation(cpu=4)) as cluster:
        cluster.add(owner(cpu=1))
        assert home(cluster) == "r"
        ending(cluster)
        if crashes:
            cluster.restart()
        cluster.add(owner("second", cpu=1))
        assert (status(cluster)["phase"], cluster.node_of("second")) == ("Available", None)
        no_success.undo()
        cluster.advance(10)
        assert (status(cluster)["phase"], listed(cluster)) == ("Succeeded", ["owner"])
        assert (cluster.node_of("second"), home(cluster, "second")) == ("a", None)


def test_it_is_used_though_the_watch_never_shows_its_owner_bound(monkeypatch):
    async def bind_and_vanish(self, pod, node_name, annotations):
        self._store.delete(Key.of(owner()))
        await asyncio.sleep(1)

    monkeypatch.setattr(MemoryWriter, "bind", bind_and_vanish)
    with Cluster(node("a"), reservation(cpu=4), owner(cpu=1, affinity={})) as cluster:
        cluster.advance(10)
        assert (status(cluster)["phase"], listed(cluster)) == ("Succeeded", ["owner"])


def test_it_stays_used_when_a_binding_goes_unanswered_and_the_owner_is_gone(monkeypatch):
    async def lose_the_reply(self, pod, node_name, annotations):
        self._store.delete(Key.of(owner()))
        await asyncio.sleep(1)
        raise ApiError(f"pod {pod} was deleted before it was bound", 404)

    monkeypatch.setattr(MemoryWriter, "bind", lose_the_reply)
    with Cluster(node("a"), reservation(cpu=4), owner(cpu=1, affinity={})) as cluster:
        cluster.advance(10)
        assert (status(cluster)["phase"], listed(cluster)) == ("Succeeded", ["owner"])


@pytest.mark.parametrize(
    ("error", "phase"),
    [
        (ApiError("forbidden", 403), "Available"),
        (ApiError("pod default/owner was deleted before it was bound", 404), "Succeeded"),
    ],
    ids=["refused", "unanswered"],
)
def test_only_a_refused_binding_gives_it_back_if_the_owner_goes_at_once(monkeypatch, error, phase):
    async def fail(self, pod, node_name, annotations):
        raise error

    async def already_gone(self, method, path, *args, **options):
        if method == "GET" and "/pods/" in path:
            raise ApiError("not found", 404)
        return await request(self, method, path, *args, **options)

    request = MemoryWriter.request
    monkeypatch.setattr(MemoryWriter, "bind", fail)
    monkeypatch.setattr(MemoryWriter, "request", already_gone)
    with Cluster(node("a"), reservation(cpu=4), owner(cpu=1)) as cluster:
        cluster.delete(owner())
        cluster.advance(10)
        assert status(cluster)["phase"] == phase


def test_no_owner_is_bound_until_the_mark_is_written(faults):
    with Cluster(node("a"), reservation(cpu=4)) as cluster:
        faults += ["refused", "unanswered"]
        cluster.add(owner(cpu=1))
        assert (cluster.node_of("owner"), listed(cluster)) == (None, [])
        cluster.advance(3)
        assert (home(cluster), status(cluster)["phase"]) == ("r", "Succeeded")


@pytest.fixture
def marked():
    with Cluster(node("a"), reservation(cpu=4), plugins=[Stalls]) as cluster:
        cluster.add(owner(cpu=1))
        cluster.advance(6)
        assert (said(status(cluster))[1], listed(cluster)) == ("Ready/False/Allocating", ["owner"])
        yield cluster


@pytest.mark.parametrize("ending", ["fails", "is deleted"])
def test_a_bind_that_is_known_to_have_failed_gives_it_back(marked, ending):
    marked.advance(4.5) if ending == "fails" else marked.delete(owner())
    assert (said(status(marked))[1], listed(marked)) == ("Ready/True/Available", [])
    assert "allocated" not in status(marked)
    marked.add(owner("second", cpu=1))
    assert (home(marked, "second"), listed(marked)) == ("r", ["second"])


def test_an_owner_that_is_deleted_before_its_second_binding_gives_it_back(marked):
    marked.advance(9)
    assert "attempt 2" in why_not_ready(status(marked))
    marked.delete(owner())
    assert (said(status(marked))[1], listed(marked)) == ("Ready/True/Available", [])


def test_after_a_crash_the_marked_pod_gets_it_ahead_of_others(marked):
    marked.add(owner("second", cpu=1, priority=9, affinity={}, preemptionPolicy="Never"))
    marked.patch(owner(), {"metadata": {"labels": {"free": "yes"}}})
    marked.restart()
    assert (home(marked), marked.node_of("second")) == ("r", None)


def test_an_inherited_mark_is_given_up_once_its_binding_can_no_longer_land(marked):
    marked.patch(owner(), {"spec": {"nodeSelector": {"no": "where"}}})
    marked.restart()
    marked.add(owner("second", cpu=1, affinity={}))
    marked.advance(35)
    assert marked.node_of("second") is None
    marked.advance(10)
    assert home(marked, "second") == "r"


def test_another_schedulers_is_not_marked():
    placed = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "4"}}
    theirs = reservation(cpu=4, status=placed, template={"schedulerName": "koord"})
    with Cluster(node("a"), theirs, owner(cpu=1)) as cluster:
        assert (home(cluster), status(cluster)) == ("r", placed)
