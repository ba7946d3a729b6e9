"""Finds the vacancies that arose before this process began, from failed and terminating pods."""

from collections import defaultdict

from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.manager import GangManager
from scheduler.plugins.coscheduling.objects import RUN, gang_of
from scheduler.plugins.coscheduling.planning.make_room import leaving
from scheduler.sdk import Pod, paced

_Loss = tuple[float, Pod]
"""When the pod ended, and the pod."""


async def recover(manager: GangManager, now: float) -> None:
    """Call it before the first pod is placed. The first lists come in no useful order."""
    losses = defaultdict[str, list[_Loss]](list)
    async for pod in paced([*leaving(manager.gangs.cluster, now)]):
        if gang_id := gang_of(pod):
            losses[gang_id].append((now, pod))
    async for each in paced([p for gang in manager.gangs.values() for p in gang.finished.values()]):
        args = manager.args.get(each.lost.scheduler_name) if each.lost else None
        if each.lost and args and now < each.ended_at + args.repair_hold_seconds:
            losses[each.gang].append((min(each.ended_at, now), each.lost))
    for gang_id, of_gang in losses.items():
        gang = manager.gangs.get(gang_id) or Gang(gang_id)
        own = [loss for loss in of_gang if gang.run in (None, loss[1].annotations.get(RUN, ""))]
        if gang.is_broken or any(pod.preempted for _, pod in own):
            continue
        # Earlier losses are the more likely to have been made up for.
        async for ended_at, pod in paced(sorted(own, key=lambda loss: -loss[0])):
            manager.repairs.open(gang, pod, gone_since=None if pod.terminating else ended_at)
