"""Making room by evicting pods."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scheduler.model.pod import Pod


@dataclass(frozen=True, slots=True)
class Preemption:
    """A node, and the victims whose eviction would make the preemptor fit there."""

    node_name: str
    victims: Sequence[Pod]
    broken_budgets: int = 0
    """How many of the victims would be evicted in violation of a PodDisruptionBudget."""
    cost: int = 0
    """The sum of the costs that `judge_victim` hooks gave the victims."""
    within_budgets: bool = False
    """Whether to evict through the Eviction API, which refuses to violate a budget."""


@dataclass(frozen=True, slots=True)
class VictimSearch:
    options: Sequence[Preemption]
    """The possible preemptions, the least harmful first. If there are none, `why_none` says why."""
    why_none: str = ""


@dataclass(slots=True)
class Eviction:
    """A preemption that is being carried out in the background."""

    preemption: Preemption
    error: str = ""
    """Why it was refused, or a victim could not be evicted. The preemptor is then retried."""
    _staying: set[str] = field(default_factory=set, init=False, repr=False, compare=False)
    """The UIDs of the victims that will not be evicted after all. It is private to the engine."""
