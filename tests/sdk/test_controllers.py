"""Controllers' retries and patches, on virtual time."""

import asyncio

import pytest
import yaml

from scheduler.sdk import Kind, Object, Plugin, controller, decoder_for
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.simulating import report_of

DRAINS = Kind("example.com/v1", "Drain", "drains", decoder_for(Object), optional=True)


def drain(name, **spec):
    header = {"apiVersion": "example.com/v1", "kind": "Drain"}
    return {**header, "metadata": {"name": name}, "spec": spec}


class Drains(Plugin):
    """It does not watch the kind. A Drain fails as many times as its spec says."""

    def __init__(self, args, handle):
        super().__init__(args, handle)
        self.calls = []

    @controller(DRAINS)
    def changed(self, name, spec, patch, retry, runtime, **_):
        self.calls.append((name, retry, round(runtime.total_seconds(), 1)))
        patch.status["phase"] = spec.get("phase", "Done")
        patch.metadata.labels["seen"] = "yes"
        if retry < spec.get("failures", 0):
            raise RuntimeError("not yet")


def test_a_patch_is_written_and_one_that_changes_nothing_is_no_event():
    with Cluster(drain("a"), plugins=[Drains]) as cluster:
        stored = cluster.get(drain("a"))
        assert stored["status"] == {"phase": "Done"}
        assert stored["metadata"]["labels"] == {"seen": "yes"}
        assert len(cluster.plugin(Drains).calls) == 2


def test_a_kind_that_is_only_controlled_is_not_cached():
    with Cluster(drain("a"), plugins=[Drains]) as cluster:
        (kind,) = (each for each in cluster._run.scheduler.kinds if each.name == "Drain")
        assert not cluster.view.find(kind)


def test_a_failure_is_retried_with_backoff_and_holds_up_no_other_object():
    with Cluster(drain("bad", failures=11), drain("good"), plugins=[Drains]) as cluster:
        assert ["status" in cluster.get(drain(name)) for name in ("bad", "good")] == [False, True]
        cluster.advance(112)
        times = [seconds for name, _, seconds in cluster.plugin(Drains).calls if name == "bad"]
        assert times[:12] == [0, 0.1, 0.3, 0.7, 1.5, 3.1, 6.3, 12.7, 25.5, 51.1, 81.1, 111.1]
        assert cluster.get(drain("bad"))["status"] == {"phase": "Done"}


def test_a_newer_version_replaces_the_retry_at_once():
    with Cluster(drain("a", failures=10, phase="Old"), plugins=[Drains]) as cluster:
        cluster.advance(30)
        cluster.add(drain("a", phase="New"))
        assert cluster.get(drain("a"))["status"] == {"phase": "New"}
        cluster.plugin(Drains).calls.clear()
        cluster.advance(300)
        assert cluster.plugin(Drains).calls == []


def test_the_retries_of_a_deletion_end(caplog):
    with Cluster(drain("a", failures=1000), plugins=[Drains]) as cluster:
        cluster.plugin(Drains).calls.clear()
        cluster.delete(drain("a"))
        cluster.advance(3600)
        assert [retry for _, retry, _ in cluster.plugin(Drains).calls] == list(range(21))
    assert "the controller of Drains gave up on the deletion of Drain a" in caplog.text


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_patch_for_a_deleted_object_is_not_written(is_replaced, caplog):
    class Slow(Plugin):
        @controller(DRAINS)
        async def changed(self, spec, patch, **_):
            await asyncio.sleep(5)
            if spec:
                patch.status["phase"] = "Stale"

    with Cluster(drain("a", old=True), plugins=[Slow]) as cluster:
        cluster.delete(drain("a"))
        cluster.add(*[drain("a")] * is_replaced)
        cluster.advance(60)
        assert "status" not in (cluster.get(drain("a")) or {})
    assert caplog.text == ""


def test_a_controller_that_awaits_something_cancelled_is_retried():
    class Cancelled(Plugin):
        @controller(DRAINS)
        async def changed(self, retry, patch, **_):
            if not retry:
                raise asyncio.CancelledError
            patch.status["phase"] = "Done"

    with Cluster(drain("a"), plugins=[Cancelled]) as cluster:
        cluster.advance(1)
        assert cluster.get(drain("a"))["status"] == {"phase": "Done"}


def test_patch_functions_are_refused(caplog):
    class Functional(Plugin):
        @controller(DRAINS)
        def changed(self, patch, **_):
            patch.fns.append(print)

    with Cluster(drain("a"), plugins=[Functional]):
        assert "`patch.fns` is not supported" in caplog.text


APPROVALS = """
from scheduler.sdk import Kind, Object, Plugin, Rejected, controller, decoder_for

DRAINS = Kind("example.com/v1", "Drain", "drains", decoder_for(Object))

class Approvals(Plugin):
    is_done = False

    def pre_filter(self, cycle):
        return None if self.is_done else Rejected("not drained")

    @controller(DRAINS)
    def changed(self, status, patch, retry, **_):
        if not (status or retry):
            raise RuntimeError("not yet")
        patch.status["phase"] = "Done"
        self.is_done = bool(status)
        self.handle.wake(self)
"""


def test_simulate_retries_and_patches_an_object_that_no_plugin_watches(tmp_path):
    kube = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Approvals"}]}}}],
    }
    own = {"apiVersion": "scheduler.berth/v1", "kind": "BerthConfiguration"}
    config, objects = tmp_path / "berth.yaml", tmp_path / "objects.yaml"
    (tmp_path / "approvals.py").write_text(APPROVALS)
    config.write_text(yaml.safe_dump_all([kube, own | {"pluginSources": ["approvals.py"]}]))
    objects.write_text(yaml.safe_dump_all([node("a"), pod("p"), drain("d")]))
    report = report_of("-f", objects, "--config", config)
    assert [each["name"] for each in report["placed"]] == ["p"]
