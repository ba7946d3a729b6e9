"""The store's news: objects as an informer would decode them, and controllers as under kopf."""

import asyncio

import msgspec
import pytest

from scheduler.offline.decoding import decoded
from scheduler.offline.store import Store
from scheduler.offline.writer import MemoryWriter
from scheduler.sdk import PODS, ApiError, Kind, Object, Plugin, controller, decoder_for
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.harness import merged
from tests.support.simulating import manifest

MAPS = Kind("v1", "ConfigMap", "configmaps", decoder_for(Object))
SCHEDULED = {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2030-01-01T00:00:00Z"}


@pytest.mark.parametrize("node_names", [("", ""), ("a", "b"), ("a", ""), (7, 8)])
@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({}, id="plain"),
        pytest.param({"status": {"conditions": [SCHEDULED]}}, id="with a condition"),
        pytest.param({"status": {"startTime": "2030-01-01T00:00:00Z"}}, id="started"),
        pytest.param({"metadata": {"managedFields": [{}]}}, id="with managed fields"),
        pytest.param({"spec": {"priority": "high"}}, id="with a bad field"),
    ],
)
def test_replicas_are_decoded_as_each_would_be_alone(changes, node_names):
    for number, node_name in enumerate(node_names):
        identity = {"uid": f"uid-{number}", "resourceVersion": str(number)}
        replica = pod(f"p{number}", cpu=1, labels={"app": "p"}, nodeName=node_name)
        stored = merged(merged(replica, metadata=identity), **changes)
        assert decoded(PODS, stored) == PODS.decode(msgspec.json.encode(stored))


def settings(name):
    return manifest("v1", "ConfigMap", name, {"namespace": "default"})


def test_an_async_controller_gets_each_objects_changes_in_turn():
    heard = []

    class Slow(Plugin):
        watches = (MAPS,)

        @controller(MAPS)
        async def changed(self, name, event, **_):
            await asyncio.sleep(5 if event["type"] is None else 0)
            heard.append((name, event["type"]))

    with Cluster(settings("a"), plugins=[Slow]) as cluster:
        cluster.delete(settings("a"))
        cluster.add(settings("b"))
        cluster.advance(6)
    assert heard == [("b", "ADDED"), ("a", None), ("a", "DELETED")]


@pytest.mark.parametrize("error", [RuntimeError, SystemExit])
def test_a_controller_that_raises_is_logged_once_and_stops_nothing(error, caplog):
    class Broken(Plugin):
        watches = (MAPS,)

        @controller(MAPS)
        def changed(self, **_):
            raise error

    with Cluster(node("a"), settings("x"), settings("y"), pod("p"), plugins=[Broken]) as cluster:
        assert cluster.node_of("p") == "a"
    errors = [each.message for each in caplog.records if each.levelname == "ERROR"]
    assert errors == ["the controller of Broken failed on ConfigMap x"]


def test_a_controller_gets_kopfs_other_arguments_and_a_memo_for_each_object():
    heard = []

    class Counts(Plugin):
        watches = (MAPS,)

        @controller(MAPS)
        def changed(self, name, memo, resource, logger, param, retry, started, runtime, **_):
            memo.calls = memo.get("calls", 0) + 1
            heard.append((resource.plural, name, memo.calls))

    with Cluster(settings("a"), settings("b"), plugins=[Counts]) as cluster:
        cluster.delete(settings("a"))
        cluster.add(settings("a"))
    assert heard == [("configmaps", *each) for each in (("a", 1), ("b", 1), ("a", 2), ("a", 1))]


@pytest.mark.parametrize("operator", ["=", "=="])
def test_a_field_selector_decides_what_is_watched(operator):
    selector = f"metadata.name{operator}a"
    one = Kind("v1", "ConfigMap", "configmaps", decoder_for(Object), field_selector=selector)

    class Watches(Plugin):
        watches = (one,)

    with Cluster(settings("a"), settings("b"), plugins=[Watches]) as cluster:
        assert [each.name for each in cluster.view.find(one)] == ["a"]


MAP = "/api/v1/namespaces/default/configmaps/a"
STALE = {"preconditions": {"uid": "an earlier one"}}


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        pytest.param("GET", "/api/v1/namespaces/default/pods", None, 405, id="a list"),
        pytest.param("PATCH", MAP, [{"op": "remove", "path": "/data"}], 405, id="a JSON patch"),
        pytest.param("PATCH", MAP, {"metadata": {"uid": "other"}}, 409, id="a namesake's patch"),
        pytest.param("DELETE", MAP, STALE, 409, id="a namesake's deletion"),
        pytest.param("POST", f"{MAP}/eviction", {"deleteOptions": STALE}, 409, id="or eviction"),
    ],
)
async def test_the_writer_refuses(method, path, body, status):
    store = Store(lambda: 0)
    store.kinds = [MAPS, Kind("v1", "Namespace", "namespaces", decoder_for(Object))]
    stored = [store.put(each) for each in (settings("a"), manifest("v1", "Namespace", "default"))]
    with pytest.raises(ApiError) as refusal:
        await MemoryWriter(store).request(method, path, body)
    assert (refusal.value.status, list(store.objects.values())) == (status, stored)
