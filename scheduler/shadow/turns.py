"""Infers the order of the live scheduler's attempts, called turns, from the pods' changes.

A scheduler decides for one pod at a time but binds many at once, so the order of the binds is only
a hint. Queue order is stronger evidence: a new pod is tried before every later pod of the same or a
lower priority. A live Berth gives the best evidence, by recording each decision's time.
"""

import heapq
import math
from collections import OrderedDict, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Any, Final

from scheduler.model.nomination import node_kept_for
from scheduler.sdk import Pod
from scheduler.shadow.noted import Noted, noted_on
from scheduler.shadow.timeline import Change

OUTCOME_TIMEOUT: Final = 30
"""The seconds to wait for an earlier pod's outcome, as while its volume is being provisioned."""
_SILENCE: Final = 1
"""A scheduler that answers no pod for this many seconds may have been restarted."""
_MIN_TURNS_TO_RERANK: Final = 10
_OVERLAP: Final = 2
"""Turns that end more than this many seconds apart are assumed to have begun in that order."""
_NEARBY: Final = 128


@dataclass(slots=True)
class Tracking:
    """A pod's state in the report, so that the pod counts once however often it is tried."""

    is_counted: bool = False
    is_reported: bool = False
    is_skipped: bool = False
    needs_recheck: bool = False


@dataclass(slots=True, eq=False)
class Turn:
    """One attempt of the other scheduler. It decided at some point between `start` and `end`."""

    pod: Pod
    """The latest pending version."""
    start: Change
    rank: int | None
    """The turn's place in the queue, or None for a retry, which may come at any time."""
    tracking: Tracking = field(default_factory=Tracking)
    end: Change | None = None
    """The bind, or the condition that refuses the pod."""
    bound: Pod | None = None
    noted: Noted | None = None
    is_done: bool = False
    lost_rank: int | None = None
    """The rank before `unrank`. The pod may have been decided later than that, but not earlier."""

    @property
    def decided_at(self) -> float | None:
        return self.noted.decided_at if self.noted else None

    @property
    def node_name(self) -> str:
        return self.bound.node_name if self.bound else ""

    @property
    def ended(self) -> Change:
        assert self.end is not None
        return self.end

    def is_ahead_of(self, other: "Turn") -> bool:
        place = other.lost_rank if other.rank is None else other.rank
        if self.rank is None or place is None or self.rank >= place:
            return False
        is_same_queue = self.pod.scheduler_name == other.pod.scheduler_name
        return is_same_queue and self.pod.priority >= other.pod.priority

    def may_swap_with(self, other: "Turn") -> bool:
        """Whether either of the two turns could have been decided first."""
        return (
            not (self.decided_at and other.decided_at)
            and self.start.position < other.ended.position
            and other.start.position < self.ended.position
            and abs(self.ended.time - other.ended.time) <= _OVERLAP
            and not (self is other or self.is_ahead_of(other) or other.is_ahead_of(self))
        )


class Turns:
    def __init__(self, scheduler_names: Collection[str]) -> None:
        self.open: dict[str, Turn] = {}
        """By UID, the turn of each pending pod that has yet to end."""
        self.latest: dict[str, Turn] = {}
        """By UID, the last turn that has ended and has not been replayed yet."""
        self._names = scheduler_names
        self._queues: dict[tuple[str, int], OrderedDict[Turn, None]] = {}
        """The turns that have a rank, by scheduler and priority."""
        self._ended = deque[Turn]()
        self._recent = deque[Turn](maxlen=_NEARBY)
        self._timed: list[tuple[float, int, Turn]] = []
        """A heap of the ended turns whose times are noted."""
        self._last_end = -math.inf

    def see(self, change: Change) -> None:
        """Takes the next change to a pod."""
        pod, turn = change.obj, self.open.get(change.obj.uid)
        if not isinstance(pod, Pod) or change.is_deletion or not self._is_wanted(pod):
            if turn:
                self.unrank(self.open.pop(pod.uid))
        elif pod.node_name:
            if turn:
                turn.bound, turn.noted = pod, noted_on(pod, turn.pod)
                self._end(self.open.pop(pod.uid), change)
        else:
            before = _refusal(turn.pod) if turn else None
            turn = turn or self._enqueue(pod, change)
            turn.pod = pod
            if (refusal := _refusal(pod)) and refusal != before:
                self._end(turn, change)
                self.open[pod.uid] = Turn(pod, change, None, turn.tracking)

    @property
    def first_ended(self) -> Turn | None:
        """The earliest ended turn that has not been replayed. Any thread may read this."""
        try:
            return self._ended[0]
        except IndexError:
            return None

    def next(self, now: float) -> Turn | None:
        """Returns the turn that was decided next, or None while its end is not known."""
        if (first := self.first_ended) is None:
            return None
        if first.ended.time - max(self._last_end, first.start.time) > _SILENCE:
            self._rank_anew(first)
        self._last_end = first.ended.time
        turn = self._timed[0][2] if first.decided_at else first
        while ahead := self._ahead_of(turn):
            if ahead.end and not (ahead.decided_at and turn.decided_at):
                return ahead
            if not ahead.end and now - first.ended.time < OUTCOME_TIMEOUT:
                return None
            self.unrank(ahead)
        return turn

    def next_decision_besides(self, uids: Collection[str]) -> float:
        """Returns the earliest decision time recorded on any pod outside this plan."""
        timed = self._timed if len(uids) > 1 else ()
        times = (at for at, _, each in timed if not (each.is_done or each.pod.uid in uids))
        return min(times, default=math.inf)

    def finish(self, turn: Turn) -> None:
        turn.is_done = True
        self._dequeue(turn)
        if self.latest.get(turn.pod.uid) is turn:
            del self.latest[turn.pod.uid]
        if turn.bound:
            self._recent.append(turn)
        while self._ended and self._ended[0].is_done:
            self._ended.popleft()
        while self._timed and self._timed[0][2].is_done:
            heapq.heappop(self._timed)

    def unrank(self, turn: Turn) -> None:
        self._dequeue(turn)
        turn.rank, turn.lost_rank = None, turn.rank

    def is_awaited(self, change: Change) -> bool:
        """Whether the change queued a pod whose first turn has yet to end."""
        turn = self.open.get(change.obj.uid)
        return turn is not None and turn.start is change and turn.rank is not None

    def doubts(self, turn: Turn) -> tuple[Sequence[Turn], Sequence[Turn]]:
        """Returns the binds whose order relative to this turn is uncertain, nearest first.

        The first list has binds that were already replayed, and the second has those still to come.
        """
        earlier = [each for each in reversed(self._recent) if each.may_swap_with(turn)]
        coming = (each for each in islice(self._ended, _NEARBY) if each.bound and not each.is_done)
        later = [each for each in coming if each.may_swap_with(turn)]
        later.sort(key=lambda each: each.ended.position if each.rank is None else each.rank)
        return earlier, later

    def _is_wanted(self, pod: Pod) -> bool:
        is_out = pod.scheduling_gates or (pod.terminating and not pod.node_name)
        return pod.scheduler_name in self._names and not is_out

    def _enqueue(self, pod: Pod, change: Change) -> Turn:
        turn = self.open[pod.uid] = Turn(pod, change, None if change.is_in_gap else change.position)
        if turn.rank is not None:
            self._queues.setdefault(_queue_of(turn), OrderedDict())[turn] = None
        return turn

    def _dequeue(self, turn: Turn) -> None:
        if (queue := self._queues.get(key := _queue_of(turn))) is not None:
            queue.pop(turn, None)
            if not queue:
                del self._queues[key]

    def _end(self, turn: Turn, change: Change) -> None:
        turn.end = change
        self._ended.append(turn)
        if turn.decided_at:
            heapq.heappush(self._timed, (turn.decided_at, change.position, turn))
        self.latest[turn.pod.uid] = turn

    def _ahead_of(self, turn: Turn) -> Turn | None:
        heads = (next(iter(queue)) for queue in self._queues.values())
        ahead = (head for head in heads if head.is_ahead_of(turn))
        return min(ahead, key=lambda each: each.rank or 0, default=None)

    def _rank_anew(self, first: Turn) -> None:
        """Ranks the pods that piled up while the scheduler was silent.

        A restarted scheduler queues them by name, and a standby that takes over queues them by age.
        If only the binds were slow, the order of arrival stands. The first binds show which case it
        is.
        """
        name, end = first.pod.scheduler_name, first.ended.position
        ended = [each for each in self._ended if each.rank is not None and not each.is_done]
        if first.rank is None or len(ended) < _MIN_TURNS_TO_RERANK:
            return
        piled = [each for each in self._queued_by(name) if each.start.position < end]
        ranks = sorted(each.rank or 0 for each in piled)
        orders = _as_they_came, _by_age, _by_name
        order = max(orders, key=lambda by: sum(by(a) < by(b) for a, b in pairwise(ended)))
        for turn, rank in reversed([*zip(sorted(piled, key=order), ranks, strict=True)]):
            turn.rank = rank
            self._queues[_queue_of(turn)].move_to_end(turn, last=False)

    def _queued_by(self, scheduler_name: str) -> Iterator[Turn]:
        for (name, _), queue in self._queues.items():
            if name == scheduler_name:
                yield from queue


def _refusal(pod: Pod) -> tuple[str, str] | None:
    condition = pod.scheduled_condition
    if condition and condition.reason in ("Unschedulable", "SchedulerError"):
        return condition.message, node_kept_for(pod)
    return None


def _queue_of(turn: Turn) -> tuple[str, int]:
    return turn.pod.scheduler_name, turn.pod.priority


def _as_they_came(turn: Turn) -> tuple[int, Any]:
    return 0, turn.rank


def _by_age(turn: Turn) -> tuple[int, Any]:
    return -turn.pod.priority, turn.start.position


def _by_name(turn: Turn) -> tuple[int, Any]:
    return -turn.pod.priority, str(turn.pod)
