"""Defines the interface by which `berth explain` reads a live cluster or a snapshot."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from scheduler.cli.explaining.setup import Setup
from scheduler.engine.dry_run import Get
from scheduler.offline.diagnosis.cluster import Cluster
from scheduler.offline.diagnosis.verdict import Evidence
from scheduler.offline.store import Manifest
from scheduler.sdk import Kind, Object, Pod

OnPage = Callable[[Kind[Any], list[Object]], None]


class Source(ABC):
    """A cluster to read. A kind that cannot be read is no error, and is named in the notes."""

    now: float
    own_namespace: str
    get: Get | None = None

    @abstractmethod
    async def pod(self, namespace: str, name: str) -> Manifest | None: ...

    @abstractmethod
    async def pods_in(self, namespace: str) -> list[Pod]:
        """Returns the pods that have not finished."""

    @abstractmethod
    async def setup(self, scheduler: str) -> Setup:
        """Returns the configuration to use if the user gives none."""

    @abstractmethod
    async def cluster(self, kinds: Sequence[Kind[Any]], on_page: OnPage | None) -> Cluster:
        """Lists these kinds. `on_page` may be called with objects before the listing ends."""

    @abstractmethod
    async def manifests(self, kinds: Sequence[Kind[Any]], notes: list[str]) -> list[Manifest]: ...

    @abstractmethod
    async def evidence(self, pod: Pod, cluster: Cluster, *, is_new: bool) -> Evidence: ...
