"""Making room by evicting pods."""

from collections.abc import Sequence
from dataclasses import dataclass

from scheduler.model.pod import Pod


@dataclass(frozen=True, slots=True)
class Preemption:
    """With these pods gone, the pod would fit this node."""

    node_name: str
    victims: Sequence[Pod]
    broken_budgets: int = 0
    """How many of the victims a disruption budget would rather keep."""
    cost: int = 0
    """What plugins added in `judge_victim`."""
    within_budgets: bool = False
    """Evict through the Eviction API, which refuses to break a budget."""


@dataclass(frozen=True, slots=True)
class VictimSearch:
    options: Sequence[Preemption]
    """The least harmful first."""
    why_none: str = ""


@dataclass(slots=True)
class Eviction:
    """A preemption that is being carried out in the background."""

    preemption: Preemption
    error: str = ""
    """Set if it was refused, or a victim could not be evicted. The preemptor is then retried."""
