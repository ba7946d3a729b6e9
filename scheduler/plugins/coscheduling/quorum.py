"""Decides whether a gang can be tried, and how many of its members must be placed together."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scheduler.plugins.coscheduling.gang import Gang, Stage
from scheduler.plugins.coscheduling.groups import GangGroup, Gangs
from scheduler.plugins.coscheduling.spec import GangSpec


class Part(NamedTuple):
    """One gang of a gang group, and how many of its members must be placed together."""

    gang: Gang
    spec: GangSpec
    need: int


@dataclass
class Quorum:
    stage: Stage
    obstacle: str = ""
    is_half_bound: bool = False
    waiting: GangGroup | None = None

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """A waiting group's unstarted gangs, sorted by id. The first gang's `wait` serves all."""
        gangs = sorted(self.waiting.unstarted, key=lambda gang: gang.id) if self.waiting else ()
        return tuple(Part(gang, gang.spec, gang.need) for gang in gangs if gang.spec)


def assess(gang: Gang, gangs: Gangs) -> Quorum:
    """Returns the gang's stage, and what blocks it. The cost does not grow with the gang group."""
    spec = gang.spec
    if spec is None:
        return Quorum(Stage.BLOCKED, f"gang {gang.id}: {gangs.problem_of(gang)}")
    if not gang.need:
        return Quorum(Stage.STARTED, is_half_bound=gang.missing > 0)
    group = gangs.group_of[gang]
    # A gang that is replacing failed members does not wait for a gang that has completed.
    if first := group.blocking[:1] + ([] if gang.finished else group.completed[:1]):
        other_id = min(first)
        subject = f"gang {gang.id}" + ("" if other_id == gang.id else f" waits for gang {other_id}")
        return Quorum(Stage.BLOCKED, f"{subject}: {_obstacle(other_id, gangs, spec)}")
    return Quorum(Stage.WAITING, is_half_bound=bool(group.begun), waiting=group)


def _obstacle(gang_id: str, gangs: Gangs, asking: GangSpec) -> str:
    gang = gangs.get(gang_id)
    if gang is None or not gang.members:
        return "all its members have ended" if gang and gang.finished else "no member exists"
    if (spec := gang.spec) is None:
        return gangs.problem_of(gang)
    if spec.gang_group is not asking.gang_group and spec.gang_group != asking.gang_group:
        return "the two disagree on who is in their gang group"
    if spec.scheduler_name != asking.scheduler_name:
        return f"they name different schedulers: {asking.scheduler_name} and {spec.scheduler_name}"
    if absent := next(iter(gang.absent_roles.items()), None):
        role, minimum = absent[0], spec.roles[absent[0]]
        text = f"{minimum - absent[1]} of {minimum} members with the role {role:.80} exist"
    else:
        accepted = spec.minimum - gang.need
        text = f"{accepted + len(gang.pending)} of {spec.minimum} members exist"
        if gang.counted > accepted:
            text += f", besides {gang.counted} that the match policy only-waiting does not count"
    return f"{text}, and {gang.gated} more with scheduling gates" if gang.gated else text
