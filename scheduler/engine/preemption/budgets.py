"""Finds the potential victims that a PodDisruptionBudget protects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from scheduler.cache.victims import Victims
from scheduler.model.budget import DisruptionBudget
from scheduler.sdk import DISRUPTION_BUDGETS, LabelSelector, Pod, View


class Budgets:
    """With `strict`, budgets cover unlabelled pods and empty selectors, as in the Eviction API."""

    def __init__(self, view: View, *, strict: bool, evicted: Sequence[Victims]) -> None:
        self._view = view
        self._strict = strict
        self._evicted = [each for each in evicted if each.pods]
        self._by_labels: dict[tuple[str, Mapping[str, str]], dict[str, DisruptionBudget]] = {}
        self._left: dict[str, int] = {}
        """By name, how many disruptions a budget allows besides those of `evicted`."""

    def violated_by(self, pods: Iterable[Pod]) -> set[str]:
        """Returns the UIDs of the pods whose eviction, in this order, would violate a budget."""
        drawn: dict[str, int] = {}
        protected = set()
        for pod in pods:
            budgets = self._covering(pod)
            if not budgets or any(pod.uid in each.pods for each in self._evicted):
                continue
            if self._strict and len(budgets) > 1:  # the Eviction API refuses such a pod
                protected.add(pod.uid)
            for name in budgets:
                drawn[name] = drawn.get(name, 0) + 1
                if drawn[name] > self._left[name]:
                    protected.add(pod.uid)
        return protected

    def _covering(self, pod: Pod) -> list[str]:
        budgets = self._by_labels.get(key := (pod.namespace, pod.labels))
        if budgets is None:
            budgets = self._by_labels[key] = {str(each): each for each in self._selecting(pod)}
            for name in budgets.keys() - self._left.keys():
                self._left[name] = self._left_of(budgets[name])
        return [name for name, b in budgets.items() if pod.name not in b.status.disrupted_pods]

    def _selecting(self, pod: Pod) -> Iterator[DisruptionBudget]:
        for anchor in LabelSelector.anchors_of(pod.labels) if pod.labels or self._strict else ():
            for budget in self._view.find(DISRUPTION_BUDGETS, (pod.namespace, anchor)):
                selector = budget.spec.selector
                if selector and selector.matches(pod.labels):
                    yield from [budget] if self._strict or not selector.is_empty else ()

    def _left_of(self, budget: DisruptionBudget) -> int:
        assert budget.spec.selector is not None
        namespace, selector, status = budget.namespace, budget.spec.selector, budget.status
        sets = (names for each in self._evicted for names in each.names(namespace, selector))
        drawn = set[str]().union(*sets) - status.disrupted_pods.keys()
        return status.disruptions_allowed - len(drawn)
