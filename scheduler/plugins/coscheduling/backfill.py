"""Lets a short pod run in the room that is held for the first waiting gang.

The gang can only count on its room once the pods that occupy it reach `activeDeadlineSeconds`, so a
pod that ends before then does not delay the gang. Pods without a deadline may end at any moment,
and therefore allow no backfill.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Final

import msgspec

from scheduler.plugins.coscheduling.holds import GangHold
from scheduler.plugins.coscheduling.planning.shapes import demand
from scheduler.sdk import Frozen, Handle, Pod, View

_TIME_TO_START: Final = 30
"""Seconds allowed for a pod to reach the kubelet, which is when its deadline starts to count."""


class _Spec(Frozen, frozen=True):
    termination_grace_period_seconds: int = 30


class _Manifest(Frozen, frozen=True):
    spec: _Spec = _Spec()


_decode: Final = msgspec.json.Decoder(_Manifest).decode


class Backfill:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._hold: GangHold | None = None
        self._needs: Mapping[str, Counter[str]] = {}
        self._slowest = 0.0, ""
        """The time at which the hold's slowest node will have room, and that node's name."""

    def admits(self, pod: Pod, hold: GangHold, longest: float) -> bool:
        """Whether the pod ends in time. `longest` limits the gang's delay if others end early."""
        if not (pod.active_deadline and pod.json):
            return False
        grace = _decode(pod.json).spec.termination_grace_period_seconds
        seconds, now = _TIME_TO_START + pod.active_deadline + grace, self._handle.now()
        return seconds <= longest and now + seconds <= self._due(hold, now)

    def _due(self, hold: GangHold, now: float) -> float:
        view, (due, name) = self._handle.cluster, self._slowest
        if hold is not self._hold:
            self._hold, self._needs = hold, hold.needs()
        elif not due or _room_at(name, self._needs[name], view, now) >= due:
            return due
        times = ((_room_at(each, need, view, now), each) for each, need in self._needs.items())
        self._slowest = max(times, default=(0.0, ""))
        return self._slowest[0]


def _room_at(node_name: str, need: Counter[str], view: View, now: float) -> float:
    """When enough pods will have reached their deadlines to fit `need`, or 0 if none must."""
    if (node := view.node(node_name)) is None:
        return 0
    ends = [
        ((pod.start_time or pod.scheduled_time or now) + pod.active_deadline, pod)
        for pod in view.pods_on(node_name)
        if pod.active_deadline and not (pod.terminating or pod.stand_in_of)
    ]
    taken = need.copy()
    for end, pod in sorted(ends, key=lambda each: -each[0]):
        taken.update(demand(pod))
        if any(taken[name] > node.allocatable.get(name, 0) for name in need):
            return end
    return 0
