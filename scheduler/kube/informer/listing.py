"""Lists the objects of a kind, a page at a time."""

import asyncio
from collections.abc import AsyncGenerator
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import msgspec

from scheduler.kube.client.client import Client
from scheduler.kube.client.failures import ExpiredPageError
from scheduler.model.errors import ApiError
from scheduler.model.kind import Kind
from scheduler.model.nesting import at_any_depth

PAGE_SIZE = 500


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str
    next_page: str = msgspec.field(default="", name="continue")


class _Resource(msgspec.Struct):
    name: str


class _Discovery(msgspec.Struct):
    resources: list[_Resource] = []


class Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


decode_page = at_any_depth(msgspec.json.Decoder(Page).decode)


def query_path(kind: Kind[Any], namespace: str, query: dict[str, Any]) -> str:
    query = {**query, "fieldSelector": kind.field_selector}
    given = {key: value for key, value in query.items() if value}
    return f"{kind.path(namespace)}?{urlencode(given)}"


async def pages(client: Client, kind: Kind[Any], namespace: str = "") -> AsyncGenerator[Page, None]:
    """Yields the pages of a consistent list, fetching the next while the caller reads one.

    All pages have the same resource version, unless etcd compacts it, which takes minutes. The
    remaining pages then come from a later version, which their metadata names.
    """

    async def fetch(page: str) -> bytes:
        path = query_path(kind, namespace, {"limit": PAGE_SIZE, "continue": page})
        try:
            return await client.list_page(path)
        except ExpiredPageError as error:
            if error.next_page == page:
                raise
            return await fetch(error.next_page)

    coming = asyncio.create_task(fetch(""))
    try:
        while next_page := (page := decode_page(await coming)).metadata.next_page:
            coming = asyncio.create_task(fetch(next_page))
            await asyncio.sleep(0)  # lets the request start before the caller gets the page
            yield page
        yield page
    finally:
        coming.cancel()


async def is_installed(client: Client, kind: Kind[Any]) -> bool:
    """Whether the server serves the kind, according to discovery, which needs no permission."""
    try:
        reply = await client.request("GET", kind.path().rpartition("/")[0])
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return False
    resources = msgspec.json.decode(reply, type=_Discovery).resources
    return any(each.name == kind.plural for each in resources)


def as_number(resource_version: str) -> int:
    """Returns a number by which two versions of one kind can be ordered, or 0 if there is none."""
    return int(resource_version) if resource_version.isdecimal() else 0
