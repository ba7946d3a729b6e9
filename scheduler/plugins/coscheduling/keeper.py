"""All gangs of the process: what becomes of them between attempts, and when they are retried."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Final

from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.coscheduling.gang import Gang, Stage, Waiting
from scheduler.plugins.coscheduling.holds import Hold, Holds, Purpose, Seat
from scheduler.plugins.coscheduling.launch import Launch
from scheduler.plugins.coscheduling.objects import gang_of
from scheduler.plugins.coscheduling.quorum import Quorum, assess
from scheduler.sdk import Plugin, Pod, exponential_backoff

_SETTLING: Final = 1
"""Seconds without a new member before a gang's members are told what it lacks."""
_LONGEST_SETTLING: Final = 10
_PAUSE_PER_CYCLE: Final = 0.0125
"""A cycle takes about 0.5 ms, so gangs that fail get about 4% of the time between them."""
_LONGEST_PAUSE: Final = 60
_PERMIT_POLL: Final = 0.1


@dataclass(frozen=True, slots=True)
class Timer:
    """A key of `reconcile`. It has a type of its own, so that no slow write delays it."""

    gang_id: str


class Keeper:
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
        self.tickets = count()
        self._busy_until = 0.0

    # Retries

    def review(self, gang: Gang) -> None:
        """Draws the consequences of a change to its members or its terms."""
        for each in (gang, *self.listed_by.get(gang.id, ())):
            quorum = assess(each, self.gangs)
            before, each.stage = each.stage, quorum.stage
            if quorum.stage is Stage.BLOCKED:
                self._let_settle(each)
            elif quorum.stage is not before:
                self.wake(each)
            elif quorum.stage is Stage.WAITING:
                self.retry(each)
            if quorum.is_half_bound and each.pending and each.wait.not_before <= self._handle.now():
                self._hurry(each)
            hold = self.holds.of(each.id)
            if hold and hold.gang_id == each.id and _has_no_use_for(hold, quorum):
                self.holds.release(hold)

    def is_resting(self, gang: Gang) -> bool:
        """If so, its retry is seen to."""
        if gang.launch is None and self._handle.now() >= gang.wait.not_before:
            return False
        self.retry(gang)
        return True

    def retry(self, gang: Gang) -> None:
        """As soon as its pause is over."""
        if gang.pending and not gang.wait.due_since:
            gang.wait.due_since = self._handle.now()
            self.set_timer(gang, gang.wait.not_before)

    def retry_at(self, gang: Gang, time: float) -> None:
        gang.wait.alarm = min(gang.wait.alarm, time)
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
        self._handle.reconcile(self._plugin, Timer(gang.id), after=after)

    def tick(self, gang: Gang) -> float | None:
        """Does what is due, and returns the seconds until more will be."""
        now, wait = self._handle.now() + 0.001, gang.wait
        times = [self._watch_launch(gang, now)]
        if hold := self.holds.of(gang.id):
            if hold.until <= now:
                self._expire(hold)
            else:
                times.append(hold.until)
        if wait.alarm <= now:
            wait.alarm, wait.due_since = math.inf, wait.due_since or now
        if wait.due_since and not gang.launch:
            if wait.not_before > now:
                times.append(wait.not_before)
            else:
                self.wake(gang)
                if assess(gang, self.gangs).is_half_bound:
                    self._hurry(gang)
        soonest = min(*times, wait.alarm)
        return None if soonest == math.inf else max(soonest - self._handle.now(), 0)

    def _hurry(self, gang: Gang) -> None:
        if gang.terms and gang.terms.scheduler_name in self.plugins:
            self.half_bound[gang] = None

    def _let_settle(self, gang: Gang) -> None:
        """Or each new member would change the condition of all that came before it."""
        now, wait = self._handle.now(), gang.wait
        if not wait.due_since or now < wait.due_since + _LONGEST_SETTLING:
            wait.not_before = now + _SETTLING + len(gang.told) * _PAUSE_PER_CYCLE
        self.retry(gang)

    # Held room

    def _expire(self, hold: Hold) -> None:
        gang, now = self.gangs.get(hold.gang_id), self._handle.now()
        self.holds.release(hold)
        if gang and gang.terms and hold.purpose is Purpose.HEAD:
            wait = gang.wait
            wait.holds_expired += 1
            wait.stuck_nodes.update(hold.nodes_without_room(self._handle.cluster))
            wait.since, wait.hold_until = (now, next(self.tickets)), 0
            wait.no_hold_before = now + gang.terms.timeout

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
            hold.unseat(pod.uid)
            if not hold.seats:
                self.holds.release(hold)
        return gang.reserve(pod.uid, node_name)

    def arrive(self, launch: Launch, uid: str) -> None:
        if launch.arrive(uid):
            for gang in self._end(launch):
                gang.wait = Waiting(repair_until=gang.wait.repair_until)
                gang.stage, gang.message = Stage.STARTED, ""
                self.wake(gang)

    def bound(self, gang: Gang, pod: Pod) -> None:
        if gang.launch and gang.launch.failure:
            self.drop_out(gang, pod.uid, "")
        elif gang.launch:  # by someone else
            self.arrive(gang.launch, pod.uid)
        if gang.terms and gang.bound >= gang.terms.minimum:
            gang.wait.repair_until = 0

    def unreserve(self, gang: Gang, pod: Pod, node_name: str) -> None:
        gang.unreserve(pod.uid)
        if gang.launch:
            self.drop_out(gang, pod.uid, f"its member {pod.name} could not go on")
            return
        quorum = assess(gang, self.gangs)
        gang.stage = quorum.stage  # without a wake-up, as the member is to serve its backoff
        hold = self.holds.of(gang.id)
        if quorum.is_half_bound and pod.uid in gang.pending:
            self.keep_seat(gang, Seat(gang.pending[pod.uid], node_name))
        elif hold and _has_no_use_for(hold, quorum):
            self.holds.release(hold)

    def drop_out(self, gang: Gang, uid: str, cause: str) -> None:
        launch = gang.launch
        if launch is None or uid not in launch.members:
            return
        launch.call_off(f"gang {gang.id} gave up its nodes, as {cause}")
        launch.members.remove(uid)
        if not launch.members:
            self.start_over(launch)

    def start_over(self, launch: Launch) -> None:
        for gang in self._end(launch):
            wait = gang.wait
            gang.stage = assess(gang, self.gangs).stage
            pause = exponential_backoff(wait.false_starts, 1, _LONGEST_PAUSE)
            wait.not_before = self._handle.now() + pause
            wait.false_starts, wait.due_since = wait.false_starts + 1, 0
            self.retry(gang)

    def _end(self, launch: Launch) -> list[Gang]:
        gangs = [g for g in map(self.gangs.get, launch.gang_ids) if g and g.launch is launch]
        for gang in gangs:
            gang.launch = None
        return gangs

    def _watch_launch(self, gang: Gang, now: float) -> float:
        launch = gang.launch
        if launch is None or launch.failure:
            return math.inf
        if launch.deadline <= now:
            launch.call_off(f"gang {gang.id} gave up its nodes, as its timeout has passed")
            return math.inf
        launch.permit_if_all_may()
        return min(now + _PERMIT_POLL, launch.deadline) if launch.at_permit else launch.deadline

    def keep_seat(self, gang: Gang, seat: Seat) -> None:
        """For a member that is not bound, while others are."""
        assert gang.terms is not None
        now, wait = self._handle.now(), gang.wait
        wait.repair_until = wait.repair_until or now + gang.terms.timeout
        if wait.repair_until <= now:
            return
        hold = self.holds.of(gang.id)
        if hold is None:
            partners = gang.terms.partners
            hold = Hold(gang.id, partners, Purpose.REPAIR, seat.pod.priority, wait.repair_until)
            self.holds.add(hold)
            self.set_timer(gang, hold.until)
        hold.seat(seat)


def _has_no_use_for(hold: Hold, quorum: Quorum) -> bool:
    if hold.purpose is Purpose.REPAIR:
        return not (quorum.is_half_bound and hold.seats)
    return quorum.stage is not Stage.WAITING
