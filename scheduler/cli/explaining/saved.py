"""Reads the cluster from a snapshot."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from scheduler.cli.explaining.setup import Setup, by_default
from scheduler.cli.explaining.source import OnPage, Source
from scheduler.offline.diagnosis.cluster import Cluster
from scheduler.offline.diagnosis.verdict import Evidence
from scheduler.offline.field_selectors import selects
from scheduler.offline.inputs.coverage import gaps_in_snapshots
from scheduler.offline.inputs.entry import InputError
from scheduler.offline.inputs.files import read_files
from scheduler.offline.store import Key, Manifest
from scheduler.sdk import PODS, Kind, Pod


class SavedCluster(Source):
    own_namespace = "default"

    def __init__(self, path: Path) -> None:
        self._inputs = inputs = read_files([path])
        if inputs.taken_at is None:
            raise InputError(str(path), "was not written by `berth snapshot`")
        self.now = inputs.taken_at
        self._objects: dict[Key, Manifest] = {}
        for entry in inputs.entries:
            with entry.error_context():
                msgspec.convert(entry.manifest, _Named)
            self._objects[Key.of(entry.manifest)] = entry.manifest

    async def pod(self, namespace: str, name: str) -> Manifest | None:
        return self._objects.get(Key(PODS.api_version, PODS.name, namespace, name))

    async def pods_in(self, namespace: str) -> list[Pod]:
        own = (e for e in self._of(PODS) if e["metadata"].get("namespace") == namespace)
        pods = Cluster(self.now).add(PODS, map(msgspec.json.encode, own))
        return [each for each in pods if isinstance(each, Pod)]

    async def setup(self, scheduler: str) -> Setup:
        setup = by_default(scheduler)
        setup.notes.append("A snapshot holds no configuration; see --config.")
        return setup

    async def cluster(self, kinds: Sequence[Kind[Any]], on_page: OnPage | None) -> Cluster:
        cluster = Cluster(
            self.now, notes=[e.reason for e in gaps_in_snapshots(self._inputs, kinds)]
        )
        for kind in kinds:
            cluster.add(kind, map(msgspec.json.encode, self._of(kind)))
        return cluster

    async def manifests(self, kinds: Sequence[Kind[Any]], notes: list[str]) -> list[Manifest]:
        return [each for kind in kinds for each in self._of(kind)]

    async def evidence(self, pod: Pod, cluster: Cluster, *, is_new: bool) -> Evidence:
        return Evidence.in_status(pod)

    def _of(self, kind: Kind[Any]) -> Iterator[Manifest]:
        for key, manifest in self._objects.items():
            if key[:2] == (kind.api_version, kind.name) and selects(kind.field_selector, manifest):
                yield manifest


class _Metadata(msgspec.Struct):
    name: str
    namespace: str = ""


class _Named(msgspec.Struct):
    metadata: _Metadata
