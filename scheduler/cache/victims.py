"""Indexes preemption's victims by label, so that budget checks need not scan them."""

from collections.abc import Iterator, Mapping, Set

from scheduler.cache.index import Index
from scheduler.cache.placed_pods import Placed, PlacedPods
from scheduler.sdk import LabelSelector, Pod

_Class = tuple[str, Mapping[str, str]]
"""A namespace and labels, which are all that a PodDisruptionBudget selects by."""


class Victims:
    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self._names: dict[_Class, set[str]] = {}
        self._classes = Index[_Class]()

    def add(self, pod: Pod) -> None:
        self.pods[pod.uid] = pod
        if (key := (pod.namespace, pod.labels)) not in self._names:
            self._names[key] = set()
            self._classes.add(key, _headings(pod))
        self._names[key].add(pod.name)

    def remove(self, uid: str) -> None:
        if pod := self.pods.pop(uid, None):
            names = self._names.get(key := (pod.namespace, pod.labels), set())
            names.discard(pod.name)
            if not names and self._names.pop(key, None) is not None:
                self._classes.remove(key, _headings(pod))

    def names(self, namespace: str, selector: LabelSelector) -> Iterator[Set[str]]:
        """Yields, in several sets, the names of the pods that the selector matches."""
        for anchor in selector.anchors():
            keys = self._classes[namespace, anchor]
            yield from (self._names[key] for key in keys if selector.matches(key[1]))


class Leaving(Victims):
    """The victims of evictions under way, until the cache shows them as terminating or gone."""

    def __init__(self, placed: PlacedPods) -> None:
        super().__init__()
        self._placed = placed
        self._counted = placed.of(())
        self._uncounted: dict[str, Placed] = {}

    def add(self, pod: Pod) -> None:
        """Stores the cache's version of the pod, replacing any earlier version."""
        self.remove(pod.uid)
        if (placed := self._placed.get(pod.uid)) and not placed.pod.terminating:
            super().add(placed.pod)
            self._uncounted[pod.uid] = placed

    def remove(self, uid: str) -> None:
        super().remove(uid)
        if self._uncounted.pop(uid, None) is None:
            self._counted.remove(uid)

    def goes_anyway(self, pod: Pod) -> bool:
        """Whether the pod is terminating, or an eviction of it is under way."""
        return pod.terminating or pod.uid in self.pods

    @property
    def counted(self) -> PlacedPods:
        """The pods with their tallies, which are computed lazily, as few searches need them."""
        while self._uncounted:
            self._counted.restore(self._uncounted.popitem()[1])
        return self._counted


def _headings(pod: Pod) -> list[tuple[str, object]]:
    return [(pod.namespace, anchor) for anchor in LabelSelector.anchors_of(pod.labels)]
