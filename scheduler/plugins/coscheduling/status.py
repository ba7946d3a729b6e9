"""Writes the status of each PodGroup whose pods Berth schedules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Final

from scheduler.plugins.coscheduling.dialects import DIALECTS
from scheduler.plugins.coscheduling.dialects.pod_group import PodGroup, PodGroupDialect, Progress
from scheduler.plugins.coscheduling.dialects.volcano import Volcano
from scheduler.plugins.coscheduling.finished import FinishedPod
from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.objects import gang_id
from scheduler.plugins.coscheduling.ownership import schedulers_named_by_owner
from scheduler.sdk import MERGE_PATCH, ApiError, ClusterEvent, Handle, Plugin, Pod

_DELAY: Final = 2
"""Seconds for which changes are gathered into one write."""
_FINAL_PHASES: Final = ("Finished", "Failed", "Completed")
_DIALECTS: Final = {each.kind: each for each in DIALECTS if isinstance(each, PodGroupDialect)}


@dataclass(frozen=True, slots=True)
class StatusKey:
    """The `reconcile` key of a status update."""

    gang_id: str


class StatusUpdater:
    """Merges the many changes of a large gang into one status update."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._handle = plugin.handle
        self._requested: set[str] = set()
        self._ours: set[str] = set()
        """The UIDs of the PodGroups whose most recent pods named Berth as their scheduler."""
        self.volcano_is_absent = False

    def request(self, gang_id: str) -> None:
        if gang_id not in self._requested and any(_groups(self._handle, gang_id)):
            self._requested.add(gang_id)
            self._handle.reconcile(self._plugin, StatusKey(gang_id), after=_DELAY)

    def source_changed(self, event: ClusterEvent[Any]) -> None:
        if dialect := _DIALECTS.get(event.kind):
            changed = gang_id(event.latest.namespace, dialect, event.latest.name)
            if event.old and not (event.new and event.new.uid == event.old.uid):
                self._ours.discard(event.old.uid)
                self._requested.discard(changed)  # a standby never runs `write`
            self.request(changed)

    async def write(self, gang: Gang) -> None:
        self._requested.discard(gang.id)
        for dialect, group in _groups(self._handle, gang.id):
            members = [m.pod for m in gang.members.values() if m.declaration.dialect is dialect]
            ended = [
                each
                for each in gang.finished.values()
                if each.dialect is dialect
                and (not each.run or each.run.startswith(f"{group.uid}/"))
            ]
            changes = _changes(dialect, group, members, ended, self._handle.now())
            if members or ended:
                self._note_whose(group, members, ended)
            if changes and (
                group.uid in self._ours
                or (not (members or ended) and await self._awaits_us(dialect, group))
            ):
                await _patch(self._handle, dialect, group, changes)

    def _note_whose(
        self, group: PodGroup, members: Sequence[Pod], ended: Sequence[FinishedPod]
    ) -> None:
        was_bound_here = any(each.run for each in ended)
        if all(map(self._handle.schedules, members)) if members else was_bound_here:
            self._ours.add(group.uid)
        else:
            self._ours.discard(group.uid)

    async def _awaits_us(self, dialect: PodGroupDialect, group: PodGroup) -> bool:
        """Whether a PodGroup that has no pods yet is meant for Berth."""
        if self.volcano_is_absent and isinstance(dialect, Volcano):
            return True
        names = await schedulers_named_by_owner(self._handle, group)
        templates = (Pod(name="", scheduler_name=name) for name in names)
        return bool(names) and all(map(self._handle.schedules, templates))


def _groups(handle: Handle, gang_id: str) -> Iterator[tuple[PodGroupDialect, PodGroup]]:
    namespace, _, name = gang_id.partition("/")
    for kind, dialect in _DIALECTS.items():
        own_name = name.removeprefix(dialect.prefix)
        if name.startswith(dialect.prefix) and (
            group := handle.cluster.get(kind, own_name, namespace)
        ):
            yield dialect, group


def _changes(
    dialect: PodGroupDialect,
    group: PodGroup,
    members: Sequence[Pod],
    ended: Sequence[FinishedPod],
    now: float,
) -> dict[str, Any]:
    old = group.status
    is_over = not members and old.get("phase") in _FINAL_PHASES
    if is_over and len(ended) < old.get("succeeded", 0) + old.get("failed", 0):
        return {}  # a final phase stays when the finished pods are deleted
    succeeded = sum(each.succeeded for each in ended)
    progress = Progress(
        unfinished=len(members),
        bound=sum(bool(pod.node_name) for pod in members),
        running=sum(pod.phase == "Running" for pod in members),
        succeeded=succeeded,
        failed=len(ended) - succeeded,
        owners=next((pod.owners for pod in members if pod.owners), ()),
    )
    counts = {"running": progress.running, "succeeded": succeeded, "failed": progress.failed}
    new = dialect.status(group, progress, now) | counts
    return {key: value for key, value in new.items() if (old.get(key) or None) != (value or None)}


async def _patch(
    handle: Handle, dialect: PodGroupDialect, group: PodGroup, changes: object
) -> None:
    path = dialect.kind.path(group.namespace, group.name) + dialect.status_path
    patch = {"metadata": {"uid": group.uid}, "status": changes}
    try:
        await handle.request("PATCH", path, patch, content_type=MERGE_PATCH)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
