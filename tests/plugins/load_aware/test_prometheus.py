"""Replies and faults that a healthy Prometheus does not give. tests/e2e has the real one."""

import asyncio
import ssl
import time
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from scheduler.plugins.load_aware.sources import prometheus_http
from scheduler.sandbox.certificates import Authority
from tests.plugins.load_aware.loads import Polling, big, p, placed, serving

QUERIES = {
    "nodeQueries": {"cpu": "node cpu", "memory": "node memory"},
    "podQueries": {"cpu": "pod cpu", "memory": "pod memory"},
}


def vector(*samples, **envelope):
    result = [{"metric": labels, "value": [time.time(), value]} for labels, value in samples]
    data = {"resultType": "vector", "result": result}
    return web.json_response({"status": "success", "data": data, **envelope})


@asynccontextmanager
async def polled(handler, *manifests, tls=None, timeout=30, **fields):
    async with serving(handler, tls) as port:
        url = f"{'https' if tls else 'http'}://127.0.0.1:{port}/prefix/"
        args = {"prometheus": {"url": url, **QUERIES, **fields}, "pollTimeoutSeconds": timeout}
        async with Polling(*manifests, source="Prometheus", **args) as harness:
            await harness.poll()
            yield harness


def addressed(name, *addresses):
    manifest = big(name)
    manifest["status"]["addresses"] = [{"address": each} for each in addresses]
    return manifest


LABELS = {
    "a name": ({"instance": "a"}, True),
    "a name with a port": ({"instance": "a:9100"}, True),
    "an address": ({"instance": "192.0.2.1"}, True),
    "a host name in another case": ({"instance": "A.Example:9100"}, True),
    "IPv6": ({"instance": "2001:db8::1"}, True),
    "IPv6 with a port": ({"instance": "[2001:db8::1]:9100"}, True),
    "the node label, beside a pod's address": ({"node": "a", "instance": "192.0.2.9:80"}, True),
    "not an address that nodes share": ({"instance": "192.0.2.2:9100"}, False),
    "nor a series without labels": ({}, False),
}


@pytest.mark.parametrize(("labels", "matches"), LABELS.values(), ids=LABELS)
async def test_a_series_matches_by(labels, matches):
    async def answer(request):
        return vector((labels, "1.5"), ({**labels, "job": "again"}, "1.25"))

    a = addressed("a", "192.0.2.1", "192.0.2.2", "2001:db8::1", "a.example")
    async with polled(answer, a, addressed("b", "192.0.2.2")) as harness:
        assert harness.load.one_node("a")["measured"]["cpu"] == 1500 * matches
        assert harness.metric("berth_load_unmatched_series") == (not matches)


@pytest.mark.parametrize("value", ["NaN", "+Inf", "-1"])
async def test_what_lacks_a_usable_sample_is_not_reported(value, caplog):
    async def answer(request):
        first = value if "cpu" in (await request.post())["query"] else "1"
        pod = {"namespace": "default", "pod": "p"}
        samples = ({"node": "a", **pod}, first), ({"node": "b"}, "2")
        return vector(*samples, warnings=["one store is down"])

    async with polled(
        answer, big("a"), big("b"), placed(p(), "b", at=time.time() - 200)
    ) as harness:
        await harness.poll()
        assert harness.load.one_node("a")["stale"]
        assert harness.load.one_node("b")["total"]["cpu"] == 2000 + 1700
    assert caplog.text.count("one store is down") == 1


async def test_the_dialects_of_other_servers_are_read_and_an_empty_query_is_named(caplog):
    async def answer(request):
        if (await request.post())["query"] == "node cpu":
            return vector(({"node": "a"}, "1"), isPartial=True)
        return vector(data={"resultType": "vector", "result": None}, warnings=None)

    async with polled(answer, big("a")) as harness:
        assert harness.load.source_state()["error"] is None
    assert "a reply may be partial: 'isPartial'" in caplog.text
    assert "nodes' memory gives no series" in caplog.text
    assert "nodes' cpu" not in caplog.text


async def test_each_query_that_is_short_for_some_nodes_is_logged_once(caplog):
    async def answer(request):
        query = (await request.post())["query"]
        names = {"node memory": "ab", "pod cpu": "bc"}.get(query, "abc")
        return vector(*(({"node": n, "namespace": "default", "pod": n}, "1") for n in names))

    pods = [placed(p(name), name, at=time.time() - 900) for name in "abc"]
    async with polled(answer, *map(big, "abc"), *pods) as harness:
        await harness.poll()
    assert caplog.messages == [
        "Prometheus: the query for nodes' memory gives no series for 1 of 3 nodes, such as c",
        "Prometheus: the query for pods' cpu gives no series for 1 of 3 nodes, such as a",
    ]


async def test_the_token_is_read_anew_and_queries_stay_text(tmp_path):
    seen = []

    async def answer(request):
        form = await request.post()
        seen.append((request.path, request.headers["Authorization"], form.getall("query")))
        return vector()

    (token := tmp_path / "token").write_text("first\n")
    odd = 'up{a="&query=x#%20\n"}'
    async with polled(answer, bearerTokenFile=str(token), podQueries={"cpu": odd}) as harness:
        token.write_text("second\r\n", "utf-8-sig")
        await harness.poll()
        token.write_text("third\r\nX-Other: 1")
        await harness.poll()
        assert harness.load.source_state()["error"].endswith("one token, without spaces")
    assert seen[0] == ("/prefix/api/v1/query", "Bearer first", [odd])
    assert seen[-1][1] == "Bearer second"


async def echo(request):
    return web.json_response({"error": f"bad {request.headers['Authorization']}"}, status=401)


async def redirect(request):
    raise web.HTTPTemporaryRedirect("/elsewhere")


async def scalar(request):
    return web.json_response({"data": {"resultType": "scalar", "result": [1, "1"]}})


async def endless(request):
    await (response := web.StreamResponse()).prepare(request)
    while True:
        await response.write(b" " * 2**16)


async def silent(request):
    await asyncio.Event().wait()


async def cut(request):
    request.transport.abort()
    await silent(request)


FAULTS = {
    "answered 401 to 'pod cpu': bad Bearer ...": echo,
    "answered 307": redirect,
    "not in the expected form": scalar,
    "is over 1 MiB": endless,
    "no full answer": silent,
    "cannot query http://127.0.0.1": cut,
}


@pytest.mark.parametrize(("why", "answer"), FAULTS.items(), ids=FAULTS)
async def test_a_fault_is_told_without_the_token(why, answer, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(prometheus_http, "LARGEST_REPLY", 2**20)
    (token := tmp_path / "token").write_text("s3cret")
    timeout = 1 if answer is silent else 30
    async with polled(answer, big(), bearerTokenFile=str(token), timeout=timeout) as harness:
        assert why in harness.load.source_state()["error"]
    assert why in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("other.crt", "certificate verify failed"),
        ("absent", "cannot read caFile"),
        (__file__, "with PEM certificates"),
    ],
    ids=["another CA", "no file", "no PEM"],
)
async def test_a_server_that_cannot_be_trusted_is_not_asked(tmp_path, name, why):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*Authority(tmp_path / "ca.crt").serving(tmp_path / "serving"))
    Authority(tmp_path / "other.crt")
    async with polled(scalar, tls=tls, caFile=str(tmp_path / name)) as harness:
        assert why in harness.load.source_state()["error"]


@pytest.mark.parametrize("name", ["ca.crt", "serving.crt"], ids=["an old root", "no root"])
async def test_a_ca_file_that_go_accepts_is_accepted(tmp_path, name):
    async def answer(request):
        return vector()

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*Authority(tmp_path / "ca.crt").serving(tmp_path / "serving"))
    async with polled(answer, tls=tls, caFile=str(tmp_path / name)) as harness:
        assert harness.load.source_state()["error"] is None
