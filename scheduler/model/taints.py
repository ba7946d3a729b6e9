"""Taints and tolerations."""

from collections.abc import Iterable
from typing import Final

from scheduler.model.frozen import Frozen

CORDON: Final = "node.kubernetes.io/unschedulable"
"""The key of the taint that a cordoned node gets."""


class Toleration(Frozen, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class Taint(Frozen, frozen=True):
    key: str
    effect: str
    value: str = ""

    @property
    def is_hard(self) -> bool:
        """Whether it keeps pods off the node, and does not only discourage them."""
        return self.effect in ("NoSchedule", "NoExecute")

    def is_tolerated(self, tolerations: Iterable[Toleration]) -> bool:
        return any(
            each.effect in ("", self.effect)
            and each.key in ("", self.key)
            and (
                each.operator == "Exists"
                or (each.operator in ("", "Equal") and each.value == self.value)
            )
            for each in tolerations
        )
