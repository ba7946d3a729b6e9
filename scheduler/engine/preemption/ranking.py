"""Decides which pods may be victims, and ranks victims by the harm of evicting them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from scheduler.engine.preemption.budgets import Budgets
from scheduler.engine.preemption.judge import Judge
from scheduler.sdk import Pod, Preemption, Rejected, VictimRules


class Candidates(NamedTuple):
    pods: list[Pod]
    """The pods in the order in which a dry run puts them back: the most harmful victim first."""
    protected: set[str]
    """The UIDs of the pods that a disruption budget would protect if all were evicted."""
    costs: dict[str, int]
    """Each pod's cost as the only victim, by UID."""


class Ranking:
    """Orders victims by the costs that plugins give them, and then as kube-scheduler does."""

    def __init__(
        self,
        preemptor: Pod,
        rules: VictimRules,
        judge: Judge,
        budgets: Budgets,
        now: float,
        within_budgets: bool,
    ) -> None:
        self.rules = rules
        self.judge = judge
        self.budgets = budgets
        self.within_budgets = within_budgets
        self._now = now
        self._is_eligible = rules.eligible or (lambda pod: pod.priority < preemptor.priority)

    def costs(self, pods: Iterable[Pod]) -> dict[str, int]:
        """Returns, by UID, the cost of each of these pods that may be a victim."""
        return {
            pod.uid: cost
            for pod in filter(self._is_eligible, pods)
            if not (pod.deletion_time and pod.is_overdue(self._now))
            and not isinstance(cost := self.judge.alone(pod), Rejected)
        }

    def candidates(self, pods: Iterable[Pod], costs: dict[str, int]) -> Candidates:
        """Returns the pods that are in `costs`, in order."""
        ordered = self.by_importance([pod for pod in pods if pod.uid in costs])
        protected = self.budgets.violated_by(ordered)
        if protected or any(costs.values()):
            ordered.sort(key=lambda pod: (pod.uid not in protected, -costs[pod.uid]))
        return Candidates(ordered, protected, costs)

    def by_importance(self, pods: Iterable[Pod]) -> list[Pod]:
        return sorted(pods, key=self._order, reverse=True)

    def by_node(self, victims: Sequence[Pod], first: Iterable[str]) -> list[Preemption]:
        """Returns a preemption for each node with victims, starting with the nodes in `first`."""
        on_node: dict[str, list[Pod]] = {name: [] for name in first}
        for victim in self.by_importance(victims):
            on_node.setdefault(victim.node_name, []).append(victim)
        protected = self.budgets.violated_by(victims)
        return [
            Preemption(
                name,
                pods,
                sum(pod.uid in protected for pod in pods),
                self.judge.together(pods).cost,
                self.within_budgets,
                _rules=self.rules,
            )
            for name, pods in on_node.items()
            if pods
        ]

    def harm(self, option: Preemption, groups: Sequence[Collection[str]]) -> tuple[Any, ...]:
        """Returns the option's sort key. The lowest key is the best."""
        units = as_units(self.by_importance(option.victims), groups)
        worst = self._order(units[0][0])
        # The offset makes every victim count, also one of negative priority.
        total = sum(unit[0].priority + 2**31 for unit in units)
        return option.broken_budgets, option.cost, worst[0], total, len(units), worst[1]

    def _order(self, pod: Pod) -> tuple[int, float]:
        return pod.priority, -(pod.start_time or self._now)


def as_units(victims: Sequence[Pod], groups: Sequence[Collection[str]]) -> list[list[Pod]]:
    """Returns the victims in order, as one list for each group and for each ungrouped pod."""
    if not groups:
        return [[victim] for victim in victims]
    uids = {victim.uid for victim in victims}
    group_of = {
        uid: index for index, group in enumerate(groups) for uid in uids.intersection(group)
    }
    units: dict[object, list[Pod]] = {}
    for victim in victims:
        units.setdefault(group_of.get(victim.uid, victim.uid), []).append(victim)
    return list(units.values())
