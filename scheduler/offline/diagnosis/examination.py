"""Examines pods by trial placements, for both `berth explain` and the running scheduler."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Final

from scheduler.engine.scheduling.exhaustive import FINDINGS
from scheduler.model.formats import format_time
from scheduler.offline.diagnosis import holds, ranking
from scheduler.offline.diagnosis.answer import Answer, Peers, Terminating
from scheduler.offline.diagnosis.crowding import Crowding
from scheduler.offline.diagnosis.failures import Failures, all_failures, grouped
from scheduler.offline.diagnosis.gaps import Gap, GapFinder
from scheduler.offline.diagnosis.remedies import MOST_SUGGESTIONS, Remedy, Search
from scheduler.offline.diagnosis.trials import Trials
from scheduler.sdk import Decision, Pod

_MOST_MISSES: Final = 3

Check = Callable[[Search, Remedy], Awaitable[bool]]


class Examination:
    """Places pending pods one after another, and explains the first that finds no node."""

    pod: Pod
    """The pod that the answer is about. For a gang, this is the member that the user named."""
    decisions: Sequence[Decision]
    answer: Answer

    def __init__(self, trials: Trials, pods: Sequence[Pod], gang: str) -> None:
        self._trials = trials
        self._pods = pods
        self._gang = gang
        self._gaps: Sequence[Gap] = ()

    async def run(self) -> None:
        """Finds what keeps the pod from fitting. It takes a single `Trials.turn`."""
        trials, pods = self._trials, self._pods
        async with trials.turn(pods):
            self.decisions = await trials.place(pods, exhaustive=True)
            last = self.decisions[-1]
            self.pod = pod = pods[0] if self._gang or last.node_name else self._stuck
            self.answer = Answer(namespace=pod.namespace, name=pod.name, state="pending")
            if self._gang or len(pods) > 1:
                fitting = sum(each.node_name is not None for each in self.decisions)
                self.answer.peers = Peers(gang=self._gang or None, pods=len(pods), fitting=fitting)
            if last.failure:
                await self._find_obstacles(last)

    async def advise(self, check: Check | None = None) -> None:
        """Suggests the changes that pass both a trial and `check`. Each trial takes a turn."""
        search = Search(self._trials, self._pods, self._stuck)
        remedies = (await search.remedies(self._gaps))[:MOST_SUGGESTIONS]
        if search.was_cut_short:
            cut_short = "The search for changes was cut short; there may be others."
            self._trials.remarks.notes.append(cut_short)
        self.answer.suggestions = [
            search.suggestion(each) for each in remedies if not check or await check(search, each)
        ]

    @property
    def _stuck(self) -> Pod:
        return self._pods[len(self.decisions) - 1]

    async def _find_obstacles(self, decision: Decision) -> None:
        answer, trials = self.answer, self._trials
        failures = await describe(answer, trials, decision)
        finder = GapFinder(trials, decision, self._pods)
        self._gaps = gaps = await finder.gaps(failures)
        if decision.pre_filter_rejection or not gaps:  # no node is nearer than any other
            return
        answer.nearest = list(map(finder.miss, gaps[:_MOST_MISSES]))
        crowding = Crowding(decision.cycle, failures, finder.shortages)
        answer.fragmented, self._gaps = crowding.fragmented, list(filter(crowding.allows, gaps))
        trials.remarks.causes += crowding.causes(gaps)
        nearest = [pod for gap in gaps[:_MOST_MISSES] for pod in finder.in_the_way(gap)]
        trials.remarks.causes += [
            f"{pod} has been assigned to {pod.node_name}, and waits at Permit or in PreBind."
            for pod in nearest
            if pod.scheduled_time is None and pod.nominated_node == pod.node_name
        ]
        victims = (p for p in decision.cycle.view.pods_on(self.pod.nominated_node) if p.preempted)
        answer.terminating = _terminating([*victims, *nearest], trials.engine.clock.wall())


async def examine_bound(answer: Answer, trials: Trials, decision: Decision) -> None:
    """Fills in the answer from an exhaustive decision for a pod that was taken off its node."""
    own_node = answer.node or ""
    failures = await describe(answer, trials, decision, own_node)
    if own_node in failures:
        failures = {own_node: failures[own_node]}
    elif answer.feasible > 1:
        return
    finder = GapFinder(trials, decision, [decision.pod])
    answer.nearest = list(map(finder.miss, (await finder.gaps(failures))[:_MOST_MISSES]))


async def describe(
    answer: Answer, trials: Trials, decision: Decision, own_node: str = ""
) -> Failures:
    """Copies the results of an exhaustive decision into the answer, and returns its failures."""
    findings = decision.cycle.get(FINDINGS) if decision.verdicts else None
    failures = all_failures(decision, findings) if findings else {}
    answer.feasible = len(decision.feasible_nodes())
    answer.ranking = ranking.computed(decision, own_node)
    answer.rejections = grouped(failures)
    answer.held = await holds.held_room(trials, findings) if findings else []
    trials.remarks.notes += (findings or decision).cycle.results.values()
    if decision.failure:
        answer.message = decision.failure.message
    return failures


async def describe_fit(answer: Answer, trials: Trials, decision: Decision) -> None:
    """Rewrites the answer for a pod that fits, even if later pods did not."""
    answer.state, answer.node, answer.message = "fits", decision.node_name, None
    answer.nearest, answer.suggestions, answer.terminating, answer.fragmented = [], [], [], []
    trials.remarks.causes.clear()
    await describe(answer, trials, decision)


def _terminating(pods: Iterable[Pod], now: float) -> list[Terminating]:
    return [
        Terminating(
            pod=str(pod),
            node=pod.node_name,
            due=format_time(pod.deletion_time),
            stuck=pod.is_overdue(now),
        )
        for pod in {each.uid: each for each in pods}.values()
        if pod.deletion_time is not None
    ]
