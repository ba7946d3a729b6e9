"""Finds the victims that a preemptor must wait for, and limits the wait."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from scheduler.cache.cache import Cache
from scheduler.engine.framework.profile import Profile
from scheduler.engine.preemption.history import Round
from scheduler.model.pod import OVERDUE_AFTER
from scheduler.sdk import Pod

_RELEASE_TIMEOUT: Final = 120
"""Seconds to keep waiting after the victims are gone, for example for a volume to detach."""


@dataclass
class Awaited:
    present: list[Pod] = field(default_factory=list)
    """The victims that are still on their nodes."""
    releasing: list[Pod] = field(default_factory=list)
    """The victims that are gone, but still hold something that the preemptor needs."""
    overdue: list[Pod] = field(default_factory=list)
    """The victims in `present` that are long past their grace period."""
    until: float | None = None
    """When the next victim becomes overdue. None if there is nothing to wait for."""


def awaited(
    profile: Profile,
    cache: Cache,
    waiter: Pod,
    round_: Round | None,
    also: Iterable[Pod],
    now: float,
) -> Awaited:
    """Returns the state of the latest round's victims, and of the pods in `also`."""
    found, times = Awaited(), []
    others = {pod.uid: pod for pod in also}
    uids = dict.fromkeys(others)
    for preemptor, eviction in round_.evictions if round_ else ():
        for victim in eviction.preemption.victims:
            others.pop(victim.uid, None)
            if cache.pod(victim.uid):
                uids[victim.uid] = None
            elif any(hook(victim, preemptor) for hook in profile.still_holds):
                found.releasing.append(victim)
    for pod in others.values():  # for example, victims from before a restart
        until = (pod.deletion_time or 0) + _RELEASE_TIMEOUT
        has_just_gone = now < until and not cache.pod(pod.uid)
        if has_just_gone and any(hook(pod, waiter) for hook in profile.still_holds):
            found.releasing.append(pod)
            times.append(until)
    for pod in filter(None, map(cache.pod, uids)):
        # A victim that waited on Permit is requeued, not deleted, and may have been placed again.
        if cache.leaving.goes_anyway(pod):
            found.present.append(pod)
            if pod.is_overdue(now):
                found.overdue.append(pod)
            else:
                times.append((pod.deletion_time or now) + OVERDUE_AFTER)
    found.until = min(times, default=None)
    if round_ and found.releasing and found.until is None:
        found.until = wait_deadline(round_, now)
        if found.until is None:
            found.releasing = []
    return found


def wait_deadline(round_: Round, now: float) -> float | None:
    """Returns the end of the wait that follows the victims' deletion, or None if it is over."""
    round_.wait_until = min(round_.wait_until, now + _RELEASE_TIMEOUT)
    return round_.wait_until if now < round_.wait_until else None
