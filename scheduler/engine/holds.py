"""Starts and ends plugins' holds, and retries the pods that a hold had blocked."""

import asyncio
import math
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Final

from scheduler.cache.cache import Cache
from scheduler.engine.clock import Clock
from scheduler.engine.framework.profile import HOLDS
from scheduler.engine.inbox import Inbox
from scheduler.queue.heap import Heap
from scheduler.queue.queue import Queue
from scheduler.sdk import PODS, Change, Claims, ClusterEvent, HeldPod, Hold, Pod

_EXPIRED_AT_ONCE: Final = 128


class HoldKeeper:
    """Only the owner may call this class.

    A hold with a priority is not part of any view, so it may change during a cycle.
    """

    def __init__(
        self,
        cache: Cache,
        queue: Queue,
        inbox: Inbox,
        clock: Clock,
        profiles: Iterable[str],
        delete_stand_in: Callable[[Pod], None],
    ) -> None:
        self._cache = cache
        self._holds = cache.holds
        self._queue = queue
        self._inbox = inbox
        self._clock = clock
        self._profiles = profiles
        self._delete_stand_in = delete_stand_in
        self._expiries = Heap[Hold]()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._timer: asyncio.TimerHandle | None = None

    def start(self) -> None:
        """Starts the expiry timer. Until then, this class works without an event loop."""
        self._loop = asyncio.get_running_loop()
        self._set_timer()

    def add(self, pod: Pod, claims: Claims | None, hold: Hold) -> None:
        """Records a held pod, without placing a stand-in. None keeps the pod's present claims."""
        is_bound = self._cache.pod(pod.uid) and pod.uid not in self._cache.assumed
        if is_bound and not pod.stand_in_of:
            return  # the pod was bound before the plugin's call arrived
        if claims is None:
            claims = self._cache.claims_of(pod.uid, pod.node_name)
        is_new = hold not in self._holds.members
        old = self._holds.put(HeldPod(pod, claims, hold))
        if old:
            self._after_removal(old)
        if is_new and hold.until < math.inf:
            self._expiries.push(hold, hold.until)
            if self._expiries.first() == (hold, hold.until):
                self._set_timer()

    def end(self, hold: Hold, uids: Iterable[str] | None = None) -> None:
        """Ends the hold for the given pods, or for all its pods."""
        members = self._holds.members.get(hold, {})
        ending = [uid for uid in (members if uids is None else uids) if uid in members]
        ended = []
        for uid in ending:
            ended.append(held := self._holds.remove(uid))
            if hold.priority is None:
                self._delete_stand_in(held.pod)
        if ended:
            self._after_removal(*ended)

    def pod_assumed(self, pod: Pod) -> None:
        """Ends the hold for a real pod, which would otherwise count twice."""
        if pod.uid in self._holds.pods and not pod.stand_in_of:
            held = self._holds.remove(pod.uid)
            has_moved = held.pod.node_name != pod.node_name
            self._after_removal(held, frees_room=has_moved)
            if not has_moved:
                self.room_was_taken(pod)

    def room_was_taken(self, pod: Pod) -> None:
        """Wakes other pods if the commit fails for a pod that was assumed in its own held room."""
        self._inbox.post(self._wake_if_undone, pod)

    def end_for(self, uid: str) -> None:
        """Ends the hold for a pod that is bound or deleted."""
        if uid in self._holds.pods:
            self._after_removal(self._holds.remove(uid))

    def _wake_if_undone(self, pod: Pod) -> None:
        if self._cache.pod(pod.uid) is None:
            self._queue.notify(ClusterEvent(PODS, Change.DELETED, pod, None), but_not=pod.uid)

    def _after_removal(self, *ended: HeldPod, frees_room: bool = True) -> None:
        """Updates the expiries and wakes blocked pods, after pods have left one hold."""
        hold = ended[0].hold
        if hold not in self._holds.members:
            self._expiries.discard(hold)
        if not frees_room or (priority := hold.priority) is None:
            return  # the deletion of a stand-in has its own event
        for profile in self._profiles:
            self._inbox.post(self._queue.wake, profile, HOLDS, lambda p: p.priority <= priority)
        for held in ended if hold.urgent else ():
            self._inbox.post(self._queue.notify, ClusterEvent(PODS, Change.DELETED, held.pod, None))

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._loop and (first := self._expiries.first()):
            seconds = max(first[1] - self._clock.wall(), 0)
            self._timer = self._loop.call_later(seconds, self._inbox.post, self._expire, first[1])

    def _expire(self, time: float) -> None:
        """Ends the holds that expire by `time`. The clock is not read, as timers can be early."""
        if (first := self._expiries.first()) and first[1] <= time:
            hold = first[0]
            self.end(hold, islice(self._holds.members[hold], _EXPIRED_AT_ONCE))
            self._inbox.post(self._expire, time)  # in batches, so that the owner can yield
        else:
            self._set_timer()
