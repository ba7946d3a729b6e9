"""Whether a gang can be tried, and how many of its members must be placed together."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.plugins.coscheduling.gang import Gang, Stage
from scheduler.plugins.coscheduling.spec import GangSpec


class Part(NamedTuple):
    """One gang of a gang group, and how many of its members must be placed together."""

    gang: Gang
    spec: GangSpec
    need: int


class Quorum(NamedTuple):
    stage: Stage
    obstacle: str = ""
    parts: tuple[Part, ...] = ()
    """The group's unstarted gangs, sorted by id. The first one's `wait` serves the whole group."""
    is_half_bound: bool = False


def assess(gang: Gang, gangs: Mapping[str, Gang]) -> Quorum:
    spec = gang.spec
    if spec is None:
        return Quorum(Stage.BLOCKED, f"gang {gang.id}: {gang.problem}")
    if not _need(gang, spec):
        return Quorum(Stage.STARTED, is_half_bound=gang.counted < spec.minimum)
    parts, counted = [], 0
    for gang_id in sorted(spec.gang_group):
        other = gangs.get(gang_id)
        subject = f"gang {gang.id}" + ("" if other is gang else f" waits for gang {gang_id}")
        if other is None or not (other.members or other.finished):
            return Quorum(Stage.BLOCKED, f"{subject}: no member exists")
        if not other.members:
            if any(each.succeeded for each in other.finished.values()) and gang.finished:
                continue  # the other gang has finished, and this one is replacing failed members
            return Quorum(Stage.BLOCKED, f"{subject}: all its members have ended")
        if other.spec is None:
            return Quorum(Stage.BLOCKED, f"{subject}: {other.problem}")
        counted += other.counted
        if need := _need(other, other.spec):
            parts.append(Part(other, other.spec, need))
            if obstacle := _obstacle(parts[-1], spec):
                return Quorum(Stage.BLOCKED, f"{subject}: {obstacle}")
    return Quorum(Stage.WAITING, parts=tuple(parts), is_half_bound=counted > 0)


def _need(gang: Gang, spec: GangSpec) -> int:
    counted = gang.counted
    missing = max(spec.minimum - counted, 0)
    if not (counted and missing):
        return missing
    match spec.policy:
        case "once-satisfied":
            return 0
        case "waiting-and-running":
            return missing
        case "only-waiting":  # an interrupted start by Berth needs only the missing members
            return missing if gang.run and not gang.reached(spec.minimum) else spec.minimum
    return 0 if gang.reached(spec.minimum) else missing


def _obstacle(part: Part, asking: GangSpec) -> str:
    gang, spec, need = part
    if spec.gang_group != asking.gang_group:
        return "the two disagree on who is in their gang group"
    if spec.scheduler_name != asking.scheduler_name:
        return f"they name different schedulers: {asking.scheduler_name} and {spec.scheduler_name}"
    if len(gang.pending) >= need:
        return ""
    accepted = spec.minimum - need
    text = f"{accepted + len(gang.pending)} of {spec.minimum} members exist"
    if gang.counted > accepted:
        text += f", besides {gang.counted} that the match policy only-waiting does not count"
    return f"{text}, and {gang.gated} more with scheduling gates" if gang.gated else text
