"""The store's news: objects as an informer would decode them, and controllers as under kopf."""

import asyncio

import msgspec
import pytest

from scheduler.offline.decoding import decoded
from scheduler.sdk import PODS, Kind, Object, Plugin, controller, decoder_for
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
