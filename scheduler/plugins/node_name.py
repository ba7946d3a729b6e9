"""Keeps a pod that sets `spec.nodeName` off all other nodes."""

from collections.abc import Iterable
from typing import Final

from scheduler.sdk import NODES, Change, Code, Cycle, Nodes, Plugin, Rejected, Rejections, WakeUp

_OTHER_NODE: Final = Rejected("node(s) didn't match the requested node name", Code.UNRESOLVABLE)


class NodeName(Plugin):
    node_local = True

    def signature(self, cycle: Cycle) -> object:
        return cycle.pod.node_name

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        name = cycle.pod.node_name
        return {_OTHER_NODE: ~nodes.named([name])} if name else None

    def wake_ups(self) -> Iterable[WakeUp]:
        return [WakeUp(NODES, Change.ADDED)]
