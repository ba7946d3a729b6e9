"""Tells a preemption's `status.nominatedNodeName` from that of a pod that is being bound."""

from typing import Final

from scheduler.model.pod import Pod

WAITS_ON: Final = "scheduler.berth/waits-on"
"""An annotation that repeats the nominated node while the pod waits in Permit or PreBind."""


def node_kept_for(pod: Pod) -> str:
    """Returns the node on which a preemption made room for the pod, or "".

    A nomination for a wait is valid only during that attempt, so it is ignored when read back.
    """
    node_name = pod.nominated_node
    return node_name if node_name and pod.annotations.get(WAITS_ON) != node_name else ""
