"""Reads the cluster from its API server, with GET requests only."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import msgspec

from scheduler.cli.explaining import serving
from scheduler.cli.explaining.setup import Setup, from_cluster
from scheduler.cli.explaining.source import OnPage, Source
from scheduler.cli.live import manifest_of
from scheduler.kube import Client
from scheduler.kube.informer.listing import is_installed, pages
from scheduler.model.errors import ApiError
from scheduler.model.nesting import pruned
from scheduler.offline.diagnosis.cluster import Cluster
from scheduler.offline.diagnosis.verdict import Evidence
from scheduler.offline.store import Manifest
from scheduler.sdk import NODES, PODS, Kind, Pod


class LiveCluster(Source):
    def __init__(self, client: Client) -> None:
        self._client = client
        self.now = time.time()
        self.own_namespace = client.own_namespace
        self.get = partial(client.request, "GET")

    async def pod(self, namespace: str, name: str) -> Manifest | None:
        path = PODS.path(quote(namespace, ""), quote(name, ""))
        try:
            reply = await self._client.request("GET", path)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None
        return msgspec.json.decode(pruned(reply), type=Manifest)

    async def pods_in(self, namespace: str) -> list[Pod]:
        found = Cluster(self.now)
        async for page in pages(self._client, PODS, quote(namespace, "")):
            found.add(PODS, page.items or ())
        return [each for each in found.objects[PODS].values() if isinstance(each, Pod)]

    async def setup(self, scheduler: str) -> Setup:
        return await from_cluster(self._client, scheduler)

    async def cluster(self, kinds: Sequence[Kind[Any]], on_page: OnPage | None) -> Cluster:
        """Lists all kinds concurrently, since most are small and latency dominates."""
        cluster, forbidden = Cluster(self.now), set[str]()
        readings = [asyncio.create_task(self._read(each, on_page, forbidden)) for each in kinds]
        try:
            for reading in readings:
                part = await reading
                cluster.objects |= part.objects
                cluster.notes += part.notes
        finally:
            for reading in readings:
                reading.cancel()
            await asyncio.gather(*readings, return_exceptions=True)
        cluster.notes += _about_forbidden(forbidden)
        return cluster

    async def manifests(self, kinds: Sequence[Kind[Any]], notes: list[str]) -> list[Manifest]:
        forbidden = set[str]()
        manifests = [
            manifest_of(kind, item)
            for kind in kinds
            async for items in self._list(kind, forbidden)
            for item in items
        ]
        notes += _about_forbidden(forbidden)
        return manifests

    async def evidence(self, pod: Pod, cluster: Cluster, *, is_new: bool) -> Evidence:
        return await serving.evidence_of(self._client, pod, cluster, is_new=is_new)

    async def _read(self, kind: Kind[Any], on_page: OnPage | None, forbidden: set[str]) -> Cluster:
        part = Cluster(self.now, {kind: {}})
        async for items in self._list(kind, forbidden):
            added = part.add(kind, items)
            if on_page:
                on_page(kind, added)
        return part

    async def _list(self, kind: Kind[Any], forbidden: set[str]) -> AsyncIterator[list[msgspec.Raw]]:
        try:
            if not kind.optional or await is_installed(self._client, kind):
                async for page in pages(self._client, kind):
                    yield page.items or []
        except ApiError as error:
            if kind in (NODES, PODS) or error.status != HTTPStatus.FORBIDDEN:
                raise
            group = kind.api_version.rpartition("/")[0]
            forbidden.add(f"{kind.plural}.{group}" if group else kind.plural)


def _about_forbidden(resources: set[str]) -> list[str]:
    note = "Listing these is forbidden, so the answer is as if there were none"
    return [f"{note}: {', '.join(sorted(resources))}."] if resources else []
