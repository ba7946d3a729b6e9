"""The two things that `status.nominatedNodeName` can say of a pending pod."""

from typing import Final

from scheduler.model.pod import Pod

WAITS_ON: Final = "scheduler.berth/waits-on"
"""Names the nominated node too, if the pod only waits there on Permit or in PreBind."""


def node_kept_for(pod: Pod) -> str:
    """The node on which room was made for the pod; empty for none.

    A wait ends with its attempt, so its nomination keeps no room when it is read back later.
    """
    node_name = pod.nominated_node
    return node_name if node_name and pod.annotations.get(WAITS_ON) != node_name else ""
