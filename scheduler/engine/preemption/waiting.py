"""Which victims a preemptor waits for, and for how long."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from scheduler.cache.cache import Cache
from scheduler.engine.framework.profile import Profile
from scheduler.engine.preemption.history import Round
from scheduler.model.pod import OVERDUE_AFTER
from scheduler.sdk import Pod

_PATIENCE: Final = 120
"""Seconds to go on waiting after the victims have gone, as for a volume to be detached."""


@dataclass
class Awaited:
    present: list[Pod] = field(default_factory=list)
    """The victims that are still on their nodes."""
    releasing: list[Pod] = field(default_factory=list)
    """Those that are gone, but still hold something that the preemptor needs."""
    overdue: list[Pod] = field(default_factory=list)
    """The part of `present` that is no longer expected to go."""
    until: float | None = None
    """When the next of the others becomes overdue. None if there is nothing to wait for."""


def awaited(
    profile: Profile,
    cache: Cache,
    waiter: Pod,
    round_: Round | None,
    also: Iterable[Pod],
    now: float,
) -> Awaited:
    """Looks up the victims of the waiter's latest round, and `also` these."""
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
    for pod in others.values():  # they were leaving already, as the victims of an earlier process
        until = (pod.deletion_time or 0) + _PATIENCE
        has_just_gone = now < until and not cache.pod(pod.uid)
        if has_just_gone and any(hook(pod, waiter) for hook in profile.still_holds):
            found.releasing.append(pod)
            times.append(until)
    for pod in filter(None, map(cache.pod, uids)):
        # A victim that waited on Permit is not deleted but sent back, and may be placed again.
        if cache.leaving.goes_anyway(pod):
            found.present.append(pod)
            if pod.is_overdue(now):
                found.overdue.append(pod)
            else:
                times.append((pod.deletion_time or now) + OVERDUE_AFTER)
    found.until = min(times, default=None)
    if round_ and found.releasing and found.until is None:
        found.until = end_of_patience(round_, now)
        if found.until is None:
            found.releasing = []
    return found


def end_of_patience(round_: Round, now: float) -> float | None:
    """Returns until when to wait now that the victims are gone, or None if that time has passed."""
    round_.wait_until = min(round_.wait_until, now + _PATIENCE)
    return round_.wait_until if now < round_.wait_until else None
