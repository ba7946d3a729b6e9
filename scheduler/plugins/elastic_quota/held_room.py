"""Lets a pod within its guarantee take room that is held for borrowers."""

import math

from scheduler.plugins.elastic_quota import order
from scheduler.plugins.elastic_quota.claims import charge_to_place
from scheduler.plugins.elastic_quota.quota import Quota, Use
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import Cycle, Handle, Hold


def borrowers_holds(handle: Handle, cycle: Cycle, tree: Tree, own: Quota, use: Use) -> list[Hold]:
    """Returns the holds of borrowing pods, or none if this pod is beyond its own guarantee."""
    if not (holds := handle.holds()):
        return []
    wanted = charge_to_place(cycle.view, cycle.pod).amounts
    if order.rank(own, wanted, use)[0] != order.GUARANTEED:
        return []
    with_held, found = tree.use(handle.with_holds(cycle)), []
    for hold, pod in holds.items():
        quota = tree.quota_of(pod)
        if quota is own or hold.priority == math.inf:
            continue
        if quota.has_share:
            yields = any(
                quota.borrowed(with_held, name) for name in wanted if name in own.guarantee
            )
        else:
            yields = pod.priority < order.SYSTEM_CRITICAL
        if yields:
            found.append(hold)
    return found
