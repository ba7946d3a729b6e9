import asyncio
import dataclasses
import math
import re
import time

import msgspec
import pytest

from scheduler.kube import Informer, connect
from scheduler.kube.informer import informer, listing
from scheduler.kube.informer.known_objects import KnownObjects
from scheduler.kube.writers.pods import read_pod
from scheduler.model.decode import PODS, decode_pod
from scheduler.model.errors import ApiError
from scheduler.sandbox import manifests
from tests.support.fuzzing import with_deep_field
from tests.support.proxy import Answer, LoseRequest
from tests.support.waiting import eventually

POD = "/api/v1/namespaces/default/pods/"
LIST = r"GET /api/v1/pods\?limit=\d+&"
WATCH = "watch=true"


class Recorder:
    def __init__(self):
        self.calls = []
        self.objects = {}
        self.room = asyncio.Event()
        self.room.set()
        self.waits = 0

    def put(self, kind, obj):
        assert self.objects.get(obj.name, obj).uid == obj.uid
        self.objects[obj.name] = obj
        self.calls.append(f"put {obj.name}")

    def delete(self, kind, obj):
        assert self.objects.pop(obj.name).uid == obj.uid
        self.calls.append(f"delete {obj.name}")

    async def wait_for_room(self):
        self.waits += 1
        await self.room.wait()

    async def sees(self, call):
        await eventually(lambda: call in self.calls, call)


@pytest.fixture
def follow(client, background):
    async def start(kind=PODS):
        sink = Recorder()
        follower = Informer(client, kind, sink)
        background(follower.run())
        await eventually(follower.synced.is_set, "the first sync")
        return sink

    return start


def relabel(cluster, name, value="x"):
    cluster.api.patch(POD + name, {"metadata": {"labels": {"changed": value}}})


async def test_it_lists_in_pages_and_then_watches(cluster, proxy, follow, new_pod, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    for name in "abcde":
        new_pod(name)
    sink = await follow()
    assert (sorted(sink.objects), len(proxy.seen(LIST)), sink.waits) == (list("abcde"), 3, 3)

    sink.calls.clear()
    relabel(cluster, "a")
    cluster.api.delete(POD + "b")
    cluster.api.patch(POD + "c/status", {"status": {"phase": "Succeeded"}})
    await sink.sees("delete c")
    assert sorted(sink.objects) == list("ade")
    assert sink.objects["a"].labels == {"changed": "x"}


async def test_a_routine_report_moves_the_version_and_delivers_nothing(
    cluster, client, background, new_pod
):
    def report(ready, **more):
        conditions = [{"type": "Ready", "status": ready}]
        status = {"startTime": "2030-01-01T00:00:00Z", "conditions": conditions, **more}
        return cluster.api.patch(POD + "a/status", {"status": status})["metadata"]

    new_pod("a")
    report("False")
    follower = Informer(client, PODS, sink := Recorder())
    background(follower.run())
    await eventually(follower.synced.is_set, "the first sync")
    version = int(report("True")["resourceVersion"])
    await eventually(lambda: follower.version >= version, "the report")
    assert sink.calls == ["put a"]
    report("True", phase="Running")
    cluster.api.delete(POD + "a")
    await sink.sees("delete a")
    assert sink.calls[:2] == ["put a", "put a"]


async def test_it_reads_nothing_more_while_the_sink_is_full(follow, new_pod):
    sink, other = await follow(), await follow()
    sink.room.clear()
    new_pod("a")
    await sink.sees("put a")
    new_pod("b")
    await other.sees("put b")
    assert sink.calls == ["put a"]
    sink.room.set()
    await sink.sees("put b")


async def test_an_outage_is_one_line_and_the_watch_resumes(proxy, follow, new_pod, warnings):
    sink = await follow()
    new_pod("before")
    await sink.sees("put before")
    proxy.inject(Answer(500), times=1)
    proxy.inject(Answer(403), times=1)
    proxy.cut()
    new_pod("during")
    await sink.sees("put during")
    assert sink.calls == ["put before", "put during"]
    assert (len(proxy.seen(LIST)), len(warnings())) == (1, 1)


@pytest.mark.parametrize("fault", [LoseRequest(), Answer(503)], ids=["no answer", "a gateway's"])
async def test_an_outage_that_could_hide_a_restore_starts_a_new_list(proxy, follow, fault):
    await follow()
    proxy.inject(fault, times=2)  # aiohttp repeats a GET once by itself
    proxy.cut()
    await eventually(lambda: len(proxy.seen(LIST)) >= 2, "a second list")


async def test_a_relist_after_a_restart_delivers_only_what_changed(cluster, proxy, follow, new_pod):
    for name in ("changed", "deleted", "namesake", "same"):
        new_pod(name)
    sink = await follow()
    sink.calls.clear()
    proxy.go_down()
    relabel(cluster, "changed")
    cluster.api.delete(POD + "deleted")
    cluster.api.delete(POD + "namesake")
    new_pod("namesake")
    cluster.restart_api_server()
    proxy.come_up()
    await sink.sees("delete deleted")
    assert sink.calls == ["put changed", "delete namesake", "put namesake", "delete deleted"]


async def test_a_list_whose_next_page_expired_starts_again(proxy, follow, new_pod, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    new_pod("a"), new_pod("b")
    proxy.inject(Answer(410), "continue=")
    assert (await follow()).calls == ["put a", "put b"]


async def test_too_large_a_version_starts_a_new_list(proxy, follow):
    await follow()
    proxy.inject(Answer(504, "Timeout: Too large resource version: 9, current: 1"), WATCH)
    proxy.cut()
    await eventually(lambda: len(proxy.seen(LIST)) == 2, "a second list")


async def test_a_version_from_the_future_starts_a_new_list(proxy, follow, new_pod):
    def from_the_future(raw):
        return msgspec.structs.replace(decode_pod(raw), resource_version=str(10**12))

    sink = await follow(dataclasses.replace(PODS, decode=from_the_future))
    new_pod("a")
    await sink.sees("put a")
    proxy.cut()
    new_pod("b")
    await sink.sees("put b")


async def test_a_silent_watch_is_replaced(proxy, follow, new_pod, monkeypatch, warnings):
    def is_noticed():
        proxy.silence(WATCH)  # the first watch may have ended before it was silenced
        return warnings()

    monkeypatch.setattr(informer, "WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(informer, "WATCH_GRACE", 0.5)
    sink = await follow()
    proxy.silence()
    new_pod("a")
    await eventually(is_noticed, "the silence to be noticed")
    await sink.sees("put a")
    assert "no answer within 1.5 s" in warnings()[0]
    await eventually(lambda: len(proxy.seen(LIST)) >= 2, "a list, as silence may hide a restore")


async def test_a_quiet_watch_stays_young_and_one_that_fails_grows_old(
    client, proxy, background, monkeypatch
):
    monkeypatch.setattr(informer, "WATCH_SECONDS", (2, 2))
    follower = Informer(client, PODS, Recorder())
    background(follower.run())
    await eventually(lambda: len(proxy.seen(WATCH)) >= 2, "the second watch")
    renewed = time.monotonic()
    await eventually(
        lambda: time.monotonic() - follower.age > renewed + 0.5, "its age to start anew"
    )
    proxy.inject(Answer(403), WATCH, math.inf)
    await eventually(lambda: proxy.seen(WATCH)[-1].status == 403, "the first refusal")
    refused, tries = time.monotonic(), len(proxy.seen(WATCH))
    await eventually(lambda: len(proxy.seen(WATCH)) > tries + 1, "further tries")
    assert time.monotonic() - refused < follower.age


async def test_a_bookmark_moves_the_version_and_delivers_nothing(
    proxy, follow, new_pod, monkeypatch
):
    def watched_from():
        return int(re.search(r"resourceVersion=(\d+)", proxy.seen(WATCH)[-1].path)[1])

    monkeypatch.setattr(informer, "WATCH_SECONDS", (4, 4))  # one is sent 2 s before the end
    sink = await follow(dataclasses.replace(PODS, field_selector="metadata.name=wanted"))
    version = int(new_pod("unwanted").resource_version)
    # A later bookmark also counts the API server's own writes.
    await eventually(lambda: watched_from() >= version, "a watch from the bookmark")
    assert (sink.calls, len(proxy.seen(f"limit={listing.PAGE_SIZE}&"))) == ([], 1)


async def test_an_object_near_the_size_limit_arrives(cluster, follow):
    sink = await follow()
    pod = manifests.pod("huge")
    pod["spec"]["containers"][0]["args"] = ["<" * 1_400_000]  # 8 MB once the server escapes it
    cluster.api.create(pod)
    await sink.sees("put huge")
    assert "huge" in (await follow()).objects


async def test_an_unreadable_object_is_logged_once_and_skipped(cluster, follow, new_pod, warnings):
    def fussy(raw):
        if (pod := decode_pod(raw)).name == "odd":
            raise KeyError("no such thing")
        return pod

    new_pod("odd")
    sink = await follow(dataclasses.replace(PODS, decode=fussy))
    relabel(cluster, "odd")
    cluster.api.delete(POD + "odd")
    new_pod("plain")
    await sink.sees("put plain")
    assert sink.calls == ["put plain"]
    assert warnings() == ["Pod default/odd cannot be read and is skipped: 'no such thing'"]


async def test_a_start_outlasts_a_few_server_errors(proxy, follow, new_pod):
    new_pod("a")
    proxy.inject(Answer(503), times=2)
    assert (await follow()).calls == ["put a"]


async def failure_to_start(kubeconfig, kind=PODS):
    async with connect(kubeconfig) as client:
        follower = Informer(client, kind, Recorder())
        with pytest.raises(ApiError) as caught:
            await asyncio.wait_for(follower.run(), 20)
    assert not follower.synced.is_set()
    [line] = str(caught.value).splitlines()
    return line


async def test_an_unreachable_server_is_named(proxy, monkeypatch):
    monkeypatch.setattr(informer, "STARTUP_RETRY_SECONDS", 0.1)
    proxy.go_down()
    line = await failure_to_start(proxy.kubeconfig)
    assert line == f"cannot reach the API server at {proxy.url}: Connection refused"


async def test_a_server_is_named_without_its_password(cluster, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(informer, "STARTUP_RETRY_SECONDS", 0.1)
    proxy.go_down()
    address = proxy.url.partition("://")[2]
    kubeconfig = cluster.write_kubeconfig(tmp_path / "config", server=f"http://me:secret@{address}")
    line = await failure_to_start(kubeconfig)
    assert line == f"cannot reach the API server at http://{address}: Connection refused"


async def test_a_server_that_is_something_else_is_named(proxy, monkeypatch):
    monkeypatch.setattr(informer, "STARTUP_RETRY_SECONDS", 0.1)
    proxy.inject(Answer(200), times=math.inf)
    assert "does not answer like an API server" in await failure_to_start(proxy.kubeconfig)


async def test_rejected_credentials_are_named(cluster, tmp_path):
    path = cluster.write_kubeconfig(tmp_path / "config", token="wrong")
    assert f"rejected the credentials from kubeconfig {path}" in await failure_to_start(path)


async def test_the_missing_verb_and_resource_are_named(cluster, tmp_path):
    token = cluster.service_account_token("default", "berth")
    path = cluster.write_kubeconfig(tmp_path / "config", token=token)
    assert 'cannot list resource "pods"' in await failure_to_start(path)

    header = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "lister"}}
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    cluster.api.create(header | {"kind": "ClusterRole", "rules": [rule]})
    role = {"kind": "ClusterRole", "name": "lister"}
    account = {"kind": "ServiceAccount", "namespace": "default", "name": "berth"}
    cluster.api.create(
        header | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [account]}
    )

    async def lacks_watch():
        return 'cannot watch resource "pods"' in await failure_to_start(path)

    await eventually(lacks_watch, "the role to apply")


async def test_a_kind_that_is_not_served_is_named(cluster):
    kind = dataclasses.replace(PODS, api_version="example.com/v1", plural="widgets")
    line = await failure_to_start(cluster.kubeconfig, kind)
    assert "does not serve widgets in example.com/v1" in line


class TestWithoutTheProxy:
    """It decodes what it carries."""

    @pytest.fixture
    async def client(self, cluster):
        async with connect(cluster.kubeconfig) as client:
            yield client

    async def test_a_pod_that_is_nested_too_deep_is_watched_listed_and_read(self, client, follow):
        deep = manifests.pod("deep", cpu=1)
        fields = msgspec.Raw(b'{"f:a":' * 3000 + b"{}" + b"}" * 3000)
        entry = {"operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
        deep["metadata"]["managedFields"] = [{**entry, "manager": "m", "fieldsV1": fields}]
        watching = await follow()
        assert bytes(fields) in await client.request("POST", POD.rstrip("/"), deep)
        await watching.sees("put deep")
        listed = (await follow()).objects["deep"]
        assert listed == watching.objects["deep"]
        assert listed.requests == {"cpu": 1000}
        assert (await read_pod(client, listed)).uid == listed.uid
        await client.request("DELETE", POD + "deep")
        await watching.sees("delete deep")


def test_an_object_may_be_too_deep_for_its_own_decoder_alone():
    """It runs further down the stack than the decoder of the page."""
    sink = Recorder()
    KnownObjects(PODS, sink).put(with_deep_field(manifests.pod("deep", cpu=1)).encode())
    assert sink.objects["deep"].requests == {"cpu": 1000}


async def test_a_dispensable_kind_has_no_objects_until_it_may_be_listed(
    proxy, follow, new_pod, warnings
):
    new_pod("a")
    proxy.inject(Answer(403), LIST, times=3)
    sink = await follow(dataclasses.replace(PODS, dispensable=True))
    assert sink.calls == []
    await sink.sees("put a")
    (warning,) = warnings()
    assert "may not list pods in v1" in str(warning)


async def test_a_dispensable_kind_that_may_not_be_watched_is_listed_again(proxy, follow, new_pod):
    new_pod("a")
    proxy.inject(Answer(403), WATCH, times=1000)
    sink = await follow(dataclasses.replace(PODS, dispensable=True))
    new_pod("b")
    await sink.sees("put b")
