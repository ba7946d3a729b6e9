"""The pods that are ready for an attempt, in their order but for those that burn time.

Costly attempts are charged to one `Share`. While it rests, suspects are set aside and the other
pods go first. A suspect is a pod whose last attempt was costly or, since a new pod has no record,
one of a circle of similar pods in which the latest attempts were.
"""

import enum
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Final, NamedTuple

from scheduler.queue.entry import Entry, State
from scheduler.queue.heap import Heap
from scheduler.queue.share import Share
from scheduler.sdk import Pod

COSTLY: Final = 0.1
"""The seconds beyond which an attempt is costly."""
_COSTLY_IF_FUTILE: Final = 0.02
"""The same for a retry that neither places nor nominates the pod. Those can recur without end."""
_PER_PLACED_POD: Final = 0.02
"""The seconds that an attempt may take in addition, for each pod that it places."""
_LONG: Final = 1
"""An attempt of this many seconds noticeably delays a pod that arrives just after its start."""
_STRIKES: Final = 2
"""How many pods of a circle must be costly in a row. One may have met a pause of the machine."""
_MOST_CIRCLES: Final = 64
_FORGET_AFTER: Final = 600


class _Suspicion(enum.IntEnum):
    """What a pod has in common with costly ones."""

    NONE = 0
    NAMESPACE = 1
    PRIORITY = 2
    WORKLOAD = 3


class _Circle(NamedTuple):
    suspicion: _Suspicion
    key: Hashable


_ORDINARY: Final = _Circle(_Suspicion.NONE, None)
_KNOWN_AS_COSTLY: Final = _Circle(_Suspicion.WORKLOAD, None)


class _Head(NamedTuple):
    key: Any
    suspicion: _Suspicion
    entry: Entry


def _circles_of(pod: Pod) -> Iterator[_Circle]:
    """The narrowest comes first."""
    workload = pod.controller or pod.labels
    yield _Circle(_Suspicion.WORKLOAD, (pod.namespace, pod.priority, workload))
    yield _Circle(_Suspicion.PRIORITY, (pod.namespace, pod.priority))
    yield _Circle(_Suspicion.NAMESPACE, pod.namespace)


class ActivePods:
    def __init__(self, share: Share, clock: Callable[[], float]) -> None:
        self._share = share
        self._clock = clock
        self._ordinary = Heap[Entry]()
        self._lanes: dict[_Circle, Heap[Entry]] = {}
        """The pods that were set aside, by the circle that made them suspects."""
        self._lane_of: dict[Entry, _Circle] = {}
        self._strikes: dict[_Circle, int] = {}
        self._forget_at = math.inf
        self._long_rest_until = -math.inf
        self._probes = False
        self.held_until = -math.inf
        """Until then costly pods wait even if no other is queued, since others keep arriving."""
        self.costly_seconds = 0.0

    @property
    def deferred(self) -> int:
        return len(self._lane_of)

    def push(self, entry: Entry, key: Any) -> None:
        self._ordinary.push(entry, key)

    def discard(self, entry: Entry) -> None:
        if circle := self._lane_of.pop(entry, None):
            self._lanes[circle].discard(entry)
            if not self._lanes[circle]:
                del self._lanes[circle]
        else:
            self._ordinary.discard(entry)

    def set_suspects_aside(self) -> Iterator[None]:
        """Uncovers the pods that may go first, a step for each suspect. Run it before `choose`."""
        if not self.is_resting():
            return
        for own, lane in (_ORDINARY, self._ordinary), *self._lanes.items():
            while (first := lane.first()) and (
                (circle := self._circle_of(first[0])) not in (_ORDINARY, own)
            ):
                self.discard(first[0])
                self._lanes.setdefault(circle, Heap()).push(*first)
                self._lane_of[first[0]] = circle
                yield

    def choose(self) -> Entry | None:
        """Returns the pod whose turn it is."""
        if not self._lanes:
            return first[0] if (first := self._ordinary.first()) else None
        firsts = filter(None, map(Heap.first, (self._ordinary, *self._lanes.values())))
        heads = [_Head(key, self._circle_of(entry).suspicion, entry) for entry, key in firsts]
        is_resting = self.is_resting()
        suspects: list[_Head] = []
        for head in sorted(heads, key=lambda head: head.key):
            if not head.suspicion:
                if is_resting or not suspects:
                    return head.entry
                break
            if not self.is_held(head.entry):
                suspects.append(head)
        # Every other turn goes to the least suspect pod, so that it can clear its circle.
        self._probes = not self._probes
        if self._probes:
            suspects.sort(key=lambda head: head.suspicion)
        return suspects[0].entry if suspects else None

    def is_held(self, entry: Entry) -> bool:
        is_time = self._clock() < self.held_until
        return is_time and self._circle_of(entry).suspicion is _Suspicion.WORKLOAD

    def charge(
        self, taken: Sequence[Entry], started: float, ended: float, *, is_futile: bool = False
    ) -> None:
        """Accounts for an attempt. `taken` has the pod that was chosen, then those of its plan."""
        excess = ended - started - (_COSTLY_IF_FUTILE if is_futile else COSTLY)
        if excess > 0 and excess > _PER_PLACED_POD * sum(map(_is_placed, taken)):
            self._charge_costly(taken, started, ended)
            return
        self.held_until = self._long_rest_until
        for entry in taken:
            entry.is_costly = False
        if ended > self._forget_at:
            self._strikes.clear()
        for circle in _circles_of(taken[0].pod) if self._strikes else ():
            self._strikes.pop(circle, None)

    def _charge_costly(self, taken: Sequence[Entry], started: float, ended: float) -> None:
        self.costly_seconds += ended - started
        if self._circle_of(taken[0]).suspicion:  # it cut a rest short only if no one was waiting
            self._share.forgive(started)
        self._share.charge(started, ended)
        if self._share.rest_until <= ended:
            return  # the credit covers it, as it does a garbage collection
        if ended - started >= _LONG:
            self._long_rest_until = self._share.rest_until
        for circle in () if taken[0].is_costly else _circles_of(taken[0].pod):
            self._strikes[circle] = self._strikes.pop(circle, 0) + 1
        while len(self._strikes) > _MOST_CIRCLES:
            del self._strikes[next(iter(self._strikes))]
        self._forget_at = self._share.rest_until + _FORGET_AFTER
        for entry in taken:
            entry.is_costly = True

    def is_resting(self) -> bool:
        now = self._clock()
        return now < self._share.rest_until or now < self.held_until

    def _circle_of(self, entry: Entry) -> _Circle:
        """The narrowest circle that makes the pod a suspect."""
        if entry.is_costly:
            return _KNOWN_AS_COSTLY
        circles = _circles_of(entry.pod) if self._strikes else ()
        return next((c for c in circles if self._strikes.get(c, 0) >= _STRIKES), _ORDINARY)


def _is_placed(entry: Entry) -> bool:
    return entry.held_room and entry.state is State.IN_FLIGHT
