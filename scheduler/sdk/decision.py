"""The result of a scheduling cycle, from which conditions, Events and explanations are made."""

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
    """The plugins whose wake-ups retry the pod.

    If it is empty, the pod is retried after backoff. None means that the attempt ended in an error.
    """
    condition: str = ""

    @property
    def is_error(self) -> bool:
        """Whether the cause was an error and not a rejection."""
        return self.rejected_by is None


class FilterResult(NamedTuple):
    """One plugin's rejections."""

    plugin: str
    rejections: Rejections


class ScoreResult(NamedTuple):
    """One plugin's scores. Each array has an entry for each feasible node."""

    plugin: str
    weight: int
    raw: Scores
    normalized: Scores


class Ranked(Struct, frozen=True, gc=False):
    node: str
    total: int
    scores: Sequence[int]
    """The node's weighted scores, in the order of `Decision.scores`."""


class Transformation(NamedTuple):
    """What one hook of one plugin changed in a cycle, in words."""

    plugin: str
    hook: str
    changes: tuple[str, ...]


class Verdicts(Struct, frozen=True, eq=False):
    """The results of all filters.

    Each mask has one entry for each name in `node_names`.
    """

    node_names: Sequence[str]
    results: Sequence[FilterResult]
    """Each filter's rejections, in order.

    A `filter_nodes` hook also reports nodes that an earlier filter has rejected.
    """
    feasible: Amounts
    """The positions of the nodes that passed."""

    def first_failures(self) -> Iterator[FilterResult]:
        """Yields only each node's first failing filter."""
        undecided = np.ones(len(self.node_names), dtype=np.bool_)
        for plugin, rejections in self.results:
            first = {reason: mask & undecided for reason, mask in rejections.items()}
            for mask in first.values():
                undecided &= ~mask
            yield FilterResult(plugin, {key: mask for key, mask in first.items() if mask.any()})

    def reasons(self) -> Counter[str]:
        """Counts the nodes by their first failure's reason."""
        counts = Counter[str]()
        for _, rejections in self.first_failures():
            nodes_by_text: dict[str, Mask] = {}
            for rejected, mask in rejections.items():
                nodes_by_text[rejected.reason] = mask | nodes_by_text.get(rejected.reason, False)
            counts.update({text: int(mask.sum()) for text, mask in nodes_by_text.items()})
        return counts

    def rejected(self) -> Mask:
        """The rejected nodes.

        With sampling, some nodes are neither rejected nor feasible.
        """
        rejected = np.zeros(len(self.node_names), dtype=np.bool_)
        for _, rejections in self.results:
            for mask in rejections.values():
                rejected |= mask
        return rejected

    def curable(self) -> Mask:
        """The rejected nodes where preemption might help."""
        curable = self.rejected()
        for _, rejections in self.first_failures():
            for reason, mask in rejections.items():
                if reason.code is not Code.UNSCHEDULABLE:
                    curable &= ~mask
        return curable

    def is_curable(self, node_name: str) -> bool:
        """Whether preemption might help there."""
        names = self.node_names
        return bool(node_name and node_name in names and self.curable()[names.index(node_name)])


@dataclass(slots=True)
class Decision:
    """The outcome of filtering and scoring one pod.

    Either `node_name` or `failure` is set. The arrays stay valid when the cluster changes.
    """

    pod: Pod
    """The pod without cycle transformers' changes.

    Its requests are what the node is charged.
    """
    cycle: Cycle
    """The cycle that the filters saw.

    Its view is valid only until the cluster changes.
    """
    node_name: str | None = None
    failure: Failure | None = None
    pre_filter_rejection: Rejected | None = None
    verdicts: Verdicts | None = None
    scores: list[ScoreResult] = field(default_factory=list)
    """Empty if only one node was feasible."""
    totals: Scores | None = None
    """Each feasible node's weighted sum."""
    transformations: list[Transformation] = field(default_factory=list)
    claims: dict[Tally[Any], Mapping[Any, int]] = field(default_factory=dict)
    """The results of the `claim` hooks."""

    # The engine's own, and no part of the plugin API.
    _chosen: int = 0
    """The position of `node_name` among the feasible nodes."""
    _tied: Mapping[int, Ranked] = field(default_factory=empty)
    """By position, the first few nodes with the highest total, if they are known already."""

    def feasible_nodes(self) -> list[str]:
        """The nodes that passed the filters."""
        verdicts = self.verdicts
        return [verdicts.node_names[row] for row in verdicts.feasible.tolist()] if verdicts else []

    def reasons_by_node(self) -> dict[str, str]:
        """Why each other node was rejected.

        Only the first filter that rejected the node counts.
        """
        if self.verdicts is None:
            return {}
        found: dict[str, set[str]] = {}
        for _, rejections in self.verdicts.first_failures():
            for rejected, mask in rejections.items():
                for row in mask.nonzero()[0].tolist():
                    found.setdefault(self.verdicts.node_names[row], set()).add(rejected.reason)
        return {name: ", ".join(sorted(reasons)) for name, reasons in found.items()}

    def scores_of(self, plugin: str) -> dict[str, int] | None:
        """The plugin's normalized scores by node."""
        for result in self.scores:
            if result.plugin == plugin:
                return dict(zip(self.feasible_nodes(), result.normalized.tolist(), strict=True))
        return None
