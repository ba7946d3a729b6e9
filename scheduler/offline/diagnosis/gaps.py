"""Measures how far a pod is from fitting each node, from what the rejecting plugins say."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Final

from scheduler.engine.framework.filtering import view_of
from scheduler.engine.framework.held_room import HeldRoom
from scheduler.engine.framework.profile import HOLDS
from scheduler.offline.amounts import rounded_up, step_of
from scheduler.offline.diagnosis.answer import Miss, Reason
from scheduler.offline.diagnosis.edits import Change, Lower
from scheduler.offline.diagnosis.failures import Failures
from scheduler.offline.diagnosis.questions import Questions
from scheduler.sdk import AboutRejection, Cycle, Explanation, Node, Pod, Rejected

_UNFIXABLE_DISTANCE: Final = 3
"""The distance that a failure counts for if no edit addresses it."""
_MOST_HOLDERS: Final = 3
_NO_ANSWER: Final = Explanation()


@dataclass
class Gap:
    node: str
    lacks: dict[str, int] = field(default_factory=dict)
    details: list[str] = field(default_factory=list)
    edits: list[Change] = field(default_factory=list)
    distance: float = 0
    is_closable: bool = True


class GapFinder:
    def __init__(
        self, questions: Questions, written: Pod, cycle: Cycle, *, has_peers: bool
    ) -> None:
        """`has_peers` says that other pods are placed with it, and would shrink with it."""
        self._questions = questions
        self._written = written
        self._cycle, self._view = cycle, view_of(cycle)
        self._held = HeldRoom(cycle, self._view)
        self._has_peers = has_peers

    async def gaps(self, failures: Failures) -> list[Gap]:
        """Returns a gap for each rejected node, the smallest first."""
        nodes = filter(None, map(self._view.node, failures))
        gaps = [await self._gap(node, failures[node.name]) for node in nodes]
        return sorted(gaps, key=lambda gap: gap.distance)

    def miss(self, gap: Gap) -> Miss:
        kept = defaultdict[str, Counter[str]](Counter)
        for each in self._held.on(self._view, gap.node):
            kept[each.hold.owner].update(
                {r: n for r, n in each.pod.requests.items() if r in gap.lacks}
            )
        keeps = [f"keeps {_amounts(+held)} for {owner}" for owner, held in kept.items() if +held]
        lacks = [f"lacks {_amounts(gap.lacks)}"] if gap.lacks else []
        details = [*lacks, *keeps[:_MOST_HOLDERS], *gap.details]
        return Miss(node=gap.node, lacks=gap.lacks, details=details)

    async def _gap(self, node: Node, reasons: Mapping[Reason, Rejected]) -> Gap:
        gap, profile = Gap(node.name), self._written.scheduler_name
        cycle = self._cycle.seeing(self._held.seen_from(self._view, node.name))
        # A hold closes a node through the filters that see it, and those can say more.
        of_filters = {key: value for key, value in reasons.items() if key.plugin != HOLDS}
        for reason, rejected in (of_filters or reasons).items():
            question = AboutRejection(cycle, node, rejected)
            said = await self._questions.ask(profile, reason.plugin, question) or _NO_ANSWER
            has_figures = any(amount is not None for amount in said.lacks.values())
            gap.details += said.details if said.details or has_figures else [_in_words(reason)]
            if found := [*self._shrink(gap, said.lacks), *said.edits]:
                gap.edits = list(dict.fromkeys([*gap.edits, *found]))
            else:
                gap.is_closable = False
                gap.distance += _UNFIXABLE_DISTANCE
        gap.details = list(dict.fromkeys(gap.details))
        gap.distance += sum(not isinstance(each, Lower) for each in gap.edits)
        return gap

    def _shrink(self, gap: Gap, excess: Mapping[str, int | None]) -> Iterator[Change]:
        for resource, lacks in excess.items():
            wanted, written = (
                p.requests.get(resource, 0) for p in (self._cycle.pod, self._written)
            )
            if lacks is None:
                if written:
                    gap.distance += 1
                    yield Lower(resource, written, written, resource in self._written.limits)
                continue
            gap.lacks[resource] = lacks = int(lacks)
            gap.distance += 0.5 + min(lacks / max(wanted, 1), 2)
            room = (wanted - lacks) // step_of(resource) * step_of(resource)
            # With peers, or a request that a transformer changed, only a search finds the size.
            if written and (self._has_peers or written != wanted):
                yield Lower(resource, written, written)
            elif written and room > 0:
                yield Lower(resource, written, room)


def _amounts(amounts: Mapping[str, int]) -> str:
    return " and ".join(f"{rounded_up(name, n)} {name}" for name, n in amounts.items())


def _in_words(reason: Reason) -> str:
    return f"fails {reason.plugin}: {reason.reason.removeprefix('node(s) ')}"
