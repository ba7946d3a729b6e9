"""Runs the real engine on request, and only records the binds and evictions that it would do."""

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

from scheduler.engine.attempts.attempt import Attempt
from scheduler.engine.clock import Clock
from scheduler.engine.framework.queue_policy import PluginPolicy
from scheduler.engine.ports import Event, ExtenderTransport, FailureReport
from scheduler.engine.preemption.evictor import Evictor
from scheduler.engine.scheduler import Scheduler
from scheduler.engine.scheduling.commit import Committer
from scheduler.engine.settings import Settings
from scheduler.model.formats import JSON
from scheduler.model.taints import CORDON
from scheduler.offline import omissions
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

Get = Callable[[str], Awaitable[bytes]]
"""Reads a path of the API server."""

_ONLY_READS: Final = "an explanation changes nothing"
_TURNS_TO_SETTLE: Final = 20


@dataclass(frozen=True)
class ExternalAccess:
    """The external systems that a dry run may read. By default, none."""

    get: Get | None = None
    extenders: ExtenderTransport | None = None
    metrics: Collection[str] = ()
    """The sources of load that may be read."""


@dataclass
class Outcome:
    """What a scheduling cycle would have carried out."""

    decisions: dict[str, Decision] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    """Failure messages. Like `decisions`, they are keyed by the pod's UID."""
    preemptions: list[Preemption] = field(default_factory=list)


class DryRun:
    """Use it inside `loaded`, whose task becomes the engine's owner task."""

    def __init__(self, settings: Settings, now: float, access: ExternalAccess) -> None:
        self._access = access
        self._outcome = Outcome()
        self.decision_count = 0
        """How many pods `place` has tried, to bound a search."""
        self.engine = Scheduler(
            _adapted(settings),
            _ReadOnlyWriter(access.get, self._outcome),
            CollectorRegistry(),
            Clock(wall=lambda: now),
            random.Random(0),
            access.extenders,
        )
        self.engine.cycles.committer = _RecordingCommitter(self._outcome)
        self.engine.evictor = _RecordingEvictor(self._outcome)

    def load_early(self, kind: Kind[Any], objects: Iterable[Object], but_not: str) -> None:
        """Loads nodes and bound pods while the rest of the cluster is still being listed."""
        for obj in objects:
            if kind is NODES or (kind is PODS and _is_bound(obj) and str(obj) != but_not):
                self.engine.put(kind, obj)
        self.engine.inbox.drain()

    async def load(self, cluster: Cluster) -> None:
        """Loads all the objects that `load_early` has not."""
        engine = self.engine
        for kind in engine.kinds:
            for obj in cluster.objects.get(kind, {}).values():
                is_known_node = kind is NODES and engine.cache.node(obj.name)
                if not (is_known_node or (kind is PODS and engine.cache.pod(obj.uid))):
                    engine.put(kind, obj)
        for _ in range(_TURNS_TO_SETTLE):  # plugins rebuild their state in `reconcile`
            engine.inbox.drain()
            engine.reconciler.start_due()
            await asyncio.sleep(0)
        engine.inbox.drain()

    async def read_load(self, profile: str) -> list[str]:
        """Reads the permitted metrics. Returns a note on each plugin whose data was not read."""
        unread = []
        for each in self.engine.profiles[profile].plugins.values():
            if isinstance(each, LoadAwareScheduling) and each.args.source in self._access.metrics:
                await each.refresh()
            else:
                unread.append(each)
        return omissions.of_plugins(unread, _how_to_read)

    def gate(self, pod: Pod) -> Failure | None:
        """Returns why PreEnqueue rejects the pod, or None."""
        policy = PluginPolicy(self.engine.profiles, report=lambda *_: None)
        return policy.gate(self.engine.objects.transform_pod(pod))

    def uncordon(self, names: Collection[str]) -> None:
        for node in filter(None, map(self.engine.cache.node, names)):
            self.engine.cache.put_node(_uncordoned(node))

    async def place(self, pods: Sequence[Pod], uncordon: Collection[str] = ()) -> list[Decision]:
        """Places the pods in turn on an overlay view, up to the first that does not fit."""
        engine = self.engine
        view, decisions = engine.cache.overlay(), []
        for node in filter(None, map(view.node, uncordon)):
            view.replace_node(_uncordoned(node))
        for pod in pods:
            self.decision_count += 1
            decider = engine.deciders[pod.scheduler_name]
            decisions.append(last := await decider.decide(engine.objects.transform_pod(pod), view))
            if last.node_name is None or pod is pods[-1]:
                break
            view.add_pod(last.pod, last.node_name, last.claims)
        return decisions

    async def attempt(self, pod: Pod, after: Sequence[Decision] = ()) -> Outcome:
        """Runs a whole cycle, with plans and preemption. Call it last: it changes plugins."""
        engine, outcome = self.engine, self._outcome
        self._assume(after)
        if entry := engine.queue.get(pod.uid):
            await engine.cycles.run(engine.queue.take(entry))
            if outcome.decisions and pod.uid not in (*outcome.decisions, *outcome.messages):
                # The gang's plan left this pod out, as it is beyond the minimum: try it alone.
                self._assume(list(outcome.decisions.values()))
                again = Attempt(engine.queue.take(entry), engine.profiles[pod.scheduler_name], 0)
                await engine.cycles.place_alone(again)
        engine.inbox.drain()
        return outcome

    def _assume(self, decisions: Sequence[Decision]) -> None:
        for each in decisions:
            self.engine.queue.remove(each.pod.uid)
            self.engine.cache.assume(each.pod, each.node_name or "", each.claims)


@asynccontextmanager
async def loaded(dry_run: DryRun, cluster: Cluster) -> AsyncIterator[DryRun]:
    dry_run.engine.become_owner()
    try:
        await dry_run.load(cluster)
        yield dry_run
    finally:
        await dry_run.engine.reconciler.stop()


class _ReadOnlyWriter:
    """Implements `Writer`. It refuses every write."""

    def __init__(self, get: Get | None, outcome: Outcome) -> None:
        self._get = get
        self._outcome = outcome

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        raise ApiError(_ONLY_READS, HTTPStatus.FORBIDDEN)

    def report_failure(self, pod: Pod, report: FailureReport) -> None:
        self._outcome.messages[pod.uid] = report.message

    def report_wait(self, pod: Pod, node_name: str) -> None:
        """No binding cycle runs, so no pod waits."""

    def record(self, event: Event) -> None:
        """Drops the Event, which only repeats the failure report."""

    async def request(
        self, method: str, path: str, body: Any = None, *, content_type: str = JSON
    ) -> bytes:
        if method != "GET" or self._get is None:
            raise ApiError(f"{method} {path}: {_ONLY_READS}", HTTPStatus.FORBIDDEN)
        return await self._get(path)


class _RecordingCommitter(Committer):
    """Records decisions. Reserve and the later hooks may have side effects, so they never run."""

    def __init__(self, outcome: Outcome) -> None:
        self._recorded = outcome.decisions

    async def commit(self, attempts: Mapping[Attempt, Decision], planner: str = "") -> None:
        self._recorded.update((each.pod.uid, each) for each in attempts.values())


class _RecordingEvictor(Evictor):
    def __init__(self, outcome: Outcome) -> None:
        self._recorded = outcome.preemptions

    def start(self, preemptor: Pod, eviction: Eviction) -> None:
        self._recorded.append(eviction.preemption)


def _how_to_read(source: str) -> str:
    return "see --read-metrics with --config" if source == "Prometheus" else "see --read-metrics"


def _is_bound(obj: Object) -> bool:
    return isinstance(obj, Pod) and bool(obj.node_name)


def _uncordoned(node: Node) -> Node:
    taints = [each for each in node.taints if each.key != CORDON]
    return node.replace(unschedulable=False, taints=taints)


def _adapted(settings: Settings) -> Settings:
    """Returns settings that score every node, and never ask an extender to bind or preempt."""
    profiles = tuple(replace(each, percentage_of_nodes_to_score=100) for each in settings.profiles)
    return replace(omissions.without_verbs(settings, "bind", "preempt"), profiles=profiles)
