"""Allows two pods in each rack. The filter counts other nodes' pods, so it uses the baseline."""

from scheduler.sdk import POD_SLOTS, Amounts, Cycle, Nodes, Plugin, Rejected, Rejections


def _pods(nodes: Nodes) -> Amounts:
    return nodes.requested(POD_SLOTS)


class TwoPerRack(Plugin):
    uses_baseline = True

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        everywhere = nodes.baseline.nodes
        by_rack = everywhere.label("rack").totals(_pods(everywhere))
        nearby = by_rack[nodes.label("rack").codes] + nodes.own_change(_pods)
        return {Rejected("node(s) were in a full rack"): nearby >= 2}
