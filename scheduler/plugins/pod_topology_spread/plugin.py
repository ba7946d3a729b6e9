"""PodTopologySpread's filter and score."""

import math
from collections.abc import Iterable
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
from scheduler.plugins.pod_topology_spread.skew import (
    counts_on,
    eligible_for,
    labelled_for,
    rejections,
)
from scheduler.sdk import (
    MAX_SCORE,
    SKIP,
    AboutRejection,
    Amounts,
    Cycle,
    Explanation,
    Groups,
    Mask,
    Nodes,
    Plugin,
    Question,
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
        return rejections(cycle.pod, cycle[_HARD], nodes)

    def beyond_eviction(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        return rejections(cycle.pod, cycle[_HARD], nodes, evicting=True)

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        cycle[_SOFT] = spreads = spreads_of(cycle.pod, cycle.view, self.args, "ScheduleAnyway")
        return None if spreads else SKIP

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        """Returns raw scores, in which lower is better. `normalize_scores` reverses them."""
        spreads = cycle[_SOFT]
        # The system defaults must not shut out the nodes of a cluster without zones.
        lenient = self.args.defaulting_type != "List" and not cycle.pod.spread_constraints
        required = [] if lenient else spreads
        cycle[_SCORED] = scored = labelled_for(nodes, required)
        labelled = labelled_for(cycle.view.nodes, required)
        total = np.zeros(len(nodes))
        for spread in spreads:
            domains = nodes.label(spread.constraint.topology_key)
            if spread.constraint.topology_key == HOSTNAME:
                size, count = int(np.count_nonzero(scored)), counts_on(spread, nodes)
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


def _domain_counts(
    cycle: Cycle, spread: Spread, labelled: Mask, domains: Groups[str], scored: Mask
) -> tuple[int, Amounts]:
    """How many domains the scored nodes span, and the matching pods in each node's domain."""
    everywhere = cycle.view.nodes
    all_domains = everywhere.label(spread.constraint.topology_key)
    eligible = eligible_for(cycle.pod, spread, labelled, everywhere)
    counts = all_domains.totals(counts_on(spread, everywhere) * eligible)
    spanned = domains.occupied(scored)
    if blank := domains.code_of.get(""):  # upstream takes a missing label for an empty one
        counts[blank] += counts[0]
        spanned[blank] |= spanned[0]
        spanned[0] = False
    return int(np.count_nonzero(spanned)), counts[domains.codes]
