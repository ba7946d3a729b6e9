"""What a hop in front of the API server may do to HTTP itself, on both event loops."""

import asyncio
import functools
import gc
import json
import os
import re
import socket
import ssl
import struct
from contextlib import asynccontextmanager, suppress

import psutil
import pytest
import uvloop
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from scheduler.kube import connect
from scheduler.kube.client import client as client_module
from scheduler.kube.client import http
from scheduler.kube.leader.fence import Fence, FencedError
from scheduler.model.errors import ApiError, BerthError
from scheduler.sandbox.certificates import Authority
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings(
    "error::ResourceWarning", "error::pytest.PytestUnraisableExceptionWarning"
)

OK = b"HTTP/1.1 200 OK\r\n"
PLAIN = OK + b"Content-Length: 2\r\n\r\nok"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n"
CLOSE = b"<close>"
SILENCE = b""


class Peer:
    """Answers with the bytes in `script`, then with PLAIN. It hangs up after a reply with CLOSE."""

    def __init__(self, folder, scheme):
        self.script, self.heads = [], []
        self.accepted, self.open = 0, set()
        self.folder, self.scheme = folder, scheme

    @asynccontextmanager
    async def client(self, *script, listen="127.0.0.1", host="127.0.0.1", prefix="", token="t"):
        self.script = list(script)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*Authority(self.folder / "ca").serving(self.folder / "serving"))
        secure = tls if self.scheme == "https" else None
        async with await asyncio.start_server(self._serve, listen, 0, ssl=secure) as self.server:
            self.authority = f"{host}:{self.server.sockets[0].getsockname()[1]}"
            async with connect(self.kubeconfig(self.authority + prefix, token)) as client:
                yield client
            await self.is_left()

    async def is_left(self):
        await eventually(lambda: not self.open, "every connection to close")

    def client_sockets(self):
        port = self.server.sockets[0].getsockname()[1]
        return [each for each in psutil.Process().net_connections() if each.raddr[1:] == (port,)]

    def kubeconfig(self, server, token="t"):
        cluster = {
            "server": f"{self.scheme}://{server}",
            "certificate-authority": "ca",
            "tls-server-name": "kubernetes.default.svc",
        }
        config = {
            "current-context": "x",
            "contexts": [{"name": "x", "context": {"cluster": "x", "user": "x"}}],
            "clusters": [{"name": "x", "cluster": cluster}],
            "users": [{"name": "x", "user": {"token": token}}],
        }
        (self.folder / "config").write_text(json.dumps(config))
        return self.folder / "config"

    async def _serve(self, reader, writer):
        self.accepted += 1
        self.open.add(writer)
        reply = b""
        with suppress(OSError, asyncio.IncompleteReadError):
            while not reply.endswith(CLOSE):
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                length = re.search(r"Content-Length: (\d+)", head)
                await reader.readexactly(int(length[1]) if length else 0)
                self.heads.append(head)
                reply = self.script.pop(0) if self.script else PLAIN
                writer.write(reply.removesuffix(CLOSE))
        writer.close()
        with suppress(OSError):
            await writer.wait_closed()
        self.open.remove(writer)


@pytest.fixture(params=["http", "https"])
def peer(request, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)  # the system's CAs are slow to load, and unused
    return Peer(tmp_path, request.param)


@pytest.fixture(scope="module", autouse=True)
def _own_garbage_only():
    """A socket that another module's test leaked is not laid at this one's door."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _timeouts_are_made_anew():
    http.deadline.cache_clear()
    yield
    http.deadline.cache_clear()


def on_both_loops(test):
    @functools.wraps(test)
    def run(*, peer, caplog, **arguments):
        for new_loop in (asyncio.new_event_loop, uvloop.new_event_loop):
            with asyncio.Runner(loop_factory=new_loop) as runner:
                runner.run(test(Peer(peer.folder, peer.scheme), caplog, **arguments))
        gc.collect()
        assert not caplog.messages

    return run


@pytest.mark.parametrize(
    ("reply", "connections"),
    [
        pytest.param(PLAIN, 1, id="a reply with a length keeps the connection"),
        pytest.param(CHUNKED + b"0\r\n\r\n", 1, id="so does a chunked one"),
        pytest.param(CHUNKED + b"0\r\nA: b\r\n\r\n", 1, id="and one with a trailer"),
        pytest.param(b"HTTP/1.1 103 Hints\r\n\r\n" + PLAIN, 1, id="an interim reply is skipped"),
        pytest.param(PLAIN.replace(OK, OK + b"Connection: close\r\n"), 2, id="close is obeyed"),
        pytest.param(OK + b"\r\nok" + CLOSE, 2, id="a reply may end with its connection"),
        pytest.param(PLAIN + PLAIN[:-2] + b"no", 2, id="a second reply answers nothing"),
        pytest.param(PLAIN + b"HTT", 1, id="nor does the start of one"),
    ],
)
@on_both_loops
async def test_a_reply_is_read_to_its_end(peer, caplog, reply, connections):
    async with peer.client(reply) as client:
        assert [await client.request("POST", "/", {}) for _ in range(3)] == [b"ok"] * 3
    assert peer.accepted == connections


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        pytest.param(CLOSE, "the connection was cut", id="no reply"),
        pytest.param(PLAIN[:-1] + CLOSE, "the connection was cut", id="a short body"),
        pytest.param(CHUNKED + CLOSE, "the connection was cut", id="no last chunk"),
        pytest.param(b"SSH-2.0\r\n", "the reply is not valid HTTP/1.1: .+", id="another protocol"),
        pytest.param(OK + b"\r\n" + b"x" * 2**21, "the reply is over 1 MiB.+", id="a huge body"),
        pytest.param(OK + b"A: " + b"x" * 2**20, "the reply is not valid .+", id="a huge header"),
        pytest.param(PLAIN[:-1], r"no answer within 0\.3 s", id="a body that stalls"),
    ],
)
@on_both_loops
async def test_a_write_with_a_broken_reply_has_no_answer_and_is_not_sent_again(
    peer, caplog, monkeypatch, reply, cause
):
    monkeypatch.setattr(client_module, "MAX_REPLY", 2**20)
    async with peer.client(PLAIN, reply) as client:
        await client.request("GET", "/")
        with pytest.raises(ApiError, match=rf"{peer.authority}: {cause}\Z") as caught:
            await client.request("POST", "/", {}, timeout=0.3 if "within" in cause else 30)
        assert (caught.value.status, len(peer.heads)) == (0, 2)
        assert await client.request("POST", "/", {}) == b"ok"


@pytest.mark.parametrize("method", ["PUT", "DELETE", "PATCH"])
@on_both_loops
async def test_no_kind_of_write_is_sent_twice(peer, caplog, method):
    async with peer.client(PLAIN, CLOSE) as client:
        await client.request("GET", "/")
        with pytest.raises(ApiError, match="the connection was cut"):
            await client.request(method, "/")
    assert len(peer.heads) == 2


@pytest.mark.parametrize("path", ["/api/v1/x", "/api/v1/x/binding"])
@pytest.mark.parametrize("status", [302, 307])
async def test_a_redirect_is_not_followed(peer, path, status):
    moved = b"HTTP/1.1 %d Moved\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n" % status
    async with peer.client(moved) as client:
        with pytest.raises(ApiError, match=f"POST {path} got {status}"):
            await client.request("POST", path, {})
    assert len(peer.heads) == 1


@pytest.mark.parametrize("path", ["/api/v1/x", "/api/v1/x/binding"])
@pytest.mark.parametrize("turns", range(4))
@on_both_loops
async def test_no_byte_is_written_once_the_fence_has_closed(peer, caplog, path, turns):
    """However many turns of the loop lie between the call and the socket."""

    def bytes_written():
        info = ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
        return struct.unpack_from("Q", info, 200)[0]  # tcpi_bytes_sent

    async with peer.client() as client:
        await client.request("GET", "/")
        with socket.socket(fileno=os.dup(peer.client_sockets()[0].fd)) as ours:
            fence, before = Fence(), bytes_written()
            write = asyncio.create_task(client.behind(fence).request("DELETE", path))
            for _ in range(turns):
                await asyncio.sleep(0)
            fence.shut("the test says so")
            was_sent = bytes_written() > before
        [outcome] = await asyncio.gather(write, return_exceptions=True)
    assert outcome == b"ok" if was_sent else isinstance(outcome, FencedError)
    assert len(peer.heads) == 1 + was_sent


@pytest.mark.parametrize("peer", ["http"], indirect=True)
async def test_the_metrics_of_the_largest_cluster_fit_in_a_reply(peer):
    size = 150_000 * 700
    async with peer.client(OK + b"Content-Length: %d\r\n\r\n" % size + bytes(size)) as client:
        assert len(await client.request("GET", "/apis/metrics.k8s.io/v1beta1/pods")) == size


@on_both_loops
async def test_a_read_that_finds_its_connection_stale_is_sent_once_more(peer, caplog):
    async with peer.client(PLAIN, CLOSE, PLAIN, CLOSE, CLOSE) as client:
        assert [await client.request("GET", "/") for _ in range(2)] == [b"ok"] * 2
        with pytest.raises(ApiError, match="the connection was cut"):
            await client.request("GET", "/")
    assert len(peer.heads) == 5


@on_both_loops
async def test_the_reply_to_head_has_a_length_and_no_body(peer, caplog):
    async with peer.client(PLAIN[:-2]) as client:
        assert [await client.request(method, "/") for method in ("HEAD", "GET")] == [b"", b"ok"]


@pytest.mark.parametrize("closer", ["the server", "age"])
@on_both_loops
async def test_an_idle_connection_that_was_closed_is_replaced(peer, caplog, monkeypatch, closer):
    if closer == "age":
        monkeypatch.setattr(http, "IDLE_TIMEOUT", 0.05)
    async with peer.client(PLAIN if closer == "age" else PLAIN + CLOSE) as client:
        await client.request("POST", "/")
        await eventually(lambda: not peer.client_sockets(), "the client to let its socket go")
        assert await client.request("POST", "/") == b"ok"


@on_both_loops
async def test_a_cancelled_request_takes_its_connection_with_it(peer, caplog):
    async with peer.client(SILENCE) as client:
        request = asyncio.create_task(client.request("POST", "/"))
        await eventually(lambda: peer.heads, "the request")
        request.cancel()
        await peer.is_left()
        assert await client.request("POST", "/") == b"ok"


@on_both_loops
async def test_closing_the_client_ends_the_requests_in_flight(peer, caplog):
    async with peer.client(PLAIN, SILENCE) as client:
        await client.request("GET", "/")
        request = asyncio.create_task(client.request("GET", "/"))
        await eventually(lambda: len(peer.heads) == 2, "the request")
    with pytest.raises(ApiError, match="the connection was cut"):
        await request
    assert peer.accepted == 1


@pytest.mark.parametrize("path", ["/api?limit=1", "/api/v1/events"])
@on_both_loops
async def test_a_server_may_have_an_ipv6_address_and_a_path(peer, caplog, path):
    async with peer.client(listen="::1", host="[::1]", prefix="/k8s/c-1/") as client:
        await client.request("GET", path)
    assert peer.heads[0].startswith(f"GET /k8s/c-1{path} HTTP/1.1\r\nHost: {peer.authority}\r\n")


async def both_loopbacks(_loop, host, port, **_):
    found = [
        (socket.AF_INET6, socket.SOCK_STREAM, 0, "", ("::1", port, 0, 0)),
        (socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port)),
    ]
    return [each for each in found if host in ("api.invalid", each[-1][0])]


@on_both_loops
async def test_each_address_of_a_name_is_tried(peer, caplog, monkeypatch):
    async with peer.client(host="api.invalid") as client:
        with monkeypatch.context() as patch, socket.socket(socket.AF_INET6) as refusing:
            refusing.bind(("::1", peer.server.sockets[0].getsockname()[1]))
            patch.setattr(type(asyncio.get_running_loop()), "getaddrinfo", both_loopbacks)
            assert await client.request("GET", "/") == b"ok"


@pytest.mark.parametrize("peer", ["https"], indirect=True)
@on_both_loops
async def test_a_silent_address_leaves_time_for_the_next(peer, caplog, monkeypatch):
    monkeypatch.setattr(http, "CONNECT_TIMEOUT", 600)
    async with peer.client(host="api.invalid") as client:
        with monkeypatch.context() as patch, socket.socket(socket.AF_INET6) as silent:
            silent.bind(address := ("::1", peer.server.sockets[0].getsockname()[1]))
            silent.listen(0)
            with socket.create_connection(address):  # with its queue full, it answers no other
                patch.setattr(type(asyncio.get_running_loop()), "getaddrinfo", both_loopbacks)
                assert await client.request("GET", "/") == b"ok"


@pytest.mark.parametrize("peer", ["https"], indirect=True)
@on_both_loops
async def test_a_server_that_is_down_or_mute_is_named(peer, caplog, monkeypatch):
    def connect_within(seconds):
        monkeypatch.setattr(http, "CONNECT_TIMEOUT", seconds)
        http.deadline.cache_clear()

    Authority(peer.folder / "ca")
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        async with connect(peer.kubeconfig(f"127.0.0.1:{listener.getsockname()[1]}")) as client:
            connect_within(30)
            with pytest.raises(ApiError, match=r"\d: Connection refused\Z"):
                await client.request("GET", "/")
            listener.listen()
            connect_within(0.1)
            with pytest.raises(ApiError, match="no connection within"):
                await client.request("GET", "/")


@pytest.mark.parametrize("peer", ["https"], indirect=True)
@on_both_loops
async def test_no_text_adds_a_header_or_a_request(peer, caplog):
    text = "a HTTP/1.1\r\nExtra: #é\r\n\r\n"
    async with peer.client() as client:
        with pytest.raises(ValueError, match="an API method"):
            await client.request(f"GET /{text}GET", "/")
        with pytest.raises(ValueError, match="a content type"):
            await client.request("POST", "/", content_type=text)
        await client.request("POST", f"/{text}", text.encode())
        await client.request("GET", "/next")
    with pytest.raises(BerthError, match="Authorization header would hold a line break"):
        async with connect(peer.kubeconfig(peer.authority, token=text)):
            pass
    assert [head.splitlines()[0] for head in peer.heads] == [
        "POST /a%20HTTP/1.1%0D%0AExtra:%20%23%C3%A9%0D%0A%0D%0A HTTP/1.1",
        "GET /next HTTP/1.1",
    ]


@given(st.text(st.characters() | st.sampled_from("\r\n\t\0 %?#/@\ud800")))
def test_any_path_is_one_word_of_ascii_on_the_same_server(text):
    url = URL("https://server:1" + http.escaped(f"/{text}"))
    assert re.fullmatch(r"/[!-~]*", url.raw_path_qs)
    assert url.raw_authority == "server:1"
