"""Runs the engine on an inventory until no more pods are bound or preempted."""

import asyncio
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Final, cast

from scheduler.engine.clock import Clock
from scheduler.engine.ports import ExtenderTransport
from scheduler.engine.settings import Settings
from scheduler.model.errors import BerthError
from scheduler.offline import omissions
from scheduler.offline.admission.inventory import POD, Inventory, is_active
from scheduler.offline.admission.workloads import MOST_PODS
from scheduler.offline.inputs.entry import Entry
from scheduler.offline.run import OfflineRun
from scheduler.offline.simulation import usage
from scheduler.offline.simulation.changes import with_profile
from scheduler.offline.simulation.outcomes import Outcomes
from scheduler.offline.simulation.report import Fit, Pending, Placed, Report, Use, brief
from scheduler.offline.simulation.writer import SimulationWriter
from scheduler.offline.store import Manifest
from scheduler.offline.text import printable
from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.sdk import Plugin, Pod

Progress = Callable[[int, int], object]
"""Called with how many pods have been tried, and how many there are."""

LONGEST_RUN: Final = 20 * 60
"""Virtual seconds: more than any Permit wait, and far less than a Reservation's usual life."""
_LONGEST_BACKOFF: Final = 60
_IDLE_TURNS: Final = 2000
_IDLE_TURNS_PER_POD: Final = 50
_CYCLES_IN_A_ROW: Final = 32
_FIRST_BATCH, _LARGEST_BATCH = 64, 1024


def simulate(
    inventory: Inventory,
    settings: Settings,
    *,
    seed: int = 0,
    fit: Entry | None = None,
    extenders: ExtenderTransport | None = None,
    progress: Progress = lambda tried, total: None,
) -> Report:
    """Leaves the inventory as it is, so that it can be simulated again."""
    replicas = inventory.replicas(fit) if fit else None
    with closing(_Simulation(_adapted(settings), inventory.now, seed, progress)) as simulation:
        report = simulation.schedule(inventory.objects.values(), extenders)
        report.skipped = dict(sorted(inventory.skipped.items()))
        report.notes[:0] = map(printable, inventory.notes)
        if not extenders:
            report.notes += omissions.of_extenders(settings)
        if replicas:
            report.fit = simulation.fill(replicas)
        return report


def _adapted(settings: Settings) -> Settings:
    """Returns settings without extenders' binds, which would be real, or default records."""
    annotations = replace(settings.annotations, summary=False, records_all=False)
    return replace(settings.without_verbs("bind"), annotations=annotations)


class _YieldingClock(Clock):
    cycles = 0

    async def yield_if_due(self) -> None:
        """Yields every few cycles. They take no virtual time, so binds would otherwise starve."""
        self.cycles += 1
        if self.cycles % _CYCLES_IN_A_ROW == 0:
            await asyncio.sleep(0)


class _Simulation:
    def __init__(self, settings: Settings, epoch: float, seed: int, progress: Progress) -> None:
        self._run = OfflineRun(settings, epoch=epoch, seed=seed, clock=_YieldingClock)
        self._store = self._run.store
        self._run.writer = self._writer = SimulationWriter(self._store)
        self._outcomes = Outcomes(self._store, self._writer)
        self._profiles = [profile.name for profile in settings.profiles]
        self._quiet_period = min(settings.max_backoff, _LONGEST_BACKOFF) + 1
        self._progress = progress
        self._total = self._turns = 0
        self._last_progress = 0.0
        """Grows whenever a pod is tried for the first time or moves, or time passes."""
        self._work_at_last_progress = 0
        self._is_spinning = False

    def close(self) -> None:
        self._run.loop.on_busy_turn = lambda: None
        self._run.close()

    def schedule(
        self, manifests: Iterable[Manifest], extenders: ExtenderTransport | None
    ) -> Report:
        waiting = self._create(manifests)
        self._run.start(extenders)
        self._run.loop.on_busy_turn = self._watch
        scheduler = self._run.scheduler
        scheduler.inbox.drain()
        capacity = usage.allocatable(scheduler.cache.nodes)
        before = usage.requested(scheduler.cache.nodes, capacity)
        self._run_for(0)
        self._finish_what_was_under_way()
        self._settle()

        nodes = scheduler.cache.unheld.nodes
        after = usage.requested(nodes, capacity)
        outcomes = list(map(self._outcomes.of, waiting))
        return Report(
            placed=[each for each in outcomes if isinstance(each, Placed)],
            pending=[each for each in outcomes if isinstance(each, Pending)],
            preempted=list(self._outcomes.preempted()),
            nodes=sum(not node.unschedulable for node in nodes),
            empty_nodes=usage.empty_nodes(scheduler.cache),
            resources={name: Use(capacity[name], before[name], after[name]) for name in capacity},
            stranded_gpus=usage.stranded_gpus(nodes, self._pods(waiting)),
            skipped={},
            notes=[
                *self._outcomes.unplaced_reservations(),
                *dict.fromkeys(note for each in scheduler.plugins for note in _left_out_of(each)),
            ],
        )

    def fill(self, replicas: Iterator[list[Manifest]]) -> Fit:
        """Adds pods, which preempt no others, until one finds no room."""
        count, size, name = 0, _FIRST_BATCH, ""
        while count < MOST_PODS:
            batch = itertools.chain(*itertools.islice(replicas, size))
            pods = self._create(map(_non_preempting, batch))
            self._settle()
            name = pods[0]["metadata"]["name"].rpartition("-")[0]
            pending = [each for each in map(self._outcomes.of, pods) if isinstance(each, Pending)]
            count += len(pods) - len(pending)
            if pending:
                return Fit(name, count, brief(pending[0].reason))
            size = min(2 * size, _LARGEST_BATCH, MOST_PODS - count)
        return Fit(name, count, f"the count stops at {MOST_PODS:,}.")

    def _create(self, manifests: Iterable[Manifest]) -> list[Manifest]:
        """Returns the pods among them that wait for a node."""
        created = [self._store.put(with_profile(each, self._profiles)) for each in manifests]
        for manifest in created:
            if manifest["kind"] == "PersistentVolumeClaim" and not manifest.get("status"):
                self._writer.volumes.admit(manifest)
        pods = (each for each in created if (each["apiVersion"], each["kind"]) == POD)
        waiting = [pod for pod in pods if is_active(pod) and not pod["spec"].get("nodeName")]
        self._total += len(waiting)
        return waiting

    def _finish_what_was_under_way(self) -> None:
        """Completes pending deletions and volume binds. Call it after each pod's first attempt."""
        for key, manifest in list(self._store.objects.items()):
            metadata = manifest["metadata"]
            if key[:2] != POD:
                self._writer.volumes.follow(self._store.objects[key])
            elif "deletionTimestamp" in metadata and not metadata.get("finalizers"):
                self._store.delete(key)

    def _settle(self) -> None:
        """Runs until a whole backoff period moves no pod. Timers and retries never end."""
        end = self._run.now() + LONGEST_RUN
        self._run_for(0)
        while self._run.now() < end:
            moves = self._writer.moves
            self._run_for(self._quiet_period)
            if self._writer.moves == moves and not len(self._run.scheduler.bindings):
                break

    def _run_for(self, seconds: float) -> None:
        self._run.run_for(seconds)
        if self._is_spinning:
            raise BerthError(
                "the simulation does not come to rest: a plugin retries without pause, "
                "as with `activate` in a failed attempt or a `reconcile` that returns 0"
            )

    def _watch(self) -> None:
        """Reports progress, and stops a busy loop, in which virtual time would never pass."""
        self._turns += 1
        work = self._turns + cast(_YieldingClock, self._run.scheduler.clock).cycles
        tried = len(self._writer.tried)
        self._progress(tried, self._total)
        if (progress := tried + self._writer.moves + self._run.loop.time()) != self._last_progress:
            self._last_progress, self._work_at_last_progress = progress, work
        allowed = _IDLE_TURNS + _IDLE_TURNS_PER_POD * self._total + 4 * len(self._store.objects)
        if work - self._work_at_last_progress > allowed:
            self._is_spinning = True
            self._run.loop.stop()

    def _pods(self, waiting: Iterable[Manifest]) -> Iterator[Pod]:
        cache, queue = self._run.scheduler.cache, self._run.scheduler.queue
        for node in cache.nodes:
            yield from cache.pods_on(node.name)
        entries = (queue.get(pod["metadata"]["uid"]) for pod in waiting)
        yield from (entry.pod for entry in entries if entry)


def _non_preempting(manifest: Manifest) -> Manifest:
    """Returns a pod for `--fit`: it has no node yet, and may not preempt."""
    if manifest["kind"] != "Pod":
        return manifest
    return {**manifest, "spec": {**manifest["spec"], "nodeName": "", "preemptionPolicy": "Never"}}


def _left_out_of(plugin: Plugin) -> list[str]:
    if not isinstance(plugin, LoadAwareScheduling):
        return omissions.of_background(plugin)
    source = plugin.args.source
    advice = "a simulation calls no URL, so use `source: NodeMetric` and give NodeMetrics with -f"
    return [] if source == "NodeMetric" else [f"Load from {source} was left out; {advice}."]
