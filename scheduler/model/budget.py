"""PodDisruptionBudgets."""

from typing import Final

import msgspec

from scheduler.model.frozen import Frozen
from scheduler.model.kind import Kind, Object, decoder_for
from scheduler.model.selectors import LabelSelector


class _Spec(Frozen, frozen=True):
    selector: LabelSelector | None = None


class _Status(Frozen, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] = msgspec.field(default_factory=dict)
    """Pods whose eviction `disruptions_allowed` already reflects."""


class DisruptionBudget(Object, frozen=True, kw_only=True):
    spec: _Spec = _Spec()
    status: _Status = msgspec.field(default_factory=_Status)


DISRUPTION_BUDGETS: Final = Kind(
    "policy/v1",
    "PodDisruptionBudget",
    "poddisruptionbudgets",
    decoder_for(DisruptionBudget),
    index=lambda budget: [
        (budget.namespace, anchor)
        for anchor in (budget.spec.selector.anchors() if budget.spec.selector else ())
    ],
)
"""A plugin that evicts pods must watch these."""
