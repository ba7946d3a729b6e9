"""Resumes an earlier process's repairs and evictions, from the failed and terminating pods."""

from collections import defaultdict
from datetime import datetime
from typing import Final

from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.manager import GangManager
from scheduler.plugins.coscheduling.objects import RUN, gang_of
from scheduler.plugins.coscheduling.planning.make_room import leaving
from scheduler.plugins.coscheduling.repair.remnants import Cause
from scheduler.sdk import Pod, paced

_Loss = tuple[float, Pod]
"""When the pod ended, and the pod."""

_RECENT: Final = 600
"""Seconds. A gang that has run for longer than this without its preempted member is not evicted."""


async def recover(manager: GangManager, now: float) -> None:
    """Runs once, before the first pod is placed, since the initial lists arrive in any order."""
    losses = defaultdict[str, list[_Loss]](list)
    async for pod in paced([*leaving(manager.gangs.cluster, now)]):
        if gang_id := gang_of(pod):
            losses[gang_id].append((now, pod))
    async for each in paced([p for gang in manager.gangs.values() for p in gang.finished.values()]):
        args = manager.args.get(each.lost.scheduler_name) if each.lost else None
        if each.lost and args and now < each.ended_at + args.repair_hold_seconds:
            losses[each.gang].append((min(each.ended_at, now), each.lost))
    for gang in manager.gangs.values():
        if gang.victim:  # this process saw the eviction as a standby
            losses[gang.id].append((now, gang.victim))
    async for gang_id, of_gang in paced(losses.items()):
        gang = manager.gangs.get(gang_id) or Gang(gang_id)
        own = [loss for loss in of_gang if gang.run in (None, loss[1].annotations.get(RUN, ""))]
        if victim := next((pod for _, pod in own if pod.preempted and pod.disruption), None):
            _evict_the_rest(manager, gang, victim, now)
        elif not gang.is_broken:
            # The latest losses come first, since earlier ones are more likely to have been
            # replaced.
            async for ended_at, pod in paced(sorted(own, key=lambda loss: -loss[0])):
                manager.repairs.open(gang, pod, gone_since=None if pod.terminating else ended_at)


def _evict_the_rest(manager: GangManager, gang: Gang, victim: Pod, now: float) -> None:
    """Evicts the gang if Berth preempted the victim, and no member has been bound since."""
    assert victim.disruption
    plugin = manager.plugins.get(victim.disruption.message.partition(": preempting")[0])
    if plugin is None or plugin.handle.is_dry_run or not gang.is_broken_by_a_loss:
        return
    time = victim.disruption.last_transition_time
    evicted_at = datetime.fromisoformat(time).timestamp() if time else 0
    bound_at = (each.pod.scheduled_time or 0 for each in gang.members.values())
    if max(now - _RECENT, *bound_at, 0) <= evicted_at:
        manager.remnants.evict_with(victim, gang, Cause(plugin, "another pod", now))
