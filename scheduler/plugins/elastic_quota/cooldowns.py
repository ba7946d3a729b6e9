"""Prevents eviction loops with a minimum runtime, and a pause for workloads that lost a pod."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Final, NamedTuple

from scheduler.plugins.elastic_quota.charge import CHARGES, Charge
from scheduler.plugins.elastic_quota.quota import Quota, Use
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import Pod, View, exponential_backoff

FIRST_PAUSE: Final = 30
_LONGEST_PAUSE: Final = 3600
_FORGET_AFTER: Final = 2 * _LONGEST_PAUSE
_MOST_WORKLOADS: Final = 10_000


class _Pause(NamedTuple):
    until: float = -math.inf
    number: int = 0

    def doubled(self, now: float) -> "_Pause":
        """Returns a doubled pause, unless a pause is running: a burst of evictions counts once."""
        if now < self.until:
            return self
        earlier = self.number if now < self.until + _FORGET_AFTER else 0
        return _Pause(now + exponential_backoff(earlier, FIRST_PAUSE, _LONGEST_PAUSE), earlier + 1)


@dataclass(slots=True)
class _Record:
    pause: _Pause = _Pause()  # noqa: RUF009 (it is immutable)
    full_pause: _Pause = _Pause()  # noqa: RUF009
    """During this pause, the workload may not even reclaim its guarantee."""
    evicted_in_pause: bool = False
    """Whether the workload evicted pods during its pause. Losing a pod then suggests a loop."""


def running_since(pod: Pod, now: float) -> float:
    return pod.scheduled_time or pod.start_time or now


class Cooldowns:
    """The pauses of all profiles. They are kept only in memory, so a restart ends them."""

    def __init__(self, cluster: View) -> None:
        self._cluster = cluster
        self._records: dict[Hashable, _Record] = {}
        self.oldest: dict[Charge, float] = {}
        """A lower bound on the start times of each charge's pods. Clearing it forces a recount."""

    def note_reclaimed(self, victim: Pod, now: float) -> None:
        key = _workload(victim)
        record = self._records.pop(key, _Record())
        self._records[key] = record
        record.pause = record.pause.doubled(now)
        if record.evicted_in_pause:
            record.full_pause, record.evicted_in_pause = record.full_pause.doubled(now), False
        if len(self._records) > _MOST_WORKLOADS:
            del self._records[next(iter(self._records))]

    def note_eviction_for(self, preemptor: Pod, now: float) -> None:
        if record := self._records.get(_workload(preemptor)):
            record.evicted_in_pause |= now < record.pause.until

    def paused_until(self, pod: Pod, *, for_guarantee: bool = False) -> float:
        if (record := self._records.get(_workload(pod))) is None:
            return -math.inf
        return (record.full_pause if for_guarantee else record.pause).until

    # These bounds let a pending pod skip the search when all possible victims are too young.

    def oldest_loan(self, quota: Quota, tree: Tree, use: Use, now: float) -> float:
        """Returns a lower bound on the start times in this leaf, or in its borrowing children."""

        def find() -> float:
            charges = () if quota.children else tree.charges(quota, self._cluster)
            starts = [self.oldest_loan(child, tree, use, now) for _, child in quota.borrowing(use)]
            starts += (self.oldest_start(each, now) for each in charges)
            return min(starts, default=-math.inf)

        return quota.remembered("oldest loan", use, find)

    def oldest_start(self, charge: Charge, now: float) -> float:
        """Returns a lower bound on the charge's start times. Terminating pods count as old."""
        cluster = self._cluster
        if charge.is_leaving:
            return -math.inf
        if charge not in self.oldest:
            pods = (pod for name in cluster.tally(CHARGES, charge) for pod in cluster.pods_on(name))
            like = (pod for pod in pods if pod.namespace == charge.account.namespace)
            self.oldest[charge] = min((running_since(pod, now) for pod in like), default=now)
        return self.oldest[charge]


def _workload(pod: Pod) -> Hashable:
    """Returns a key that the pod shares with its replacement."""
    owner = pod.controller
    return pod.namespace, owner.uid if owner else (pod.labels, pod.priority, pod.requests)
