"""Describes a gang for the debug port."""

from typing import Any

from scheduler.plugins.coscheduling.gang import Gang, Stage
from scheduler.plugins.coscheduling.manager import GangManager
from scheduler.plugins.coscheduling.quorum import assess
from scheduler.sdk import format_time


def describe(gang: Gang, manager: GangManager) -> dict[str, Any]:
    quorum, spec = assess(gang, manager.gangs), gang.spec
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
        "hold": _hold(gang, manager) or _repair(gang, manager),
    }


def members_of(gang: Gang) -> list[dict[str, str]]:
    return [
        {"pod": str(each.pod), "uid": uid, "node": each.node_name, "role": each.role}
        for uid, each in gang.members.items()
    ]


def _hold(gang: Gang, manager: GangManager) -> dict[str, Any] | None:
    if (hold := manager.holds.of(gang.id)) is None:
        return None
    return {
        "purpose": str(hold.purpose),
        "until": format_time(hold.terms.until),
        "nodes": {each.pod.name: each.node_name for each in hold.assigned.values()},
        "waitsFor": [str(pod) for pod in hold.leaving],
    }


def _repair(gang: Gang, manager: GangManager) -> dict[str, Any] | None:
    if (repair := manager.repairs.of(gang.id)) is None or repair.terms is None:
        return None
    lost = [each.lost for each in repair.vacancies.values()]
    return {
        "purpose": "repair",
        "until": format_time(repair.terms.until),
        "nodes": {pod.name: pod.node_name for pod in lost},
        "waitsFor": [str(pod) for pod in lost if pod.uid in repair.occupied],
    }
