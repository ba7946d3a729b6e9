"""Handles races with other schedulers, which do not see the pods that Berth has assumed."""

import logging
from collections.abc import Container

from scheduler.cache.cache import Cache
from scheduler.engine.binding.cycle import BindingCycles
from scheduler.engine.framework.kubelet_fit import KubeletFit
from scheduler.engine.metrics.collectors import Metrics
from scheduler.sdk import Node, Pod

log = logging.getLogger(__name__)


class Races:
    """Aborts binds that lost a race, and counts overcommits. Called after the cache is updated."""

    def __init__(
        self,
        cache: Cache,
        fit: KubeletFit,
        bindings: BindingCycles,
        profiles: Container[str],
        metrics: Metrics,
    ) -> None:
        self._cache = cache
        self._fit = fit
        self._bindings = bindings
        self._profiles = profiles
        self._metrics = metrics
        self._deferred: dict[str, None] | None = None
        """During a list of pods, the UIDs of the pods that seemed to overcommit their node."""
        self.is_scheduling = False
        """False until scheduling starts, because the pods of the first list raced with no bind."""

    def node_shrank(self, node_name: str) -> None:
        for pod in self._bindings.stoppable_on(node_name):
            self._abort_if_overcommitted(pod)

    def pod_took_room(self, pod: Pod) -> None:
        """Handles a pod that is newly bound or has grown: aborts binds that no longer fit."""
        if not (self.is_scheduling and self._fit.overcommitted_in(pod)):
            return
        for ours in self._bindings.stoppable_on(pod.node_name):
            self._abort_if_overcommitted(ours)
        if self._deferred is None:
            self._count(pod)
        else:
            self._deferred[pod.uid] = None

    def pod_appeared(self, pod: Pod) -> None:
        """Aborts the binds whose host ports or anti-affinity conflict with a newly bound pod."""
        if not (node := self._cache.node(pod.node_name)):
            return
        for ours in self._bindings.stoppable():
            if cause := clash(ours.cycle.pod, ours.node, pod, node):
                self._bindings.withdraw(ours.cycle.pod.uid, f"pod {pod} {cause} meanwhile")

    def list_began(self) -> None:
        """Defers counting overcommits: a list delivers new pods before it reveals deleted ones."""
        self._deferred = self._deferred or {}

    def list_ended(self) -> None:
        """Counts the deferred overcommits, one for each node, as the order of binds is unknown."""
        deferred, self._deferred = self._deferred or {}, None
        counted: set[str] = set()
        for pod in filter(None, map(self._cache.pod, deferred)):
            if pod.node_name not in counted and self._count(pod):
                counted.add(pod.node_name)

    def _count(self, pod: Pod) -> bool:
        """Counts and logs an overcommit by bound pods. Returns whether there was one."""
        bound = self._fit.bound_on(pod.node_name)
        is_shared = any(each.scheduler_name in self._profiles for each in bound)
        resources = self._fit.overcommitted_in(pod, among=bound) if is_shared else []
        if resources:
            self._metrics.overcommits.inc()
            log.warning(
                "node %s is overcommitted in %s: pod %s of %s was bound but no longer fit",
                pod.node_name,
                " and ".join(resources),
                pod,
                pod.scheduler_name,
            )
        return bool(resources)

    def _abort_if_overcommitted(self, pod: Pod) -> None:
        if resources := self._fit.overcommitted_in(pod):
            short = " and ".join(resources)
            self._bindings.withdraw(pod.uid, f'node "{pod.node_name}" ran out of {short} meanwhile')


def clash(pod: Pod, node: Node, other: Pod, others_node: Node) -> str:
    """Returns why the two pods conflict, or "" if they do not."""
    if node.name == others_node.name:
        for port in pod.host_ports:
            if any(map(port.overlaps, other.host_ports)):
                return f"took host port {port.port}"
    for owner, target in (pod, other), (other, pod):
        for term in owner.affinity.pod_anti_affinity.required:
            domain = node.labels.get(term.topology_key)
            if domain is None or domain != others_node.labels.get(term.topology_key):
                continue
            # A namespace selector counts as a match: the pod's next attempt evaluates it in full.
            namespaces = term.namespaces or (owner.namespace,)
            is_in_scope = term.namespace_selector or target.namespace in namespaces
            if is_in_scope and term.label_selector and term.label_selector.matches(target.labels):
                return f"came to {term.topology_key}={domain}, against a required anti-affinity"
    return ""
