"""A plugin with a custom resource of its own, against the real API server and the real kopf."""

import asyncio
import gc
import logging
import math
import threading
from contextlib import suppress

import pytest

from scheduler.cli.daemon import Daemon
from scheduler.kube.informer import informer
from scheduler.model.errors import ApiError, BerthError
from scheduler.sandbox.manifests import definition, node, pod
from scheduler.sdk import (
    MERGE_PATCH,
    Kind,
    Object,
    Plugin,
    PluginError,
    Rejected,
    controller,
    decoder_for,
)
from scheduler.server.listener import Address
from tests.support.harness import configuration
from tests.support.kubectl import condition, events, node_of
from tests.support.proxy import Answer, Hold
from tests.support.waiting import eventually

PASSES = Kind("example.com/v1", "Pass", "passes", decoder_for(Object), optional=True)
DEFINITION = definition("example.com/v1", "Pass", plural="passes", status=True)


class Passes(Plugin):
    """A pod needs a Pass of its name, and each Pass is stamped."""

    watches = (PASSES,)
    refusal = None

    def pre_filter(self, cycle):
        if not cycle.view.get(PASSES, cycle.pod.name, cycle.pod.namespace):
            return Rejected("no pass")
        return None

    @controller(PASSES)
    def changed(self, name, namespace, status, type, **_):  # noqa: A002
        if name == "poison":
            raise RuntimeError("a bug in the handler")
        try:
            self.handle.cluster.node("a")
        except PluginError as error:
            self.refusal = (threading.current_thread().name, str(error))
        if type != "DELETED" and not status:
            self.handle.reconcile(self, (namespace, name))
        return "kopf would write this into the status"

    async def reconcile(self, key):
        stamp = {"status": {"stamped": True}}
        path = f"{PASSES.path(*key)}/status"
        await self.handle.request("PATCH", path, stamp, content_type=MERGE_PATCH)
        self.handle.record_event(PASSES, Object(namespace=key[0], name=key[1]), "Stamped", "done")


@pytest.fixture(autouse=True)
def _look_for_definitions_often(monkeypatch):
    monkeypatch.setattr(informer, "ABSENCE_PERIOD", 0.1)


def new_pass(cluster, name, **metadata):
    metadata = {"name": name, "namespace": "default", **metadata}
    cluster.api.create({"apiVersion": "example.com/v1", "kind": "Pass", "metadata": metadata})


def stamped(cluster, name):
    def is_stamped():
        found = cluster.api.get(PASSES.path("default", name))
        return "status" in found and found

    return eventually(is_stamped, f"Pass {name} to be stamped")


async def test_a_controller_reconciles_and_kopf_leaves_no_trace(cluster, start_daemon):
    cluster.api.create(DEFINITION)
    new_pass(cluster, "poison")
    new_pass(cluster, "early", finalizers=["kopf.zalando.org/KopfFinalizerMarker"])
    scheduler = await start_daemon(plugins=[Passes])
    new_pass(cluster, "late")
    early, late = await stamped(cluster, "early"), await stamped(cluster, "late")
    assert early["status"] == late["status"] == {"stamped": True}
    assert early["metadata"]["finalizers"] == ["kopf.zalando.org/KopfFinalizerMarker"]
    assert not {"annotations", "finalizers"} & late["metadata"].keys()
    (event,) = await eventually(lambda: events(cluster, "late"), "the Event")
    assert (event["regarding"]["kind"], event["reason"]) == ("Pass", "Stamped")
    assert scheduler.profiles["berth"].plugins["Passes"].refusal == (
        "kopf",
        "`cluster` cannot be used from a controller: use it in `reconcile`",
    )


async def test_a_definition_may_come_late_go_and_come_again(cluster, start_daemon, caplog):
    caplog.set_level("INFO", "scheduler.kube")
    cluster.api.create_all([node("a"), pod("p0"), pod("p1")])
    scheduler = await start_daemon(plugins=[Passes])
    await eventually(lambda: condition(cluster, "p0"), "the rejection")
    (absent,) = (line for line in caplog.messages if "installed" in line)
    assert "passes in example.com/v1, podgroups in" in absent
    off = "passes in example.com/v1 are no longer installed"
    for times, name in enumerate(("p0", "p1"), 1):
        cluster.api.create(DEFINITION)
        new_pass(cluster, name)
        await stamped(cluster, name)
        await eventually(lambda name=name: node_of(cluster, name), "the pod to be woken")
        cluster.api.delete(cluster.api.path(DEFINITION))
        await eventually(lambda: is_gone(cluster) and not scheduler.cache.find(PASSES), "its end")
        await eventually(lambda times=times: caplog.text.count(off) == times, "the one line")
        await eventually(lambda: all(t.name != "kopf" for t in threading.enumerate()), "kopf's end")


def is_gone(cluster, path=None):
    with suppress(ApiError):
        return not cluster.api.get(path or cluster.api.path(DEFINITION))
    return True


@pytest.mark.parametrize(
    "request_line",
    [r"/apis/?$", r"passes\?(?!.*fieldSelector).*watch=true.*timeoutSeconds=90\b"],
    ids=["kopf exits", "a watch dies inside kopf"],
)
async def test_controllers_are_started_again(
    cluster, proxy, start_daemon, request_line, monkeypatch
):
    monkeypatch.setattr(informer, "WATCH_SECONDS", (100, 100))  # to tell its watch from kopf's
    cluster.api.create(DEFINITION)
    proxy.inject(Answer(400), request_line, times=1)
    scheduler = await start_daemon(proxy.kubeconfig, plugins=[Passes])
    registry = scheduler.metrics._registry
    await eventually(
        lambda: registry.get_sample_value("berth_controller_restarts_total"), "the restart"
    )
    new_pass(cluster, "after")
    await stamped(cluster, "after")


async def test_a_definition_that_goes_before_berth_hears_of_it_is_no_failure(
    cluster, proxy, start_daemon, caplog, monkeypatch
):
    """One of kopf's watchers meets the 404, and the others are left waiting for a new login."""
    caplog.set_level("INFO", "scheduler.kube")
    monkeypatch.setattr(informer, "WATCH_SECONDS", (100, 100))  # to tell its watches from kopf's
    kopfs = r"\?.*watch=true.*timeoutSeconds=90\b"
    names = ["Doom", "Red", "Green", "Blue", "Pink", "Teal"]
    doomed, *others = [definition("example.org/v1", name) for name in names]
    cluster.api.create_all([doomed, *others, DEFINITION])
    late_watch = proxy.inject(Hold(), "dooms" + kopfs)
    plugins = [Passes, *map(controlling, names)]
    scheduler = await start_daemon(proxy.kubeconfig, plugins=plugins)
    await eventually(lambda: len(proxy.seen(kopfs)) == len(plugins), "kopf's watches")
    [first_run] = [each for each in threading.enumerate() if each.name == "kopf"]

    discovery = proxy.inject(Hold(), "/apis/example.org/v1$", times=math.inf)
    cluster.api.delete(cluster.api.path(doomed))
    await eventually(lambda: is_gone(cluster, "/apis/example.org/v1/dooms"), "the kind to go")
    late_watch.release()
    await eventually(lambda: not first_run.is_alive(), "kopf's end")
    await eventually(lambda: "plugins' controllers" in caplog.text, "the host to notice")
    discovery.release()
    new_pass(cluster, "after")
    await stamped(cluster, "after")

    gc.collect()  # asyncio reports a task's error when it frees the task
    assert [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING] == []
    assert scheduler.metrics._registry.get_sample_value("berth_controller_restarts_total") == 0


def controlling(name):
    kind = Kind("example.org/v1", name, f"{name.lower()}s", decoder_for(Object), optional=True)
    changed = controller(kind)(lambda self, **_: None)
    return type(name, (Plugin,), {"watches": (kind,), "changed": changed})


class Stamps(Plugin):
    """It patches Passes, which it does not watch, and fails on `poison` for good."""

    def __init__(self, args, handle):
        super().__init__(args, handle)
        self.retries = {}

    @controller(PASSES)
    def changed(self, name, patch, retry, **_):
        self.retries[name] = max(retry, self.retries.get(name, 0))
        patch.status["stamped"] = True
        patch.metadata.labels["stamped"] = "yes"
        if name == "poison":
            raise RuntimeError("a bug in the handler")


def retries_of(scheduler, name):
    return scheduler.profiles["berth"].plugins["Stamps"].retries.get(name, 0)


@pytest.mark.parametrize("has_subresource", [True, False])
async def test_a_controller_patches_a_kind_that_is_not_watched_and_comes_late(
    cluster, start_daemon, has_subresource
):
    scheduler = await start_daemon(plugins=[Stamps])
    cluster.api.create(
        definition("example.com/v1", "Pass", plural="passes", status=has_subresource)
    )
    new_pass(cluster, "poison")
    new_pass(cluster, "good")
    good = await stamped(cluster, "good")
    assert (good["status"], good["metadata"]["labels"]) == ({"stamped": True}, {"stamped": "yes"})
    assert not {"annotations", "finalizers"} & good["metadata"].keys()
    await eventually(lambda: retries_of(scheduler, "poison") >= 2, "the retries")
    assert "labels" not in cluster.api.get(PASSES.path("default", "poison"))["metadata"]
    assert not any(scheduler.cache.find(kind) for kind in scheduler.kinds if kind.name == "Pass")


async def test_a_patch_that_is_refused_is_retried(cluster, proxy, start_daemon):
    cluster.api.create(DEFINITION)
    new_pass(cluster, "a", labels={"stamped": "yes"})  # so that no event follows the first patch
    proxy.inject(Answer(500), "PATCH .*/passes/a/status", times=2)
    scheduler = await start_daemon(proxy.kubeconfig, plugins=[Stamps])
    await stamped(cluster, "a")
    assert retries_of(scheduler, "a") == 2


async def test_a_replica_that_has_lost_its_lease_patches_nothing(
    cluster, proxy, start_daemon, caplog
):
    """The fence closes while kopf still runs, as it does when a leader wakes from a freeze."""
    cluster.api.create(DEFINITION)
    new_pass(cluster, "before")
    scheduler = await start_daemon(proxy.kubeconfig, plugins=[Stamps])
    await stamped(cluster, "before")
    scheduler.profiles["berth"].handle._engine.writer.lose_lease()
    new_pass(cluster, "after")
    await eventually(lambda: retries_of(scheduler, "after") >= 2, "the attempts")
    assert proxy.seen("PATCH .*/passes/before")
    assert not proxy.seen("PATCH .*/passes/after")
    assert "this replica has lost the Lease" in caplog.text


@pytest.mark.parametrize("has_subresource", [True, False])
async def test_a_patch_does_not_reach_a_new_object_of_the_same_name(
    cluster, proxy, start_daemon, has_subresource
):
    seen = []

    class Owners(Plugin):
        @controller(PASSES)
        def changed(self, labels, patch, event, **_):
            seen.append(event["type"])
            if "old" in labels:
                patch.status["stale"] = True

    cluster.api.create(
        definition("example.com/v1", "Pass", plural="passes", status=has_subresource)
    )
    new_pass(cluster, "a", labels={"old": ""})
    late = proxy.inject(Hold(), "PATCH .*/passes/a")
    await start_daemon(proxy.kubeconfig, plugins=[Owners])
    await eventually(lambda: proxy.seen("PATCH .*/passes/a"), "the patch")
    cluster.api.delete(PASSES.path("default", "a"))
    new_pass(cluster, "a")
    late.release()
    await eventually(lambda: "DELETED" in seen, "the event that waits for the patch")
    assert "status" not in cluster.api.get(PASSES.path("default", "a"))


async def test_a_controlled_kind_that_is_forbidden_fails_the_start(cluster, proxy):
    """Otherwise kopf would fail again and again, and take the other controllers with it."""
    cluster.api.create(DEFINITION)
    proxy.inject(Answer(403), r"GET .*/passes\?", times=math.inf)
    daemon = Daemon(configuration(plugins=[Stamps]), proxy.kubeconfig, Address("127.0.0.1", 0))
    with pytest.raises(BerthError, match="passes"):
        await asyncio.wait_for(daemon.run(), 30)
