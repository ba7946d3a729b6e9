"""PodTopologySpread's filter and score."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Final

import numpy as np

from scheduler.plugins.pod_topology_spread import workloads
from scheduler.plugins.pod_topology_spread.advice import relaxing_spreads
from scheduler.plugins.pod_topology_spread.constraints import (
    HOSTNAME,
    PodTopologySpreadArgs,
    Spread,
    spreads_of,
)
from scheduler.plugins.pod_topology_spread.hints import SpreadHints
from scheduler.sdk import (
    MAX_AMOUNT,
    MAX_SCORE,
    SKIP,
    AboutRejection,
    Amounts,
    Code,
    Cycle,
    Explanation,
    Groups,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Question,
    Rejected,
    Rejections,
    Scores,
    Skip,
    Slot,
    WakeUp,
    hook,
)

_HARD: Final = Slot[list[Spread]]("PodTopologySpread's PreFilter state")
_SOFT: Final = Slot[list[Spread]]("PodTopologySpread's PreScore state")
_SCORED: Final = Slot[Mask]("the nodes that PodTopologySpread scored")

_SKEWED: Final = Rejected("node(s) didn't match pod topology spread constraints")
_UNLABELLED: Final = Rejected(f"{_SKEWED.reason} (missing required label)", Code.UNRESOLVABLE)


class PodTopologySpread(Plugin):
    args: PodTopologySpreadArgs
    watches = workloads.KINDS
    uses_baseline = True

    def signature(self, cycle: Cycle) -> object:
        pod = cycle.pod
        if pod.spread_constraints:
            return None
        return None if self.args.defaults and workloads.default_selector(pod, cycle.view) else ()

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        cycle[_HARD] = spreads = spreads_of(cycle.pod, cycle.view, self.args, "DoNotSchedule")
        return None if spreads else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        return _filter(cycle, nodes, evicting=False)

    def beyond_eviction(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        return _filter(cycle, nodes, evicting=True)

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        cycle[_SOFT] = spreads = spreads_of(cycle.pod, cycle.view, self.args, "ScheduleAnyway")
        return None if spreads else SKIP

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        """Returns raw scores, in which lower is better. `normalize_scores` reverses them."""
        spreads = cycle[_SOFT]
        # The system defaults must not shut out the nodes of a cluster without zones.
        lenient = self.args.defaulting_type != "List" and not cycle.pod.spread_constraints
        required = [] if lenient else spreads
        cycle[_SCORED] = scored = _labelled(nodes, required)
        labelled = _labelled(cycle.view.nodes, required)
        total = np.zeros(len(nodes))
        for spread in spreads:
            domains = nodes.label(spread.constraint.topology_key)
            if spread.constraint.topology_key == HOSTNAME:
                size, count = int(np.count_nonzero(scored)), _count(spread, nodes)
            else:
                size, count = _domain_counts(cycle, spread, labelled, domains, scored)
            cost = count * math.log(size + 2) + (spread.constraint.max_skew - 1)
            total += cost * domains.present
        scores: Scores = (total + 0.5).astype(np.int64) * scored
        return scores

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        scored = cycle[_SCORED]
        highest = int(scores.max())
        if not highest:
            return MAX_SCORE * scored
        lowest = int((scores if scored.all() else scores[scored]).min())
        return MAX_SCORE * (highest + lowest - scores) // highest * scored

    @hook
    def explain(self, question: Question) -> Explanation | None:
        if not isinstance(question, AboutRejection):
            return None
        return Explanation(edits=relaxing_spreads(question.cycle.pod))

    def wake_ups(self) -> Iterable[WakeUp]:
        return SpreadHints(self.handle, self.args).wake_ups()


def _filter(cycle: Cycle, nodes: Nodes, *, evicting: bool) -> Rejections:
    everywhere = nodes.baseline.nodes
    passing = np.ones(len(nodes), dtype=np.bool_)
    unlabelled, skewed = ~passing, ~passing
    labelled = _labelled(everywhere, cycle[_HARD])
    for spread in cycle[_HARD]:
        constraint = spread.constraint
        eligible = _eligible(cycle.pod, spread, labelled, everywhere)
        all_domains = everywhere.label(constraint.topology_key)
        counts = all_domains.totals(_count(spread, everywhere) * eligible)
        compared = counts[all_domains.occupied(eligible)]
        is_enough = len(compared) >= max(constraint.min_domains, 1)
        fewest = compared.min() if is_enough else 0
        domains = nodes.label(constraint.topology_key)
        count, change = counts[domains.codes], nodes.own_change(partial(_count, spread))
        if evicting and spread.counted:
            change = -nodes.count_pods(spread.counted.below(cycle.pod.priority))
        if not isinstance(change, int):
            if is_enough:  # a pod that is added to the emptiest domain may raise the minimum
                fewest = np.where(count == fewest, _second_lowest(compared), fewest)
            count += change * _eligible(cycle.pod, spread, _labelled(nodes, cycle[_HARD]), nodes)
        unlabelled |= passing & ~domains.present
        passing &= domains.present
        skewed |= passing & (count - fewest > constraint.max_skew - spread.counts_itself)
        passing &= ~skewed
    return {_UNLABELLED: unlabelled, _SKEWED: skewed}


def _second_lowest(counts: Amounts) -> int:
    return int(np.partition(counts, 1)[1]) if len(counts) > 1 else MAX_AMOUNT


def _domain_counts(
    cycle: Cycle, spread: Spread, labelled: Mask, domains: Groups[str], scored: Mask
) -> tuple[int, Amounts]:
    """How many domains the scored nodes span, and the matching pods in each node's domain."""
    everywhere = cycle.view.nodes
    all_domains = everywhere.label(spread.constraint.topology_key)
    eligible = _eligible(cycle.pod, spread, labelled, everywhere)
    counts = all_domains.totals(_count(spread, everywhere) * eligible)
    spanned = domains.occupied(scored)
    if blank := domains.code_of.get(""):  # upstream takes a missing label for an empty one
        counts[blank] += counts[0]
        spanned[blank] |= spanned[0]
        spanned[0] = False
    return int(np.count_nonzero(spanned)), counts[domains.codes]


def _count(spread: Spread, nodes: Nodes) -> Amounts:
    if spread.counted is None:
        return np.zeros(len(nodes), dtype=np.int64)
    return nodes.count_pods(spread.counted)


def _labelled(nodes: Nodes, spreads: Sequence[Spread]) -> Mask:
    labelled = np.ones(len(nodes), dtype=np.bool_)
    for spread in spreads:
        labelled &= nodes.label(spread.constraint.topology_key).present
    return labelled


def _eligible(pod: Pod, spread: Spread, labelled: Mask, nodes: Nodes) -> Mask:
    """The nodes whose pods and domains count towards the skew: some of those `labelled`."""
    eligible = labelled.copy()
    selects_nodes = pod.node_selector or pod.affinity.node_affinity.required
    if selects_nodes and spread.constraint.node_affinity_policy == "Honor":
        eligible &= nodes.wanted_by(pod)
    if spread.constraint.node_taints_policy == "Honor":
        eligible &= nodes.untolerated_taints(pod.tolerations, hard=True) == 0
    return eligible
