"""Keeps pods off cordoned nodes."""

from collections.abc import Iterable
from typing import Final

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
    Mask,
    Node,
    Nodes,
    Plugin,
    Pod,
    Question,
    Rejected,
    Rejections,
    Taint,
    WakeUp,
    hook,
)

_CORDON: Final = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_CORDONED: Final = Rejected("node(s) were unschedulable", Code.UNRESOLVABLE)


class NodeUnschedulable(Plugin):
    node_local = True

    def signature(self, cycle: Cycle) -> object:
        return cycle.pod.tolerations

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        if _CORDON.is_tolerated(cycle.pod.tolerations):
            return None
        return {_CORDONED: nodes.cached(_cordoned, _cordoned)}

    @hook
    def explain(self, question: Question) -> Explanation | None:
        if not isinstance(question, AboutRejection) or question.node.problem:
            return None
        return Explanation(details=["is cordoned"], edits=[Edit.uncordoning(question.node)])

    def wake_ups(self) -> Iterable[WakeUp]:
        return [
            WakeUp(NODES, Change.ADDED | Change.TAINTS, _became_schedulable, alike=lambda _: None),
            WakeUp(
                ITSELF, Change.TOLERATIONS, lambda pod, _: _CORDON.is_tolerated(pod.tolerations)
            ),
        ]


def _is_cordoned(node: Node) -> bool:
    return node.unschedulable


def _cordoned(nodes: Nodes) -> Mask:
    return nodes.group_by(_is_cordoned).isin([True])


def _became_schedulable(pod: Pod, event: ClusterEvent[Node]) -> bool:
    return not event.latest.unschedulable and (event.old is None or event.old.unschedulable)
