"""What an operator sees of gangs: metrics, and the debug service."""

from functools import partial
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from scheduler.plugins.coscheduling.gang import Gang, Stage
from scheduler.plugins.coscheduling.keeper import Keeper
from scheduler.plugins.coscheduling.quorum import assess
from scheduler.sdk import Handle, format_time


class Metrics:
    def __init__(self, handle: Handle, keeper: Keeper) -> None:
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
            stages.labels(stage).set_function(partial(_count, keeper, stage))
        held = handle.metric(Gauge, "berth_gang_held_nodes", "Nodes with room held for a gang.")
        held.set_function(lambda: len({name for h in keeper.holds.all for name in h.amounts}))


def _count(keeper: Keeper, stage: Stage) -> int:
    return sum(
        gang.stage is stage and any(d.scheduler_name in keeper.args for d in gang.declarations)
        for gang in keeper.gangs.values()
    )


def describe(gang: Gang, keeper: Keeper) -> dict[str, Any]:
    quorum, hold = assess(gang, keeper.gangs), keeper.holds.of(gang.id)
    terms = gang.terms
    return {
        "gang": gang.id,
        "stage": "starting" if gang.launch else str(quorum.stage) if gang.members else "ended",
        "message": gang.message if quorum.stage is Stage.WAITING else quorum.obstacle,
        "minMember": terms and terms.minimum,
        "timeoutSeconds": terms and terms.timeout,
        "group": terms and sorted(terms.partners),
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
            "nodes": {seat.pod.name: seat.node_name for seat in hold.seats.values()},
            "waitsFor": [str(pod) for pod in hold.leaving],
        },
    }
