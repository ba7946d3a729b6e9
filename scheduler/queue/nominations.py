"""Records the node to which each pending pod is nominated, like kube-scheduler's nominator."""

from collections.abc import Callable
from typing import Final

from scheduler.sdk import Pod

FIRM: Final = 2**31 - 1
"""The priority stored for a firm nomination, whose room no other pod may take."""


class Nominations:
    """Stores each pod with its nominated node as its `node_name`."""

    def __init__(self, on_change: Callable[[Pod | None, Pod | None], None]) -> None:
        self._on_change = on_change
        self._pods: dict[str, Pod] = {}
        self._by_node: dict[str, dict[str, Pod]] = {}
        self.firm: dict[str, str] = {}
        """The node of each firm nomination, by pod UID. Any other nomination ends the firmness."""

    def __len__(self) -> int:
        return len(self._pods)

    def node_of(self, pod: Pod) -> str:
        nominated = self._pods.get(pod.uid)
        return nominated.node_name if nominated else ""

    def on(self, node_name: str) -> list[Pod]:
        return list(self._by_node.get(node_name, {}).values())

    def set(self, pod: Pod, node_name: str) -> Pod | None:
        """Nominates the pod, or clears the nomination for "". Returns the old entry if it moved."""
        old = self._pods.pop(pod.uid, None)
        if pod.uid in self.firm:
            if self.firm[pod.uid] == node_name:
                pod = pod.replace(priority=FIRM)
            else:
                del self.firm[pod.uid]
        if not (old or node_name):
            return None
        if old:
            del self._by_node[old.node_name][old.uid]
            if not self._by_node[old.node_name]:
                del self._by_node[old.node_name]
        new = pod.replace(node_name=node_name) if node_name else None
        if new:
            self._pods[new.uid] = self._by_node.setdefault(node_name, {})[new.uid] = new
        self._on_change(old, new)
        return old if old and old.node_name != node_name else None
