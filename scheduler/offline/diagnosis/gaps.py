"""Measures how far a pod is from fitting each node, from what the rejecting plugins say."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import Final

import numpy as np

from scheduler.engine.framework.filtering import view_of
from scheduler.engine.framework.held_room import HeldRoom
from scheduler.engine.framework.profile import HOLDS
from scheduler.engine.scheduling.exhaustive import FINDINGS
from scheduler.offline.amounts import rounded_up, step_of
from scheduler.offline.diagnosis.answer import Miss, Reason
from scheduler.offline.diagnosis.edits import Change, Lower
from scheduler.offline.diagnosis.failures import Failures
from scheduler.offline.diagnosis.trials import Trials
from scheduler.sdk import AboutRejection, Decision, Explanation, Node, Pod, Rejected, paced

_UNFIXABLE_DISTANCE: Final = 3
"""The distance that a rejection adds if no edit can fix it."""
_MOST_HOLDERS: Final = 3
_NO_ANSWER: Final = Explanation()


@dataclass
class Gap:
    node: str
    lacks: dict[str, int] = field(default_factory=dict)
    details: list[str] = field(default_factory=list)
    edits: list[Change] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    distance: float = 0
    is_closable: bool = True


class GapFinder:
    def __init__(self, trials: Trials, decision: Decision, pods: Sequence[Pod]) -> None:
        """`pods` are placed in order, and are resized together. `decision` is for one of them."""
        self._trials = trials
        self._cycle = (decision.cycle.get(FINDINGS) or decision).cycle
        self._view = view_of(self._cycle)
        self._held = HeldRoom(self._cycle, self._view)
        self._outright = decision.pre_filter_rejection
        uids = [each.uid for each in pods]
        self._written, *self._later = pods[uids.index(decision.pod.uid) :]
        self._peers = set(uids)
        self.shortages: dict[Reason, Collection[str]] = {}
        """The reasons that only report a shortage on a node, each with the resources concerned."""

    async def gaps(self, failures: Failures) -> list[Gap]:
        """Returns the gaps of the rejected nodes, the smallest first."""
        nodes = filter(None, map(self._view.node, self._shortlist(failures)))
        gaps = [await self._gap(node, failures[node.name]) async for node in paced(nodes)]
        return sorted(gaps, key=lambda gap: (gap.distance, gap.node))

    def miss(self, gap: Gap) -> Miss:
        kept = defaultdict[str, Counter[str]](Counter)
        for each in self._held.on(self._view, gap.node):
            kept[each.hold.owner].update(
                {r: n for r, n in each.pod.requests.items() if r in gap.lacks}
            )
        keeps = [f"keeps {_amounts(+held)} for {owner}" for owner, held in kept.items() if +held]
        lacks = [f"lacks {_amounts(gap.lacks)}"] if gap.lacks else []
        details = [*lacks, *keeps[:_MOST_HOLDERS], *gap.details]
        pods = list(map(str, self.in_the_way(gap)))
        return Miss(node=gap.node, lacks=gap.lacks, details=details, pods=pods)

    def in_the_way(self, gap: Gap) -> list[Pod]:
        """Returns the pods that plugins named, and a few whose removal would cover the shortage."""
        node, wanted = self._view.node(gap.node), self._cycle.pod.requests
        assert node is not None
        if any(wanted.get(each, 0) > node.allocatable.get(each, 0) for each in gap.lacks):
            return []

        def size(pod: Pod) -> float:
            return sum(min(pod.requests.get(r, 0) / max(n, 1), 1) for r, n in gap.lacks.items())

        others = (p for p in self._view.pods_on(gap.node) if p.uid not in self._peers)
        found, lacking = {each.uid: each for each in gap.pods}, Counter(gap.lacks)
        for pod in sorted(others, key=lambda p: (not p.terminating, -size(p), p.priority, str(p))):
            if not pod.stand_in_of and lacking.keys() & pod.requests.keys():
                found[pod.uid] = pod
                lacking -= Counter(pod.requests)
        return [each for each in found.values() if each.uid not in self._peers]

    def _shortlist(self, failures: Failures) -> Iterable[str]:
        """Picks at most `most_nodes` nodes: the emptiest for each set of reasons in turn."""
        most = self._trials.most_nodes
        if most is None or len(failures) <= most:
            return failures
        self._trials.remarks.notes.append(
            f"The nearest misses and the changes are from {most:,} of the rejected nodes."
        )
        nodes = self._held.with_everyone(self._view).nodes
        short = np.zeros(len(nodes))
        for resource, wanted in self._cycle.pod.requests.items():
            short += np.maximum(1 - nodes.free(resource) / wanted, 0)
        groups, names = defaultdict[object, list[str]](list), self._view.table.rows.names
        for name in map(names.__getitem__, short.argsort(kind="stable").tolist()):
            if reasons := failures.get(name):
                groups[*reasons.values()].append(name)
        return islice(filter(None, chain.from_iterable(zip_longest(*groups.values()))), most)

    async def _gap(self, node: Node, reasons: Mapping[Reason, Rejected]) -> Gap:
        gap, profile = Gap(node.name), self._written.scheduler_name
        beside_holds = self._cycle.seeing(self._held.seen_from(self._view, node.name))
        # A hold rejects a node through ordinary filters, whose plugins give the better explanation.
        of_filters = {key: value for key, value in reasons.items() if key.plugin != HOLDS}
        for reason, rejected in (of_filters or reasons).items():
            cycle = self._cycle if rejected == self._outright else beside_holds
            question = AboutRejection(cycle, node, rejected, self._later)
            said = await self._trials.questions.ask(profile, reason.plugin, question) or _NO_ANSWER
            if has_figures := any(amount is not None for amount in said.lacks.values()):
                self.shortages[reason] = said.lacks.keys()
            gap.details += said.details if said.details or has_figures else [_in_words(reason)]
            gap.pods += said.pods
            gap.distance += said.distance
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
            if written and (len(self._peers) > 1 or written != wanted):
                yield Lower(resource, written, written)
            elif written and room > 0:
                yield Lower(resource, written, room)


def _amounts(amounts: Mapping[str, int]) -> str:
    return " and ".join(f"{rounded_up(name, n)} {name}" for name, n in amounts.items())


def _in_words(reason: Reason) -> str:
    return f"fails {reason.plugin}: {reason.reason.removeprefix('node(s) ')}"
