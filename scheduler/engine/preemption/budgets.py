"""Which would-be victims a disruption budget protects."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from scheduler.sdk import DISRUPTION_BUDGETS, LabelSelector, Pod, View


class Budgets:
    """With `strict`, budgets cover unlabelled pods and empty selectors, as in the Eviction API."""

    def __init__(self, view: View, *, strict: bool, evicted: Collection[Pod]) -> None:
        self._view = view
        self._strict = strict
        self._evicted = {pod.uid for pod in evicted}
        self._drawn = Counter(name for pod in evicted for name, _ in self._covering(pod))

    def violated_by(self, pods: Iterable[Pod]) -> set[str]:
        """Returns the UIDs of the pods whose eviction, in this order, would violate a budget."""
        drawn = Counter[str]()
        protected = set()
        for pod in (pod for pod in pods if pod.uid not in self._evicted):
            budgets = dict(self._covering(pod))
            if self._strict and len(budgets) > 1:  # the Eviction API refuses such a pod
                protected.add(pod.uid)
            for name, allowed in budgets.items():
                drawn[name] += 1
                if self._drawn[name] + drawn[name] > allowed:
                    protected.add(pod.uid)
        return protected

    def _covering(self, pod: Pod) -> Iterator[tuple[str, int]]:
        """Yields each budget that covers the pod, with the disruptions that it allows."""
        for anchor in LabelSelector.anchors_of(pod.labels) if pod.labels or self._strict else ():
            for budget in self._view.find(DISRUPTION_BUDGETS, (pod.namespace, anchor)):
                selector, status = budget.spec.selector, budget.status
                if not (selector and selector.matches(pod.labels)):
                    continue
                if (selector.is_empty and not self._strict) or pod.name in status.disrupted_pods:
                    continue
                yield str(budget), status.disruptions_allowed
