"""Checks resource fit as the kubelet does: with untransformed amounts, and without stand-ins."""

from collections import Counter
from collections.abc import Container, Iterable

from scheduler.cache.cache import Cache
from scheduler.cache.placed_pods import REQUESTED, charge
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.object_transformers import ObjectTransformers
from scheduler.sdk import POD_SLOTS, Node, Pod, is_extended


class KubeletFit:
    """Prevents binds that the kubelet would reject, since a rejected pod fails permanently."""

    def __init__(self, cache: Cache, objects: ObjectTransformers) -> None:
        self._cache = cache
        self._objects = objects

    def check_fits(
        self, pod: Pod, node: Node, altered_by: Iterable[str], served: Container[str]
    ) -> None:
        """Raises if the pod fits only because the `altered_by` plugins changed the view.

        `served` names the resources that devices supply if the node does not list them.
        """
        plugins = set(altered_by)
        if self._objects.changed_any:
            involved = (pod, node, *self._cache.pods_on(node.name))
            plugins |= {
                each.plugin for obj in involved for each in self._objects.transformations(obj)
            }
        if not plugins:
            return
        free = self._free(node, self._cache.pods_on(node.name))
        for resource, wanted in self._demand(pod, node).items():
            if wanted > free[resource] and (
                node.allocatable.get(resource) or resource not in served
            ):
                raise HookError(
                    f"{', '.join(sorted(plugins))} invented room: node {node} really has "
                    f"{max(free[resource], 0)} of {resource} free, and the pod requests {wanted}"
                )

    def bound_on(self, node_name: str) -> list[Pod]:
        """The pods that the API server has shown on the node."""
        pods = self._cache.pods_on(node_name)
        return [pod for pod in pods if not (pod.stand_in_of or pod.uid in self._cache.assumed)]

    def overcommitted_in(self, pod: Pod, among: Iterable[Pod] | None = None) -> list[str]:
        """Returns which of the pod's resources are overcommitted by the node's pods, or `among`."""
        node = self._cache.node(pod.node_name)
        if node is None:
            return []
        if not (self._objects.changed_any or self._looks_full(node, charge(pod))):
            return []
        free = self._free(node, self._cache.pods_on(node.name) if among is None else among)
        return [resource for resource in self._demand(pod, node) if free[resource] < 0]

    def _looks_full(self, node: Node, resources: Iterable[str]) -> bool:
        requested = self._cache.placed_pods.counts(REQUESTED).at
        for resource in resources:
            if requested(resource, node.name) > node.allocatable.get(resource, 0):
                return True
        return False

    def _free(self, node: Node, pods: Iterable[Pod]) -> Counter[str]:
        free = Counter(self._objects.real_amounts(node))
        for pod in pods:
            if not pod.stand_in_of:
                free.subtract(self._demand(pod, node))
        return free

    def _demand(self, pod: Pod, node: Node) -> dict[str, int]:
        """Returns the pod's real requests, less extended resources that the node does not list."""
        listed = self._objects.real_amounts(node)
        requests = {**self._objects.real_amounts(pod), POD_SLOTS: 1}
        if any(each.is_extended for each in pod.claim_refs):  # devices supply what the node lacks
            return {name: n for name, n in requests.items() if listed.get(name)}
        return {name: n for name, n in requests.items() if name in listed or not is_extended(name)}
