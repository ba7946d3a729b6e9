"""Taints and tolerations."""

import re
from collections.abc import Iterable
from typing import Final

from scheduler.model.frozen import Frozen

CORDON: Final = "node.kubernetes.io/unschedulable"
"""The key of the taint that a cordoned node gets."""

_INTEGER: Final = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Toleration(Frozen, frozen=True):
    """One of a pod's `tolerations`."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class Taint(Frozen, frozen=True):
    """One of a node's `taints`."""

    key: str
    effect: str
    value: str = ""

    @property
    def is_hard(self) -> bool:
        """Whether the taint keeps pods off the node, and does not only discourage them."""
        return self.effect in ("NoSchedule", "NoExecute")

    def is_tolerated(self, tolerations: Iterable[Toleration]) -> bool:
        """Whether any of these tolerations covers the taint."""
        return any(
            each.effect in ("", self.effect)
            and each.key in ("", self.key)
            and _accepts(each, self.value)
            for each in tolerations
        )


def _accepts(toleration: Toleration, value: str) -> bool:
    match toleration.operator:
        case "Exists":
            return True
        case "" | "Equal":
            return value == toleration.value
        case "Gt" | "Lt" if _is_int64(value) and _is_int64(toleration.value):
            excess = int(value) - int(toleration.value)
            return excess > 0 if toleration.operator == "Gt" else excess < 0
    return False


def _is_int64(text: str) -> bool:
    """Kubernetes takes no plus sign and no leading zero."""
    return _INTEGER.fullmatch(text) is not None and -(2**63) <= int(text) < 2**63
