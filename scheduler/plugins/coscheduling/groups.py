"""All gangs and their gang groups. A change to one gang visits none of the others."""

from bisect import bisect_left
from collections.abc import Collection
from typing import Any, NamedTuple, TypeVar

from scheduler.plugins.coscheduling.gang import Gang
from scheduler.sdk import Handle, Kind, Object

T = TypeVar("T")


class GangGroup:
    """The gangs that list the same ids and name the same scheduler. A lone gang is a group too."""

    def __init__(self, ids: frozenset[str], scheduler_name: str) -> None:
        self.ids = ids
        self.scheduler_name = scheduler_name
        self.gangs: dict[Gang, int] = {}
        """Each with the number of its placed members."""
        self.placed = 0
        self.below_minimum: dict[Gang, None] = {}
        self.unstarted: dict[Gang, None] = {}
        self.told: dict[Gang, None] = {}
        """The gangs whose members were told of an obstacle since the group last changed."""

        # These cover every listed id, whether or not its gang exists and agrees.
        self.blocking: list[str] = []
        """The ids that keep the group from starting, sorted."""
        self.completed: list[str] = []
        """The ids, sorted, whose members have all ended, some with success."""
        self.begun: dict[str, None] = {}
        """The ids with members that count towards their minimum."""
        self.has_flipped = False
        """Whether one of those three went from or to empty since the last `affected_by`."""

    def count(self, gang: Gang, need: int) -> None:
        placed = len(gang.placed)
        self.placed += placed - self.gangs.get(gang, 0)
        self.gangs[gang] = placed
        _keep(self.below_minimum, gang, need > 0 or gang.missing > 0)
        _keep(self.unstarted, gang, need > 0)

    def remove(self, gang: Gang) -> None:
        self.placed -= self.gangs.pop(gang)
        for gangs in self.below_minimum, self.unstarted, self.told:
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
    """All that the groups that list a gang need to know of it. Most events leave it the same."""

    group: GangGroup | None = None
    problem: str = ""
    is_completed: bool = False
    is_unstarted: bool = False
    has_enough: bool = False
    has_begun: bool = False


class Gangs(dict[str, Gang]):
    """By id. Call `refresh` after any change to a gang's members, and `regroup` for a new spec."""

    def __init__(self, handle: Handle) -> None:
        super().__init__()
        self._handle = handle
        self.cluster = handle.cluster
        self.group_of: dict[Gang, GangGroup] = {}
        """For the gangs that have a spec."""
        self._groups: dict[tuple[frozenset[str], str], GangGroup] = {}
        self._listing: dict[str, dict[GangGroup, None]] = {}
        """The groups that list each id: several only if gangs disagree."""
        self._standings: dict[str, _Standing] = {}
        self._with_news: set[str] = set()
        """The ids whose standing has changed since `affected_by`."""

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
            self._with_news.add(gang.id)
            for each in self._listing.get(gang.id, ()):
                each.note(gang.id, standing)

    def source_of(self, gang: Gang) -> tuple[Kind[Any], Object] | None:
        """The PodGroup or workload that describes the gang, with its kind."""
        dialect = gang.dialect
        return dialect.source(self.cluster, *gang.source) if dialect and gang.source else None

    def problem_of(self, gang: Gang) -> str:
        """Why the gang has no spec. An object that Berth may not list only seems not to exist."""
        kinds = gang.dialect.kinds if gang.dialect else ()
        return self._handle.why_forbidden(*kinds) or gang.problem

    def forget(self, gang: Gang) -> None:
        """Drops a gang that has no pods left, and was refreshed since."""
        del self[gang.id], self._standings[gang.id]
        self._with_news.discard(gang.id)

    def affected_by(self, gang: Gang) -> Collection[Gang]:
        """Returns a changed gang, and the others whose stage, message or next attempt may differ.

        Of a group that goes on waiting it returns one gang, whose attempt covers the whole group.
        """
        groups: Collection[GangGroup] = [own] if (own := self.group_of.get(gang)) else ()
        if gang.id in self._with_news:
            self._with_news.remove(gang.id)
            groups = self._listing.get(gang.id, ())
        affected = {gang: None}
        for group in groups:
            affected |= dict.fromkeys(group.gangs) if group.has_flipped else group.told
            if group.unstarted and not group.blocking:
                affected[next(iter(group.unstarted))] = None
            group.has_flipped, group.told = False, {}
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
