"""Tries pods on a cluster without changing it."""

import random
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Container, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Final, Self

from prometheus_client import CollectorRegistry

from scheduler.cache.view import CacheView
from scheduler.engine.assembly import Engine
from scheduler.engine.clock import Clock
from scheduler.engine.dry_run import DryRun, Get
from scheduler.engine.ports import ExtenderTransport
from scheduler.engine.settings import Settings
from scheduler.offline.diagnosis.cluster import Cluster, uncordoned
from scheduler.offline.diagnosis.questions import Questions, Remarks
from scheduler.sdk import NODES, PODS, Decision, Kind, Object, Pod

_RECONCILE_TIMEOUT: Final = 10
"""Seconds for plugins to rebuild their state in `reconcile`."""


@dataclass(frozen=True)
class ExternalAccess:
    """The external systems that a dry run may read. By default, none."""

    get: Get | None = None
    extenders: ExtenderTransport | None = None
    metrics: Collection[str] = ()
    """The sources of load that may be read."""

    def refusal(self, source: str) -> str:
        if source in self.metrics:
            return ""
        return "see --read-metrics" + (" with --config" if source == "Prometheus" else "")


class Trials(ABC):
    """Makes decisions that change nothing, on a copy of a cluster or in a running scheduler."""

    most_decisions: ClassVar = 5000
    """After this many decisions, the search for changes tries no further candidate."""
    most_nodes: ClassVar[int | None] = None
    """The most rejected nodes for which plugins are asked for details."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.remarks = Remarks()
        self.questions = Questions(engine.profiles, self.remarks)
        self.decision_count = 0

    @abstractmethod
    def turn(self, pods: Sequence[Pod]) -> AbstractAsyncContextManager[None]:
        """Returns a context in which to try these pods. The cluster does not change inside it."""

    @abstractmethod
    async def _decide(self, pod: Pod, view: CacheView, *, exhaustive: bool) -> Decision: ...

    async def place(
        self, pods: Sequence[Pod], uncordon: Collection[str] = (), *, exhaustive: bool = False
    ) -> list[Decision]:
        """Places the pods in turn on an overlay, up to the first that does not fit.

        `exhaustive` applies to the last decision only. Call this method inside a `turn`.
        """
        view, decisions = self.engine.cache.overlay(), []
        for node in filter(None, map(view.node, uncordon)):
            view.replace_node(uncordoned(node))
        for pod in pods:
            self.decision_count += 1
            is_last = pod is pods[-1]
            decision = await self._decide(pod, view, exhaustive=exhaustive and is_last)
            if decision.failure and exhaustive and not is_last:
                decision = await self._decide(pod, view, exhaustive=True)
                is_last = True
            decisions.append(decision)
            if decision.node_name is None or is_last:
                break
            view.add_pod(decision.pod, decision.node_name, decision.claims)
        return decisions


class DryTrials(Trials):
    """Trials on a copy of the cluster, which is loaded into a dry run of the engine."""

    engine: DryRun

    def __init__(self, settings: Settings, now: float, access: ExternalAccess) -> None:
        self._access = access
        unsampled = (replace(each, percentage_of_nodes_to_score=100) for each in settings.profiles)
        engine = DryRun(
            replace(settings, profiles=tuple(unsampled)),
            CollectorRegistry(),
            Clock(wall=lambda: now),
            random.Random(0),
            access.get,
            access.extenders,
        )
        super().__init__(engine)

    def turn(self, pods: Sequence[Pod]) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def _decide(self, pod: Pod, view: CacheView, *, exhaustive: bool) -> Decision:
        return await self.engine.decide(pod, view, exhaustive=exhaustive)

    def load_early(
        self, kind: Kind[Any], objects: Iterable[Object], but_not: Container[str]
    ) -> None:
        """Loads nodes and bound pods while the rest of the cluster is still being listed."""
        for obj in objects:
            if kind is NODES or (kind is PODS and _is_bound(obj) and str(obj) not in but_not):
                self.engine.put(kind, obj)
        self.engine.inbox.drain()

    @asynccontextmanager
    async def loaded(self, cluster: Cluster, profile: str) -> AsyncIterator[Self]:
        """Loads whatever `load_early` has not, and lets the profile's plugins fetch their data."""
        async with self.engine as engine:
            for kind in engine.kinds:
                for obj in cluster.objects.get(kind, {}).values():
                    is_known_node = kind is NODES and engine.cache.node(obj.name)
                    if not (is_known_node or (kind is PODS and engine.cache.pod(obj.uid))):
                        engine.put(kind, obj)
            for plugin in sorted(await engine.settle(_RECONCILE_TIMEOUT)):
                self.remarks.missing.append(
                    f"{plugin} was still reconciling after {_RECONCILE_TIMEOUT} s."
                )
            await self.questions.about_data(profile, self._access.refusal)
            engine.inbox.drain()
            engine.recall_failures()
            yield self


def _is_bound(obj: Object) -> bool:
    return isinstance(obj, Pod) and bool(obj.node_name)
