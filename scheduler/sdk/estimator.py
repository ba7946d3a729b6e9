"""The base class of estimators, which predict usage for LoadAwareScheduling."""

from collections.abc import Sequence

from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import Resources
from scheduler.sdk.plugin import Plugin


class Estimator(Plugin):
    """Predicts usage for LoadAwareScheduling.

    Load it like any plugin, and name it in the arg `estimator`. The default estimator supplies the
    resources that a result leaves out, and all of them if a method raises.
    """

    def estimate_pod(self, pod: Pod) -> Resources | None:
        """Returns the pod's expected usage.

        It is called often, for pending and placed pods.
        """
        return None

    def estimate_node(self, node: Node) -> Resources | None:
        """Returns the capacity that thresholds refer to."""
        return None

    def learn(self, node_name: str, measured: Sequence[tuple[Pod, Resources]]) -> None:
        """Receives the measured usage of a node's pods.

        Pods that have only just started are left out. The list is empty when the node is deleted.
        """
