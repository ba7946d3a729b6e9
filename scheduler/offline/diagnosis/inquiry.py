"""Builds the answer of `berth explain` from a cluster and a pod."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Final

from scheduler.engine.settings import Settings
from scheduler.explain import keys
from scheduler.offline import omissions
from scheduler.offline.diagnosis import ranking
from scheduler.offline.diagnosis.answer import Answer, Peers, Suggestion, Victims
from scheduler.offline.diagnosis.cluster import Cluster, as_pod
from scheduler.offline.diagnosis.dry_run import DryRun, ExternalAccess, loaded
from scheduler.offline.diagnosis.failures import all_failures, grouped
from scheduler.offline.diagnosis.gaps import GapFinder
from scheduler.offline.diagnosis.remedies import MOST_SUGGESTIONS, Remedy, Search
from scheduler.offline.store import Manifest, merged
from scheduler.plugins.coscheduling import Coscheduling
from scheduler.plugins.coscheduling.objects import gang_of
from scheduler.plugins.reservation.model.annotations import ALLOCATED
from scheduler.plugins.reservation.model.objects import RESERVATIONS
from scheduler.plugins.reservation.use import ASSIGNMENTS
from scheduler.sdk import Decision, Pod

_MOST_MISSES: Final = 3


@dataclass
class Inquiry:
    cluster: Cluster
    settings: Settings
    """Settings with a profile for each pod that is asked about."""
    access: ExternalAccess
    preloaded: DryRun | None = None
    """A dry run that has loaded part of the cluster already. It is used once."""

    async def about_bound(self, manifest: Manifest) -> Answer:
        """Explains a bound pod by placing it again, in the cluster as it is now."""
        bound = as_pod(manifest)
        metadata = {"deletionTimestamp": None, "annotations": {ALLOCATED: None}}
        changes = {"metadata": metadata, "spec": {"nodeName": None}, "status": None}
        pod = as_pod(merged(manifest, changes))
        answer = Answer(namespace=pod.namespace, name=pod.name, state="bound", node=bound.node_name)
        answer.reservation = ranking.reservation_of(bound)
        if keys.SUMMARY in bound.annotations:
            answer.notes.append(f"Its annotation {keys.SUMMARY} is no record of this placement.")
        async with self._dry_run(self.cluster.having([pod])) as dry_run:
            answer.notes += await dry_run.read_load(pod.scheduler_name)
            (decision,) = await dry_run.place([pod])
            await self._describe(answer, dry_run, decision, own_node=bound.node_name)
        return self._with_notes(answer)

    async def about_pending(self, pods: Sequence[Pod]) -> Answer:
        """Of several pods, the answer is about the first that finds no node."""
        cluster, first = self.cluster.having(pods), pods[0]
        profile = next(each for each in self.settings.profiles if each.name == first.scheduler_name)
        gang = gang_of(first) if Coscheduling.name in profile.plugins else ""
        if gang:
            asked = {pod.uid for pod in pods}
            others = (p for p in cluster.pending() if gang_of(p) == gang and p.uid not in asked)
            pods = [*pods, *(p for p in others if p.scheduler_name == first.scheduler_name)]
        async with self._dry_run(cluster) as dry_run:
            notes = await dry_run.read_load(first.scheduler_name)
            *before, last = decisions = await dry_run.place(pods)
            stuck = pods[len(before)]
            pod = first if gang or last.node_name else stuck
            answer = Answer(namespace=pod.namespace, name=pod.name, state="pending", notes=notes)
            answer.reported = pod.scheduled_condition.message if pod.scheduled_condition else None
            if gang or len(pods) > 1:
                fitting = sum(each.node_name is not None for each in decisions)
                answer.peers = Peers(gang=gang or None, pods=len(pods), fitting=fitting)
            if last.failure:
                answer.suggestions = await self._advise(answer, dry_run, last, pods, stuck)
            await self._conclude(answer, dry_run, pod, before if pod is not first else ())
        return self._with_notes(answer)

    async def _advise(
        self, answer: Answer, dry_run: DryRun, decision: Decision, pods: Sequence[Pod], stuck: Pod
    ) -> list[Suggestion]:
        failures = await all_failures(decision, dry_run.engine.profiles)
        finder = GapFinder(decision, has_peers=len(pods) > 1)
        gaps = finder.gaps(failures)
        answer.rejections = grouped(failures)
        if not decision.pre_filter_rejection:  # then no node is nearer than another
            answer.nearest = [finder.miss(gap) for gap in gaps[:_MOST_MISSES]]
        answer.notes += decision.cycle.results.values()
        search = Search(dry_run, pods, stuck)
        remedies = (await search.remedies(gaps))[:MOST_SUGGESTIONS]
        if search.was_cut_short:
            answer.notes.append("The search for changes was cut short; there may be others.")
        if answer.peers and answer.peers.gang:
            remedies = [each for each in remedies if await self._starts_gang(search, each)]
        return [search.suggestion(each) for each in remedies]

    async def _starts_gang(self, search: Search, remedy: Remedy) -> bool:
        """Whether the gang's plan succeeds with the remedy. A gang has rules beyond the filters."""
        pods = search.edited(remedy.edits)
        async with self._dry_run(self.cluster.having(pods)) as dry_run:
            await dry_run.read_load(pods[0].scheduler_name)
            dry_run.uncordon(remedy.uncordon)
            return pods[0].uid in (await dry_run.attempt(pods[0])).decisions

    async def _conclude(
        self, answer: Answer, dry_run: DryRun, pod: Pod, before: Sequence[Decision]
    ) -> None:
        """Runs a real scheduling cycle, and sets the answer's state and message from it."""
        gate = dry_run.gate(pod)
        # If Coscheduling gates the pod, run the cycle anyway: the gang's plan says more.
        if gate and Coscheduling.name not in (gate.rejected_by or ()):
            answer.message = gate.message
            if pod.scheduling_gates and not answer.rejections:
                search = Search(dry_run, [pod], pod)
                answer.suggestions = [search.suggestion(each) for each in await search.as_it_is()]
            return
        outcome = await dry_run.attempt(pod, before)
        answer.message = outcome.messages.get(pod.uid)
        answer.preemptions = [
            Victims(node=each.node_name, pods=list(map(str, each.victims)))
            for each in outcome.preemptions
        ]
        if decision := outcome.decisions.get(pod.uid):
            answer.state, answer.node = "fits", decision.node_name
            answer.nearest, answer.suggestions = [], []
            used = {each.reservation_uid for each in decision.claims.get(ASSIGNMENTS, ())}
            reservations = dry_run.engine.cache.find(RESERVATIONS) if used else ()
            answer.reservation = next((e.name for e in reservations if e.uid in used), None)
            await self._describe(answer, dry_run, decision)

    async def _describe(
        self, answer: Answer, dry_run: DryRun, decision: Decision, own_node: str = ""
    ) -> None:
        failures = await all_failures(decision, dry_run.engine.profiles)
        answer.feasible = len(decision.feasible_nodes())
        answer.ranking = ranking.computed(decision, own_node)
        answer.rejections = grouped(failures)
        answer.notes += decision.cycle.results.values()
        if decision.failure:
            answer.message = decision.failure.message
        if own_node in failures:
            finder = GapFinder(decision, has_peers=False)
            answer.nearest = list(map(finder.miss, finder.gaps({own_node: failures[own_node]})))

    def _dry_run(self, cluster: Cluster) -> AbstractAsyncContextManager[DryRun]:
        dry_run, self.preloaded = self.preloaded, None
        return loaded(dry_run or DryRun(self.settings, cluster.now, self.access), cluster)

    def _with_notes(self, answer: Answer) -> Answer:
        extenders = [] if self.access.extenders else omissions.of_extenders(self.settings)
        answer.notes = list(dict.fromkeys([*self.cluster.notes, *extenders, *answer.notes]))
        return answer
