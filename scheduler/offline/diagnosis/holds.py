"""Finds the holds that keep a pod out. Gangs' holds are not stored, so they are recomputed."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Final

from scheduler.engine.scheduling.exhaustive import Findings
from scheduler.model.formats import format_time
from scheduler.offline.diagnosis import reports
from scheduler.offline.diagnosis.answer import Held
from scheduler.offline.diagnosis.trials import DryTrials, Trials
from scheduler.sdk import HeldPod, Pod, paced

Gangs = Mapping[tuple[str, str], Sequence[Pod]]
"""The pending members, by the names of the profile and of the gang."""

MOST_GANGS: Final = 50
MOST_MEMBERS: Final = 2000
_MOST_OWNERS: Final = 3
_END_OF_YEAR_9999: Final = 253402300799


async def pending_gangs(trials: Trials, pods: Sequence[Pod]) -> Gangs:
    gangs = defaultdict[tuple[str, str], list[Pod]](list)
    async for pod in paced(pods):
        if gang := await trials.questions.gang_of(pod):
            gangs[pod.scheduler_name, gang].append(pod)
    return dict(gangs)


async def hold_for_gangs(trials: DryTrials, gangs: Gangs, pod: Pod, own_gang: str) -> None:
    """Schedules the gangs that rank ahead of the pod, in order, so that they place their holds."""
    ranks = {key: _rank(members) for key, members in gangs.items()}
    own = ranks.pop((pod.scheduler_name, own_gang), (-pod.priority, "~"))
    gangs_left, members_left, untried = MOST_GANGS, MOST_MEMBERS, 0
    for key in sorted((key for key in ranks if ranks[key] <= own), key=ranks.__getitem__):
        members = [each for each in gangs[key] if not each.scheduling_gates]
        if not gangs_left or len(members) > members_left:
            untried += 1
        elif members:
            gangs_left, members_left = gangs_left - 1, members_left - len(members)
            await trials.engine.attempt(members[0])
    trials.engine.inbox.drain()
    holds = trials.engine.cache.holds.members
    if gangs_left < MOST_GANGS and any(each.priority is not None for each in holds):
        trials.remarks.missing.append(
            "The room that is held for waiting gangs was recomputed. A running Berth may hold "
            "other nodes, or hold them until another time."
        )
    if untried:
        trials.remarks.missing.append(
            f"{untried:,} pending gang(s) were not tried, so any room that they hold is left out."
        )


def note_unknown_holds(trials: Trials, pending: Sequence[Pod], pod: Pod, own_gang: str) -> None:
    """Reports holds that are known only from the conditions of pods of equal or higher priority."""
    others = (each for each in pending if each.priority >= pod.priority and each.uid != pod.uid)
    conditions = (p.scheduled_condition for p in others)
    messages = {each.message for each in conditions if each}
    owners = {o for each in messages for o in reports.holders_among(reports.reasons_in(each))}
    owners -= {"other pods", *(each.owner for each in trials.engine.cache.holds.members)}
    if unknown := sorted(each for each in owners if own_gang not in each.split()):
        named = ", ".join(unknown[:_MOST_OWNERS])
        trials.remarks.missing.append(
            f"Other pods are kept out of room that is held for {named}. "
            "Only the running scheduler knows on which nodes."
        )


async def held_room(trials: Trials, findings: Findings) -> list[Held]:
    """Returns the holds on the nodes where the pod would otherwise fit."""
    nodes = defaultdict[tuple[str, str | None], dict[str, None]](dict)
    for name, holders in sorted(findings.held.items()):
        for each in {each.hold: each for each in holders}.values():
            nodes[each.hold.owner, await _end_of(trials, each)][name] = None
        if not holders:
            nodes["pods on other nodes", None][name] = None
    return [Held(owner=owner, until=end, nodes=[*names]) for (owner, end), names in nodes.items()]


def _rank(members: Sequence[Pod]) -> tuple[int, str]:
    """Sorts by highest priority, and then by oldest. "~" sorts after every timestamp."""
    created = members[0].manifest()["metadata"].get("creationTimestamp") or "~"
    return -max(each.priority for each in members), str(created)


async def _end_of(trials: Trials, held: HeldPod) -> str | None:
    until: float | None = held.hold.until
    if until == math.inf and held.pod.stand_in_of:
        until = await trials.questions.release_time(held.pod)
    return format_time(until) if until is not None and 0 <= until <= _END_OF_YEAR_9999 else None
