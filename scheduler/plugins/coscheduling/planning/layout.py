"""Defines the results of planning: a `Layout` of members, or the `Shortfall` that prevents one."""

from dataclasses import dataclass, field
from typing import Protocol

from scheduler.plugins.coscheduling.filter import Domain, FilterState
from scheduler.plugins.coscheduling.holds import Assignment
from scheduler.plugins.coscheduling.quorum import Part
from scheduler.sdk import (
    FROM_STAND_INS,
    Amounts,
    Decision,
    Failure,
    Nodes,
    Overlay,
    Pod,
    Preemption,
    paced,
)


@dataclass(slots=True)
class Layout:
    """A tentative placement of members, with the evictions that it needs."""

    view: Overlay
    strategy: "RoomStrategy | None" = None
    packed: bool = False
    """Whether members go to the fullest feasible node, whatever the scores."""
    decisions: list[Decision] = field(default_factory=list)
    assigned: list[Assignment] = field(default_factory=list)
    evictions: list[tuple[Pod, Preemption]] = field(default_factory=list)
    emptied: set[str] = field(default_factory=set)
    """The nodes whose pods `Draining` has removed from the view."""
    domains: dict[str, Domain] = field(default_factory=dict)
    """The domain of each member that has one, by its UID."""
    removed: list[Pod] = field(default_factory=list)
    """The pods that the strategy has taken out of the view."""

    def trial(self) -> "Layout":
        """Returns a layout on top of this one, in which to try one more pod set. See `adopt`."""
        view, strategy = self.view.overlay(), self.strategy
        return Layout(
            view, strategy, self.packed, evictions=[*self.evictions], emptied={*self.emptied}
        )

    async def adopt(self, trial: "Layout") -> None:
        """Copies the trial's changes into this layout, since stacked overlays are slow to read."""
        async for pod in paced(trial.removed):
            self.view.remove_pod(pod)
        async for each in paced(trial.assigned):
            self.view.add_pod(each.pod, each.node_name, each.claims or {})
        self.decisions += trial.decisions
        self.assigned += trial.assigned
        self.removed += trial.removed
        self.domains |= trial.domains
        self.evictions, self.emptied = trial.evictions, trial.emptied

    def assign(self, decision: Decision, domain: Domain | None = None) -> None:
        node_name, stand_ins = decision.node_name or "", []
        if FROM_STAND_INS in decision.claims:
            seen = {pod.uid for pod in decision.cycle.view.pods_on(node_name)}
            stand_ins = [
                p for p in self.view.pods_on(node_name) if p.stand_in_of and p.uid not in seen
            ]
        self.view.add_pod(decision.pod, node_name, decision.claims)
        self.decisions.append(decision)
        self.assigned.append(Assignment(decision.pod, node_name, decision.claims, stand_ins))
        if domain:
            self.domains[decision.pod.uid] = domain

    def take_back(self) -> None:
        """Undoes the last `assign`."""
        pod = self.decisions.pop().pod
        self.view.remove_pod(pod)
        self.assigned.pop()
        self.domains.pop(pod.uid, None)

    @property
    def disruption(self) -> tuple[int, ...]:
        options = [option for _, option in self.evictions]
        priorities = [victim.priority for option in options for victim in option.victims]
        broken, cost = sum(o.broken_budgets for o in options), sum(o.cost for o in options)
        return (broken, cost, max(priorities), len(priorities)) if priorities else ()

    def harm(self, penalty: Amounts) -> tuple[object, ...]:
        """A sort key: first the evictions, and then the nodes and pods that must be waited for."""
        stuck = int(penalty[self.view.nodes.named(self.emptied)].sum())
        return self.disruption, stuck, len(self.removed)


@dataclass(frozen=True, slots=True)
class Shortfall:
    part: Part
    placed: int
    failure: Failure
    """Why the next member did not fit."""
    essential: str = ""
    """That member's name, if the gang has spare members but needs one of this kind."""

    def __str__(self) -> str:
        gang, spec, need = self.part
        room = spec.minimum - need + self.placed
        lacking = f", but it needs one like {self.essential}" if self.essential else ""
        return f"gang {gang.id}: room for {room} of {spec.minimum}{lacking}: {self.failure.message}"


class RoomStrategy(Protocol):
    """A way to make room for a member that fits nowhere."""

    domains_compared: int
    is_rehearsed: bool
    """Whether a try is so costly that each domain is first checked with all victims removed."""

    def room(self, nodes: Nodes, resource: str) -> Amounts: ...

    def penalty(self, nodes: Nodes) -> Amounts: ...

    def may_remove(self, pod: Pod) -> bool: ...

    async def place(
        self, layout: Layout, failed: Decision, state: FilterState
    ) -> Decision | None: ...
