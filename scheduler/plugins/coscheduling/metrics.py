"""The Prometheus metrics of gangs."""

from functools import partial

from prometheus_client import Counter, Gauge, Histogram

from scheduler.plugins.coscheduling.gang import Stage
from scheduler.plugins.coscheduling.manager import GangManager
from scheduler.sdk import Handle


class GangMetrics:
    def __init__(self, handle: Handle, manager: GangManager) -> None:
        self.attempts = handle.metric(
            Counter,
            "berth_gang_attempts_total",
            "Attempts to place a whole gang: placed, unschedulable, or refused by a Reserve or "
            "Permit plugin.",
            ["result"],
        )
        self.waited = handle.metric(
            Histogram,
            "berth_gang_wait_seconds",
            "How long a gang waited for capacity before it was placed.",
            buckets=(1, 10, 60, 300, 900, 3600, 4 * 3600),
        )
        stages = handle.metric(
            Gauge,
            "berth_gangs",
            "Gangs with unfinished members: blocked (too few members, or invalid settings), "
            "waiting (for capacity) or started.",
            ["stage"],
        )
        for stage in Stage:
            stages.labels(stage).set_function(partial(_count, manager, stage))
        held = handle.metric(Gauge, "berth_gang_held_nodes", "Nodes with capacity held for gangs.")
        held.set_function(partial(_held_nodes, manager))


def _held_nodes(manager: GangManager) -> int:
    repairs = filter(None, map(manager.repairs.of, manager.repairs.all))
    names = {name for hold in manager.holds.all.values() for name in hold.node_names()}
    return len(names.union(*(repair.by_node for repair in repairs)))


def _count(manager: GangManager, stage: Stage) -> int:
    return sum(
        gang.stage is stage and any(d.scheduler_name in manager.args for d in gang.declarations)
        for gang in manager.gangs.values()
    )
