"""Caches every node's figures (see `rules.py`), and recomputes only those that are outdated.

A pod's load changes with each report, so a tally cannot hold it. The tally holds a hash of each pod
instead. A node's sum of hashes shows whether the node still has the pods from which its figures
were computed, in the cache or in any overlay. Each node's previous figures are kept too, since
every cycle filters both with and without the held pods.
"""

import math
from collections.abc import Mapping
from typing import Final

import numpy as np

from scheduler.plugins.load_aware.estimates import Demand, Vector
from scheduler.plugins.load_aware.outage import Outage
from scheduler.plugins.load_aware.report import Report
from scheduler.plugins.load_aware.rules import Figures, Rules, next_expiry
from scheduler.sdk import Amounts, Node, Nodes, Pod, Tally, View

_DIGEST_BITS: Final = 2**44 - 1  # half a million digests still fit in an int64
_UNKNOWN: Final = -1
_MOST_ADDITIONS: Final = 256


def _pod_digest(pod: Pod) -> int:
    """Hashes the fields that could change the pod's estimate before the next report."""
    read = pod.uid, pod.requests, pod.limits, pod.labels, pod.annotations, pod.initialized_time
    return hash(read) & _DIGEST_BITS


def _node_digest(node: Node) -> int:
    return hash((node.name, node.allocatable, node.labels, node.annotations)) & _DIGEST_BITS


def _node_digests(nodes: Nodes) -> Amounts:
    groups = nodes.group_by(_node_digest)
    return np.array([0, *groups.values[1:]], np.int64)[groups.codes]


def _positions(nodes: Nodes) -> Amounts:
    return np.arange(len(nodes))


def positions_of(nodes: Nodes) -> Amounts:
    """Returns the positions of these nodes among all the nodes of their view."""
    return nodes.cached(_positions, _positions)


POD_DIGESTS: Final = Tally(lambda pod: None if pod.stand_in_of else {None: _pod_digest(pod)})


class Table:
    def __init__(self, rules: Rules, reports: Mapping[str, Report], outage: Outage) -> None:
        self._rules = rules
        self._reports = reports
        self._outage = outage
        self._figures: Figures = np.zeros((rules.rows, 0))
        self._digests: Amounts = np.zeros(0, np.int64)
        """For each position, the sum of the digests that its figures were computed from."""
        self._previous_figures, self._previous_digests = self._figures.copy(), self._digests.copy()
        self._position_of: dict[str, int] = {}
        self._additions: list[tuple[int, int, Vector]] = []
        """The position, digest and estimate of each pod that `add` has noted but not applied."""
        self.version = 0
        """Increases whenever a figure changes."""
        self._epoch = 0
        self._next_expiry = -math.inf

    def figures(self, view: View, nodes: Nodes) -> Figures:
        """Returns the figures of `nodes`. They are valid until the next call."""
        all_nodes = view.nodes
        self._resize(len(all_nodes))
        of_nodes = all_nodes.cached(_node_digests, _node_digests)
        digests = of_nodes + all_nodes.tally(POD_DIGESTS, None)
        outdated = digests != self._digests
        positions = None if len(nodes) == len(digests) else positions_of(nodes)
        due = outdated.nonzero()[0] if positions is None else positions[outdated[positions]]
        if len(due):
            self._swap(due)
            due = due[digests[due] != self._digests[due]]
        for position in due.tolist():
            self._compute(view, all_nodes[position], position, digests[position])
        return self._figures if positions is None else self._figures.take(positions, axis=1)

    def recompute(self, view: View, node_name: str) -> Figures | None:
        """Recomputes one node's figures now, so that no cycle has to, and returns them."""
        node, all_nodes = view.node(node_name), view.nodes
        if node is None:
            return None
        self.end_epoch()
        self._resize(len(all_nodes))
        position = self._position_of.get(node_name, 0)
        if position >= len(all_nodes) or all_nodes[position] is not node:
            position = int(all_nodes.named([node_name]).argmax())
        digest = _node_digest(node) + view.tally(POD_DIGESTS, None).get(node_name, 0)
        self._compute(view, node, position, digest)
        self._previous_digests[position] = _UNKNOWN  # the previous figures may predate the report
        return self._figures[:, position : position + 1].copy()

    def add(self, pod: Pod, demand: Demand) -> None:
        """Adds a pod that was just placed to its node's figures, without recomputing them.

        The estimate is subtracted and the digest added, so outdated figures are still detected.
        If this shortcut does not apply to the pod, the digests differ and the node is recomputed.
        """
        position = self._position_of.get(pod.node_name)
        report = self._reports.get(pod.node_name)
        if position is None or pod.stand_in_of or not demand.is_prod:
            return
        if not (report and report.pods and report.lists(str(pod))):
            self._additions.append((position, _pod_digest(pod), demand.estimate))
            self.version += 1
        if len(self._additions) >= _MOST_ADDITIONS:
            self._apply_additions()

    def end_epoch(self) -> None:
        """Makes `epoch` return a new number, after a report has come or a node has moved."""
        self._next_expiry = -math.inf

    def epoch(self, now: float) -> int:
        """Returns a number that changes when a report comes or expires, which ends a batch."""
        if now >= self._next_expiry:
            self._epoch += 1
            self._next_expiry = next_expiry(self._figures, now)
        return self._epoch

    def forget(self, node_name: str) -> None:
        self._apply_additions()
        position = self._position_of.pop(node_name, len(self._digests))
        for digests in self._digests, self._previous_digests:
            digests[position : position + 1] = _UNKNOWN

    def _swap(self, at: Amounts) -> None:
        """Exchanges these nodes' figures with their previous ones."""
        self.version += 1
        figures, digests = self._figures[:, at], self._digests[at]
        self._figures[:, at], self._digests[at] = (
            self._previous_figures[:, at],
            self._previous_digests[at],
        )
        self._previous_figures[:, at], self._previous_digests[at] = figures, digests

    def _apply_additions(self) -> None:
        """Must run before figures or digests are read or moved.

        Batched pods read neither, so their additions accumulate and are applied together.
        """
        for position, digest, estimate in self._additions:
            if position < len(self._digests) and self._digests.item(position) != _UNKNOWN:
                self._figures[:, position] -= self._rules.taken_by(estimate)
                self._digests[position] += digest
        self._additions.clear()

    def _compute(self, view: View, node: Node, position: int, digest: int) -> None:
        report, pods = self._reports.get(node.name), view.pods_on(node.name)
        if self._outage.goes_by_estimates(node.name):
            figures = self._rules.figures_by_estimates(node, report, pods, self._outage.as_of)
        else:
            figures = self._rules.figures(node, report, pods)
        self._figures[:, position] = figures
        if self._position_of.get(node.name) != position:
            self.end_epoch()
            self.forget(node.name)  # its old position must not match again
        self._digests[position] = digest
        self._position_of[node.name] = position
        self.version += 1

    def _resize(self, size: int) -> None:
        """Fits the arrays to the node count. A node that has moved is detected by its digest."""
        self._apply_additions()
        if size != len(self._digests):
            more = max(size - len(self._digests), 0)
            self._digests = np.pad(self._digests[:size], (0, more), constant_values=_UNKNOWN)
            self._figures = np.pad(self._figures[:, :size], ((0, 0), (0, more)))
            self._previous_digests = np.full(size, _UNKNOWN)
            self._previous_figures = self._figures.copy()
