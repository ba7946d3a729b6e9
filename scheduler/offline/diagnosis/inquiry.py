"""Builds the answer of `berth explain` from a cluster and a pod."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Final

from scheduler.engine.scheduling.exhaustive import FINDINGS
from scheduler.engine.settings import Settings
from scheduler.explain import keys
from scheduler.offline import omissions
from scheduler.offline.diagnosis import holds, ranking
from scheduler.offline.diagnosis.answer import Answer, Peers, Suggestion, Victims
from scheduler.offline.diagnosis.cluster import Cluster, as_pod
from scheduler.offline.diagnosis.failures import Failures, all_failures, grouped
from scheduler.offline.diagnosis.gaps import Gap, GapFinder
from scheduler.offline.diagnosis.remedies import MOST_SUGGESTIONS, Remedy, Search
from scheduler.offline.diagnosis.trials import ExternalAccess, Trials
from scheduler.offline.store import Manifest, merged
from scheduler.sdk import Decision, Pod

_MOST_MISSES: Final = 3


async def about_recorded(pod: Pod, settings: Settings, now: float) -> Answer | None:
    """Explains a bound pod by its annotations alone: the plugins see an empty cluster."""
    if answer := ranking.recorded(pod):
        trials = Trials(settings, now, ExternalAccess())
        if pod.scheduler_name not in trials.engine.profiles:
            pod = pod.replace(scheduler_name=settings.profiles[0].name)
        answer.reservation = await trials.questions.about_pod(pod)
        answer.notes = list(dict.fromkeys(trials.notes))
    return answer


@dataclass
class Inquiry:
    cluster: Cluster
    settings: Settings
    """Settings with a profile for each pod that is asked about."""
    access: ExternalAccess
    preloaded: Trials | None = None
    """Trials that have loaded part of the cluster already. They are used once."""
    _gangs: holds.Gangs = field(default_factory=dict)

    async def about_bound(self, manifest: Manifest) -> Answer:
        """Explains a bound pod by placing it again, in the cluster as it is now."""
        bound = as_pod(manifest)
        changes = {"metadata": {"deletionTimestamp": None}, "spec": {"nodeName": None}}
        pod = as_pod(merged(manifest, {**changes, "status": None}))
        answer = Answer(namespace=pod.namespace, name=pod.name, state="bound", node=bound.node_name)
        async with self._trials(self.cluster.having([pod]), pod) as trials:
            if keys.SUMMARY in bound.annotations:
                trials.notes.insert(
                    0, f"Its annotation {keys.SUMMARY} is no record of this placement."
                )
            answer.reservation = await trials.questions.about_pod(bound)
            (decision,) = await trials.place([pod], exhaustive=True)
            failures = await _describe(answer, trials, decision, bound.node_name)
            if own := failures.get(bound.node_name):
                await _measure(answer, trials, decision, {bound.node_name: own}, has_peers=False)
        return self._with_notes(answer, trials)

    async def about_pending(self, pods: Sequence[Pod]) -> Answer:
        """Of several pods, the answer is about the first that finds no node."""
        cluster, first = self.cluster.having(pods), pods[0]
        async with self._trials(cluster, first) as trials:
            self._gangs = await holds.pending_gangs(trials, cluster.pending())
            gang, asked = await trials.questions.gang_of(first), {pod.uid for pod in pods}
            members = self._gangs.get((first.scheduler_name, gang), ())
            pods = [*pods, *(each for each in members if each.uid not in asked)]
            await holds.hold_for_gangs(trials, self._gangs, first, gang)
            *before, last = decisions = await trials.place(pods, exhaustive=True)
            stuck = pods[len(before)]
            pod = first if gang or last.node_name else stuck
            answer = Answer(namespace=pod.namespace, name=pod.name, state="pending")
            answer.reported = pod.scheduled_condition.message if pod.scheduled_condition else None
            if gang or len(pods) > 1:
                fitting = sum(each.node_name is not None for each in decisions)
                answer.peers = Peers(gang=gang or None, pods=len(pods), fitting=fitting)
            if last.failure:
                answer.suggestions = await self._advise(answer, trials, last, pods, stuck)
            await _conclude(answer, trials, pod, before if pod is not first else ())
        return self._with_notes(answer, trials)

    async def _advise(
        self, answer: Answer, trials: Trials, decision: Decision, pods: Sequence[Pod], stuck: Pod
    ) -> list[Suggestion]:
        failures = await _describe(answer, trials, decision)
        gaps = await _measure(answer, trials, decision, failures, has_peers=len(pods) > 1)
        if decision.pre_filter_rejection:  # then no node is nearer than another
            answer.nearest = []
        search = Search(trials, pods, stuck)
        remedies = (await search.remedies(gaps))[:MOST_SUGGESTIONS]
        if search.was_cut_short:
            trials.notes.append("The search for changes was cut short; there may be others.")
        if answer.peers and (gang := answer.peers.gang):
            remedies = [each for each in remedies if await self._starts(gang, search, each)]
        return [search.suggestion(each) for each in remedies]

    async def _starts(self, gang: str, search: Search, remedy: Remedy) -> bool:
        """Whether the gang's plan succeeds with the remedy. A gang has rules beyond the filters."""
        first, *_ = pods = search.edited(remedy.edits)
        cluster = self.cluster.having(pods).uncordoning(remedy.uncordon)
        async with self._trials(cluster, first) as trials:
            await holds.hold_for_gangs(trials, self._gangs, first, gang)
            return first.uid in (await trials.engine.attempt(first)).decisions

    @asynccontextmanager
    async def _trials(self, cluster: Cluster, pod: Pod) -> AsyncIterator[Trials]:
        trials = self.preloaded or Trials(self.settings, cluster.now, self.access)
        self.preloaded = None
        async with trials.loaded(cluster, pod.scheduler_name):
            yield trials

    def _with_notes(self, answer: Answer, trials: Trials) -> Answer:
        extenders = [] if self.access.extenders else omissions.of_extenders(self.settings)
        answer.notes = list(dict.fromkeys([*self.cluster.notes, *extenders, *trials.notes]))
        return answer


async def _conclude(answer: Answer, trials: Trials, pod: Pod, before: Sequence[Decision]) -> None:
    """Runs a whole scheduling cycle, and sets the answer's state and message from it."""
    outcome = await trials.engine.attempt(pod, before, exhaustive=True)
    failure, decision = outcome.failures.get(pod.uid), outcome.decisions.get(pod.uid)
    answer.message = failure.message if failure else None
    answer.preemptions = [
        Victims(node=each.node_name, pods=list(map(str, each.victims)))
        for each in outcome.preemptions
    ]
    answer.reservation = await trials.questions.about_pod(pod, decision)
    if decision:
        answer.state, answer.node = "fits", decision.node_name
        answer.nearest, answer.suggestions = [], []
        await _describe(answer, trials, decision)
    elif pod.scheduling_gates and not answer.rejections:
        search = Search(trials, [pod], pod)
        answer.suggestions = [search.suggestion(each) for each in await search.as_it_is()]


async def _describe(
    answer: Answer, trials: Trials, decision: Decision, own_node: str = ""
) -> Failures:
    """Sets the parts of the answer that an exhaustive decision holds."""
    findings = decision.cycle.get(FINDINGS) if decision.verdicts else None
    failures = all_failures(decision, findings) if findings else {}
    answer.feasible = len(decision.feasible_nodes())
    answer.ranking = ranking.computed(decision, own_node)
    answer.rejections = grouped(failures)
    answer.held = await holds.held_room(trials, findings) if findings else []
    trials.notes += (findings or decision).cycle.results.values()
    if decision.failure:
        answer.message = decision.failure.message
    return failures


async def _measure(
    answer: Answer, trials: Trials, decision: Decision, failures: Failures, *, has_peers: bool
) -> list[Gap]:
    """Returns the gaps of these nodes, and sets the answer's nearest misses from them."""
    cycle = (decision.cycle.get(FINDINGS) or decision).cycle
    finder = GapFinder(trials.questions, decision.pod, cycle, has_peers=has_peers)
    gaps = await finder.gaps(failures)
    answer.nearest = [finder.miss(gap) for gap in gaps[:_MOST_MISSES]]
    return gaps
