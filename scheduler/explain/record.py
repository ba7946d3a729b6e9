"""Defines the record that is kept of a scheduling attempt after its cycle ends."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, Final, NamedTuple

from msgspec import Struct, field

from scheduler.model.frozen import empty
from scheduler.sdk import Decision, Slot
from scheduler.sdk.decision import Ranked, ScoreResult, Transformation, Verdicts

RUNNERS_UP: Final = 2
_TAKEN: Final = -(2**63)
_plugin_of: Final = attrgetter("plugin")


class Call(NamedTuple):
    hook: str
    plugin: str
    answer: object
    """What the hook returned or raised."""


class ExtenderCall(NamedTuple):
    extender: str
    verb: str
    """`filter`, `prioritize`, `preempt` or `bind`, whatever its URL calls them."""
    outcome: str
    reply: Any = None
    """The reply in the simulator's format. Set only if the whole record was asked for."""


CALLS: Final = Slot[list[Call]]("the trace")
"""Set only in the cycles whose whole record is asked for."""
EXTENDER_CALLS: Final = Slot[list[ExtenderCall]]("the extenders' calls")


def ranking(decision: Decision, count: int) -> list[Ranked]:
    """Returns the winner, and then the best other nodes. Empty if nothing was scored."""
    if decision.totals is None:
        return []
    leaders = {decision._chosen: rank(decision, decision._chosen), **decision._tied}
    if len(leaders) < count:
        left = decision.totals.copy()
        left[list(leaders)] = _TAKEN
        while len(leaders) < min(count, len(left)):
            position = int(left.argmax())  # for a few nodes, far quicker than sorting
            leaders[position], left[position] = rank(decision, position), _TAKEN
    return list(leaders.values())[:count]


def rank(decision: Decision, position: int) -> Ranked:
    verdicts, totals = decision.verdicts, decision.totals
    assert verdicts
    assert totals is not None
    scores = [weight * column.item(position) for _, weight, _, column in decision.scores]
    name = verdicts.node_names[verdicts.feasible.item(position)]
    return Ranked(name, totals.item(position), tuple(scores))


class Record(Struct, eq=False, gc=False):
    """One attempt. Results for every node are kept only if it failed or is recorded in whole."""

    pod: str
    at: float
    uid: str = ""
    stand_in_of: str = ""
    node_name: str | None = None
    failure: str | None = None
    feasible: int = 0
    scorers: Sequence[str] = ()
    leaders: Sequence[Ranked] = ()
    transformations: Sequence[Transformation] = ()
    results: Mapping[str, str] = field(default_factory=empty)
    extender_calls: Sequence[ExtenderCall] = ()
    calls: Sequence[Call] | None = None
    verdicts: Verdicts | None = None
    scores: Sequence[ScoreResult] = ()
    reasons: Mapping[str, int] | None = None
    """If just one node was feasible, how many of the others gave each reason."""

    @classmethod
    def of(cls, decision: Decision, at: float) -> "Record":
        """Builds the record. Later hooks still add to its results and calls."""
        cycle, verdicts = decision.cycle, decision.verdicts
        calls = cycle.get(CALLS)
        keeps_nodes = (calls is not None or decision.failure) and not decision.pre_filter_rejection
        extender_calls = cycle.get(EXTENDER_CALLS)
        pod, feasible = decision.pod, len(verdicts.feasible) if verdicts else 0
        return cls(
            pod=str(pod),
            at=at,
            uid=pod.uid,
            stand_in_of=pod.stand_in_of,
            node_name=decision.node_name,
            feasible=feasible,
            scorers=tuple(map(_plugin_of, decision.scores)),
            leaders=ranking(decision, 1 + RUNNERS_UP),
            transformations=decision.transformations,
            results=cycle.results,
            extender_calls=() if extender_calls is None else extender_calls,
            calls=calls,
            verdicts=verdicts if keeps_nodes else None,
            scores=decision.scores if calls is not None else (),
            reasons=verdicts.reasons() if verdicts and feasible == 1 else None,
        )

    def size(self) -> int:
        """Estimates the record's memory, in bytes."""
        size = 1200 + len(self.failure or "")
        for result in self.results.values():
            size += len(str(result))
        for transformation in self.transformations:
            size += 100 * len(transformation.changes)
        if self.reasons:
            size += sum(100 + len(reason) for reason in self.reasons)
        if self.verdicts:
            # Each mask takes one byte for each node, and the list of names takes eight.
            masks = 8 + sum(len(each.rejections) for each in self.verdicts.results)
            replies = sum(each.reply is not None for each in self.extender_calls)
            size += (masks + 100 * replies) * len(self.verdicts.node_names)
            size += 8 * self.feasible * (1 + 2 * len(self.scores))
        return size
