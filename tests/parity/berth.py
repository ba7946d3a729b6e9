"""Berth's real engine, in this process, judging a recording's pods and changing nothing."""

import asyncio
import random
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry

from scheduler.config import parse
from scheduler.engine.clock import Clock
from scheduler.engine.scheduler import Scheduler
from scheduler.engine.scheduling.post_filter import post_filter
from scheduler.sdk import PODS
from tests.parity.recording import Answer

# After every pod's start, and before any deletion: Berth adds to its message when one is overdue.
_NOW = datetime(2021, 1, 1, tzinfo=UTC).timestamp()


class Berth:
    """The calling task stands in for its loop, so only the recording changes the cluster."""

    def __init__(self, config):
        self._writer = _Writer()
        clock = Clock(wall=lambda: _NOW)
        settings = parse(config).settings
        self._engine = Scheduler(
            settings, self._writer, CollectorRegistry(), clock, random.Random(0)
        )
        self._engine.become_owner()
        self.profiles = self._engine.profiles
        # Of two kinds with one plural, the first is the main watch.
        self._kinds = {kind.plural: kind for kind in reversed(self._engine.kinds)}

    def hear(self, change):
        if kind := self._kinds.get(change.plural):
            tell = self._engine.delete if change.is_deletion else self._engine.put
            tell(kind, kind.decode(change.json))

    async def judge(self, json):
        """The answer, and the decision record that it was read from."""
        engine, pod = self._engine, PODS.decode(json)
        engine.put(PODS, pod)
        engine.inbox.drain()
        decision = await engine.deciders[pod.scheduler_name].decide(pod, engine.cache)
        if not decision.failure:
            return placement(decision), decision
        nominated_node = ""
        if not decision.failure.is_error and decision.verdicts:
            nominated_node = await post_filter(engine.profiles[pod.scheduler_name], decision)
        answer = Answer(
            message=decision.failure.message,
            is_error=decision.failure.is_error,
            nominated_node=pod.nominated_node if nominated_node is None else nominated_node,
            victims=await self._evictions(),
        )
        return answer, decision

    async def _evictions(self):
        self._writer.deleted.clear()
        others = asyncio.all_tasks()
        self._engine.inbox.drain()
        await asyncio.gather(*asyncio.all_tasks() - others)
        return frozenset(self._writer.deleted)


class _Writer:
    def __init__(self):
        self.deleted = []

    def record(self, event):
        pass

    async def request(self, method, path, body=None, *, content_type=""):
        if method == "DELETE":
            namespace, _, name = path.split("/")[-3:]
            self.deleted.append(f"{namespace}/{name}")
        return b"{}"


def placement(decision):
    names = [decision.verdicts.node_names[row] for row in decision.verdicts.feasible]
    scores = {
        result.plugin: dict(zip(names, (result.normalized * result.weight).tolist(), strict=True))
        for result in decision.scores
    }
    return Answer(frozenset(names), scores)
