"""Rules in the easy form that say what they read, so that Berth keeps their answers."""

from scheduler.sdk import Cycle, Node, Plugin, Rejected, depends_on


class SpotOnlyForBatch(Plugin):
    """The README's rule."""

    @depends_on("pod", "node")
    def filter(self, cycle: Cycle, node: Node) -> Rejected | None:
        if node.labels.get("capacity") == "spot" and cycle.pod.labels.get("class") != "batch":
            return Rejected("node(s) were spot capacity")
        return None


class Declared(Plugin):
    """The filter of `PerNode`, to which every node is distinct, and a score by size."""

    @depends_on("pod", "node")
    def filter(self, cycle: Cycle, node: Node) -> Rejected | None:
        if node.name.endswith("0") and cycle.pod.labels.get("class") != "batch":
            return Rejected("node(s) were kept for batch pods")
        return None

    @depends_on("pod.requests[cpu]", "node.allocatable[cpu]")
    def score(self, cycle: Cycle, node: Node) -> int:
        return max(0, 100 - 1000 * cycle.pod.requests.get("cpu", 0) // node.allocatable["cpu"])
