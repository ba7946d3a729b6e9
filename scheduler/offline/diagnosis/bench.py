"""The real engine at a standstill: it schedules only when asked, and carries nothing out."""

import asyncio
import random
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Final

from prometheus_client import CollectorRegistry

from scheduler.engine.attempts.attempt import Attempt
from scheduler.engine.clock import Clock
from scheduler.engine.framework.queue_policy import PluginPolicy
from scheduler.engine.ports import ExtenderTransport
from scheduler.engine.scheduler import Scheduler
from scheduler.engine.settings import Settings
from scheduler.model.taints import CORDON
from scheduler.offline import omissions
from scheduler.offline.diagnosis.cluster import Cluster
from scheduler.offline.diagnosis.harmless import (
    Get,
    NotingCommitter,
    NotingEvictor,
    Outcome,
    ReadOnlyWriter,
)
from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.sdk import NODES, PODS, Decision, Failure, Kind, Node, Object, Pod

_TURNS_TO_SETTLE: Final = 20


@dataclass(frozen=True)
class Outside:
    """What the engine may reach. By default, nothing."""

    get: Get | None = None
    extenders: ExtenderTransport | None = None
    metrics: Collection[str] = ()
    """The sources of load that may be read."""


class Bench:
    """Use it inside `loaded`. That task stands in for the engine's owner."""

    def __init__(self, settings: Settings, now: float, outside: Outside) -> None:
        self._outside = outside
        self._outcome = Outcome()
        self.effort = 0
        """How many decisions it has been asked for."""
        self.engine = Scheduler(
            _adapted(settings),
            ReadOnlyWriter(outside.get, self._outcome),
            CollectorRegistry(),
            Clock(wall=lambda: now),
            random.Random(0),
            outside.extenders,
        )
        self.engine.cycles.committer = NotingCommitter(self._outcome)
        self.engine.evictor = NotingEvictor(self._outcome)

    def load_early(self, kind: Kind[Any], objects: Iterable[Object], but_not: str) -> None:
        """Takes in nodes and bound pods while the rest of the cluster is still being listed."""
        for obj in objects:
            if kind is NODES or (kind is PODS and _is_bound(obj) and str(obj) != but_not):
                self.engine.put(kind, obj)
        self.engine.inbox.drain()

    async def load(self, cluster: Cluster) -> None:
        """Takes in all that `load_early` has not."""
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
        """Reads the metrics that may be read. Returns a note on each plugin that goes without."""
        unread = []
        for each in self.engine.profiles[profile].plugins.values():
            if isinstance(each, LoadAwareScheduling) and each.args.source in self._outside.metrics:
                await each.refresh()
            else:
                unread.append(each)
        return omissions.of_plugins(unread, _how_to_read)

    def gate(self, pod: Pod) -> Failure | None:
        """Why the pod is kept out of the queue."""
        policy = PluginPolicy(self.engine.profiles, report=lambda *_: None)
        return policy.gate(self.engine.objects.transform_pod(pod))

    def uncordon(self, names: Collection[str]) -> None:
        for node in filter(None, map(self.engine.cache.node, names)):
            self.engine.cache.put_node(_uncordoned(node))

    async def place(self, pods: Sequence[Pod], uncordon: Collection[str] = ()) -> list[Decision]:
        """One after another on a view, up to the first that finds no node."""
        engine = self.engine
        view, decisions = engine.cache.overlay(), []
        for node in filter(None, map(view.node, uncordon)):
            view.replace_node(_uncordoned(node))
        for pod in pods:
            self.effort += 1
            decider = engine.deciders[pod.scheduler_name]
            decisions.append(last := await decider.decide(engine.objects.transform_pod(pod), view))
            if last.node_name is None or pod is pods[-1]:
                break
            view.add_pod(last.pod, last.node_name, last.claims)
        return decisions

    async def attempt(self, pod: Pod, after: Sequence[Decision] = ()) -> Outcome:
        """A whole cycle, with plans and preemption. Plugins remember it, so it comes last."""
        engine, outcome = self.engine, self._outcome
        self._assume(after)
        if entry := engine.queue.get(pod.uid):
            await engine.cycles.run(engine.queue.take(entry))
            if outcome.decisions and pod.uid not in (*outcome.decisions, *outcome.messages):
                # A plan went ahead without it: it is beyond its gang's minimum, and comes next.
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
async def loaded(bench: Bench, cluster: Cluster) -> AsyncIterator[Bench]:
    bench.engine.become_owner()
    try:
        await bench.load(cluster)
        yield bench
    finally:
        await bench.engine.reconciler.stop()


def _how_to_read(source: str) -> str:
    return "see --read-metrics with --config" if source == "Prometheus" else "see --read-metrics"


def _is_bound(obj: Object) -> bool:
    return isinstance(obj, Pod) and bool(obj.node_name)


def _uncordoned(node: Node) -> Node:
    taints = [each for each in node.taints if each.key != CORDON]
    return node.replace(unschedulable=False, taints=taints)


def _adapted(settings: Settings) -> Settings:
    """Every node is looked at, and no extender is asked to bind or to preempt."""
    profiles = tuple(replace(each, percentage_of_nodes_to_score=100) for each in settings.profiles)
    return replace(omissions.without_verbs(settings, "bind", "preempt"), profiles=profiles)
