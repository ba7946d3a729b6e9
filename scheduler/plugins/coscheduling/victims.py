"""The cost of evicting a gang's member, for any preemptor."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Final

from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.objects import gang_of
from scheduler.sdk import Cycle, Pod, Rejected, Tally, View

_OWN: Final = Rejected("it is a member of the same gang")


def _membership(pod: Pod) -> Mapping[str, int] | None:
    gang_id = gang_of(pod)
    return {gang_id: 1} if gang_id and not (pod.terminating or pod.stand_in_of) else None


MEMBERS: Final = Tally(_membership)


def judge(cycle: Cycle, victim: Pod, gangs: Mapping[str, Gang]) -> Rejected | int | None:
    """The victim's cost: its gang group's placed members if it would break the gang, or else 0."""
    gang = gangs.get(gang_of(victim))
    if gang is None or gang.spec is None or victim.terminating:
        return None
    if gang_of(cycle.pod) in gang.spec.gang_group:
        return _OWN
    lost = 0
    for other in filter(None, map(gangs.get, gang.spec.gang_group)):
        spare = _spare(other, cycle.view)
        if spare < 0 or (spare > 0 and other is gang):
            return 0  # the group is broken already, or can do without this member
        lost += cycle.view.total(MEMBERS, other.id)
    return lost


def broken_by(
    victims: Sequence[Pod], view: View, gangs: Mapping[str, Gang]
) -> list[Collection[str]]:
    """Returns the placed members' UIDs, for each gang group that is whole but for the victims."""
    losses = Counter(gang_of(victim) for victim in victims if not victim.terminating)
    specs = (gang.spec for gang in map(gangs.get, losses) if gang and gang.spec)
    broken: list[Collection[str]] = []
    for gang_group in dict.fromkeys(spec.gang_group for spec in specs):
        group = [gang for gang in map(gangs.get, sorted(gang_group)) if gang and gang.spec]
        spare = {gang.id: _spare(gang, view) for gang in group}
        if min(spare.values(), default=0) >= 0 and any(losses[i] > n for i, n in spare.items()):
            broken.append({uid: None for gang in group for uid in gang.placed})
    return broken


def _spare(gang: Gang, view: View) -> int:
    """How many placed members the gang has beyond its minimum."""
    return view.total(MEMBERS, gang.id) + gang.succeeded - (gang.spec.minimum if gang.spec else 0)
