"""The engine in memory, with extenders over real HTTP."""

import asyncio
import base64
import json
import socket
import ssl
import threading
from contextlib import AsyncExitStack

import pytest

from scheduler.config import ConfigError
from scheduler.kube.extenders import extender_client
from scheduler.model.errors import BerthError
from scheduler.sandbox.certificates import Authority
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Code, Decision, Plugin, Rejected
from tests.support.extender import ExtenderServer, keeping, offered
from tests.support.harness import Harness, configuration
from tests.support.plugins import plugin
from tests.support.waiting import eventually

NODES = node("a", cpu=8), node("b"), node("c", cpu=2)
FPGA = "example.com/fpga"


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    return lambda **verbs: stack.enter_context(ExtenderServer(**verbs))


@pytest.fixture
def start(stack):
    async def start(*extenders, objects=NODES, **options):
        transport = await stack.enter_async_context(extender_client((), lambda: None))
        harness = Harness(*objects, extenders=list(extenders), transport=transport, **options)
        return await stack.enter_async_context(harness)

    return start


async def outcome(harness, manifest):
    """The pod's node, or why it has none."""
    name = manifest["metadata"]["name"]
    harness.put(manifest)
    await eventually(lambda: name in harness.bound or name in harness.reports, "an outcome")
    return harness.bound.get(name) or harness.reports[name].message


def all_pass(request):
    return keeping(request, offered(request))


def favouring(name, score=10):
    return lambda request: [{"Host": name, "Score": score}]


@pytest.mark.parametrize("by_name", [False, True], ids=["whole nodes", "names"])
async def test_filters_run_in_turn_with_the_ignorable_last_on_one_connection(serve, start, by_name):
    first = serve(filter=lambda r: keeping(r, "bc", FailedNodes={"a": "no licence"}))
    last = serve(filter=lambda r: keeping(r, "c"))
    harness = await start(
        last.config(ignorable=True, nodeCacheCapable=by_name),
        first.config(nodeCacheCapable=by_name),
    )
    assert [await outcome(harness, pod(name)) for name in "pq"] == ["c", "c"]
    assert [offered(each) for each in last.seen("filter")] == [["b", "c"]] * 2
    assert (first.connections, first.seen("filter")[0]["Pod"]["spec"]) == (1, pod("p")["spec"])


async def test_reasons_and_codes_reach_the_record(serve, start):
    failed = {"failednodes": {"a": "busy", "b": "busy"}, "FailedAndUnresolvableNodes": {"b": "old"}}
    server = serve(filter=lambda request: failed)
    decision = await (await start(server.config())).decide(pod("p"))
    dropped = f"node(s) were dropped by the extender at {server.url}"
    assert decision.reasons_by_node() == {"a": "busy", "b": "old", "c": dropped}
    assert decision.verdicts.curable().tolist() == [True, False, False]
    assert decision.failure.rejected_by == {server.url: Code.UNRESOLVABLE}


async def test_a_rejected_pod_is_retried_on_any_change(serve, start):
    server = serve(filter=lambda request: {})
    harness = await start(server.config())
    await outcome(harness, pod("p"))
    server.verbs["filter"] = all_pass
    harness.put(node("c", annotations={"licence": "renewed"}))
    await harness.skip(1)  # its backoff
    await eventually(lambda: "p" in harness.bound, "the retry")


async def test_nodes_are_scored_with_their_real_pods_after_a_filter(serve, start):
    objects = node("a"), node("b"), pod("heavy", cpu=3, memory="12Gi", nodeName="a")
    harness = await start(serve(filter=all_pass).config(), objects=objects)
    scores = (await harness.decide(pod("p", cpu=1))).scores_of("NodeResourcesFit")
    assert scores["a"] < scores["b"]


async def test_prioritize_calls_run_side_by_side_and_are_weighted(serve, start):
    both_called = threading.Barrier(2, timeout=30)

    def answering(reply):
        return lambda request: (both_called.wait(), reply)[1]

    one = serve(prioritize=answering([{"host": "c", "score": 4}, {"HOST": "c", "Score": 1}]))
    two = serve(prioritize=answering([{"Host": "b", "Score": 1}, {"Host": "gone", "Score": 9}]))
    harness = await start(one.config(weight=3), two.config())
    decision = await harness.decide(pod("p"))
    weighted = [(each.weight * each.normalized).tolist() for each in decision.scores[-2:]]
    assert (weighted, decision.node_name) == ([[0, 0, 150], [0, 10, 0]], "c")


@pytest.mark.parametrize(
    ("score", "winner"), [(1000, "c"), (2**63 - 1, "c"), (-(2**63), "a")], ids=str
)
async def test_scores_out_of_range_are_used_and_never_wrap(serve, start, score, winner):
    harness = await start(serve(prioritize=favouring("c", score)).config(weight=2**31 - 1))
    assert await outcome(harness, pod("p", cpu=1, memory="2Gi")) == winner


async def test_only_pods_that_name_a_managed_resource_are_sent(serve, start):
    server = serve(filter=all_pass)
    managed = [{"name": FPGA, "ignoredByScheduler": True}]
    harness = await start(server.config(managedResources=managed))
    pods = pod("plain", labels={FPGA: "x"}), *(pod(f"p{n}", resources={FPGA: n}) for n in (0, 1))
    assert {await outcome(harness, each) for each in pods} <= set("abc")
    assert [each["Pod"]["metadata"]["name"] for each in server.seen("filter")] == ["p0", "p1"]


async def test_in_a_large_cluster_an_extender_gets_a_sample_that_rotates(serve, start):
    server = serve(filter=all_pass)
    nodes = [node(f"n{number}") for number in range(200)]
    harness = await start(server.config(nodeCacheCapable=True), objects=nodes)
    for name in "pq":
        await outcome(harness, pod(name))
    first, second = (set(offered(each)) for each in server.seen("filter"))
    assert (len(first), len(second), first & second) == (100, 100, set())


# Bad input


def endless(stream):
    stream.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        stream.write(b" " * 2**20)


BAD_REPLIES = {
    "a status": (500, "it answered with code 500"),
    "a redirect": (302, "it answered with code 302"),
    "garbage": (b"<html>", "its reply b'<html>' cannot be read"),
    "nothing": (b"", "its reply b'' cannot be read"),
    "another shape": ("text", "cannot be read: Expected"),
    "deep nesting": (b"[" * 100_000, "cannot be read"),
    "no HTTP": (lambda stream: stream.write(b"hello\r\n\r\n"), "the reply is not valid HTTP"),
    "a hang-up": (lambda stream: None, "the connection was cut"),
    "an endless body": (endless, "the reply is over 16 MiB"),
    "an error": ({"Error": "out of licences"}, "out of licences"),
    "an unknown name": ({"NodeNames": ["a", "x"]}, "it passed node 'x', which it was not offered"),
    "an unknown node": ({"Nodes": {"items": [{"metadata": {"name": "x"}}]}}, "passed node 'x'"),
}


@pytest.mark.parametrize(("reply", "cause"), BAD_REPLIES.values(), ids=BAD_REPLIES)
async def test_a_bad_reply_costs_one_attempt_or_none(serve, start, reply, cause):
    server = serve(filter=lambda r: reply if r["Pod"]["metadata"]["name"] == "p" else all_pass(r))
    strict = await start(server.config(nodeCacheCapable=True))
    message = await outcome(strict, pod("p"))
    assert message.startswith(f"filter with extender at URL {server.url}: ")
    assert (cause in message, strict.reports["p"].reason) == (True, "SchedulerError")
    assert await outcome(strict, pod("next")) in set("abc")

    lenient = await start(server.config(nodeCacheCapable=True, ignorable=True))
    assert await outcome(lenient, pod("p", cpu=1, memory="2Gi")) == "a"

    scoring = await start(serve(prioritize=lambda request: reply).config())
    assert await outcome(scoring, pod("p", cpu=1, memory="2Gi")) == "a"
    (record,) = await eventually(lambda: scoring.scheduler.recorder.ring.of("default/p"), "it")
    assert record.extender_calls[0].outcome.startswith("failed: ")
    assert "NodeResourcesFit" in record.scorers


async def test_one_that_is_down_is_named_without_its_password(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        harness = await start({"urlPrefix": f"http://me:secret@{address}", "filterVerb": "f"})
        message = await outcome(harness, pod("p"))
    assert message == f"filter with extender at URL http://{address}: Connection refused"
    assert "secret" not in message


async def test_one_that_is_slow_times_out(serve, start):
    server = serve(filter=lambda request: server.closing.wait())
    harness = await start(server.config(httpTimeout="50ms"))
    assert (await outcome(harness, pod("p"))).endswith(": no answer within 0.05 s")


async def test_binds_go_on_while_an_extender_is_slow(serve, start):
    go_on = asyncio.Event()
    server = serve(filter=lambda request: server.closing.wait())

    async def pre_bind(cycle, node):
        await go_on.wait()

    config = server.config(managedResources=[{"name": FPGA, "ignoredByScheduler": True}])
    harness = await start(config, plugins=[plugin(pre_bind=pre_bind)])
    harness.put(pod("earlier"), pod("stuck", resources={FPGA: 1}))
    await eventually(lambda: server.requests, "the call")
    go_on.set()
    await eventually(lambda: "earlier" in harness.bound, "the bind")
    assert not harness.reports
    server.closing.set()


async def test_a_decision_that_a_plan_made_by_itself_reaches_the_binding_extender(serve, start):
    class Planner(Plugin):
        async def plan(self, cycle):
            await self.handle.commit([Decision(cycle.pod, cycle, "a")])

    server = serve(bind=lambda request: {"Error": "no licence"})
    harness = await start(server.config(), plugins=[Planner])
    harness.on_request = lambda *_: json.dumps(pod("p")).encode()
    assert (await outcome(harness, pod("p"))).endswith(": no licence")


# Preemption

FULL = (
    *(node(name) for name in "ab"),
    *(pod(f"{name}{n}", cpu=2, nodeName=name, priority=n) for name in "ab" for n in (1, 2)),
)
URGENT = pod("urgent", cpu=2, priority=9)


def evicted(harness):
    return [path.rpartition("/")[2] for method, path, _ in harness.requests if method == "DELETE"]


def victims(**uids_by_node):
    by_node = {n: {"Pods": [{"UID": uid} for uid in uids]} for n, uids in uids_by_node.items()}
    return {"NodeNameToMetaVictims": by_node}


async def test_the_preempt_verb_chooses_among_nodes_and_may_change_victims(serve, start):
    server = serve(preempt=lambda request: victims(b=["default/b2"]))
    harness = await start(server.config(nodeCacheCapable=True), objects=FULL)
    await outcome(harness, URGENT)
    assert await eventually(lambda: evicted(harness), "the eviction") == ["b2"]
    assert harness.reports["urgent"].nominated_node == "b"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (victims(), "the extenders accept no node"),
        (victims(a=["default/b1"]), "its victim 'default/b1' is not on node a"),
        (victims(a=[]), "it named no victim on node a"),
        (victims(x=["default/a1"]), "it chose node 'x', which it was not offered"),
        (503, "it answered with code 503"),
    ],
)
async def test_after_a_bad_preempt_reply_no_one_is_evicted(serve, start, reply, words):
    server = serve(preempt=lambda request: reply)
    harness = await start(server.config(nodeCacheCapable=True), objects=FULL)
    assert words in await outcome(harness, URGENT)
    assert harness.reports["urgent"].nominated_node == ""


async def test_an_extender_cannot_name_a_victim_that_a_plugin_protects(serve, start):
    class Protector(Plugin):
        def judge_victim(self, cycle, victim):
            return Rejected("it is precious") if victim.name == "b2" else None

    config = serve(preempt=lambda request: victims(b=["default/b2"])).config(nodeCacheCapable=True)
    harness = await start(config, objects=FULL, plugins=[Protector])
    assert "the extenders accept no node" in await outcome(harness, URGENT)
    assert evicted(harness) == []


async def test_an_ignorable_extender_that_fails_does_not_stop_preemption(serve, start):
    config = serve(preempt=lambda request: 503).config(nodeCacheCapable=True, ignorable=True)
    harness = await start(config, objects=FULL)
    await outcome(harness, URGENT)
    assert await eventually(lambda: evicted(harness), "the eviction") in (["a1"], ["b1"])


@pytest.mark.parametrize("has_one", ["a", "b", ""])
async def test_no_eviction_on_a_node_that_lacks_what_only_an_extender_tracks(serve, start, has_one):
    server = serve(filter=lambda request: keeping(request, has_one, FailedNodes={"a": "no FPGA"}))
    managed = [{"name": FPGA, "ignoredByScheduler": True}]
    harness = await start(server.config(managedResources=managed), objects=FULL)
    await outcome(harness, pod("urgent", cpu=2, priority=9, resources={FPGA: 1}))
    await harness.settle()
    assert evicted(harness) == [f"{name}1" for name in has_one]


async def test_no_eviction_where_only_the_extender_refuses(serve, start):
    server = serve(filter=lambda request: {"FailedNodes": dict.fromkeys("ab", "no FPGA")})
    harness = await start(server.config(), objects=FULL)
    assert "2 Preemption is not helpful" in await outcome(harness, pod("small", priority=9))


# TLS


@pytest.fixture
def pki(tmp_path):
    authority = Authority(tmp_path / "ca.crt")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.serving(tmp_path / "serving"))
    context.load_verify_locations(tmp_path / "ca.crt")
    context.verify_mode = ssl.CERT_REQUIRED
    pair = authority.client(tmp_path / "client", "berth", ())
    files = {"caFile": tmp_path / "ca.crt", "certFile": pair.certificate, "keyFile": pair.key}
    return context, files


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({}, None),
        ({"serverName": "kubernetes.default.svc"}, None),
        ({"caFile": ""}, "certificate verify failed"),
        ({"caFile": "", "insecure": True}, None),
        ({"serverName": "other.example"}, "Hostname mismatch"),
        ({"certFile": "", "keyFile": ""}, "filter with extender at URL https://"),
    ],
    ids=[
        "files",
        "a server name",
        "no CA, so the system's",
        "insecure",
        "a wrong name",
        "no client certificate",
    ],
)
async def test_tls(serve, start, pki, changes, problem):
    context, files = pki
    tls = {key: str(path) for key, path in files.items()} | changes
    server = serve(tls=context, filter=lambda request: keeping(request, "c"))
    result = await outcome(await start(server.config(enableHTTPS=True, tlsConfig=tls)), pod("p"))
    assert problem in result if problem else result == "c"


async def test_with_no_ca_the_systems_roots_are_trusted(serve, start, pki, monkeypatch):
    context, files = pki
    monkeypatch.setenv("SSL_CERT_FILE", str(files.pop("caFile")))
    server = serve(tls=context, filter=lambda request: keeping(request, "c"))
    config = server.config(enableHTTPS=True, tlsConfig={k: str(v) for k, v in files.items()})
    assert await outcome(await start(config), pod("p")) == "c"


def test_enable_https_beside_an_http_url_is_noted():
    entry = {"urlPrefix": "http://localhost", "filterVerb": "f", "enableHTTPS": True}
    assert "enableHTTPS has no effect" in configuration(extenders=[entry]).notes[0]


async def test_tls_from_data_and_from_files_that_are_renewed(serve, start, pki, tmp_path):
    context, files = pki
    server = serve(tls=context, filter=lambda request: keeping(request, "c"))
    data = {k.replace("File", "Data"): base64.b64encode(v.read_bytes()) for k, v in files.items()}
    tls = {key: value.decode() for key, value in data.items()}
    assert await outcome(await start(server.config(tlsConfig=tls)), pod("p")) == "c"

    Authority(renewed := tmp_path / "renewed.crt")
    harness = await start(server.config(tlsConfig=tls | {"caData": "", "caFile": str(renewed)}))
    assert "certificate verify failed" in await outcome(harness, pod("p"))
    files["caFile"].replace(renewed)
    assert await outcome(harness, pod("q")) == "c"


async def test_a_client_refuses_to_bind_by_default(serve):
    (extender,) = configuration(extenders=[serve(bind=lambda _: {}).config()]).settings.extenders
    async with extender_client([extender]) as client:
        with pytest.raises(BerthError, match="may not bind"):
            await client.post(extender, "bind", b"{}")


async def test_a_missing_certificate_stops_the_start():
    entry = {"urlPrefix": "https://localhost", "filterVerb": "f", "tlsConfig": {"caFile": "gone"}}
    with pytest.raises(BerthError, match="https://localhost: tlsConfig: cannot read gone"):
        await extender_client(configuration(extenders=[entry]).settings.extenders).__aenter__()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"urlPrefix": "extender:80"}, r"\[0\].urlPrefix: must be a URL"),
        ({"urlPrefix": "http://a:port"}, r"\[0\].urlPrefix: must be a URL"),
        ({"httpTimeout": "5"}, r"\[0\].httpTimeout: '5' is not a duration"),
        ({"tlsConfig": {"caData": "-----"}}, r"\[0\].tlsConfig.caData: must be PEM text"),
    ],
    ids=json.dumps,
)
def test_a_bad_entry_names_its_field(fields, message):
    with pytest.raises(ConfigError, match=message):
        configuration(extenders=[{"urlPrefix": "http://localhost", "filterVerb": "f", **fields}])


async def test_a_login_in_the_url_is_sent_and_only_200_is_an_answer(start):
    heads = []

    async def answer(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://me:a%40b@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        harness = await start({"urlPrefix": url, "filterVerb": "f"})
        assert (await outcome(harness, pod("p"))).endswith("it answered with code 201")
    assert b"\r\nAuthorization: Basic bWU6YUBi\r\n" in heads[0]
