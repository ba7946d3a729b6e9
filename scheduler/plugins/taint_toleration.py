"""Filters nodes by untolerated hard taints, and scores them by PreferNoSchedule taints."""

from collections.abc import Iterable
from typing import Any, Final

from scheduler.sdk import (
    ITSELF,
    NODES,
    AboutRejection,
    Change,
    ClusterEvent,
    Code,
    Cycle,
    Edit,
    Explanation,
    Node,
    Nodes,
    Plugin,
    Pod,
    Question,
    Rejected,
    Rejections,
    Scores,
    Taint,
    WakeUp,
    hook,
    scale_to_highest,
)

_UNTOLERATED: Final = Rejected("node(s) had untolerated taint(s)", Code.UNRESOLVABLE)
_CORDON: Final = "node.kubernetes.io/unschedulable"
_CONDITIONS: Final = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
"""Kubernetes sets these taints on an unhealthy node, so tolerating them is never suggested."""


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

    @hook
    def explain(self, question: Question) -> Explanation | None:
        if not isinstance(question, AboutRejection):
            return None
        node, tolerations = question.node, question.cycle.pod.tolerations
        taints = [t for t in node.taints if t.is_hard and not t.is_tolerated(tolerations)]
        details, edits = [], []
        if node.unschedulable and any(each.key == _CORDON for each in taints):
            taints = [each for each in taints if each.key != _CORDON]
            details, edits = ["is cordoned"], [Edit.uncordoning(node)]
        details += [f"has the taint {_text(each)}" for each in taints]
        if any(each.key.startswith(_CONDITIONS) for each in taints):
            return Explanation(details=details)
        return Explanation(details=details, edits=[*edits, *map(_tolerating, taints)])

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


def _tolerating(taint: Taint) -> Edit:
    def apply(pod: dict[str, Any]) -> None:
        match = {"value": taint.value} if taint.value else {"operator": "Exists"}
        toleration = {"key": taint.key, **match, "effect": taint.effect}
        pod["spec"].setdefault("tolerations", []).append(toleration)

    return Edit(f"tolerate the taint {_text(taint)}", apply)


def _text(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"
