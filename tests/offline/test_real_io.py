"""Plugins that await sockets, threads and processes, on virtual time."""

import asyncio
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import MappingProxyType
from urllib.request import ProxyHandler, build_opener

import aiohttp
import pytest

from scheduler.offline.real_io import RealIo
from scheduler.sdk import Plugin
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.simulating import simulated

NODES = node("a", cpu=64), node("b")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # it keeps connections open

    def do_GET(self):
        if self.path == "/hang":
            self.server.is_ending.wait()
            return
        time.sleep(0.02)
        self.send_response(200)
        self.send_header("Content-Length", "1")
        self.end_headers()
        time.sleep(0.2 if self.path == "/slow-body" else 0)
        self.wfile.write(b"b")

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.is_ending = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.is_ending.set()
        server.shutdown()


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url) as reply:
        return await reply.text()


async def in_a_thread(url):
    def get():
        with build_opener(ProxyHandler({})).open(url) as reply:
            return reply.read().decode()

    return await asyncio.to_thread(get)


async def in_a_process(_):
    argv = sys.executable, "-Sc", "print(end='b')"
    process = await asyncio.create_subprocess_exec(*argv, stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0].decode()


async def without_end(url):
    while True:
        await with_aiohttp(url)


def asking(call, url, seconds=10):
    class Asks(Plugin):
        timeouts = MappingProxyType({"pre_filter": seconds})

        async def pre_filter(self, cycle):
            return {await call(url)}

    return Asks


@pytest.mark.parametrize(
    ("call", "path"),
    [(with_aiohttp, "/"), (with_aiohttp, "/slow-body"), (in_a_thread, "/"), (in_a_process, "")],
)
def test_a_healthy_call_gets_its_answer_and_takes_no_virtual_time(url, call, path):
    with Cluster(*NODES, plugins=[asking(call, url + path)]) as cluster:
        began = cluster.now
        assert cluster.decide(pod("p", cpu=1)).node_name == "b"
        cluster.add(pod("p", cpu=1))
        assert (cluster.node_of("p"), cluster.now) == ("b", began)


@pytest.mark.parametrize("call", [with_aiohttp, in_a_thread])
def test_so_it_does_in_a_simulation(url, call):
    report = simulated(*NODES, pod("p", cpu=1), pod("q", cpu=1), plugins=[asking(call, url)])
    assert [each.node for each in report.placed] == ["b", "b"]
    assert report.left_out == []


@pytest.mark.parametrize(
    ("call", "path"), [(with_aiohttp, "/hang"), (in_a_thread, "/hang"), (without_end, "/")]
)
def test_a_call_that_hangs_times_out(url, call, path):
    with Cluster(*NODES, pod("p"), plugins=[asking(call, url + path, 0.1)]) as cluster:
        cluster.advance(0.5)
        assert "no answer within 0.1 s" in cluster.why_pending("p")


def test_a_call_that_timed_out_does_not_fail_the_next(url):
    paths = iter(["/hang"])
    plugin = asking(lambda url: in_a_thread(url + next(paths, "/")), url, 1)
    with Cluster(*NODES, pod("p"), plugins=[plugin]) as cluster:
        cluster.advance(5)
        assert cluster.node_of("p") == "b"


def test_a_service_that_is_down_costs_a_simulation_its_timeout_once(url, monkeypatch):
    def poll(self, seconds):
        """It skips the real wait for a call that is known to hang."""
        if seconds:
            waits.append(seconds)
            self._waited += seconds
        return []

    waits = []
    monkeypatch.setattr(RealIo, "_poll", poll)
    pods = [pod(f"p{n}") for n in range(4)]
    report = simulated(*NODES, *pods, plugins=[asking(in_a_thread, url + "/hang")])
    assert ["no answer within 10 s" in each.reason for each in report.pending] == [True] * 4
    assert (waits[0], max(waits[1:])) == (10, pytest.approx(0.25))
    assert "call(s) of plugins got no answer" in report.left_out[0].reason


def test_a_kept_connection_is_waited_for_only_during_a_call(url, monkeypatch):
    answers = []

    class Polls(Plugin):
        async def get(self):
            async with self.session.get(url) as reply:
                return await reply.text()

        async def background(self):
            async with aiohttp.ClientSession() as self.session:
                for _ in range(2):
                    answers.append(await self.get())
                    await asyncio.sleep(1)
                with suppress(asyncio.CancelledError):
                    await asyncio.Event().wait()

        async def pre_filter(self, cycle):
            return {await self.get()}

    with Cluster(*NODES, plugins=[Polls]) as cluster:
        cluster.advance(2)
        cluster.add(pod("p", cpu=1))
        assert (answers, cluster.node_of("p")) == (["b", "b"], "b")
        waits = []
        monkeypatch.setattr(RealIo, "_poll", lambda _, seconds: waits.append(seconds) or [])
        cluster.advance(5)
        monkeypatch.undo()
        assert set(waits) == {0}
