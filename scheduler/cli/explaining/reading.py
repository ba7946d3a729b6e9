"""Lists the objects that `berth explain` needs. A forbidden kind is skipped with a note."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import msgspec

from scheduler.cli.live import manifest_of
from scheduler.kube import Client
from scheduler.kube.informer.listing import is_installed, pages
from scheduler.model.errors import ApiError, BerthError
from scheduler.model.kind import Kind
from scheduler.model.nesting import pruned
from scheduler.offline.diagnosis.cluster import Cluster
from scheduler.offline.kinds import FOR_DEFAULTS
from scheduler.offline.store import Manifest
from scheduler.offline.text import printable
from scheduler.sdk import NODES, PODS, Object

OnPage = Callable[[Kind[Any], list[Object]], None]


async def read_pod(client: Client, namespace: str, name: str) -> Manifest:
    try:
        reply = await client.request("GET", PODS.path(quote(namespace, ""), quote(name, "")))
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        problem = f"there is no pod {name} in namespace {namespace}"
        raise BerthError(printable(f"{problem}; see -n, or -f for a pod in a file")) from None
    return msgspec.json.decode(pruned(reply), type=Manifest)


async def read_cluster(
    client: Client, kinds: Iterable[Kind[Any]], now: float, on_page: OnPage | None
) -> Cluster:
    """Lists all kinds concurrently, since most are small and latency dominates."""
    cluster = Cluster(now)
    readings = [asyncio.create_task(_read_kind(client, kind, now, on_page)) for kind in kinds]
    try:
        for reading in readings:
            part = await reading
            cluster.objects |= part.objects
            cluster.notes += part.notes
    finally:
        for reading in readings:
            reading.cancel()
        await asyncio.gather(*readings, return_exceptions=True)
    return cluster


async def _read_kind(
    client: Client, kind: Kind[Any], now: float, on_page: OnPage | None
) -> Cluster:
    part = Cluster(now, {kind: {}})
    async for items in _list(client, kind, part.notes):
        added = part.add(kind, items)
        if on_page:
            on_page(kind, added)
    return part


async def read_policies(client: Client, notes: list[str]) -> list[Manifest]:
    return [
        manifest_of(kind, item)
        for kind in FOR_DEFAULTS
        async for items in _list(client, kind, notes)
        for item in items
    ]


async def _list(
    client: Client, kind: Kind[Any], notes: list[str]
) -> AsyncIterator[list[msgspec.Raw]]:
    try:
        if not kind.optional or await is_installed(client, kind):
            async for page in pages(client, kind):
                yield page.items or []
    except ApiError as error:
        if kind in (NODES, PODS) or error.status != HTTPStatus.FORBIDDEN:
            raise
        notes.append(f"Listing {kind.plural} is forbidden, so the answer is as if there were none.")
