"""Runs the engine on an inventory until no more pods are bound or preempted."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Final, cast

from scheduler.engine.clock import Clock
from scheduler.engine.ports import ExtenderTransport
from scheduler.engine.settings import Settings
from scheduler.model.errors import BerthError
from scheduler.offline import omissions
from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.admission.objects import POD, is_active
from scheduler.offline.diagnosis.questions import Questions, Remarks
from scheduler.offline.omissions import Omission
from scheduler.offline.run import OfflineRun
from scheduler.offline.simulation import devices, node_names, quotas, usage
from scheduler.offline.simulation.changes import with_profile
from scheduler.offline.simulation.fit import Sample
from scheduler.offline.simulation.outcomes import Outcomes
from scheduler.offline.simulation.report import Fit, Pending, Placed, Report, Use, brief
from scheduler.offline.simulation.stranded import stranded_gpus
from scheduler.offline.simulation.writer import SimulationWriter
from scheduler.offline.store import Manifest
from scheduler.offline.text import printable
from scheduler.offline.workloads.reader import MOST_PODS
from scheduler.queue.entry import State
from scheduler.sdk import Decision, Pod

Progress = Callable[[int, int], object]
"""Called with how many pods have been tried, and how many there are."""

LONGEST_RUN: Final = 20 * 60
"""Virtual seconds: more than any Permit wait, and far less than a Reservation's usual TTL."""
_LONGEST_BACKOFF: Final = 60
_NO_URLS: Final = (
    "a simulation calls no URL, so use `source: NodeMetric` and give NodeMetrics with -f"
)
_PATIENCE_AFTER_A_HANG: Final = 0.25
"""Real seconds for a call once another has hung, so that a dead service costs little."""
_IDLE_TURNS: Final = 2000
_IDLE_TURNS_PER_POD: Final = 50
_CYCLES_IN_A_ROW: Final = 32
_FIRST_BATCH, _LARGEST_BATCH = 64, 1024


def simulate(
    inventory: Inventory,
    settings: Settings,
    *,
    seed: int = 0,
    fit: Sample | None = None,
    extenders: ExtenderTransport | None = None,
    progress: Progress = lambda tried, total: None,
    on_decision: Callable[[Decision], object] | None = None,
) -> Report:
    """Runs a simulation. The inventory is not changed, so it can be simulated again."""
    with closing(_Simulation(_adapted(settings), inventory.now, seed, progress)) as simulation:
        report = simulation.schedule(inventory, extenders, on_decision)
        if fit:
            report.fit = simulation.fill(fit)
        report.left_out += simulation.hangs()
    of_extenders = [] if extenders else omissions.of_extenders(settings)
    left_out = (
        *inventory.left_out,
        *(fit.left_out if fit else ()),
        *quotas.unenforced(inventory, settings),
        *report.left_out,
        *(Omission("plugin", "extenders", each) for each in of_extenders),
    )
    report.left_out = list(dict.fromkeys(left_out))
    of_fit = fit.notes if fit else ()
    notes = *inventory.notes, *of_fit, *report.notes, *(each.reason for each in left_out)
    report.notes = list(dict.fromkeys(map(printable, notes)))
    report.skipped = dict(sorted(inventory.skipped.items()))
    return report


def _adapted(settings: Settings) -> Settings:
    """Turns off extenders' bind calls, which would be real, and records that no pod asked for."""
    annotations = replace(settings.annotations, summary=False, records_all=False)
    return replace(settings.without_verbs("bind"), annotations=annotations)


class _YieldingClock(Clock):
    cycles = 0

    async def yield_if_due(self) -> None:
        """Yields every few cycles. Cycles take no virtual time, so binds would otherwise starve."""
        self.cycles += 1
        if self.cycles % _CYCLES_IN_A_ROW == 0:
            await asyncio.sleep(0)


class _Simulation:
    def __init__(self, settings: Settings, epoch: float, seed: int, progress: Progress) -> None:
        self._run = OfflineRun(settings, epoch=epoch, seed=seed, clock=_YieldingClock)
        self._run.loop.real_io.patience_after_a_hang = _PATIENCE_AFTER_A_HANG
        self._store = self._run.store
        self._run.writer = self._writer = SimulationWriter(self._store)
        self._outcomes = Outcomes(self._run, self._writer)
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
        self,
        inventory: Inventory,
        extenders: ExtenderTransport | None,
        on_decision: Callable[[Decision], object] | None,
    ) -> Report:
        waiting = self._create(inventory.objects.values())
        self._run.connect(extenders)
        scheduler, wait_for = self._run.scheduler, self._run.loop.run_until_complete
        scheduler.inbox.drain()
        scheduler.recorder.on_decision = on_decision
        unscheduled = list(node_names.unscheduled(inventory, scheduler.cache))
        capacity = usage.allocatable(scheduler.cache.nodes)
        before = usage.requested(scheduler.cache.nodes, capacity)
        published = devices.published(self._store.objects)
        devices_before = devices.in_use(self._store.objects, published)
        quotas_before = wait_for(quotas.figures_of(scheduler.plugins))
        remarks = wait_for(self._ask_plugins_for_their_data())

        self._run.open()
        self._run.loop.on_busy_turn = self._watch
        self._run_for(0)
        self._finish_what_was_under_way()
        self._settle(self._quiet_period + min(quotas_before.longest_delay, LONGEST_RUN))

        view, queued = scheduler.cache.unheld, list(self._queued(waiting))
        nodes = view.nodes
        stranded = wait_for(stranded_gpus(view, scheduler.plugins, self._store.objects, queued))
        after = usage.requested(nodes, capacity)
        devices_after = devices.in_use(self._store.objects, published)
        quotas_after = wait_for(quotas.figures_of(scheduler.plugins))
        outcomes = list(map(self._outcomes.of, waiting))
        return Report(
            placed=[each for each in outcomes if isinstance(each, Placed)],
            pending=[each for each in outcomes if isinstance(each, Pending)],
            preempted=list(self._outcomes.preempted()),
            nodes=sum(not node.unschedulable for node in nodes),
            empty_nodes=usage.empty_nodes(scheduler.cache),
            resources={name: Use(capacity[name], before[name], after[name]) for name in capacity},
            stranded_gpus=stranded,
            skipped={},
            notes=[*self._outcomes.unplaced_reservations(), *remarks.notes],
            left_out=[
                *unscheduled,
                *(Omission("plugin", "plugins", each) for each in remarks.missing),
                *quotas_after.omissions(),
            ],
            devices={
                driver: Use(count, devices_before[driver], devices_after[driver])
                for driver, count in sorted(Counter(each[0] for each in published).items())
            },
            quotas=list(quotas_after.uses(since=quotas_before)),
        )

    def fill(self, sample: Sample) -> Fit:
        """Adds copies of the sample, without preemption, until a copy does not fit completely."""
        copies, count, pods = sample.copies(), 0, _FIRST_BATCH
        while batch := list(itertools.islice(copies, max(pods // sample.size, 1))):
            created = list(map(self._create, batch))
            self._settle(self._quiet_period)
            reasons = list(filter(None, map(self._why_not_all_placed, created)))
            count += len(created) - len(reasons)
            if reasons:
                return Fit(sample.name, count, reasons[0], sample.size)
            pods = min(2 * pods, _LARGEST_BATCH)
        return Fit(sample.name, count, f"the count stops at {MOST_PODS:,} pods.", sample.size)

    def hangs(self) -> Iterator[Omission]:
        if count := self._run.loop.real_io.hangs:
            reason = (
                f"{count:,} call(s) of plugins got no answer. After the first, calls were given "
                "less time than their timeouts allow."
            )
            yield Omission("plugin", "plugins", reason)

    def _why_not_all_placed(self, pods: Iterable[Manifest]) -> str:
        outcomes = map(self._outcomes.of, pods)
        return next((brief(each.reason) for each in outcomes if isinstance(each, Pending)), "")

    async def _ask_plugins_for_their_data(self) -> Remarks:
        questions = Questions(self._run.scheduler.profiles, remarks := Remarks())
        for profile in self._profiles:
            await questions.about_data(profile, lambda source: _NO_URLS)
        return remarks

    def _create(self, manifests: Iterable[Manifest]) -> list[Manifest]:
        """Stores the objects, and returns the pending pods among them."""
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
                self._writer.follow(self._store.objects[key])
            elif "deletionTimestamp" in metadata and not metadata.get("finalizers"):
                self._writer.follow_deletion(self._store.delete(key))

    def _settle(self, quiet_period: float) -> None:
        """Runs until no pod has moved for `quiet_period`, since timers and retries never end."""
        end = self._run.now() + LONGEST_RUN
        self._run_for(0)
        while self._run.now() < end:
            moves = self._writer.moves
            self._run_for(quiet_period)
            if self._writer.moves == moves and not self._has_unfinished_work():
                break

    def _has_unfinished_work(self) -> bool:
        """Whether a pod is being bound, or slow hooks have delayed a pod's first attempt."""
        scheduler, tried = self._run.scheduler, self._writer.tried
        due = (
            each.pod for each in scheduler.queue if each.state in (State.ACTIVE, State.IN_FLIGHT)
        )
        return bool(len(scheduler.bindings)) or any(pod.uid not in tried for pod in due)

    def _run_for(self, seconds: float) -> None:
        self._run.run_for(seconds)
        if self._is_spinning:
            raise BerthError(
                "the simulation does not end: a plugin retries without pause, "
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

    def _queued(self, waiting: Iterable[Manifest]) -> Iterator[Pod]:
        entries = (self._run.scheduler.queue.get(pod["metadata"]["uid"]) for pod in waiting)
        return (entry.pod for entry in entries if entry)
