"""Tells preemption what it costs to evict a gang's member."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Final

from scheduler.plugins.coscheduling.dialects import dialect_of
from scheduler.plugins.coscheduling.dialects.lone import Lone
from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.groups import GangGroup, Gangs
from scheduler.plugins.coscheduling.objects import gang_id, gang_of
from scheduler.plugins.coscheduling.spec import Disruption
from scheduler.sdk import Cycle, Pod, Rejected, Tally, View

_OWN: Final = Rejected("it is a member of the same gang")
_DIGEST: Final = ""
"""A key of `MEMBERS` that sums hashes, to find the nodes whose members differ between two views."""
_FEW_GANGS: Final = 8


def _membership(pod: Pod) -> Mapping[str | tuple[str, str], int] | None:
    """Counts a member under its gang's id, and also under that id and its role."""
    if not (found := dialect_of(pod)) or pod.terminating or pod.stand_in_of:
        return None
    key = gang_id(pod.namespace, *found), found[0].role(pod)
    counts: dict[str | tuple[str, str], int] = {key[0]: 1, _DIGEST: 1 + hash(key) % 2**40}
    if key[1]:
        counts[key] = 1
    return counts


MEMBERS: Final = Tally(_membership)


def judge(cycle: Cycle, victim: Pod, gangs: Gangs) -> Rejected | int | None:
    """The victim's cost: the size of its gang group if the eviction breaks the gang, or else 0."""
    gang = gangs.get(gang_of(victim))
    if gang is None or gang.spec is None or victim.terminating or isinstance(gang.dialect, Lone):
        return None
    if gang_of(cycle.pod) in gang.spec.gang_group:
        return None if cycle.pod.node_name else _OWN  # a bound member may evict its own gang
    if _spare(gang, cycle.view) and not _breaks_a_role(gang, [victim], cycle.view):
        return 0  # the gang is broken already, or can do without this member
    return _size_if_whole(gangs.group_of[gang], cycle.view, gangs)


def broken_by(victims: Sequence[Pod], view: View, gangs: Gangs) -> list[Collection[str]]:
    """Returns the placed members' UIDs for each gang group that these victims would break."""
    losses = defaultdict[Gang | None, list[Pod]](list)
    for victim in victims:
        if not victim.terminating:
            losses[gangs.get(gang_of(victim))].append(victim)
    hit = {
        gangs.group_of[gang]: None
        for gang, lost in losses.items()
        if gang and gang.spec
        if len(lost) > _spare(gang, view) or _breaks_a_role(gang, lost, view)
    }
    return [
        {uid: None for gang in sorted(group.gangs, key=lambda g: g.id) for uid in gang.placed}
        for group in hit
        if _size_if_whole(group, view, gangs)
    ]


def _size_if_whole(group: GangGroup, view: View, gangs: Gangs) -> int:
    """How many members the group has in the view, or 0 if a gang of it is below its minimum."""
    size, seen = group.placed, set()
    for gang in _may_differ(group, view, gangs):
        if _spare(gang, view) < 0 or _breaks_a_role(gang, (), view):
            return 0
        if gang not in seen:
            seen.add(gang)
            size += view.total(MEMBERS, gang.id) - len(gang.placed)
    return size if group.below_minimum.keys() <= seen else 0


def _may_differ(group: GangGroup, view: View, gangs: Gangs) -> Iterator[Gang]:
    """Yields each gang of the group whose members may differ in the view. A gang may repeat."""
    if len(group.gangs) > _FEW_GANGS:
        nodes, cluster = view.nodes, gangs.cluster
        differs = nodes.tally(MEMBERS, _DIGEST) != cluster.nodes.tally(MEMBERS, _DIGEST)
        if len(rows := differs.nonzero()[0]) < len(group.gangs):
            for name in (nodes[row].name for row in rows):
                for pod in (*cluster.pods_on(name), *view.pods_on(name)):
                    if (gang := gangs.get(gang_of(pod))) and gang in group.gangs:
                        yield gang
            return
    yield from group.gangs


def _breaks_a_role(gang: Gang, victims: Sequence[Pod], view: View) -> bool:
    """Whether a role is below its minimum once these members are gone."""
    if not (roles := gang.roles_to_place()):
        return False
    lost = Counter(gang.role_of(victim.uid) for victim in victims)
    return any(view.total(MEMBERS, (gang.id, role)) - lost[role] < n for role, n in roles.items())


def _spare(gang: Gang, view: View) -> int:
    """How many placed members the gang can lose."""
    spec, placed = gang.spec, view.total(MEMBERS, gang.id)
    spare = placed + gang.succeeded - (spec.minimum if spec else 0)
    goes_as_one = spec and spec.disruption is Disruption.AS_ONE
    return min(spare, placed - len(gang.placed)) if goes_as_one else spare
