import asyncio

import pytest

from scheduler.kube import CatchUp, Informer
from scheduler.kube.leader import catch_up
from scheduler.model.decode import PODS
from scheduler.sandbox.manifests import node
from tests.support.proxy import Answer, Hold
from tests.support.waiting import eventually

UNBOUND = "GET .*spec.schedulerName"


class Cache:
    """The node of each pod."""

    def __init__(self):
        self.nodes = {}

    def put(self, kind, pod):
        self.nodes[pod.name] = pod.node_name

    def delete(self, kind, pod):
        del self.nodes[pod.name]

    async def wait_for_room(self):
        pass


@pytest.fixture
def standby(client, background):
    async def start(profiles=("berth",)):
        cache = Cache()
        barrier = CatchUp(client, cache, profiles)
        pods = Informer(client, PODS, barrier)
        background(pods.run())
        await eventually(pods.synced.is_set, "the first sync")
        return cache, lambda: asyncio.wait_for(barrier.wait(pods), 30)

    return start


def bind(cluster, name):
    binding = {"metadata": {"name": name}, "target": {"name": "a"}}
    cluster.api.request("POST", f"{PODS.path('default', name)}/binding", binding)


async def test_a_silent_watch_is_replaced_without_a_list_of_all_pods(
    cluster, proxy, standby, new_pod
):
    new_pod("bound"), new_pod("deleted")
    cache, caught_up = await standby()
    proxy.silence()
    new_pod("never-seen-unbound")
    bind(cluster, "never-seen-unbound"), bind(cluster, "bound")
    cluster.api.delete(PODS.path("default", "deleted"))
    new_pod("new")
    await caught_up()
    assert cache.nodes == {"bound": "a", "never-seen-unbound": "a", "new": ""}
    assert len(proxy.seen("limit=500")) - len(proxy.seen(UNBOUND)) == 1


@pytest.mark.parametrize("missed", ["a bind", "a new pod"])
async def test_it_waits_for_a_watch_that_lags(
    cluster, proxy, standby, new_pod, monkeypatch, missed
):
    monkeypatch.setattr(catch_up, "TIMEOUT", 0.3)
    new_pod("old")
    cache, caught_up = await standby()
    held = proxy.inject(Hold(), UNBOUND)
    waiting = asyncio.create_task(caught_up())
    await eventually(lambda: proxy.seen(UNBOUND), "the list")
    proxy.silence()
    bind(cluster, "old") if missed == "a bind" else new_pod("new")
    held.release()
    await waiting
    assert cache.nodes == ({"old": "a"} if missed == "a bind" else {"old": "", "new": ""})


async def test_it_ends_on_a_quiet_cluster_whatever_else_is_pending(
    cluster, proxy, standby, new_pod
):
    new_pod("ours"), new_pod("theirs", schedulerName="default-scheduler")
    _, caught_up = await standby(["berth", r"odd,name=\here"])
    cluster.api.create(node("a"))  # the list's version is now one that no pod has
    proxy.inject(Answer(500), UNBOUND)
    await caught_up()
    assert [each.status for each in proxy.seen(UNBOUND)] == [500, 200, 200]
