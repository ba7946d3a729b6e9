"""A reply that a hop in front of the API server spoils after it has begun."""

import asyncio

import pytest

from scheduler.kube import connect
from scheduler.model.errors import ApiError

BEGUN = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n{}\n\r\n"
KUBECONFIG = """
current-context: x
contexts: [{name: x, context: {cluster: x, user: x}}]
clusters: [{name: x, cluster: {server: "http://127.0.0.1:%d"}}]
users: [{name: x, user: {token: t}}]
"""


async def test_a_watch_that_breaks_while_its_reader_is_busy_was_cut(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    is_busy, was_dropped = asyncio.Event(), asyncio.Event()

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(BEGUN)
        await is_busy.wait()
        writer.write(b"not a chunk\r\n")
        await reader.read()
        writer.close()
        was_dropped.set()

    async def follow(client):
        async with client.watch("/api/v1/pods?watch=true", 30) as chunks:
            async for _ in chunks:
                is_busy.set()
                await was_dropped.wait()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        (tmp_path / "config").write_text(KUBECONFIG % server.sockets[0].getsockname()[1])
        async with connect(tmp_path / "config") as client:
            with pytest.raises(ApiError, match="the connection was cut"):
                await follow(client)
