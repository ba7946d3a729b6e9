"""The two brakes against loops: a minimum runtime, and a pause for workloads that were evicted."""

import math
from collections.abc import Hashable
from typing import Final, NamedTuple

from scheduler.plugins.elastic_quota.charge import CHARGES, Charge
from scheduler.sdk import Pod, View, exponential_backoff

FIRST_PAUSE: Final = 30
_LONGEST_PAUSE: Final = 3600
_FORGET_AFTER: Final = 2 * _LONGEST_PAUSE
_MOST_WORKLOADS: Final = 10_000


class _Pause(NamedTuple):
    until: float = -math.inf
    number: int = 0


def running_since(pod: Pod, now: float) -> float:
    return pod.scheduled_time or pod.start_time or now


class Brakes:
    """All profiles share it. It is kept in memory, so a restart ends the pauses."""

    def __init__(self) -> None:
        self._pauses: dict[Hashable, _Pause] = {}
        self.oldest: dict[Charge, float] = {}
        """A time before which no placed pod of each charge began. Clear it to make it exact."""

    def note_reclaimed(self, victim: Pod, now: float) -> None:
        """Doubles the workload's pause, unless one is in force: a burst counts once."""
        pause = self._pauses.pop(key := _workload(victim), _Pause())
        if now >= pause.until:
            earlier = pause.number if now < pause.until + _FORGET_AFTER else 0
            seconds = exponential_backoff(earlier, FIRST_PAUSE, _LONGEST_PAUSE)
            pause = _Pause(now + seconds, earlier + 1)
        self._pauses[key] = pause
        if len(self._pauses) > _MOST_WORKLOADS:
            del self._pauses[next(iter(self._pauses))]

    def paused_until(self, pod: Pod) -> float:
        return self._pauses.get(_workload(pod), _Pause()).until

    def oldest_start(self, charge: Charge, cluster: View, now: float) -> float:
        """It spares each pod of a backlog the search through victims that are all too young."""
        if charge not in self.oldest:
            pods = (pod for name in cluster.tally(CHARGES, charge) for pod in cluster.pods_on(name))
            like = (pod for pod in pods if pod.namespace == charge.account.namespace)
            self.oldest[charge] = min((running_since(pod, now) for pod in like), default=now)
        return self.oldest[charge]


def _workload(pod: Pod) -> Hashable:
    """What the pod's replacement has in common with it."""
    owner = pod.controller
    return pod.namespace, owner.uid if owner else (pod.labels, pod.priority, pod.requests)
