"""Indexes all gangs and their gang groups, so that a change to one gang visits no other gang."""

from bisect import bisect_left
from collections.abc import Collection
from typing import Any, NamedTuple, TypeVar

from scheduler.plugins.coscheduling.gang import Gang
from scheduler.sdk import Handle, Kind, Object

T = TypeVar("T")


class GangGroup:
    """Gangs that list the same gang ids and scheduler. A gang that lists none is a group of one."""

    def __init__(self, ids: frozenset[str], scheduler_name: str) -> None:
        self.ids = ids
        self.scheduler_name = scheduler_name
        self.gangs: dict[Gang, int] = {}
        """The number of placed members of each gang."""
        self.placed = 0
        self.below_minimum: dict[Gang, None] = {}
        self.unstarted: dict[Gang, None] = {}
        self.notified: dict[Gang, None] = {}
        """The gangs whose members got a failure message since the group last changed."""

        # The next three fields cover every listed id, even if its gang is absent or disagrees.
        self.blocking: list[str] = []
        """The sorted ids of the gangs that keep the group from starting."""
        self.completed: list[str] = []
        """The sorted ids of the gangs whose members have all ended, at least one with success."""
        self.begun: dict[str, None] = {}
        """The ids of the gangs that have placed or succeeded members."""
        self.has_flipped = False
        """Whether one of these three became empty, or stopped being so, since `affected_by`."""

    def count(self, gang: Gang, need: int) -> None:
        placed = len(gang.placed)
        self.placed += placed - self.gangs.get(gang, 0)
        self.gangs[gang] = placed
        _keep(self.below_minimum, gang, need > 0 or gang.missing > 0)
        _keep(self.unstarted, gang, need > 0)

    def remove(self, gang: Gang) -> None:
        self.placed -= self.gangs.pop(gang)
        for gangs in self.below_minimum, self.unstarted, self.notified:
            gangs.pop(gang, None)

    def note(self, gang_id: str, standing: "_Standing") -> None:
        before = self._state()
        is_ready = not standing.is_unstarted or (standing.group is self and standing.has_enough)
        is_blocking = not (standing.is_completed or (standing.group and is_ready))
        _keep_sorted(self.blocking, gang_id, is_blocking)
        _keep_sorted(self.completed, gang_id, standing.is_completed)
        _keep(self.begun, gang_id, standing.has_begun)
        self.has_flipped |= before != self._state()

    def _state(self) -> tuple[bool, ...]:
        return bool(self.blocking), bool(self.completed), bool(self.begun)


class _Standing(NamedTuple):
    """What a gang group needs to know about a gang that it lists. Most events do not change it."""

    group: GangGroup | None = None
    problem: str = ""
    is_completed: bool = False
    is_unstarted: bool = False
    has_enough: bool = False
    has_begun: bool = False


class Gangs(dict[str, Gang]):
    """All gangs, by id. Call `refresh` when a gang's members change, and `regroup` for its spec."""

    def __init__(self, handle: Handle) -> None:
        super().__init__()
        self._handle = handle
        self.cluster = handle.cluster
        self.group_of: dict[Gang, GangGroup] = {}
        """The group of each gang that has a spec."""
        self._groups: dict[tuple[frozenset[str], str], GangGroup] = {}
        self._listing: dict[str, dict[GangGroup, None]] = {}
        """The groups that list each gang id. An id has several groups only if gangs disagree."""
        self._standings: dict[str, _Standing] = {}
        self._changed_ids: set[str] = set()
        """The ids of the gangs whose `_Standing` has changed since the last `affected_by`."""

    def regroup(self, gang: Gang) -> None:
        old, spec = self.group_of.pop(gang, None), gang.spec
        if old:
            old.remove(gang)
        if spec:
            key = spec.gang_group, spec.scheduler_name
            self.group_of[gang] = self._groups.get(key) or self._open(GangGroup(*key))
        self.refresh(gang)
        if old and not old.gangs:
            self._close(old)

    def refresh(self, gang: Gang) -> None:
        need = gang.need
        if group := self.group_of.get(gang):
            group.count(gang, need)
        standing = _Standing(
            group,
            gang.problem,
            is_completed=not gang.members and gang.has_succeeded,
            is_unstarted=need > 0,
            has_enough=not need or (len(gang.pending) >= need and not gang.absent_roles),
            has_begun=bool(group and gang.counted),
        )
        if standing != self._standings.get(gang.id):
            self._standings[gang.id] = standing
            self._changed_ids.add(gang.id)
            for each in self._listing.get(gang.id, ()):
                each.note(gang.id, standing)

    def source_of(self, gang: Gang) -> tuple[Kind[Any], Object] | None:
        """The PodGroup or workload that describes the gang, with its kind."""
        dialect = gang.dialect
        return dialect.source(self.cluster, *gang.source) if dialect and gang.source else None

    def problem_of(self, gang: Gang) -> str:
        """Why the gang has no spec. A missing RBAC right comes first, since it hides objects."""
        kinds = gang.dialect.kinds if gang.dialect else ()
        return self._handle.why_forbidden(*kinds) or gang.problem

    def forget(self, gang: Gang) -> None:
        """Drops a gang that has no pods left. Call `refresh` first."""
        del self[gang.id], self._standings[gang.id]
        self._changed_ids.discard(gang.id)

    def affected_by(self, gang: Gang) -> Collection[Gang]:
        """Returns the changed gang, and the gangs whose stage, message or next attempt may change.

        If a group keeps waiting, one of its gangs is enough, since an attempt covers the group.
        """
        groups: Collection[GangGroup] = [own] if (own := self.group_of.get(gang)) else ()
        if gang.id in self._changed_ids:
            self._changed_ids.remove(gang.id)
            groups = self._listing.get(gang.id, ())
        affected = {gang: None}
        for group in groups:
            affected |= dict.fromkeys(group.gangs) if group.has_flipped else group.notified
            if group.unstarted and not group.blocking:
                affected[next(iter(group.unstarted))] = None
            group.has_flipped, group.notified = False, {}
        return affected

    def _open(self, group: GangGroup) -> GangGroup:
        self._groups[group.ids, group.scheduler_name] = group
        for gang_id in sorted(group.ids):
            self._listing.setdefault(gang_id, {})[group] = None
            group.note(gang_id, self._standings.get(gang_id) or _Standing())
        return group

    def _close(self, group: GangGroup) -> None:
        del self._groups[group.ids, group.scheduler_name]
        for gang_id in group.ids:
            del self._listing[gang_id][group]
            if not self._listing[gang_id]:
                del self._listing[gang_id]


def _keep(items: dict[T, None], item: T, is_wanted: bool) -> None:
    if is_wanted:
        items[item] = None
    else:
        items.pop(item, None)


def _keep_sorted(items: list[str], item: str, is_wanted: bool) -> None:
    at = bisect_left(items, item)
    is_there = items[at : at + 1] == [item]
    items[at : at + is_there] = [item] if is_wanted else []
