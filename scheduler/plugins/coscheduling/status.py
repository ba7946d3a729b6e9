"""Computes and writes PodGroups' statuses."""

from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Final, NamedTuple

from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.objects import KOORDINATOR_GROUPS, PLUGINS_GROUPS, PodGroup
from scheduler.sdk import MERGE_PATCH, ApiError, Handle, Kind, Plugin, format_time

DELAY: Final = 2
"""Seconds for which changes are gathered into one write."""


@dataclass(frozen=True, slots=True)
class StatusKey:
    """The `reconcile` key of a status update."""

    gang_id: str


class MemberCounts(NamedTuple):
    unfinished: int
    bound: int
    running: int
    succeeded: int
    failed: int


class StatusUpdater:
    """Merges the many changes of a large gang into one status update."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._requested: set[str] = set()

    def request(self, gang_id: str) -> None:
        if gang_id not in self._requested and any(_groups(self._plugin.handle, gang_id)):
            self._requested.add(gang_id)
            self._plugin.handle.reconcile(self._plugin, StatusKey(gang_id), after=DELAY)

    async def write(self, gang: Gang) -> None:
        self._requested.discard(gang.id)
        handle = self._plugin.handle
        for kind, group in _groups(handle, gang.id):
            if changes := _changes(handle, kind, group, gang):
                await _patch(handle, kind, group, changes)


def phase_of(kind: Kind[PodGroup], minimum: int, counts: MemberCounts) -> str:
    unfinished, bound, running, succeeded, failed = counts
    minimum = max(minimum, 1)
    if succeeded >= minimum:
        return "Finished"
    if running + succeeded >= minimum:
        return "Running"
    if failed and running + succeeded + failed >= minimum:
        return "Failed"
    if unfinished + succeeded + failed < minimum:
        return "Pending"
    if kind is PLUGINS_GROUPS:
        return "Scheduling"
    if bound + succeeded >= minimum:
        return "Scheduled"
    return "Scheduling" if bound + succeeded + failed else "PreScheduling"


def _groups(handle: Handle, gang_id: str) -> Iterator[tuple[Kind[PodGroup], PodGroup]]:
    namespace, _, name = gang_id.partition("/")
    for kind in PLUGINS_GROUPS, KOORDINATOR_GROUPS:
        if group := handle.cluster.get(kind, name, namespace):
            yield kind, group


async def _patch(handle: Handle, kind: Kind[PodGroup], group: PodGroup, changes: object) -> None:
    path = kind.path(group.namespace, group.name) + ("/status" if kind is PLUGINS_GROUPS else "")
    patch = {"metadata": {"uid": group.uid}, "status": changes}
    try:
        await handle.request("PATCH", path, patch, content_type=MERGE_PATCH)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise


def _changes(handle: Handle, kind: Kind[PodGroup], group: PodGroup, gang: Gang) -> dict[str, Any]:
    members = [each.pod for each in gang.members.values() if each.declaration.kind is kind]
    ended = [
        each
        for each in gang.finished.values()
        if each.kind is kind and (not each.run or each.run.startswith(f"{group.uid}/"))
    ]
    is_ours = any(map(handle.schedules, members)) or any(each.run for each in ended)
    old = group.status
    if (members or ended) and not is_ours:
        return {}
    is_over = not members and old.get("phase") in ("Finished", "Failed")
    if is_over and len(ended) < old.get("succeeded", 0) + old.get("failed", 0):
        return {}  # a final phase stays when the finished pods are deleted
    succeeded = sum(each.succeeded for each in ended)
    bound = sum(bool(pod.node_name) for pod in members)
    running = sum(pod.phase == "Running" for pod in members)
    counts = MemberCounts(len(members), bound, running, succeeded, len(ended) - succeeded)
    new: dict[str, Any] = {
        "phase": phase_of(kind, group.spec.min_member, counts),
        "running": running,
        "succeeded": succeeded,
        "failed": counts.failed,
    }
    if kind is KOORDINATOR_GROUPS:
        new["scheduled"] = bound + len(ended)
    if new["phase"] != "Pending":
        owners = next((pod.owners for pod in members if pod.owners), ())
        occupants = ",".join(sorted(f"{group.namespace}/{owner.name}" for owner in owners))
        new["occupiedBy"] = old.get("occupiedBy") or occupants
        new["scheduleStartTime"] = old.get("scheduleStartTime") or format_time(handle.now())
    return {key: value for key, value in new.items() if (old.get(key) or None) != (value or None)}
