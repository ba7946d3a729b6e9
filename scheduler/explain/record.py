"""What is kept of an attempt once its cycle is over."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import attrgetter, mul
from typing import Any, Final, NamedTuple

import numpy as np
from msgspec import Struct, field

from scheduler.model.frozen import empty
from scheduler.sdk import Decision, Scores, Slot
from scheduler.sdk.decision import ScoreResult, Transformation, Verdicts

RUNNERS_UP: Final = 2
_TAKEN: Final = -(2**63)
# Every pod gets a record, so its parts are picked out without a call into Python.
_PLUGIN, _WEIGHT, _NORMALIZED = map(attrgetter, ("plugin", "weight", "normalized"))


class Call(NamedTuple):
    hook: str
    plugin: str
    answer: object
    """What it returned, or the error."""


class ExtenderCall(NamedTuple):
    extender: str
    verb: str
    """`filter`, `prioritize`, `preempt` or `bind`, whatever its URL calls them."""
    outcome: str
    reply: Any = None
    """In the simulator's form, for an attempt that is traced and a call that was answered."""


CALLS: Final = Slot[list[Call]]("the trace")
"""Set only in the cycles whose whole record is asked for."""
EXTENDER_CALLS: Final = Slot[list[ExtenderCall]]("the extenders' calls")


class Ranked(Struct, frozen=True, gc=False):
    node: str
    total: int
    scores: Sequence[int]
    """Weighted, one for each of the decision's scorers."""


def ranking(decision: Decision, count: int) -> list[Ranked]:
    """The winner, and then the best of the rest. Empty if nothing was scored."""
    if decision.totals is None or decision.verdicts is None:
        return []
    names, rows, totals = decision.verdicts.node_names, decision.verdicts.feasible, decision.totals
    weights, columns = [*map(_WEIGHT, decision.scores)], [*map(_NORMALIZED, decision.scores)]
    ranked = []
    for position in _best_first(totals, decision.chosen, decision.tied, count):
        scores = tuple(map(mul, weights, map(np.ndarray.item, columns, repeat(position))))
        ranked.append(Ranked(names[rows.item(position)], totals.item(position), scores))
    return ranked


def _best_first(totals: Scores, chosen: int, tied: Sequence[int], count: int) -> list[int]:
    order = [chosen, *tied]
    if chosen in tied:
        del order[order.index(chosen, 1)]
    if len(order) < count:
        left = totals.copy()
        left[order] = _TAKEN
        while len(order) < min(count, len(totals)):
            order.append(int(left.argmax()))  # for a few nodes, far quicker than sorting
            left[order[-1]] = _TAKEN
    return order[:count]


class Record(Struct, eq=False, gc=False):
    """It refers to no view and no manifest. Only failed and traced attempts keep every node."""

    pod: str
    at: float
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

    @classmethod
    def of(cls, decision: Decision, at: float) -> "Record":
        """Later hooks of the same attempt still add to its results and calls."""
        cycle, verdicts = decision.cycle, decision.verdicts
        calls = cycle.get(CALLS)
        keeps_nodes = (calls is not None or decision.failure) and not decision.pre_filter_rejection
        extender_calls = cycle.get(EXTENDER_CALLS)
        return cls(
            pod=str(decision.pod),
            at=at,
            node_name=decision.node_name,
            feasible=len(verdicts.feasible) if verdicts else 0,
            scorers=tuple(map(_PLUGIN, decision.scores)),
            leaders=ranking(decision, 1 + RUNNERS_UP),
            transformations=decision.transformations,
            results=cycle.results,
            extender_calls=() if extender_calls is None else extender_calls,
            calls=calls,
            verdicts=verdicts if keeps_nodes else None,
            scores=decision.scores if calls is not None else (),
        )

    def size(self) -> int:
        """Roughly, in bytes."""
        size = 1200 + len(self.failure or "")
        for result in self.results.values():
            size += len(str(result))
        for transformation in self.transformations:
            size += 100 * len(transformation.changes)
        if self.verdicts:
            # One mask stands for the names, which records share unless nodes come and go.
            masks = 8 + sum(len(each.rejections) for each in self.verdicts.results)
            replies = sum(each.reply is not None for each in self.extender_calls)
            size += (masks + 100 * replies) * len(self.verdicts.node_names)
            size += 8 * self.feasible * (1 + 2 * len(self.scores))
        return size
