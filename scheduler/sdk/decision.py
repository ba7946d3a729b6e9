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
    """The message of the pod's condition and Event."""
    rejected_by: Mapping[str, Code] | None = None
    """The plugins whose wake-ups retry the pod. Empty: retry after backoff. None: an error."""
    condition: str = ""
    """The `Rejected.condition` of what stopped the pod, if that has one."""

    @property
    def is_error(self) -> bool:
        """Whether something went wrong, as opposed to the pod being rejected."""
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
    """The results of all filters. Masks have one entry for each name in `node_names`."""

    node_names: Sequence[str]
    """All the nodes of the view."""
    results: Sequence[FilterResult]
    """In the order of the filters. `filter_nodes` also reports nodes that are already rejected."""
    feasible: Amounts
    """The positions in `node_names` of the nodes that passed every filter."""

    def first_failures(self) -> Iterator[FilterResult]:
        """Yields the results with only each node's first failing filter, as kube-scheduler does."""
        undecided = np.ones(len(self.node_names), dtype=np.bool_)
        for plugin, rejections in self.results:
            first = {reason: mask & undecided for reason, mask in rejections.items()}
            for mask in first.values():
                undecided &= ~mask
            yield FilterResult(plugin, {key: mask for key, mask in first.items() if mask.any()})

    def reasons(self) -> Counter[str]:
        """Returns the number of nodes for each reason, counting a node's first failing filter."""
        counts = Counter[str]()
        for _, rejections in self.first_failures():
            nodes_by_text: dict[str, Mask] = {}
            for rejected, mask in rejections.items():
                nodes_by_text[rejected.reason] = mask | nodes_by_text.get(rejected.reason, False)
            counts.update({text: int(mask.sum()) for text, mask in nodes_by_text.items()})
        return counts

    def rejected(self) -> Mask:
        """Returns the rejected nodes. With sampling, some are neither rejected nor feasible."""
        rejected = np.zeros(len(self.node_names), dtype=np.bool_)
        for _, rejections in self.results:
            for mask in rejections.values():
                rejected |= mask
        return rejected

    def curable(self) -> Mask:
        """Returns the rejected nodes on which preemption might help: none is `UNRESOLVABLE`."""
        curable = self.rejected()
        for _, rejections in self.first_failures():
            for reason, mask in rejections.items():
                if reason.code is not Code.UNSCHEDULABLE:
                    curable &= ~mask
        return curable

    def is_curable(self, node_name: str) -> bool:
        """Whether this node is among the `curable` ones."""
        names = self.node_names
        return bool(node_name and node_name in names and self.curable()[names.index(node_name)])


@dataclass(slots=True)
class Decision:
    """The outcome of filtering and scoring one pod. Either `node_name` or `failure` is set.

    Its arrays are its own, and stay valid when the cluster changes.
    """

    pod: Pod
    """The pod without cycle transformers' changes. Its requests are what the node is charged."""
    cycle: Cycle
    """The cycle that the filters saw. Its view is valid only until the cluster changes."""
    node_name: str | None = None
    """The chosen node."""
    failure: Failure | None = None
    """Why no node was chosen."""
    pre_filter_rejection: Rejected | None = None
    """Set if the pod was rejected before any node was filtered."""
    verdicts: Verdicts | None = None
    """What the filters found."""
    scores: list[ScoreResult] = field(default_factory=list)
    """Empty when there was only one feasible node."""
    totals: Scores | None = None
    """The weighted sum of `scores`."""
    transformations: list[Transformation] = field(default_factory=list)
    """Which transformers and wrappers changed what."""
    claims: dict[Tally[Any], Mapping[Any, int]] = field(default_factory=dict)
    """What the `claim` hooks add to tallies on the chosen node."""

    # The engine's own, and no part of the plugin API.
    _chosen: int = 0
    """The position of `node_name` among the feasible nodes."""
    _tied: Mapping[int, Ranked] = field(default_factory=empty)
    """By position, the first few nodes with the highest total, if they are known already."""

    def feasible_nodes(self) -> list[str]:
        """Returns the names of the nodes that passed the filters."""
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
        """Returns the plugin's normalized score for each feasible node, or None if it gave none."""
        for result in self.scores:
            if result.plugin == plugin:
                return dict(zip(self.feasible_nodes(), result.normalized.tolist(), strict=True))
        return None
