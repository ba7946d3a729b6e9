"""The record of a scheduling cycle. Conditions, Events and explanations are renderings of it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from scheduler.model.frozen import empty
from scheduler.model.pod import Pod
from scheduler.sdk.arrays import Amounts, Mask, Rejections, Scores
from scheduler.sdk.cycle import Cycle
from scheduler.sdk.status import Code, Rejected
from scheduler.sdk.tally import Tally


@dataclass(frozen=True, slots=True)
class Failure:
    """Why an attempt ended without a node."""

    message: str
    rejected_by: Mapping[str, Code] | None = None
    """Whose wake-ups bring the pod back; with no one, it returns after backoff. None: an error."""

    @property
    def is_error(self) -> bool:
        return self.rejected_by is None


class FilterResult(NamedTuple):
    plugin: str
    rejections: Rejections


class ScoreResult(NamedTuple):
    """One entry for each feasible node."""

    plugin: str
    weight: int
    raw: Scores
    normalized: Scores


class Ranked(Struct, frozen=True, gc=False):
    node: str
    total: int
    scores: Sequence[int]
    """Weighted, one for each of the decision's scorers."""


class Transformation(NamedTuple):
    plugin: str
    hook: str
    changes: tuple[str, ...]


class Verdicts(Struct, frozen=True, eq=False):
    """What the filters said. Masks have one entry for each name in `node_names`."""

    node_names: Sequence[str]
    results: Sequence[FilterResult]
    """In order. Array filters look at every node, also at one that is already ruled out."""
    feasible: Amounts
    """The positions of the nodes that passed."""

    def first_failures(self) -> Iterator[FilterResult]:
        """For each node only the first plugin that rejected it, as kube-scheduler reports."""
        undecided = np.ones(len(self.node_names), dtype=np.bool_)
        for plugin, rejections in self.results:
            first = {reason: mask & undecided for reason, mask in rejections.items()}
            for mask in first.values():
                undecided &= ~mask
            yield FilterResult(plugin, {key: mask for key, mask in first.items() if mask.any()})

    def reasons(self) -> Counter[str]:
        """How many nodes each reason is reported for."""
        counts = Counter[str]()
        for _, rejections in self.first_failures():
            nodes_by_text: dict[str, Mask] = {}
            for rejected, mask in rejections.items():
                nodes_by_text[rejected.reason] = mask | nodes_by_text.get(rejected.reason, False)
            counts.update({text: int(mask.sum()) for text, mask in nodes_by_text.items()})
        return counts

    def rejected(self) -> Mask:
        """Not the opposite of `feasible`: a search may stop before it has seen every node."""
        rejected = np.zeros(len(self.node_names), dtype=np.bool_)
        for _, rejections in self.results:
            for mask in rejections.values():
                rejected |= mask
        return rejected

    def curable(self) -> Mask:
        """The rejected nodes on which evictions might help."""
        curable = self.rejected()
        for _, rejections in self.first_failures():
            for reason, mask in rejections.items():
                if reason.code is not Code.UNSCHEDULABLE:
                    curable &= ~mask
        return curable

    def is_curable(self, node_name: str) -> bool:
        names = self.node_names
        return bool(node_name and node_name in names and self.curable()[names.index(node_name)])


@dataclass(slots=True)
class Decision:
    """Either `node_name` or `failure` is set. The record owns its arrays and names."""

    pod: Pod
    """The real pod, which is what the node is charged."""
    cycle: Cycle
    """As the filters saw it. Its view is good only until the cluster changes."""
    node_name: str | None = None
    failure: Failure | None = None
    pre_filter_rejection: Rejected | None = None
    verdicts: Verdicts | None = None
    scores: list[ScoreResult] = field(default_factory=list)
    """Empty when there was only one feasible node."""
    totals: Scores | None = None
    """The weighted sum of `scores`."""
    transformations: list[Transformation] = field(default_factory=list)
    claims: dict[Tally[Any], Mapping[Any, int]] = field(default_factory=dict)

    # The engine's own, and no part of the plugin API.
    _chosen: int = 0
    """The position of `node_name` among the feasible nodes."""
    _tied: Mapping[int, Ranked] = field(default_factory=empty)
    """By position, the first few nodes with the highest total, if they are known already."""

    def feasible_nodes(self) -> list[str]:
        verdicts = self.verdicts
        return [verdicts.node_names[row] for row in verdicts.feasible.tolist()] if verdicts else []

    def reasons_by_node(self) -> dict[str, str]:
        """For each rejected node, the reasons of the first plugin that rejected it."""
        if self.verdicts is None:
            return {}
        found: dict[str, set[str]] = {}
        for _, rejections in self.verdicts.first_failures():
            for rejected, mask in rejections.items():
                for row in mask.nonzero()[0].tolist():
                    found.setdefault(self.verdicts.node_names[row], set()).add(rejected.reason)
        return {name: ", ".join(sorted(reasons)) for name, reasons in found.items()}

    def scores_of(self, plugin: str) -> dict[str, int] | None:
        """Its normalized score for each feasible node; None if it gave none."""
        for result in self.scores:
            if result.plugin == plugin:
                return dict(zip(self.feasible_nodes(), result.normalized.tolist(), strict=True))
        return None
