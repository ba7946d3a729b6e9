"""Applies the cluster's changes to the dry run, and repeats each decision at the right moment.

The replay runs a little behind the cluster, so it knows where a pod went before it decides. It
then assumes the pod there until the bind comes, as the pod's own scheduler did.
"""

import math
from collections import deque
from collections.abc import Collection, Mapping
from typing import Final

from scheduler.engine.dry_run import DryRun
from scheduler.model.frozen import EMPTY
from scheduler.model.nomination import node_kept_for
from scheduler.queue.entry import State
from scheduler.sdk import PODS, Claims, Pod
from scheduler.shadow.comparison import Cause, Difference
from scheduler.shadow.pins import Pins
from scheduler.shadow.report import Report, Skip
from scheduler.shadow.timeline import Timeline
from scheduler.shadow.trials import Trial, Trials
from scheduler.shadow.turns import OUTCOME_TIMEOUT, Turn, Turns

REORDER_WINDOW: Final = 0.5
"""Seconds for which a change waits for earlier ones from the other watches."""
DELAY: Final = 1.5
"""Seconds for which a change waits to be played, so that the binds around it are known."""
STAYED_PENDING: Final = 10
"""The seconds for which a pod must stay pending: kube-scheduler's longest backoff."""
BACKLOG_TO_HURRY: Final = 20_000
"""With more unplayed changes than this, the replay stops waiting for later changes."""
BACKLOG_TO_SKIP: Final = 30_000
LAG_TO_SKIP: Final = 60
"""Pods are skipped if the unplayed changes or the seconds of lag exceed these two limits."""
_TIME_TO_FINISH: Final = 15
"""Kubernetes gives a pod 30 s to stop."""


class Replay:
    """Replays the timeline. Only the task that owns the dry run may call `catch_up`."""

    def __init__(
        self,
        engine: DryRun,
        percentages: Mapping[str, int],
        namespaces: Collection[str],
        report: Report,
    ) -> None:
        """`percentages` is keyed by the schedulers to follow. Empty `namespaces` means all."""
        self.timeline = Timeline(engine.clock.monotonic)
        self._engine = engine
        self._now = engine.clock.monotonic
        self._namespaces = namespaces
        self._report = report
        self._turns = Turns(percentages.keys())
        self._pins = Pins(engine.cache, engine.kinds)
        self._trials = Trials(engine, self._turns, percentages)
        self._rechecks = deque[tuple[float, Turn]]()
        """Pending pods that Berth would place, each with the time at which to check it again."""
        self._paused_until = -math.inf
        self._deadline = math.inf
        self.is_stopping = False

    @property
    def lag(self) -> float:
        turn = self._turns.first_ended
        return self._now() - turn.ended.time if turn else 0

    async def catch_up(self) -> None:
        """Plays changes and compares pods, until it must wait for later changes."""
        await self._engine.settle(patience=0)
        settled_at = self._now()
        while await self._step():
            await self._engine.clock.yield_if_due()
            if self._now() - settled_at > DELAY:  # plugins' timers must run under load too
                await self._engine.settle(patience=0)
                settled_at = self._now()

    def stop(self) -> None:
        """Says that no more changes will come, so that `catch_up` waits for none."""
        self.is_stopping = True
        self._deadline = self._now() + _TIME_TO_FINISH

    async def _step(self) -> bool:
        timeline, turns, now = self.timeline, self._turns, self._now()
        must_hurry = len(timeline) > BACKLOG_TO_HURRY
        if self.is_stopping or (must_hurry and not timeline.ordered):
            now = math.inf
        for change in timeline.order(now - REORDER_WINDOW):
            if change.kind is PODS:
                turns.see(change)
        if must_hurry and self._play(1):
            return True
        if self._rechecks and self._rechecks[0][0] <= self._now():
            await self._recheck(self._rechecks.popleft()[1])
            return True
        return await self._take_next(math.inf if must_hurry else now)

    async def _take_next(self, now: float) -> bool:
        if first := self._turns.first_ended:
            is_due = now >= max(first.ended.time + DELAY, self._paused_until)
            if not (is_due and (turn := self._turns.next(now))):
                return False
            last = first.ended.position - 1 if first.bound else first.ended.position
            self._play_through(min(turn.start.position, last))  # a bind must be compared first
            await (self._repeat_bind(turn, now) if turn.bound else self._repeat_refusal(turn))
        elif self.timeline.ordered:
            change = self.timeline.ordered[0]
            if now < change.time + (OUTCOME_TIMEOUT if self._turns.is_awaited(change) else DELAY):
                return False
            self._play_through(change.position)
        elif self._rechecks and self.is_stopping:
            await self._recheck(self._rechecks.popleft()[1])
        else:
            return False
        return True

    # Pods that were bound

    async def _repeat_bind(self, turn: Turn, now: float) -> None:
        if not self._is_to_compare(turn):
            self._assume(turn, EMPTY)
            return
        trial = await self._trials.of_bind(turn)
        if not trial.has_node and trial.is_in_doubt and turn.rank is not None:
            self._turns.unrank(turn)  # the pod may have been decided later, with its gang
            return
        trial = await self._search(turn, trial)
        last_bind = max(each.ended.time for each in trial.differences)
        if not trial.is_whole and now < min(last_bind + DELAY, turn.ended.time + OUTCOME_TIMEOUT):
            self._paused_until = now + DELAY  # the binds of a large plan are still coming
            return
        is_plan = len(trial.differences) > 1  # a plan's plugin must be told of the placements
        for member, difference in trial.differences.items():
            if difference is None and self._pins.has_pinned(member):
                self._skip(member, Skip.PINNED)
            self._note(member, difference)
            self._assume(member, trial.claims.get(member, EMPTY), announce=is_plan)

    async def _search(self, turn: Turn, earliest: Trial) -> Trial:
        """Decides again after more changes, until a trial agrees or the pod is pinned or bound."""
        trials = self._trials
        trial = first = await trials.in_another_order(earliest, turn)
        tries = 0
        while trial.is_in_doubt and self._play(1 + tries // 4):
            trial, tries = await trials.of_bind(turn), tries + 1
        return trial if trial is first else await trials.in_another_order(trial, turn)

    def _assume(self, turn: Turn, claims: Claims, *, announce: bool = False) -> None:
        self._engine.assume(turn.pod.uid, turn.node_name, claims, announce=announce)
        self._turns.finish(turn)

    # Pods that were refused

    async def _repeat_refusal(self, turn: Turn) -> None:
        turns, uid = self._turns, turn.pod.uid
        if node_kept_for(turn.pod) and uid not in self._engine.cache.assumed:
            # The live scheduler knew of the nomination before the watch delivered it.
            self._engine.put(PODS, turn.pod)
        if turns.latest.get(uid) is turn and uid in turns.open and self._is_to_compare(turn):
            for member_uid, difference in (await self._trials.of_refusal(turn)).items():
                if (member := turns.latest.get(member_uid)) and not member.bound:
                    self._note_refusal(member, difference)
                    if member.start.position < self._played:
                        turns.finish(member)
        turns.finish(turn)

    def _note_refusal(self, turn: Turn, difference: Difference | None) -> None:
        if difference and difference.cause is Cause.WOULD_PLACE:
            if not turn.tracking.needs_recheck:
                turn.tracking.needs_recheck = True
                self._rechecks.append((self._now() + STAYED_PENDING, turn))
        elif difference or not node_kept_for(turn.pod):  # a nominee is compared once it is bound
            self._note(turn, difference)

    async def _recheck(self, turn: Turn) -> None:
        if turn.tracking.needs_recheck and self._stayed(turn.pod.uid) and self._is_to_compare(turn):
            for uid, difference in (await self._trials.of_refusal(turn)).items():
                if (member := self._stayed(uid)) and member.tracking.needs_recheck:
                    member.tracking.needs_recheck = False
                    self._note(member, difference)
        turn.tracking.needs_recheck = False

    def _stayed(self, uid: str) -> Turn | None:
        turn = self._turns.open.get(uid)
        return turn if turn and not node_kept_for(turn.pod) else None

    # The report

    def _is_to_compare(self, turn: Turn) -> bool:
        """Whether to compare the pod. A pod that cannot be compared is counted as skipped."""
        if not self._awaits_verdict(turn):
            return False
        entry = self._engine.queue.get(turn.pod.uid)
        is_overloaded = len(self.timeline) > BACKLOG_TO_SKIP
        if is_overloaded or self.lag > LAG_TO_SKIP or self._now() > self._deadline:
            why = Skip.BEHIND
        elif not entry or entry.state is State.IN_FLIGHT or self._is_in_a_gap(turn):
            why = Skip.GAP
        else:
            return True
        if turn.bound or not turn.tracking.is_counted:
            self._skip(turn, why)
        return False

    def _is_in_a_gap(self, turn: Turn) -> bool:
        """Whether a watch was broken at the bind, or a restored etcd has lost the bind since."""
        is_lost = self._turns.latest.get(turn.pod.uid) is not turn
        return bool(turn.bound) and (turn.ended.is_in_gap or is_lost)

    def _is_wanted(self, pod: Pod) -> bool:
        return not self._namespaces or pod.namespace in self._namespaces

    def _awaits_verdict(self, turn: Turn) -> bool:
        tracking = turn.tracking
        return self._is_wanted(turn.pod) and not (tracking.is_reported or tracking.is_skipped)

    def _skip(self, turn: Turn, why: Skip) -> None:
        if self._awaits_verdict(turn):
            turn.tracking.is_skipped = True
            self._report.skip(why, is_new=not turn.tracking.is_counted)

    def _note(self, turn: Turn, difference: Difference | None) -> None:
        tracking = turn.tracking
        if self._awaits_verdict(turn):
            self._report.add(turn.pod, turn.node_name, difference, is_new=not tracking.is_counted)
            tracking.is_counted, tracking.is_reported = True, difference is not None

    # Playing

    @property
    def _played(self) -> float:
        """The position of the first change that has not been played yet."""
        return self.timeline.ordered[0].position if self.timeline.ordered else math.inf

    def _play_through(self, position: int) -> None:
        while self._played <= position:
            self._play_next()

    def _play(self, count: int) -> bool:
        """Plays up to `count` changes that could affect a decision. Returns whether it played any.

        It stops before the end of an uncompared turn, and before a write that pins a pod.
        """
        first, left = self._turns.first_ended, count
        while left and self._played < (first.ended.position if first else math.inf):
            change = self.timeline.ordered[0]
            if self._pins.would_pin(change, (e for e in self._turns.latest.values() if e.bound)):
                break
            left -= change.obj.uid not in self._engine.cache.assumed
            self._play_next()
        return left < count

    def _play_next(self) -> None:
        engine, change = self._engine, self.timeline.ordered.popleft()
        pod = change.obj
        if isinstance(pod, Pod) and not pod.node_name and pod.uid in engine.cache.assumed:
            return  # the pod is assumed, and its bind will follow
        if change.is_in_gap and isinstance(pod, Pod) and pod.node_name and self._is_wanted(pod):
            is_known = engine.cache.pod(pod.uid) or engine.queue.get(pod.uid)
            if pod.scheduler_name in engine.profiles and not is_known:
                self._report.skip(Skip.GAP)
        self._pins.note(change)
        (engine.delete if change.is_deletion else engine.put)(change.kind, change.obj)
        engine.inbox.drain()
