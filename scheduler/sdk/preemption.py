"""Making room by evicting pods."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from scheduler.model.pod import Pod
from scheduler.sdk.arrays import Mask
from scheduler.sdk.view import View


@dataclass(frozen=True, slots=True, kw_only=True)
class VictimRules:
    """Which pods a search may choose. Vetoes and the profile's limits hold under any rules."""

    eligible: Callable[[Pod], bool] | None = None
    """Whether a placed pod may be a victim. By default, those of lower priority may."""
    anywhere: bool = False
    """Whether victims may be on other nodes, if on no node its own pods are enough."""
    hosts: Mask | None = None
    """The only nodes that have possible victims. It saves going through the others' pods."""
    spares: Callable[[View, Sequence[Pod]], Collection[str]] | None = None
    """A rule on a whole set of victims: the UIDs of those that must stay for the rest to go.

    The least harmful come first. The view has them all, and lacks those of earlier evictions.
    """
    is_best: "Callable[[Preemption], bool] | None" = None
    """Whether no other node could do with lesser victims. The search then ends."""
    firm: bool = False
    """Whether the freed room is kept for the preemptor against pods of every priority."""
    reason: str = ""
    """Why the victims must go, for their Event and their condition."""


@dataclass(frozen=True, slots=True)
class Preemption:
    """A node, and the victims whose eviction would make the preemptor fit there."""

    node_name: str
    """Where the preemptor would fit."""
    victims: Sequence[Pod]
    """The pods to evict."""
    broken_budgets: int = 0
    """How many of the victims would be evicted in violation of a PodDisruptionBudget."""
    cost: int = 0
    """The sum of the costs that `judge_victim` hooks gave the victims."""
    within_budgets: bool = False
    """Whether to evict through the Eviction API, which refuses to violate a budget."""
    _rules: VictimRules = field(default=VictimRules(), repr=False, compare=False, kw_only=True)
    """The rules under which the victims were chosen."""


@dataclass(frozen=True, slots=True)
class VictimSearch:
    """The result of `Handle.find_victims`."""

    options: Sequence[Preemption]
    """The possible preemptions, the least harmful first. If there are none, `why_none` says why."""
    why_none: str = ""
    """Why there is no option, for the pod's condition."""


@dataclass(slots=True)
class Eviction:
    """A preemption that is being carried out in the background."""

    preemption: Preemption
    """The node and the victims."""
    error: str = ""
    """Why it was refused, or a victim could not be evicted. The preemptor is then retried.

    Set it before the cycle ends to take the eviction back.
    """
    _own: set[str] = field(default_factory=set, init=False, repr=False, compare=False)
    """The UIDs of the victims that leave because of this eviction. It is private to the engine."""


@dataclass(frozen=True, slots=True)
class PreemptionState:
    """What a pod's earlier evictions mean for the next one."""

    leaving: Sequence[Pod] = ()
    """The victims that are still worth waiting for."""
    pause: str = ""
    """Why nothing is evicted for the pod at present, if that is so."""
