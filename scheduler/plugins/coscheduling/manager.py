"""All gangs of the process: what becomes of them between attempts, and when they are retried."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Final

from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.coscheduling.barrier import Barrier
from scheduler.plugins.coscheduling.gang import Gang, Stage, WaitState
from scheduler.plugins.coscheduling.holds.hold import Assignment, Hold, Holds, Purpose
from scheduler.plugins.coscheduling.objects import gang_of
from scheduler.plugins.coscheduling.quorum import Quorum, assess
from scheduler.sdk import Plugin, Pod, exponential_backoff

_DEBOUNCE: Final = 1
"""Seconds without a new member before a gang's members are told what it lacks."""
_LONGEST_DEBOUNCE: Final = 10
_PAUSE_PER_CYCLE: Final = 0.0125
"""A cycle takes about 0.5 ms, so gangs that fail get about 4% of the time between them."""
_LONGEST_PAUSE: Final = 60
_PERMIT_POLL: Final = 0.1


@dataclass(frozen=True, slots=True)
class TimerKey:
    """A key of `reconcile`. It has a type of its own, so that no slow write delays it."""

    gang_id: str


class GangManager:
    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._handle = plugin.handle
        self.plugins: dict[str, Plugin] = {}
        self.args: dict[str, CoschedulingArgs] = {}
        """Both by profile."""
        self.gangs: dict[str, Gang] = {}
        self.holds = Holds(self._room_was_released)
        self.half_bound: dict[Gang, None] = {}
        """Those that are to be tried ahead of the next pod."""
        self.short_of_resources: set[Gang] = set()
        self.listed_by = defaultdict[str, set[Gang]](set)
        """Who names each id in a gang group."""
        self.sequence = count()
        self._busy_until = 0.0

    # Retries

    def reassess(self, gang: Gang) -> None:
        """Draws the consequences of a change to its members or its terms."""
        for each in (gang, *self.listed_by.get(gang.id, ())):
            quorum = assess(each, self.gangs)
            before, each.stage = each.stage, quorum.stage
            if quorum.stage is Stage.BLOCKED:
                self._debounce(each)
            elif quorum.stage is not before:
                self.wake(each)
            elif quorum.stage is Stage.WAITING:
                self.retry(each)
            if quorum.is_half_bound and each.pending and each.wait.not_before <= self._handle.now():
                self._prioritize(each)
            hold = self.holds.of(each.id)
            if hold and hold.gang_id == each.id and _is_obsolete(hold, quorum):
                self.holds.release(hold)

    def defer_if_busy(self, gang: Gang) -> bool:
        """If so, its retry is seen to."""
        if gang.barrier is None and self._handle.now() >= gang.wait.not_before:
            return False
        self.retry(gang)
        return True

    def retry(self, gang: Gang) -> None:
        """As soon as its pause is over."""
        if gang.pending and not gang.wait.due_since:
            gang.wait.due_since = self._handle.now()
            self.set_timer(gang, gang.wait.not_before)

    def retry_at(self, gang: Gang, time: float) -> None:
        gang.wait.retry_time = min(gang.wait.retry_time, time)
        self.set_timer(gang, time)

    def wake(self, gang: Gang) -> None:
        gang.wait.not_before = gang.wait.due_since = 0
        self._handle.activate(gang.pending.values())

    def pause(self, gangs: Iterable[Gang], effort: float, at_least: float, *, alone: bool) -> None:
        """After a failure. All share one allowance, but room that is held must not lie idle."""
        now, seconds = self._handle.now(), effort * _PAUSE_PER_CYCLE
        if not alone:
            self._busy_until = min(max(self._busy_until, now) + seconds, now + _LONGEST_PAUSE)
            seconds = self._busy_until - now
        for gang in gangs:
            gang.wait.not_before = now + max(min(seconds, _LONGEST_PAUSE), at_least)

    def set_timer(self, gang: Gang, time: float) -> None:
        after = max(time - self._handle.now(), 0)
        self._handle.reconcile(self._plugin, TimerKey(gang.id), after=after)

    def on_timer(self, gang: Gang) -> float | None:
        """Does what is due, and returns the seconds until more will be."""
        now, wait = self._handle.now() + 0.001, gang.wait
        times = [self._poll_barrier(gang, now)]
        if hold := self.holds.of(gang.id):
            if hold.until <= now:
                self._expire(hold)
            else:
                times.append(hold.until)
        if wait.retry_time <= now:
            wait.retry_time, wait.due_since = math.inf, wait.due_since or now
        if wait.due_since and not gang.barrier:
            if wait.not_before > now:
                times.append(wait.not_before)
            else:
                self.wake(gang)
                if assess(gang, self.gangs).is_half_bound:
                    self._prioritize(gang)
        soonest = min(*times, wait.retry_time)
        return None if soonest == math.inf else max(soonest - self._handle.now(), 0)

    def _prioritize(self, gang: Gang) -> None:
        if gang.spec and gang.spec.scheduler_name in self.plugins:
            self.half_bound[gang] = None

    def _debounce(self, gang: Gang) -> None:
        """Or each new member would change the condition of all that came before it."""
        now, wait = self._handle.now(), gang.wait
        if not wait.due_since or now < wait.due_since + _LONGEST_DEBOUNCE:
            wait.not_before = now + _DEBOUNCE + len(gang.reported) * _PAUSE_PER_CYCLE
        self.retry(gang)

    # Held room

    def _expire(self, hold: Hold) -> None:
        gang, now = self.gangs.get(hold.gang_id), self._handle.now()
        self.holds.release(hold)
        if gang and gang.spec and hold.purpose is Purpose.HEAD:
            wait = gang.wait
            wait.holds_expired += 1
            wait.stuck_nodes.update(hold.nodes_without_room(self._handle.cluster))
            wait.since, wait.hold_until = (now, next(self.sequence)), 0
            wait.no_hold_before = now + gang.spec.timeout

    def _room_was_released(self) -> None:
        """Gangs that lack room wake too: one of them may be the next at the head of the queue."""

        def could_help(pod: Pod) -> bool:
            gang = self.gangs.get(gang_of(pod))
            return gang is None or gang.stage is not Stage.BLOCKED

        for plugin in self.plugins.values():
            plugin.handle.wake(plugin, could_help)

    # From Reserve to Bind

    def reserve(self, gang: Gang, pod: Pod, node_name: str) -> str:
        if hold := self.holds.of(gang.id):
            hold.unassign(pod.uid)
            if not hold.assigned:
                self.holds.release(hold)
        return gang.reserve(pod.uid, node_name)

    def arrive(self, barrier: Barrier, uid: str) -> None:
        if barrier.arrive(uid):
            for gang in self._end(barrier):
                gang.wait = WaitState(repair_until=gang.wait.repair_until)
                gang.stage, gang.message = Stage.STARTED, ""
                self.wake(gang)

    def bound(self, gang: Gang, pod: Pod) -> None:
        if gang.barrier and gang.barrier.failure:
            self.leave_barrier(gang, pod.uid, "")
        elif gang.barrier:  # by someone else
            self.arrive(gang.barrier, pod.uid)
        if gang.spec and gang.bound >= gang.spec.minimum:
            gang.wait.repair_until = 0

    def unreserve(self, gang: Gang, pod: Pod, node_name: str) -> None:
        gang.unreserve(pod.uid)
        if gang.barrier:
            self.leave_barrier(gang, pod.uid, f"its member {pod.name} could not go on")
            return
        quorum = assess(gang, self.gangs)
        gang.stage = quorum.stage  # without a wake-up, as the member is to serve its backoff
        hold = self.holds.of(gang.id)
        if quorum.is_half_bound and pod.uid in gang.pending:
            self.hold_for_repair(gang, Assignment(gang.pending[pod.uid], node_name))
        elif hold and _is_obsolete(hold, quorum):
            self.holds.release(hold)

    def leave_barrier(self, gang: Gang, uid: str, cause: str) -> None:
        barrier = gang.barrier
        if barrier is None or uid not in barrier.members:
            return
        barrier.abort(f"gang {gang.id} gave up its nodes, as {cause}")
        barrier.members.remove(uid)
        if not barrier.members:
            self.start_over(barrier)

    def start_over(self, barrier: Barrier) -> None:
        for gang in self._end(barrier):
            wait = gang.wait
            gang.stage = assess(gang, self.gangs).stage
            pause = exponential_backoff(wait.failed_starts, 1, _LONGEST_PAUSE)
            wait.not_before = self._handle.now() + pause
            wait.failed_starts, wait.due_since = wait.failed_starts + 1, 0
            self.retry(gang)

    def _end(self, barrier: Barrier) -> list[Gang]:
        gangs = [g for g in map(self.gangs.get, barrier.gang_ids) if g and g.barrier is barrier]
        for gang in gangs:
            gang.barrier = None
        return gangs

    def _poll_barrier(self, gang: Gang, now: float) -> float:
        barrier = gang.barrier
        if barrier is None or barrier.failure:
            return math.inf
        if barrier.deadline <= now:
            barrier.abort(f"gang {gang.id} gave up its nodes, as its timeout has passed")
            return math.inf
        barrier.allow_if_ready()
        return min(now + _PERMIT_POLL, barrier.deadline) if barrier.at_permit else barrier.deadline

    def hold_for_repair(self, gang: Gang, assignment: Assignment) -> None:
        """For a member that is not bound, while others are."""
        assert gang.spec is not None
        now, wait = self._handle.now(), gang.wait
        wait.repair_until = wait.repair_until or now + gang.spec.timeout
        if wait.repair_until <= now:
            return
        hold = self.holds.of(gang.id)
        if hold is None:
            gang_group = gang.spec.gang_group
            hold = Hold(
                gang.id, gang_group, Purpose.REPAIR, assignment.pod.priority, wait.repair_until
            )
            self.holds.add(hold)
            self.set_timer(gang, hold.until)
        hold.assign(assignment)


def _is_obsolete(hold: Hold, quorum: Quorum) -> bool:
    if hold.purpose is Purpose.REPAIR:
        return not (quorum.is_half_bound and hold.assigned)
    return quorum.stage is not Stage.WAITING
