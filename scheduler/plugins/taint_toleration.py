"""Filters nodes by untolerated hard taints, and scores them by PreferNoSchedule taints."""

from collections.abc import Iterable
from typing import Final

from scheduler.sdk import (
    ITSELF,
    NODES,
    Change,
    ClusterEvent,
    Code,
    Cycle,
    Node,
    Nodes,
    Plugin,
    Pod,
    Rejected,
    Rejections,
    Scores,
    WakeUp,
    scale_to_highest,
)

_UNTOLERATED: Final = Rejected("node(s) had untolerated taint(s)", Code.UNRESOLVABLE)


class TaintToleration(Plugin):
    node_local = True

    def signature(self, cycle: Cycle) -> object:
        return cycle.pod.tolerations

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        return {_UNTOLERATED: nodes.untolerated_taints(cycle.pod.tolerations, hard=True) > 0}

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        return nodes.untolerated_taints(cycle.pod.tolerations, hard=False)

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        return scale_to_highest(scores, reverse=True)

    def wake_ups(self) -> Iterable[WakeUp]:
        return [
            WakeUp(
                NODES,
                Change.ADDED | Change.TAINTS,
                _newly_tolerated,
                alike=lambda pod: pod.tolerations,
            ),
            WakeUp(ITSELF, Change.TOLERATIONS),
        ]


def _newly_tolerated(pod: Pod, event: ClusterEvent[Node]) -> bool:
    def tolerates(node: Node) -> bool:
        return all(taint.is_tolerated(pod.tolerations) for taint in node.taints if taint.is_hard)

    return tolerates(event.latest) and not (event.old and tolerates(event.old))
