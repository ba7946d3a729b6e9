"""Counts pods by domain, and finds the nodes on which another pod would exceed `maxSkew`."""

from collections.abc import Sequence
from functools import partial
from typing import Final

import numpy as np

from scheduler.plugins.pod_topology_spread.constraints import Spread
from scheduler.sdk import MAX_AMOUNT, Amounts, Code, Mask, Nodes, Pod, Rejected, Rejections

_SKEWED: Final = Rejected("node(s) didn't match pod topology spread constraints")
_UNLABELLED: Final = Rejected(f"{_SKEWED.reason} (missing required label)", Code.UNRESOLVABLE)


def rejections(
    pod: Pod, spreads: Sequence[Spread], nodes: Nodes, *, evicting: bool = False
) -> Rejections:
    """With `evicting`, each node is judged without its pods of lower priority."""
    everywhere = nodes.baseline.nodes
    passing = np.ones(len(nodes), dtype=np.bool_)
    unlabelled, skewed = ~passing, ~passing
    labelled = labelled_for(everywhere, spreads)
    labelled_here = labelled if len(nodes) == len(everywhere) else labelled_for(nodes, spreads)
    for spread in spreads:
        constraint = spread.constraint
        eligible = eligible_for(pod, spread, labelled, everywhere)
        all_domains = everywhere.label(constraint.topology_key)
        counts = all_domains.totals(counts_on(spread, everywhere) * eligible)
        compared = counts[all_domains.occupied(eligible)]
        is_enough = len(compared) >= max(constraint.min_domains, 1)
        fewest: Amounts | int = int(compared.min()) if is_enough else 0
        domains = nodes.label(constraint.topology_key)
        count, change = counts[domains.codes], nodes.own_change(partial(counts_on, spread))
        if evicting and spread.counted:
            change = -nodes.count_pods(spread.counted.below(pod.priority))
        if not isinstance(change, int):
            if is_enough:  # a pod that is added to the emptiest domain may raise the minimum
                fewest = np.where(count == fewest, _second_lowest(compared), fewest)
            count += change * eligible_for(pod, spread, labelled_here, nodes)
        unlabelled |= passing & ~domains.present
        passing &= domains.present
        skewed |= passing & (count - fewest > constraint.max_skew - spread.counts_itself)
        passing &= ~skewed
    return {_UNLABELLED: unlabelled, _SKEWED: skewed}


def _second_lowest(counts: Amounts) -> int:
    return int(np.partition(counts, 1)[1]) if len(counts) > 1 else MAX_AMOUNT


def counts_on(spread: Spread, nodes: Nodes) -> Amounts:
    if spread.counted is None:
        return np.zeros(len(nodes), dtype=np.int64)
    return nodes.count_pods(spread.counted)


def labelled_for(nodes: Nodes, spreads: Sequence[Spread]) -> Mask:
    labelled = np.ones(len(nodes), dtype=np.bool_)
    for spread in spreads:
        labelled &= nodes.label(spread.constraint.topology_key).present
    return labelled


def eligible_for(pod: Pod, spread: Spread, labelled: Mask, nodes: Nodes) -> Mask:
    """Returns the `labelled` nodes whose pods and domains count towards the skew."""
    eligible = labelled.copy()
    selects_nodes = pod.node_selector or pod.affinity.node_affinity.required
    if selects_nodes and spread.constraint.node_affinity_policy == "Honor":
        eligible &= nodes.wanted_by(pod)
    if spread.constraint.node_taints_policy == "Honor":
        eligible &= nodes.untolerated_taints(pod.tolerations, hard=True) == 0
    return eligible
