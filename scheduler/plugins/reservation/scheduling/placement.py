"""The extra filters for a Reservation's stand-in: its `nodeName` and its allocate policy."""

from typing import Final

from scheduler.plugins.reservation.model.annotations import NODE, PLUGIN, POLICY
from scheduler.sdk import Code, Nodes, Pod, Rejected, Rejections, Tally

_OTHER_NODE: Final = Rejected(
    "node(s) didn't match the nodeName specified by reservation", Code.UNRESOLVABLE
)
_OTHER_POLICY: Final = Rejected("node(s) reservation allocate policy conflict", Code.UNRESOLVABLE)


def _has_policy(stand_in: Pod) -> bool:
    return bool(stand_in.annotations.get(POLICY))


POLICIES: Final = Tally(lambda pod: {_has_policy(pod): 1} if pod.stand_in_of == PLUGIN else None)
"""Counts Reservations with and without an allocate policy. The two sorts never share a node."""


def rejections(stand_in: Pod, nodes: Nodes) -> Rejections:
    conflicts = nodes.tally(POLICIES, not _has_policy(stand_in)) > 0
    if node_name := stand_in.annotations.get(NODE):
        named = nodes.named([node_name])
        return {_OTHER_NODE: ~named, _OTHER_POLICY: conflicts & named}
    return {_OTHER_POLICY: conflicts}
