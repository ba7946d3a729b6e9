"""The base class of estimators, which predict usage for LoadAwareScheduling."""

from collections.abc import Sequence

from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import Resources
from scheduler.sdk.plugin import Plugin


class Estimator(Plugin):
    """Predicts what pods use. Load it like any plugin, and name it in the arg `estimator`.

    Amounts are in millicores for `cpu`, and otherwise whole units. The default estimator supplies
    the resources that a result leaves out, and all of them if a method raises.
    """

    def estimate_pod(self, pod: Pod) -> Resources | None:
        """Returns the pod's expected usage. It is called often, for pending and placed pods."""
        return None

    def estimate_node(self, node: Node) -> Resources | None:
        """Returns the node's capacity: the amounts that thresholds are percentages of."""
        return None

    def learn(self, node_name: str, measured: Sequence[tuple[Pod, Resources]]) -> None:
        """Receives each report of what a node's settled pods use; an empty one if the node goes."""
