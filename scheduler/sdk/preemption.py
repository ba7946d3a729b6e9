"""The inputs and results of preemption."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from scheduler.model.pod import Pod
from scheduler.sdk.arrays import Mask
from scheduler.sdk.view import View


@dataclass(frozen=True, slots=True, kw_only=True)
class VictimRules:
    """Which pods preemption may choose.

    Vetoes and the profile's limits apply under any rules. To prefer some victims, give the others a
    cost in `Plugin.judge_victim`.
    """

    eligible: Callable[[Pod], bool] | None = None
    """Replaces the test for lower priority."""
    anywhere: bool = False
    """Allows victims on other nodes.

    They are chosen only if no node's own pods are enough.
    """
    hosts: Mask | None = None
    """The only nodes with possible victims.

    It saves looking at the pods of the other nodes.
    """
    spares: Callable[[View, Sequence[Pod]], Collection[str]] | None = None
    """Returns the UIDs to drop from a set of victims.

    Use it for a rule about the whole set, such as a guarantee that the victims must not breach
    together. The victims come least harmful first. The view still has them all, but lacks the
    victims of earlier evictions.
    """
    is_best: "Callable[[Preemption], bool] | None" = None
    """Whether the search can stop at this option.

    Return True only if no other node could do with less harmful victims.
    """
    firm: bool = False
    """Keeps the freed capacity from pods of every priority."""
    reason: str = ""
    """Text for the victims' Events.

    Their conditions get it too.
    """


@dataclass(frozen=True, slots=True)
class Preemption:
    """A node, and the victims to evict so that a pod fits there."""

    node_name: str
    victims: Sequence[Pod]
    broken_budgets: int = 0
    """How many evictions would violate a budget."""
    cost: int = 0
    """The sum of the `judge_victim` costs."""
    within_budgets: bool = False
    """Whether to use the Eviction API.

    That API refuses to violate a PodDisruptionBudget.
    """
    _rules: VictimRules = field(default=VictimRules(), repr=False, compare=False, kw_only=True)
    """The rules under which the victims were chosen. They are private to the engine."""


@dataclass(frozen=True, slots=True)
class VictimSearch:
    """The result of `Handle.find_victims`."""

    options: Sequence[Preemption]
    """The least harmful comes first."""
    why_none: str = ""
    """Why there is no option."""


@dataclass(slots=True)
class Eviction:
    """A preemption in progress."""

    preemption: Preemption
    error: str = ""
    """Why it was refused or failed.

    The preemptor is then retried. Set this field before the cycle ends to cancel the eviction.
    """
    _own: set[str] = field(default_factory=set, init=False, repr=False, compare=False)
    """The UIDs of the victims that leave because of this eviction. It is private to the engine."""


@dataclass(frozen=True, slots=True)
class PreemptionState:
    """The result of `Handle.preemption_state`."""

    leaving: Sequence[Pod] = ()
    """The victims to wait for."""
    pause: str = ""
    """Why the pod's preemption is paused, if it is.

    Berth pauses a pod whose evictions repeatedly lead to no binding.
    """
