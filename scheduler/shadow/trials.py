"""Repeats one of the live scheduler's attempts on the dry run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Final

from scheduler.engine.dry_run import DryRun
from scheduler.engine.scheduling.journal import Outcome
from scheduler.sdk import Claims, Decision, Pod, Slot
from scheduler.shadow import comparison
from scheduler.shadow.comparison import Cause, Difference
from scheduler.shadow.turns import Turn, Turns

MOST_SWAPS: Final = 24
"""How many binds before and after a turn are tried in the opposite order."""

_DIFFERENCE: Final = Slot[Difference | None]("the difference from the real node")


@dataclass
class Trial:
    """The result of repeating a bind, for the pod and for the bound pods of its plan."""

    differences: dict[Turn, Difference | None]
    claims: dict[Turn, Claims] = field(default_factory=dict)
    """What each pod claims on its real node."""
    has_node: bool = True
    is_whole: bool = True
    """False if the plan has pods whose binds are not known."""

    @property
    def is_in_doubt(self) -> bool:
        """Whether the trial might agree on the cluster of a moment earlier or later."""
        doubtful = Cause.REFUSED, Cause.PREFERS
        return any(each and each.cause in doubtful for each in self.differences.values())


class Trials:
    def __init__(self, engine: DryRun, turns: Turns, percentages: Mapping[str, int]) -> None:
        """`percentages` has each scheduler's `percentageOfNodesToScore`."""
        self._engine = engine
        self._turns = turns
        self._percentages = percentages
        self._last: dict[str, Difference | None] = {}
        """The difference in each pod's last decision, by UID. A failed attempt does not keep it."""
        engine.guide(self._to_the_real_node)

    async def of_bind(self, turn: Turn) -> Trial:
        outcome = await self._attempt(turn)
        if turn.pod.uid not in outcome.decisions:
            return Trial({turn: self._why_not(turn, outcome)}, has_node=False)
        trial = Trial({})
        until = self._turns.next_decision_besides(outcome.decisions)
        for uid, decision in outcome.decisions.items():
            if (member := self._turns.latest.get(uid)) and member.bound:
                if member is not turn and (member.decided_at or 0) > until:
                    continue  # it came too late for the real plan
                trial.differences[member] = decision.cycle.get(_DIFFERENCE)
                if decision.node_name == member.node_name:
                    trial.claims[member] = decision.claims
            else:
                trial.is_whole = False
        return trial

    async def in_another_order(self, trial: Trial, turn: Turn) -> Trial:
        """Tries other plausible orders of nearby binds. Returns a trial that agrees, or `trial`."""
        if not trial.is_in_doubt:
            return trial
        earlier, later = self._turns.doubts(turn)
        others = [each for each in later if each not in trial.differences]
        for placed, absent in _swaps(earlier, others):
            with self._engine.supposing(placed, absent):
                other = await self.of_bind(turn)
            if not any(other.differences.values()):
                return other
        return trial

    async def of_refusal(self, turn: Turn) -> dict[str, Difference | None]:
        """Repeats a failed attempt. Returns a verdict for each pod of the plan, by UID."""
        outcome = await self._attempt(turn)
        verdicts: dict[str, Difference | None] = {turn.pod.uid: None}
        victims = sum(len(each.victims) for each in outcome.preemptions)
        for uid, failure in outcome.failures.items():
            verdicts[uid] = None
            if (difference := comparison.of_failure(failure)).cause is Cause.ERROR:
                verdicts[uid] = difference
            elif outcome.preemptions:
                node_name = outcome.preemptions[0].node_name if len(outcome.failures) == 1 else None
                message = f"it would fit once {victims} pod(s) were evicted"
                verdicts[uid] = Difference(Cause.WOULD_PLACE, message, "", node_name)
        for uid, decision in outcome.decisions.items():
            message = f"it fits on {decision.node_name}"
            verdicts[uid] = Difference(Cause.WOULD_PLACE, message, "", decision.node_name)
        return verdicts

    async def _attempt(self, turn: Turn) -> Outcome:
        self._last.clear()
        entry = self._engine.queue.get(turn.pod.uid)
        assert entry is not None
        return await self._engine.attempt(entry.pod)

    def _to_the_real_node(self, decision: Decision) -> int | None:
        """Compares a decision, then moves it to the real node, where a plan's next pod sees it."""
        turn = self._turns.latest.get(decision.pod.uid)
        if not (turn and turn.bound):
            return None
        position = comparison.position_of(decision, turn.node_name)
        percent = self._percentages[turn.pod.scheduler_name]
        difference = comparison.of_bind(decision, turn, position, percent)
        self._last[turn.pod.uid] = decision.cycle[_DIFFERENCE] = difference
        return position

    def _why_not(self, turn: Turn, outcome: Outcome) -> Difference:
        """Returns why the attempt failed, preferring the real node's reason to the overall one."""
        own, failure = self._last.get(turn.pod.uid), outcome.failures.get(turn.pod.uid)
        if failure is None:
            return Difference(Cause.REFUSED, "a plugin's plan put the pod back in the queue")
        overall = comparison.of_failure(failure)
        is_specific = own and own.cause is Cause.REFUSED and overall.cause is Cause.REFUSED
        return own if own and is_specific else overall


def _swaps(
    earlier: Sequence[Turn], later: Sequence[Turn]
) -> Iterator[tuple[Sequence[Pod], Sequence[str]]]:
    """Yields the pods to place and the UIDs to take off, for ever larger moves either way."""
    placed = [each.bound for each in later[:MOST_SWAPS] if each.bound]
    absent = [each.pod.uid for each in earlier[:MOST_SWAPS]]
    for count, (pod, uid) in enumerate(zip_longest(placed, absent), 1):
        if pod:
            yield placed[:count], ()
        if uid:
            yield (), absent[:count]
