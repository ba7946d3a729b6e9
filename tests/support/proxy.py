"""Loopback proxies in front of the sandbox's API server: one that injects faults, and a tunnel.

Each runs on its own thread, so synchronous tests and child processes can use them too.
"""

import asyncio
import json
import random
import re
import ssl
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from aiohttp import web
from yarl import URL

from scheduler.sandbox import transport
from scheduler.sandbox.certificates import Authority

HOST = "127.0.0.1"


@dataclass
class Seen:
    """A request that reached the proxy. Its status is 0 until there is an answer."""

    method: str
    path: str
    headers: dict
    body: object
    status: int = 0


@dataclass
class Answer:
    """Refuse in the server's stead."""

    status: int
    message: str = "injected"
    retry_after: int | None = None


class LoseRequest:
    """Cut the connection, and tell the server nothing."""


class LoseReply:
    """Let the server act, then cut the connection."""


@dataclass
class Hold:
    """Keep the request back until `release`. It then goes on, even if its client has left."""

    _released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        self._released.set()

    async def wait(self):
        while not self._released.is_set():  # noqa: ASYNC110 (it is set from another thread)
            await asyncio.sleep(0.005)


@dataclass
class _Rule:
    fault: object
    pattern: str
    times: float
    share: float


class _Threaded:
    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_):
        self._call(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _shut_down(self):
        self._listener.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._stop()

    async def _stop(self):
        pass


class Proxy(_Threaded):
    """Ends TLS and passes requests on with their token. Point a client at `kubeconfig`.

    A pattern is a regular expression, searched for in text like `POST /api/v1/...?query`.
    """

    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._seen = []
        self._rules = []
        self._revoked = set()
        self._chance = random.Random(0)
        self._streams = {}
        self._files = ExitStack()

    def inject(self, fault, pattern="", times=1, share=1):
        """Apply the fault to a share of the next requests that match; `times` may be `math.inf`."""
        self._rules.append(_Rule(fault, pattern, times, share))
        return fault

    def revoke(self, token):
        """Have the server reject a token at once. By itself it remembers a good one for 10 s."""
        self._revoked.add(f"Bearer {token}")

    def heal(self):
        self._rules.clear()

    def seen(self, pattern=""):
        return [each for each in self._seen[:] if re.search(pattern, f"{each.method} {each.path}")]

    def cut(self):
        """Break every open connection."""
        self._call(self._cut())

    def silence(self, pattern=""):
        """The matching replies and watches now open stay open, and carry nothing more."""
        for stream, line in self._streams.copy().items():
            if re.search(pattern, line):
                self._streams.pop(stream, None)

    def go_down(self):
        """Break every connection and refuse new ones, until `come_up`."""
        self._call(self._go_down())

    def come_up(self):
        self._call(self._listen(URL(self.url).port))

    def write_kubeconfig(self, path, *, token=None):
        config = json.loads(self._sandbox.write_kubeconfig(path, token=token).read_text())
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config["clusters"][0]["cluster"] = cluster
        path.write_text(json.dumps(config))
        return path

    async def _start(self):
        folder = Path(self._files.enter_context(tempfile.TemporaryDirectory(prefix="berth-proxy-")))
        self.ca_file = folder / "ca.crt"
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(*Authority(self.ca_file).serving(folder / "serving"))
        self._upstream = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=transport.trusting(self._sandbox.ca_file)),
            timeout=aiohttp.ClientTimeout(),
        )
        self._server = web.Server(self._handle, access_log=None)
        await self._listen(0)
        self.url = f"https://{HOST}:{self._listener.sockets[0].getsockname()[1]}"
        self.kubeconfig = self.write_kubeconfig(folder / "kubeconfig")

    async def _stop(self):
        await self._cut()
        await self._upstream.close()
        self._files.close()

    async def _listen(self, port):
        self._listener = await self._loop.create_server(self._server, HOST, port, ssl=self._tls)

    async def _go_down(self):
        self._listener.close()
        await self._cut()

    async def _cut(self):
        for connection in self._server.connections:
            if connection.transport:
                connection.transport.abort()

    def _fault_for(self, seen):
        for rule in self._rules[:]:
            matches = rule.times > 0 and re.search(rule.pattern, f"{seen.method} {seen.path}")
            if matches and self._chance.random() < rule.share:
                rule.times -= 1
                return rule.fault
        return None

    async def _handle(self, request):
        with suppress(aiohttp.ClientError, OSError):
            body = await request.content.read()
            seen = Seen(request.method, request.raw_path, dict(request.headers), _parse(body))
            fault = self._fault_for(seen)
            self._seen.append(seen)
            if isinstance(fault, Answer):
                seen.status = fault.status
                return _refusal(fault)
            if isinstance(fault, Hold):
                await fault.wait()
            if not isinstance(fault, LoseRequest):
                async with self._forward(request, body) as reply:
                    seen.status = reply.status
                    if not isinstance(fault, LoseReply):
                        return await self._relay(request, reply)
        if request.transport:
            request.transport.abort()
        return web.Response()

    def _forward(self, request, body):
        wanted = ("authorization", "accept", "content-type", "user-agent", "impersonate-")
        headers = [pair for pair in request.headers.items() if pair[0].lower().startswith(wanted)]
        headers = [(k, f"{v}-revoked" if v in self._revoked else v) for k, v in headers]
        url = URL(self._sandbox.url + request.raw_path, encoded=True)
        return self._upstream.request(request.method, url, data=body or None, headers=headers)

    async def _relay(self, request, reply):
        kept = {k: v for k, v in reply.headers.items() if k in ("Content-Type", "Retry-After")}
        response = web.StreamResponse(status=reply.status, headers=kept)
        self._streams[stream := object()] = f"{request.method} {request.raw_path}"
        try:
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                if stream in self._streams:
                    await response.write(chunk)
            if stream not in self._streams:
                await asyncio.Future()
        finally:
            self._streams.pop(stream, None)
        return response


class Tunnel(_Threaded):
    """An HTTP proxy that leads every CONNECT to the sandbox, and notes where it was asked to go."""

    def __init__(self, sandbox):
        self.targets = []
        self._upstream = URL(sandbox.url)

    async def _start(self):
        self._listener = await asyncio.start_server(self._handle, HOST, 0)
        self.url = f"http://{HOST}:{self._listener.sockets[0].getsockname()[1]}"

    async def _handle(self, reader, writer):
        with suppress(asyncio.CancelledError, asyncio.IncompleteReadError):
            self.targets.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
            far_reader, far_writer = await asyncio.open_connection(HOST, self._upstream.port)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))


class SocksTunnel(Tunnel):
    """The same over SOCKS5. It asks for a password, and notes each login."""

    async def _start(self):
        await super()._start()
        self.url, self.logins = self.url.replace("http://", "socks5://me:p%40ss@"), []

    async def _handle(self, reader, writer):
        async def counted(after):
            return await reader.readexactly((await reader.readexactly(after + 1))[-1])

        with suppress(asyncio.CancelledError, asyncio.IncompleteReadError):
            await counted(after=1)
            writer.write(b"\5\2")
            self.logins.append((await counted(after=1), await counted(after=0)))
            writer.write(b"\1\0")
            name, port = await counted(after=4), int.from_bytes(await reader.readexactly(2))
            self.targets.append(f"{name.decode()}:{port}")
            far_reader, far_writer = await asyncio.open_connection(HOST, self._upstream.port)
            writer.write(b"\5\0\0\1" + bytes(6))
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))


async def _pipe(reader, writer):
    try:
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()
    finally:
        writer.close()


def _parse(body):
    try:
        return json.loads(body)
    except ValueError:
        return body


def _refusal(answer):
    status = {"kind": "Status", "status": "Failure", "message": answer.message}
    headers = {} if answer.retry_after is None else {"Retry-After": str(answer.retry_after)}
    return web.json_response(
        status | {"code": answer.status}, status=answer.status, headers=headers
    )
