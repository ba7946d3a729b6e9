"""Tells whether `status.nominatedNodeName` comes from a preemption or from a slow binding cycle."""

from typing import Final

from scheduler.model.pod import Pod

WAITS_ON: Final = "scheduler.berth/waits-on"
"""An annotation that repeats the nominated node while the pod waits in Permit or PreBind."""


def node_kept_for(pod: Pod) -> str:
    """Returns the node on which a preemption made room for the pod, or "".

    A nomination written while the pod waited in Permit or PreBind is valid only for that attempt,
    so it is ignored.
    """
    node_name = pod.nominated_node
    return node_name if node_name and pod.annotations.get(WAITS_ON) != node_name else ""
