"""Manages all profiles' gangs between attempts: retries, hold expiry, and the wait before Bind."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Final

from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.coscheduling.backfill import Backfill
from scheduler.plugins.coscheduling.barrier import Barrier
from scheduler.plugins.coscheduling.filter import FilterState
from scheduler.plugins.coscheduling.gang import Gang, Stage, WaitState
from scheduler.plugins.coscheduling.groups import Gangs
from scheduler.plugins.coscheduling.holds import Assignment, GangHold, GangHolds, Purpose
from scheduler.plugins.coscheduling.quorum import Quorum, assess
from scheduler.plugins.coscheduling.repair.remnants import Remnants
from scheduler.plugins.coscheduling.repair.repairs import Repairs
from scheduler.plugins.coscheduling.repair.replacements import is_replacement
from scheduler.plugins.coscheduling.status import StatusUpdater
from scheduler.sdk import Hold, Plugin, Pod, exponential_backoff

_DEBOUNCE: Final = 1
"""Seconds without a new member before a blocked gang's members get their failure message."""
_LONGEST_DEBOUNCE: Final = 10
_SECONDS_PER_CYCLE: Final = 0.0005
_PAUSE_PER_CYCLE: Final = _SECONDS_PER_CYCLE / 0.04
"""A gang that keeps failing gets about 4% of the scheduler's time."""
_MOST_SHARED_EFFORT: Final = 0.02 / _SECONDS_PER_CYCLE
"""In scheduling cycles. The queue's own backoff limits attempts that cost more than this."""
_LONGEST_PAUSE: Final = 60
_PERMIT_POLL: Final = 0.1


@dataclass(frozen=True, slots=True)
class TimerKey:
    """The `reconcile` key of a gang's timer. A separate type keeps it apart from status writes."""

    gang_id: str


class GangManager:
    def __init__(self, plugin: Plugin) -> None:
        self.primary = plugin
        """The first profile's plugin, which receives the events and runs the timers."""
        self._handle = plugin.handle
        self.statuses = StatusUpdater(plugin)
        self.plugins: dict[str, Plugin] = {}
        self.args: dict[str, CoschedulingArgs] = {}
        """`plugins` and `args` are keyed by profile name."""
        self.gangs = Gangs(plugin.handle)
        self.holds = GangHolds(plugin, self._room_was_released)
        self.backfill = Backfill(plugin.handle)
        self.repairs = Repairs(self.plugins, self.args, plugin, self.gangs, self._room_was_released)
        self.remnants = Remnants(plugin, self.gangs)
        self.has_recovered = False
        """Whether `recover` has looked for the repairs and evictions of an earlier process."""
        self.states: dict[str, FilterState] = {}
        """What the filter must apply to the member that a plan is deciding, by the member's UID."""
        self.half_bound: dict[Gang, None] = {}
        """The gangs with some members bound but fewer than the minimum. They are tried first."""
        # The gangs to retry once when a pod leaves, a node changes, or a hold ends, respectively.
        self.short_of_resources: dict[Gang, None] = {}
        self.short_of_nodes: dict[Gang, None] = {}
        self.short_of_a_hold: dict[Gang, None] = {}
        self.sequence = count()
        self._busy_until = 0.0

    # Retries

    def reassess(self, gang: Gang) -> None:
        """Updates the stage, retry and hold of a changed gang, and of the gangs that list it."""
        self.gangs.refresh(gang)
        for each in self.gangs.affected_by(gang):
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

    def admit(self, gang: Gang) -> bool:
        """Whether a member may join the queue. If not, also requests the gang's next attempt."""
        if gang.barrier or self._handle.now() < gang.wait.not_before:
            self.retry(gang)
            return False
        if gang.bound and gang.missing:  # competing pods woke on the same event
            self._prioritize(gang)
        return True

    def retry(self, gang: Gang) -> None:
        """Requests an attempt for when the gang's backoff ends."""
        if gang.pending and not gang.wait.due_since:
            gang.wait.due_since = self._handle.now()
            self.set_timer(gang, gang.wait.not_before)

    def retry_all(self, gangs: dict[Gang, None]) -> None:
        """Retries these gangs and empties the set, so later events cost nothing until they fail."""
        for gang in gangs:
            self.retry(gang)
        gangs.clear()

    def stop_waiting(self, gang: Gang) -> None:
        """Stops retrying a gang that has no pending member."""
        for gangs in self.short_of_resources, self.short_of_nodes, self.short_of_a_hold:
            gangs.pop(gang, None)
        self.half_bound.pop(gang, None)

    def retry_at(self, gang: Gang, time: float) -> None:
        gang.wait.retry_time = min(gang.wait.retry_time, time)
        self.set_timer(gang, time)

    def wake(self, gang: Gang) -> None:
        gang.wait.not_before = gang.wait.due_since = 0
        self._handle.activate(gang.pending.values())

    def pause(self, gangs: Iterable[Gang], effort: float, at_least: float, *, alone: bool) -> None:
        """Sets the backoff after a failure, in proportion to the attempt's `effort`.

        The pauses after cheap attempts add up over all gangs, because the engine does not limit
        such attempts. A gang with a hold is paused `alone`, so that its held room is not left idle.
        """
        now, seconds = self._handle.now(), effort * _PAUSE_PER_CYCLE
        if not alone:
            shared = min(effort, _MOST_SHARED_EFFORT) * _PAUSE_PER_CYCLE
            self._busy_until = min(max(self._busy_until, now) + shared, now + _LONGEST_PAUSE)
            seconds = max(seconds, self._busy_until - now)
        for gang in gangs:
            gang.wait.not_before = now + max(min(seconds, _LONGEST_PAUSE), at_least)

    def set_timer(self, gang: Gang, time: float) -> None:
        after = max(time - self._handle.now(), 0)
        self._handle.reconcile(self.primary, TimerKey(gang.id), after=after)

    def on_timer(self, gang: Gang) -> float | None:
        """Handles the gang's due deadlines. Returns the seconds until the next one, or None."""
        now, wait = self._handle.now() + 0.001, gang.wait
        times = [self._poll_barrier(gang, now)]
        if hold := self.holds.of(gang.id):
            if hold.terms.until <= now:
                self._expire(hold)
            else:
                times.append(hold.terms.until)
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
        """Delays the retry, so that each new member does not rewrite all the others' conditions."""
        now, wait = self._handle.now(), gang.wait
        if not wait.due_since or now < wait.due_since + _LONGEST_DEBOUNCE:
            group = self.gangs.group_of.get(gang)
            others = len(group.gangs) - 1 if group and gang.reported else 0
            wait.not_before = now + _DEBOUNCE + (len(gang.reported) + others) * _PAUSE_PER_CYCLE
        self.retry(gang)

    # Held room

    def open_to(self, gang: Gang, pod: Pod) -> tuple[Hold, ...]:
        """The further holds whose room the pod may use, if it replaces a lost member."""
        repair, head = self.repairs.of(gang.id), self.holds.head
        if repair is None or not is_replacement(gang, pod):
            return ()
        own = (repair.terms,) if repair.terms else ()
        if head is None or gang.id in head.gang_group:
            return own
        # If the first waiting gang needs this gang's nodes, each would wait for the other.
        yields = (head.terms.priority or 0) <= pod.priority or any(
            map(head.node_names().__contains__, gang.placed.values())
        )
        return (*own, head.terms) if yields else own

    def _expire(self, hold: GangHold) -> None:
        gang, now = self.gangs.get(hold.gang_id), self._handle.now()
        self.holds.release(hold)
        if gang and (gang.stage is Stage.WAITING or hold.purpose is Purpose.HEAD):
            self.retry(gang)
        if gang and gang.spec and hold.purpose is Purpose.HEAD:
            wait = gang.wait
            wait.holds_expired += 1
            wait.stuck_nodes.update(hold.nodes_without_room(self._handle.cluster.overlay()))
            wait.since, wait.hold_until = (now, next(self.sequence)), 0
            wait.no_hold_before = now + gang.spec.timeout

    def _room_was_released(self) -> None:
        """Retries the gangs that may now get a hold, or a domain that the ended hold blocked."""
        self.retry_all(self.short_of_a_hold)

    # From Reserve to Bind

    def reserve(self, gang: Gang, pod: Pod, node_name: str) -> str:
        run = gang.reserve(pod.uid, node_name)
        self.gangs.refresh(gang)
        if hold := self.holds.of(gang.id):
            self.holds.unassign(hold, pod.uid)
            is_needless = (
                hold.purpose is Purpose.HEAD and hold.gang_id == gang.id and not gang.missing
            )
            if is_needless or not hold.assigned:
                self.holds.release(hold)
        return run

    def arrive(self, barrier: Barrier, uid: str) -> None:
        if barrier.arrive(uid):
            for gang in self._end(barrier):
                gang.wait = WaitState(unbound_until=gang.wait.unbound_until)
                gang.stage, gang.message = Stage.STARTED, ""
                self.wake(gang)

    def bound(self, gang: Gang, pod: Pod) -> None:
        if gang.barrier and gang.barrier.failure:
            self.leave_barrier(gang, pod.uid, "")
        elif gang.barrier:  # someone else bound the member
            self.arrive(gang.barrier, pod.uid)
        if gang.spec and gang.bound >= gang.spec.minimum and not gang.missing_roles:
            gang.wait.end()
        gang.note_bound(pod.uid)
        self.repairs.member_bound(gang, pod)

    def unreserve(self, gang: Gang, pod: Pod, node_name: str) -> None:
        gang.unreserve(pod.uid)
        self.gangs.refresh(gang)
        if gang.barrier:
            self.leave_barrier(gang, pod.uid, f"its member {pod.name} failed before it was bound")
            return
        quorum = assess(gang, self.gangs)
        gang.stage = quorum.stage  # no wake-up, so that the member's backoff applies
        hold = self.holds.of(gang.id)
        if quorum.is_half_bound and pod.uid in gang.pending:
            self.hold_for_unbound(gang, Assignment(gang.pending[pod.uid], node_name))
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

    def hold_for_unbound(self, gang: Gang, assignment: Assignment) -> None:
        """Holds room for an unbound member of a half-bound gang, until the gang's timeout."""
        assert gang.spec is not None
        now, wait = self._handle.now(), gang.wait
        until = wait.unbound_until = wait.unbound_until or now + gang.spec.timeout
        if until <= now:
            return
        hold = self.holds.of(gang.id)
        if hold is None:
            gang_group, priority = gang.spec.gang_group, assignment.pod.priority
            hold = GangHold.new(gang.id, gang_group, Purpose.FAILED_BIND, priority, until)
            self.holds.open(hold)
            self.set_timer(gang, hold.terms.until)
        self.holds.assign(hold, assignment)


def _is_obsolete(hold: GangHold, quorum: Quorum) -> bool:
    if hold.purpose is Purpose.FAILED_BIND:
        return not (quorum.is_half_bound and hold.assigned)
    return not (quorum.stage is Stage.WAITING or (quorum.is_half_bound and hold.assigned))
