"""The active queue: pods that are ready for an attempt, in order except for costly pods.

Costly attempts are charged to one `Share` of the scheduler's time. While that share is used up,
costly pods are deferred and other pods go first. A pod counts as costly if its last attempt was
costly, or if the latest attempts in one of its categories were. The categories are its workload,
its priority within its namespace, and its namespace.
"""

import enum
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Final, NamedTuple

from scheduler.queue.entry import Entry
from scheduler.queue.groups import GroupedHeap
from scheduler.queue.heap import Heap
from scheduler.queue.share import Share
from scheduler.sdk import Pod

COSTLY: Final = 0.1
"""An attempt that takes more seconds than this is costly."""
_COSTLY_RETRY: Final = 0.02
"""The threshold for a retry that places, nominates and evicts no pod."""
_PER_PLACED_POD: Final = 0.02
"""The seconds that an attempt may take in addition, for each pod that it places."""
_LONG: Final = 1
"""An attempt of this many seconds noticeably delays a pod that arrives just after its start."""
_COSTLY_IN_A_ROW: Final = 2
"""A category is costly after this many costly attempts in a row. One could be a host stall."""
_MOST_CATEGORIES: Final = 64
_FORGET_AFTER: Final = 600


class _Similarity(enum.IntEnum):
    """What a pod has in common with costly ones."""

    NONE = 0
    NAMESPACE = 1
    PRIORITY = 2
    WORKLOAD = 3


class _Category(NamedTuple):
    similarity: _Similarity
    key: Hashable


_ORDINARY: Final = _Category(_Similarity.NONE, None)
_KNOWN_AS_COSTLY: Final = _Category(_Similarity.WORKLOAD, None)


class _Head(NamedTuple):
    key: Any
    similarity: _Similarity
    entry: Entry


def _categories_of(pod: Pod) -> Iterator[_Category]:
    """Yields the pod's categories, the narrowest first."""
    workload = pod.controller or pod.labels
    yield _Category(_Similarity.WORKLOAD, (pod.namespace, pod.priority, workload))
    yield _Category(_Similarity.PRIORITY, (pod.namespace, pod.priority))
    yield _Category(_Similarity.NAMESPACE, pod.namespace)


class ActivePods:
    def __init__(self, share: Share, clock: Callable[[], float]) -> None:
        self._share = share
        self._clock = clock
        self.ordinary: Heap[Entry] | GroupedHeap = Heap()
        self._deferred: dict[_Category, Heap[Entry]] = {}
        """The deferred pods, by the category that made them count as costly."""
        self._deferred_in: dict[Entry, _Category] = {}
        self._costly_runs: dict[_Category, int] = {}
        """How many attempts in a row were costly in each category."""
        self._forget_at = math.inf
        self._long_rest_until = -math.inf
        self._tries_least_similar = False
        self.paused_until = -math.inf
        """Until this time, costly pods wait even on an empty queue, as others keep arriving."""
        self.costly_seconds = 0.0

    @property
    def deferred(self) -> int:
        return len(self._deferred_in)

    def push(self, entry: Entry, key: Any) -> None:
        self.ordinary.push(entry, key)

    def discard(self, entry: Entry) -> None:
        if category := self._deferred_in.pop(entry, None):
            self._deferred[category].discard(entry)
            if not self._deferred[category]:
                del self._deferred[category]
        else:
            self.ordinary.discard(entry)

    def defer_costly_pods(self) -> Iterator[None]:
        """Defers the costly pods at the front of the queue, one per step. Run before `choose`."""
        if not self.is_resting():
            return
        for own, heap in (_ORDINARY, self.ordinary), *self._deferred.items():
            while (first := heap.first()) and (
                (category := self._category_of(first[0])) not in (_ORDINARY, own)
            ):
                self.discard(first[0])
                self._deferred.setdefault(category, Heap()).push(*first)
                self._deferred_in[first[0]] = category
                yield

    def choose(self) -> Entry | None:
        """Returns the pod whose turn it is."""
        if not self._deferred:
            return first[0] if (first := self.ordinary.first()) else None
        firsts = filter(None, (self.ordinary.first(), *map(Heap.first, self._deferred.values())))
        heads = [_Head(key, self._category_of(entry).similarity, entry) for entry, key in firsts]
        is_resting = self.is_resting()
        costly: list[_Head] = []
        for head in sorted(heads, key=lambda head: head.key):
            if not head.similarity:
                if is_resting or not costly:
                    return head.entry
                break
            if not self.is_paused(head.entry):
                costly.append(head)
        # Every other turn goes to the pod least like the costly ones. If its attempt is cheap,
        # its categories no longer count as costly.
        self._tries_least_similar = not self._tries_least_similar
        if self._tries_least_similar:
            costly.sort(key=lambda head: head.similarity)
        return costly[0].entry if costly else None

    def is_paused(self, entry: Entry) -> bool:
        """Whether the pod must wait even if no other is queued. See `paused_until`."""
        is_time = self._clock() < self.paused_until
        return is_time and self._category_of(entry).similarity is _Similarity.WORKLOAD

    def charge(
        self, taken: Sequence[Entry], started: float, ended: float, *, is_futile: bool = False
    ) -> None:
        """Accounts for an attempt. `taken` is the popped pod, then the other pods of its plan."""
        excess = ended - started - (_COSTLY_RETRY if is_futile else COSTLY)
        if excess > 0 and excess > _PER_PLACED_POD * sum(each.is_assumed for each in taken):
            self._charge_costly(taken, started, ended)
            return
        self.paused_until = self._long_rest_until
        for entry in taken:
            entry.is_costly = False
        if ended > self._forget_at:
            self._costly_runs.clear()
        for category in _categories_of(taken[0].pod) if self._costly_runs else ():
            self._costly_runs.pop(category, None)

    def _charge_costly(self, taken: Sequence[Entry], started: float, ended: float) -> None:
        self.costly_seconds += ended - started
        # A costly pod runs during a rest only if no other pod waits, so the rest can end.
        if self._category_of(taken[0]).similarity:
            self._share.forgive(started)
        self._share.charge(started, ended)
        if self._share.rest_until <= ended:
            return  # the share's credit absorbs pauses such as garbage collection
        if ended - started >= _LONG:
            self._long_rest_until = self._share.rest_until
        for category in () if taken[0].is_costly else _categories_of(taken[0].pod):
            self._costly_runs[category] = self._costly_runs.pop(category, 0) + 1
        while len(self._costly_runs) > _MOST_CATEGORIES:
            del self._costly_runs[next(iter(self._costly_runs))]
        self._forget_at = self._share.rest_until + _FORGET_AFTER
        for entry in taken:
            entry.is_costly = True

    def is_resting(self) -> bool:
        """Whether costly pods have used up their time, and must let the others go first."""
        now = self._clock()
        return now < self._share.rest_until or now < self.paused_until

    def _category_of(self, entry: Entry) -> _Category:
        """Returns the narrowest category that makes the pod count as costly, or `_ORDINARY`."""
        if entry.is_costly:
            return _KNOWN_AS_COSTLY
        categories = _categories_of(entry.pod) if self._costly_runs else ()
        costly = (each for each in categories if self._costly_runs.get(each, 0) >= _COSTLY_IN_A_ROW)
        return next(costly, _ORDINARY)
