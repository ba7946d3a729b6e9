"""The cost of evicting a gang's member, for any preemptor."""

from collections.abc import Mapping
from typing import Final

from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.objects import gang_of
from scheduler.sdk import Cycle, Pod, Rejected, Tally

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
        placed = cycle.view.total(MEMBERS, other.id)
        spare = placed + other.succeeded - (other.spec.minimum if other.spec else 0)
        if spare < 0 or (spare > 0 and other is gang):
            return 0  # the group is broken already, or can do without this member
        lost += placed
    return lost
