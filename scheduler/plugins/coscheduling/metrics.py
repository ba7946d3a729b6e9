"""What an operator sees of gangs: metrics, and the debug service."""

from functools import partial
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from scheduler.plugins.coscheduling.gang import Gang, Stage
from scheduler.plugins.coscheduling.manager import GangManager
from scheduler.plugins.coscheduling.quorum import assess
from scheduler.sdk import Handle, format_time


class GangMetrics:
    def __init__(self, handle: Handle, manager: GangManager) -> None:
        self.attempts = handle.metric(
            Counter, "berth_gang_attempts_total", "Attempts to place a whole gang.", ["result"]
        )
        self.waited = handle.metric(
            Histogram,
            "berth_gang_wait_seconds",
            "How long a gang lacked room before it was placed.",
            buckets=(1, 10, 60, 300, 900, 3600, 4 * 3600),
        )
        stages = handle.metric(Gauge, "berth_gangs", "Gangs with unfinished members.", ["stage"])
        for stage in Stage:
            stages.labels(stage).set_function(partial(_count, manager, stage))
        held = handle.metric(Gauge, "berth_gang_held_nodes", "Nodes with room held for a gang.")
        held.set_function(lambda: len({name for h in manager.holds.all for name in h.amounts}))


def _count(manager: GangManager, stage: Stage) -> int:
    return sum(
        gang.stage is stage and any(d.scheduler_name in manager.args for d in gang.declarations)
        for gang in manager.gangs.values()
    )


def describe(gang: Gang, manager: GangManager) -> dict[str, Any]:
    quorum, hold = assess(gang, manager.gangs), manager.holds.of(gang.id)
    spec = gang.spec
    return {
        "gang": gang.id,
        "stage": "starting" if gang.barrier else str(quorum.stage) if gang.members else "ended",
        "message": gang.message if quorum.stage is Stage.WAITING else quorum.obstacle,
        "minMember": spec and spec.minimum,
        "timeoutSeconds": spec and spec.timeout,
        "group": spec and sorted(spec.gang_group),
        "members": {
            "pending": len(gang.pending),
            "gated": gang.gated,
            "placed": len(gang.placed),
            "succeeded": sum(each.succeeded for each in gang.finished.values()),
            "failed": sum(not each.succeeded for each in gang.finished.values()),
        },
        "hold": hold
        and {
            "purpose": str(hold.purpose),
            "until": format_time(hold.until),
            "nodes": {
                assignment.pod.name: assignment.node_name for assignment in hold.assigned.values()
            },
            "waitsFor": [str(pod) for pod in hold.leaving],
        },
    }
