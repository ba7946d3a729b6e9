"""The real engine at a standstill: it schedules only when asked, and carries nothing out."""

import asyncio
import random
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any, Final

from prometheus_client import CollectorRegistry

from scheduler.engine.attempt import Attempt
from scheduler.engine.clock import Clock
from scheduler.engine.commit import Committer
from scheduler.engine.ports import Event, ExtenderTransport, FailureReport
from scheduler.engine.preemption.evictor import Evictor
from scheduler.engine.queue_policy import PluginPolicy
from scheduler.engine.scheduler import Scheduler
from scheduler.engine.settings import Settings, has_hook
from scheduler.model.formats import JSON
from scheduler.offline.diagnosis.cluster import Cluster
from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.sdk import (
    NODES,
    PODS,
    ApiError,
    Decision,
    Eviction,
    Failure,
    Kind,
    Node,
    Object,
    Pod,
    Preemption,
)

CORDON: Final = "node.kubernetes.io/unschedulable"
_HARMLESS_VERBS: Final = ("filter", "prioritize")
_TURNS_TO_SETTLE: Final = 20
_ONLY_READS: Final = "an explanation changes nothing"


@dataclass(frozen=True)
class Outside:
    """What the engine may reach. By default, nothing."""

    get: Callable[[str], Awaitable[bytes]] | None = None
    extenders: ExtenderTransport | None = None
    metrics: Collection[str] = ()
    """The sources of load that may be read."""


@dataclass
class Outcome:
    """What a scheduling cycle would have carried out."""

    decisions: dict[str, Decision] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    """Both are by UID."""
    preemptions: list[Preemption] = field(default_factory=list)


class Bench(Scheduler):
    """Its caller stands in for the owner."""

    def __init__(self, settings: Settings, now: float, outside: Outside) -> None:
        self._outside = outside
        self._outcome = Outcome()
        self._loaded: set[int] = set()
        self.effort = 0
        """How many decisions it has been asked for."""
        writer, clock = _Reader(outside, self._outcome), Clock(wall=lambda: now)
        registry, chance = CollectorRegistry(), random.Random(0)
        super().__init__(_adapted(settings), writer, registry, clock, chance, outside.extenders)
        self._committer = _NotingCommitter(self._outcome)
        self.evictor = _NotingEvictor(self._outcome)

    def require_owner(self, call: str) -> None:
        """There is no other task that could change the cluster."""

    def load_early(self, kind: Kind[Any], objects: Iterable[Object], but_not: str) -> None:
        """Takes in nodes and bound pods while the rest of the cluster is still being listed."""
        for obj in objects:
            if kind is NODES or (kind is PODS and _is_bound(obj) and str(obj) != but_not):
                self._loaded.add(id(obj))
                self.put(kind, obj)
        self.inbox.drain()

    async def load(self, cluster: Cluster) -> None:
        for kind in self.kinds:
            for obj in cluster.objects.get(kind, {}).values():
                if id(obj) not in self._loaded:
                    self.put(kind, obj)
        for _ in range(_TURNS_TO_SETTLE):  # plugins rebuild their state in `reconcile`
            self.inbox.drain()
            self.reconciler.start_due()
            await asyncio.sleep(0)
        self.inbox.drain()

    async def read_load(self, profile: str) -> list[str]:
        """Reads the metrics that may be read. Returns a note on each plugin that goes without."""
        notes = []
        for plugin in self.profiles[profile].plugins.values():
            if isinstance(plugin, LoadAwareScheduling):
                if (source := plugin.args.source) in self._outside.metrics:
                    await plugin.refresh()
                elif source != "NodeMetric":
                    flags = "--read-metrics" + " with --config" * (source == "Prometheus")
                    notes.append(f"Load from {source} was left out; see {flags}.")
            elif has_hook(type(plugin), "background"):
                notes.append(f"The background work of {plugin.name} did not run.")
        return notes

    def gate(self, pod: Pod) -> Failure | None:
        """Why the pod is kept out of the queue."""
        return PluginPolicy(self.profiles, lambda *_: None).gate(self._objects.transform_pod(pod))

    def uncordon(self, names: Collection[str]) -> None:
        for node in filter(None, map(self.cache.node, names)):
            self.cache.put_node(_uncordoned(node))

    async def place(self, pods: Sequence[Pod], uncordon: Collection[str] = ()) -> list[Decision]:
        """One after another on a view, up to the first that finds no node."""
        view, decisions = self.cache.overlay(), []
        for node in filter(None, map(view.node, uncordon)):
            view.replace_node(_uncordoned(node))
        for pod in pods:
            self.effort += 1
            decider = self.deciders[pod.scheduler_name]
            decisions.append(last := await decider.decide(self._objects.transform_pod(pod), view))
            if last.node_name is None or pod is pods[-1]:
                break
            view.add_pod(last.pod, last.node_name, last.claims)
        return decisions

    async def attempt(self, pod: Pod, after: Sequence[Decision] = ()) -> Outcome:
        """A whole cycle, with plans and preemption. Plugins remember it, so it comes last."""
        outcome = self._outcome
        self._assume(after)
        if entry := self.queue.get(pod.uid):
            await self._schedule(self.queue.take(entry))
            if outcome.decisions and pod.uid not in (*outcome.decisions, *outcome.messages):
                # A plan went ahead without it: it is beyond its gang's minimum, and comes next.
                self._assume(list(outcome.decisions.values()))
                profile = self.profiles[pod.scheduler_name]
                await self._place_alone(Attempt(self.queue.take(entry), profile, started=0))
        self.inbox.drain()
        return outcome

    def _assume(self, decisions: Sequence[Decision]) -> None:
        for each in decisions:
            self.queue.remove(each.pod.uid)
            self.cache.assume(each.pod, each.node_name or "", each.claims)


@asynccontextmanager
async def loaded(bench: Bench, cluster: Cluster) -> AsyncIterator[Bench]:
    try:
        await bench.load(cluster)
        yield bench
    finally:
        await bench.reconciler.stop()


def _is_bound(obj: Object) -> bool:
    return isinstance(obj, Pod) and bool(obj.node_name)


def _uncordoned(node: Node) -> Node:
    taints = [each for each in node.taints if each.key != CORDON]
    return node.replace(unschedulable=False, taints=taints)


def _adapted(settings: Settings) -> Settings:
    """Every node is looked at, and no extender is asked to bind or to preempt."""
    profiles = (replace(each, percentage_of_nodes_to_score=100) for each in settings.profiles)
    extenders = (
        replace(each, verbs={v: path for v, path in each.verbs.items() if v in _HARMLESS_VERBS})
        for each in settings.extenders
    )
    return replace(settings, profiles=tuple(profiles), extenders=tuple(extenders))


class _Reader:
    """Implements `Writer`. It refuses every write."""

    def __init__(self, outside: Outside, outcome: Outcome) -> None:
        self._get = outside.get
        self._outcome = outcome

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        raise ApiError(_ONLY_READS, HTTPStatus.FORBIDDEN)

    def report_failure(self, pod: Pod, report: FailureReport) -> None:
        self._outcome.messages[pod.uid] = report.message

    def record(self, event: Event) -> None:
        """The failure's report says the same."""

    async def request(
        self, method: str, path: str, body: Any = None, *, content_type: str = JSON
    ) -> bytes:
        if method != "GET" or self._get is None:
            raise ApiError(f"{method} {path}: {_ONLY_READS}", HTTPStatus.FORBIDDEN)
        return await self._get(path)


class _NotingCommitter(Committer):
    """Reserve, Permit and what follows may act on the world, so they never run."""

    def __init__(self, outcome: Outcome) -> None:
        self._noted = outcome.decisions

    async def commit(self, attempts: Mapping[Attempt, Decision], planner: str = "") -> None:
        self._noted.update((each.pod.uid, each) for each in attempts.values())


class _NotingEvictor(Evictor):
    def __init__(self, outcome: Outcome) -> None:
        self._noted = outcome.preemptions

    def start(self, preemptor: Pod, eviction: Eviction) -> None:
        self._noted.append(eviction.preemption)
