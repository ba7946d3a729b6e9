"""The pods that wait for a node.

             ┌──────────────── backoff ◀── woken ── parked ◀── rejected ─┐
             ▼                    ▲                                      │
    put ─▶ active ── pop ──▶ in flight ──────────────────────────────────┘
     │       ▲                    └─ remove: bound or deleted
     └─▶ gated                       error: backoff

A pod is in flight from its pop until its binding cycle ends. Events that come during a scheduling
cycle wait in the inbox, so the pod is parked before they are seen. For events that come during a
Permit wait there is `listen`.

Work that grows with the number of pods is in generators, whose steps the owner paces.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, Final, Protocol

from scheduler.model.backoff import exponential_backoff
from scheduler.model.frozen import EMPTY
from scheduler.model.nomination import node_kept_for
from scheduler.queue.active import ActivePods
from scheduler.queue.causes import cause_of
from scheduler.queue.entry import Entry, State
from scheduler.queue.groups import GroupedHeap, Grouping
from scheduler.queue.heap import Heap
from scheduler.queue.listeners import Listeners
from scheduler.queue.nominations import Nominations
from scheduler.queue.share import Share
from scheduler.sdk import PODS, Change, ClusterEvent, Code, Failure, Pod, WakeUp

LONGEST_PARKING: Final = 300
"""Seconds until a pod is retried without an event, in case a plugin failed to name one."""

_COSTLY_FRACTION: Final = 1 / 5
"""The share of time that costly attempts and hints get together while other pods wait."""
_COSTLY_CREDIT: Final = 1
"""Seconds of costly work that are excused, so that a garbage collection does not reorder pods."""
_FAILED: Final = "ScheduleAttemptFailure"
_FORCED: Final = "ForceActivate"


class Policy(Protocol):
    """The plugins' QueueSort, PreEnqueue and wake-ups. No method raises."""

    def sort_key(self, pod: Pod, queued_at: float) -> tuple[object, ...]: ...

    def gate(self, pod: Pod) -> Failure | None: ...

    def wake_ups(self, profile: str, plugin: str) -> Sequence[WakeUp]: ...


class Queue:
    def __init__(
        self,
        policy: Policy,
        nominations: Nominations,
        clock: Callable[[], float],
        initial_backoff: float,
        max_backoff: float,
    ) -> None:
        self._policy = policy
        self._clock = clock
        self._initial_backoff = initial_backoff
        self._max_backoff = max_backoff
        self._entries: dict[str, Entry] = {}
        self._turns = count()
        share = Share(_COSTLY_FRACTION, _COSTLY_CREDIT)
        self.active = ActivePods(share, clock)
        self._backoff: Heap[Entry] | GroupedHeap = Heap()  # woken pods, popped if none is active
        self._grouped: Sequence[GroupedHeap] = ()
        self._deadlines = Heap[Entry]()  # by the end of a backoff, or of LONGEST_PARKING
        self._activations = Heap[Entry]()  # by the time that a plugin gave to `activate`
        self._taken: list[Entry] = []  # since the last pop
        self._has_evicted = False  # since the last pop
        self._charged_until = -math.inf
        self._just_bound = ""
        """The last pod that was removed while assumed. Its groups' ranks already include it."""
        self.listeners = Listeners(policy.wake_ups, clock, share)
        self.nominations = nominations
        self.sizes = Counter[State]()
        self.arrivals = Counter[tuple[str, State]]()
        """How many pods each cause has moved to each state."""

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def __reversed__(self) -> Iterator[Entry]:
        return reversed(self._entries.values())

    def get(self, uid: str) -> Entry | None:
        return self._entries.get(uid)

    def serve_by_group(self, grouping: Grouping) -> None:
        """Orders pods by the ranks of their groups. Must be called before any pod is added."""
        self._grouped = GroupedHeap(grouping), GroupedHeap(grouping)
        self.active.ordinary, self._backoff = self._grouped

    def regroup(self) -> None:
        for heap in self._grouped:
            heap.is_outdated = True

    def add(self, pod: Pod) -> None:
        entry = self._entries[pod.uid] = Entry(pod, self._clock(), next(self._turns))
        self.sizes[entry.state] += 1
        self.nominations.set(pod, node_kept_for(pod))
        self._admit(entry, "UnschedulablePodAdd")

    def update(self, entry: Entry, event: ClusterEvent[Pod]) -> None:
        """Stores a newer version of the pod, which may wake it or change its place in the order."""
        old, entry.pod = entry.pod, event.latest
        # A nomination that the watch shows late must not count for a pod that is already assumed.
        stored = node_kept_for(entry.pod)
        renominated = stored != node_kept_for(old) and not entry.is_assumed
        self.nominate(entry.pod, stored if renominated else self.nominations.node_of(old))
        if event.change and entry.state is State.ACTIVE:
            self._admit(entry, cause_of(event))
        elif event.change:
            helped = self.listeners.helped_by_own_change(entry, event)
            self._index_again(entry, cause_of(event), helped)

    def remove(self, uid: str) -> None:
        if entry := self._entries.pop(uid, None):
            self._just_bound = uid if entry.is_assumed else ""
            self._move(entry, State.IN_FLIGHT)
            self.sizes[entry.state] -= 1
            self._activations.discard(entry)
            self.nominate(entry.pod, "")
            if self.listeners.with_turns:
                self.listeners.pass_on([entry])

    def move_woken(self) -> Iterator[None]:
        """Moves the pods that `notify` and `wake` have found, one in each step."""
        for entry, plugins, cause in self.listeners.take_woken():
            self._wake(entry, plugins, cause)
            yield

    def catch_up(self) -> Iterable[None]:
        """Does all due work, in small steps. Exhaust the result before each `pop`."""
        is_idle = not (self._deadlines or self._activations or self.listeners.has_work)
        return () if is_idle and not self.active.is_resting() else self._catch_up()

    def _catch_up(self) -> Iterator[None]:
        yield from self.listeners.catch_up()
        if self.listeners.with_woken:
            yield from self.move_woken()
        now = self._clock()
        while (due := self._deadlines.first()) and due[1] <= now:
            was_in_backoff = due[0].state is State.BACKOFF
            self._admit(due[0], "BackoffComplete" if was_in_backoff else "UnschedulableTimeout")
            yield
        while (due := self._activations.first()) and due[1] <= now:
            self._activations.discard(due[0])
            due[0].activate_at = math.inf
            self.activate(due[0].pod.uid)
            yield
        yield from self.active.defer_costly_pods()

    def pop(self) -> Entry | None:
        """Takes the next active pod or, if there is none, a woken pod that is still in backoff."""
        self._taken.clear()
        self._has_evicted = False
        if entry := self.active.choose():
            return self.take(entry)
        first = self._backoff.first()
        return self.take(first[0]) if first and not self.active.is_paused(first[0]) else None

    def forget_taken(self) -> None:
        """Ends an attempt that is charged to no one, for a caller that takes pods without `pop`."""
        self._taken.clear()

    def note_eviction(self) -> None:
        """Marks the attempt as useful, since a plan can evict without nominating any pod."""
        self._has_evicted = True

    def charge(self, started: float) -> None:
        """Charges the time since `started` to the pod last popped, and to those taken after it."""
        head = self._taken[0]
        is_failed_retry = head.rejections > 1 and head.state is State.PARKED
        is_futile = is_failed_retry and not (
            self._has_evicted or self.nominations.node_of(head.pod)
        )
        started = max(started, self._charged_until)
        self.active.charge(self._taken, started, self._clock(), is_futile=is_futile)
        if self._grouped or self.listeners.with_turns:
            self._after_attempt(self._taken)

    def charge_others(self, entries: Sequence[Entry], started: float) -> None:
        """Charges the time so far to these pods, for a plan that excludes the popped pod."""
        started, self._charged_until = max(started, self._charged_until), self._clock()
        self.active.charge(entries, started, self._charged_until)
        self._after_attempt(self._taken[1:])
        del self._taken[1:]

    def _after_attempt(self, entries: Sequence[Entry]) -> None:
        for heap in self._grouped:
            heap.note_attempt(entries)
        if self.listeners.with_turns:
            self.listeners.pass_on(entries)

    def next_deadline(self) -> float | None:
        """Returns when the next backoff, parking, delayed activation or wait for a share ends."""
        firsts = self._deadlines.first(), self._activations.first()
        times = [first[1] for first in firsts if first]
        if self.active.deferred:
            times.append(self.active.paused_until)
        return min(times, default=None)

    def take(self, entry: Entry) -> Entry:
        """Starts an attempt for this pod, wherever in the queue it is."""
        self._move(entry, State.IN_FLIGHT)
        self._taken.append(entry)
        entry.attempts += 1
        entry.woken_by.clear()
        entry.rejected_nodes = EMPTY
        entry.activated = entry.was_assumed = False
        return entry

    def is_gated(self, entry: Entry) -> bool:
        """Runs PreEnqueue again, since its answer can change without a wake-up."""
        return self._policy.gate(entry.pod) is not None

    def put_back(self, entry: Entry) -> None:
        """Undoes `take`."""
        entry.attempts -= 1
        self._admit(entry, "")

    def listen(self, entry: Entry, plugins: Collection[str]) -> None:
        """Records these plugins' wake-ups for a pod in flight, in case one of them rejects it."""
        self.listeners.add_later(entry, dict.fromkeys(plugins, Code.WAIT))

    def stop_listening(self, uid: str) -> None:
        if (entry := self._entries.get(uid)) and entry.state is State.IN_FLIGHT:
            self.listeners.cancel(entry)

    def fail(self, entry: Entry, failure: Failure) -> None:
        """Ends an attempt that did not bind the pod."""
        rejected_by = failure.rejected_by
        # A nominated pod keeps its place in the order: its node's room is idle until it is bound.
        is_nominated = bool(rejected_by and self.nominations.node_of(entry.pod))
        if not is_nominated:
            entry.queued_at, entry.turn = self._clock(), next(self._turns)
        if rejected_by:
            entry.rejections += 1
            entry.errors_in_a_row = 0
        else:
            entry.errors_in_a_row += 1
        retries = (entry.errors_in_a_row or entry.rejections) - 1
        backoff = exponential_backoff(retries, self._initial_backoff, self._max_backoff)
        entry.backoff_until = 0 if is_nominated else self._clock() + backoff
        if entry.activated:
            entry.activated = False
            self._admit(entry, _FAILED)
        elif not rejected_by:
            self._move(entry, State.BACKOFF, _FAILED)
            self._deadlines.push(entry, entry.backoff_until)
        else:
            self._park(entry, State.PARKED, failure, _FAILED)
            if missed := entry.woken_by & rejected_by.keys():
                self._wake(entry, missed, _FAILED)

    def activate(self, uid: str, after: float = 0) -> None:
        """Retries the pod without backoff, within `after` seconds."""
        entry = self._entries.get(uid)
        if entry and after > 0:
            entry.activate_at = min(entry.activate_at, self._clock() + after)
            self._activations.push(entry, entry.activate_at)
        elif entry and entry.state is State.IN_FLIGHT:
            entry.activated = True
        elif entry:
            self._admit(entry, _FORCED)

    def wake(self, profile: str, plugin: str, hint: Callable[[Pod], bool] | None) -> None:
        """Wakes the pods that the plugin rejected and that `hint` accepts."""
        self.listeners.wake(profile, plugin, hint)

    def notify(self, event: ClusterEvent[Any], *, but_not: str = "") -> None:
        """Wakes the pods that the event could help, except the one whose UID is `but_not`."""
        self.listeners.notify(event, self._entries.get(but_not))
        for heap in self._grouped if event.kind is PODS else ():
            if event.old:
                heap.touch(event.old)
            if event.new and (event.old or event.new.uid != self._just_bound):
                heap.touch(event.new)

    def nominate(self, pod: Pod, node_name: str) -> None:
        """Nominates the pod, or clears the nomination for "". Freed room wakes other pods."""
        if not (node_name or self.nominations):
            return
        is_news = node_name != self.nominations.node_of(pod)
        if left := self.nominations.set(pod, node_name):
            self.notify(ClusterEvent(PODS, Change.DELETED, left, None), but_not=pod.uid)
        if is_news and (entry := self._entries.get(pod.uid)):
            self._index_again(entry, "UnschedulablePodUpdate", set())

    def _index_again(self, entry: Entry, cause: str, helped: set[str]) -> None:
        """Reindexes a changed pod's wake-ups. `helped` names the plugins that wake the pod."""
        self.listeners.add(entry, entry.listens_to)
        if plugins := helped | (entry.woken_by & entry.listens_to.keys()):
            self._wake(entry, plugins, cause)

    def _wake(self, entry: Entry, plugins: set[str], cause: str) -> None:
        if entry.state is State.IN_FLIGHT:
            entry.woken_by |= plugins
            return
        was_pending = any(entry.listens_to[plugin] is Code.PENDING for plugin in plugins)
        self._admit(entry, cause, backoff=not was_pending and entry.backoff_until > self._clock())

    def _admit(self, entry: Entry, cause: str, *, backoff: bool = False) -> None:
        """Runs PreEnqueue and, if the pod passes, queues it.

        This is the only way into the queue.
        """
        if entry.listens_to:
            self.listeners.cancel(entry)
        entry.woken_by.clear()
        if failure := self._policy.gate(entry.pod):
            if failure.is_error:
                self.fail(entry, failure)
            else:
                self._park(entry, State.GATED, failure, cause)
            return
        if entry.first_active_at is None:
            entry.first_active_at = self._clock()
        self._move(entry, State.BACKOFF if backoff else State.ACTIVE, cause)
        key = *self._policy.sort_key(entry.pod, entry.queued_at), entry.turn
        if not backoff:
            self.active.push(entry, key)
            return
        self._deadlines.push(entry, entry.backoff_until)
        # A pod that gives up a node wakes others. Two such pods would wake each other without
        # pause, so they always serve their backoff.
        if not entry.was_assumed:
            self._backoff.push(entry, key)

    def _park(self, entry: Entry, state: State, failure: Failure, cause: str) -> None:
        self._move(entry, state, cause)
        self.listeners.add(entry, failure.rejected_by or {})
        self._deadlines.push(entry, self._clock() + LONGEST_PARKING)

    def _move(self, entry: Entry, state: State, cause: str = "") -> None:
        if cause and state is not entry.state:
            self.arrivals[cause, state] += 1
        if entry.state is State.ACTIVE:
            self.active.discard(entry)
        elif entry.state is not State.IN_FLIGHT:
            self._backoff.discard(entry)
            self._deadlines.discard(entry)
        if entry.listens_to:
            self.listeners.remove(entry)
        self.sizes[entry.state] -= 1
        self.sizes[state] += 1
        entry.state = state
