"""Builds the answer of `berth explain` from a copy of a cluster and a pod."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from scheduler.engine.settings import Settings
from scheduler.explain import keys
from scheduler.offline import omissions
from scheduler.offline.diagnosis import holds, ranking, verdict
from scheduler.offline.diagnosis.answer import Answer, Victims
from scheduler.offline.diagnosis.cluster import Cluster, as_pod
from scheduler.offline.diagnosis.examination import Examination, describe_fit, examine_bound
from scheduler.offline.diagnosis.remedies import Remedy, Search, without_gates
from scheduler.offline.diagnosis.trials import DryTrials, ExternalAccess
from scheduler.offline.diagnosis.verdict import Evidence
from scheduler.offline.store import Manifest, merged
from scheduler.sdk import Decision, Pod

FetchEvidence = Callable[[Pod], Awaitable[Evidence]]
"""Fetches what the pod's own scheduler has reported about the pod."""


async def about_recorded(pod: Pod, settings: Settings, now: float) -> Answer | None:
    """Explains a bound pod from its annotations alone. The plugins see an empty cluster."""
    if answer := ranking.recorded(pod):
        trials = DryTrials(settings, now, ExternalAccess())
        if pod.scheduler_name not in trials.engine.profiles:
            pod = pod.replace(scheduler_name=settings.profiles[0].name)
        async with trials.engine:
            answer.reservation = await trials.questions.about_pod(pod)
        trials.remarks.add_to(answer)
    return answer


@dataclass
class Inquiry:
    cluster: Cluster
    settings: Settings
    """Settings with a profile for each pod that is asked about."""
    access: ExternalAccess
    preloaded: DryTrials | None = None
    """Trials that have already loaded part of the cluster. Only the first trial uses them."""
    _gangs: holds.Gangs = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cluster = self.cluster.with_waiting_pods_placed()

    async def about_bound(self, manifest: Manifest) -> Answer:
        """Explains a bound pod by placing it again, in the cluster as it is now."""
        bound = as_pod(manifest)
        changes = {"metadata": {"deletionTimestamp": None}, "spec": {"nodeName": None}}
        pod = as_pod(merged(manifest, {**changes, "status": None}))
        answer = Answer(namespace=pod.namespace, name=pod.name, state="bound", node=bound.node_name)
        async with self._trials(self.cluster.having([pod]), pod) as trials:
            if keys.SUMMARY in bound.annotations:
                no_record = f"Its annotation {keys.SUMMARY} does not describe this placement."
                trials.remarks.notes.insert(0, no_record)
            answer.reservation = await trials.questions.about_pod(bound)
            (decision,) = await trials.place([pod], exhaustive=True)
            await examine_bound(answer, trials, decision)
        return verdict.of_bound(self._with_remarks(answer, trials))

    async def about_pending(
        self, pods: Sequence[Pod], fetch: FetchEvidence | None = None
    ) -> Answer:
        """Explains pending pods. If there are several, it explains the first that finds no node."""
        cluster, first = self.cluster.having(pods), pods[0]
        async with self._trials(cluster, first) as trials:
            groups = await self._groups(trials, cluster, pods)
            gang, pods = next(iter(groups)), [pod for each in groups.values() for pod in each]
            await holds.hold_for_gangs(trials, self._gangs, first, gang)
            holds.note_unknown_holds(trials, cluster.pending(), first, gang)
            if len(groups) > 1:
                gang = await _gang_to_examine(trials, groups)
            examination = Examination(trials, pods, gang)
            await examination.run()
            await examination.advise(partial(self._starts, gang) if gang else None)
            answer, pod = examination.answer, examination.pod
            before = examination.decisions[:-1] if pod is not first else ()
            await _conclude(answer, trials, pod, before)
        evidence = await fetch(pod) if fetch else Evidence.in_status(pod)
        return verdict.of_pending(self._with_remarks(answer, trials), evidence)

    async def _groups(
        self, trials: DryTrials, cluster: Cluster, pods: Sequence[Pod]
    ) -> dict[str, list[Pod]]:
        """Groups the pods by gang, or under "", and adds their gangs' other pending members."""
        groups, asked = defaultdict[str, list[Pod]](list), {pod.uid for pod in pods}
        for pod in pods:
            groups[await trials.questions.gang_of(pod)].append(pod)
        gangs = dict(await holds.pending_gangs(trials, cluster.pending()))
        for position, (gang, own) in enumerate(groups.items()):
            key = pods[0].scheduler_name, gang
            own.extend(each for each in gangs.get(key, ()) if each.uid not in asked)
            if position:  # a later gang is placed after the first, so it holds nothing against it
                gangs.pop(key, None)
        self._gangs = gangs
        return groups

    async def _starts(self, gang: str, search: Search, remedy: Remedy) -> bool:
        """Whether the gang can start with the remedy, since a gang has rules beyond the filters."""
        first, *_ = pods = search.edited(remedy.edits)
        cluster = self.cluster.having(pods).uncordoning(remedy.uncordon)
        async with self._trials(cluster, first) as trials:
            await holds.hold_for_gangs(trials, self._gangs, first, gang)
            return first.uid in (await trials.engine.attempt(first)).decisions

    @asynccontextmanager
    async def _trials(self, cluster: Cluster, pod: Pod) -> AsyncIterator[DryTrials]:
        trials = self.preloaded or DryTrials(self.settings, cluster.now, self.access)
        self.preloaded = None
        async with trials.loaded(cluster, pod.scheduler_name):
            yield trials

    def _with_remarks(self, answer: Answer, trials: DryTrials) -> Answer:
        extenders = [] if self.access.extenders else omissions.of_extenders(self.settings)
        trials.remarks.missing[:0] = [*self.cluster.notes, *extenders]
        trials.remarks.add_to(answer)
        return answer


async def _gang_to_examine(trials: DryTrials, groups: Mapping[str, Sequence[Pod]]) -> str:
    """Returns the first gang's name, or "" if that gang fits and a later pod does not."""
    first, pods = next(iter(groups)), [pod for each in groups.values() for pod in each]
    if len(groups.keys() - {""}) > 1 or not first:
        trials.remarks.missing.append(
            "Not all of the pods' gangs were planned, so their own rules may stop them. "
            "`berth simulate` plans them all."
        )
    decisions = await trials.place(pods)
    return "" if decisions[-1].failure and len(decisions) > len(groups[first]) else first


async def _conclude(
    answer: Answer, trials: DryTrials, pod: Pod, before: Sequence[Decision]
) -> None:
    """Runs a whole scheduling cycle, and sets the answer's state and message from it."""
    outcome = await trials.engine.attempt(pod, before, exhaustive=True)
    failure, decision = outcome.failures.get(pod.uid), outcome.decisions.get(pod.uid)
    answer.message = failure.message if failure else None
    if failure:
        usual = "SchedulerError" if failure.is_error else "Unschedulable"
        answer.condition = "SchedulingGated" if pod.scheduling_gates else failure.condition or usual
    answer.preemptions = [
        Victims(node=each.node_name, pods=list(map(str, each.victims)))
        for each in outcome.preemptions
    ]
    answer.reservation = await trials.questions.about_pod(pod, decision)
    if decision:
        await describe_fit(answer, trials, decision)
    elif pod.scheduling_gates and not answer.rejections:
        answer.suggestions = await without_gates(trials, pod)
