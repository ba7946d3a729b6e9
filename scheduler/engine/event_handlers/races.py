"""Sharing nodes with other schedulers, which see no pod of ours before it is bound."""

import logging
from collections.abc import Container

from scheduler.cache.cache import Cache
from scheduler.engine.binding.cycle import BindingCycles
from scheduler.engine.event_handlers.clashes import clash
from scheduler.engine.framework.kubelet_fit import KubeletFit
from scheduler.engine.metrics.collectors import Metrics
from scheduler.sdk import Pod

log = logging.getLogger(__name__)


class Races:
    """Only the owner calls it, once the cache has the news."""

    def __init__(
        self,
        cache: Cache,
        room: KubeletFit,
        bindings: BindingCycles,
        profiles: Container[str],
        metrics: Metrics,
    ) -> None:
        self._cache = cache
        self._room = room
        self._bindings = bindings
        self._profiles = profiles
        self._metrics = metrics
        self._suspects: dict[str, None] | None = None
        """While pods are being listed: by UID, those that seemed to overcommit their node."""
        self.is_scheduling = False
        """Before that, news of bound pods is history and no race of ours."""

    def node_shrank(self, node_name: str) -> None:
        for pod in self._bindings.stoppable_on(node_name):
            self._give_way(pod)

    def pod_took_room(self, pod: Pod) -> None:
        """For a pod that the API server shows as newly bound, or as grown."""
        if not (self.is_scheduling and self._room.overcommitted_in(pod)):
            return
        for ours in self._bindings.stoppable_on(pod.node_name):
            self._give_way(ours)
        if self._suspects is None:
            self._count(pod)
        else:
            self._suspects[pod.uid] = None

    def pod_appeared(self, pod: Pod) -> None:
        """For a pod that someone else has bound. Ours give way if they cannot run beside it."""
        if not (node := self._cache.node(pod.node_name)):
            return
        for ours in self._bindings.stoppable():
            if cause := clash(ours.cycle.pod, ours.node, pod, node):
                self._bindings.withdraw(ours.cycle.pod.uid, f"pod {pod} {cause} meanwhile")

    def list_began(self) -> None:
        """A list shows the pods that came before those that left, so it is judged at its end."""
        self._suspects = self._suspects or {}

    def list_ended(self) -> None:
        """The order of the binds in a gap is not known, so each node counts once."""
        suspects, self._suspects = self._suspects or {}, None
        counted: set[str] = set()
        for pod in filter(None, map(self._cache.pod, suspects)):
            if pod.node_name not in counted and self._count(pod):
                counted.add(pod.node_name)

    def _count(self, pod: Pod) -> bool:
        """Only bound pods count: a bind that is on its way may fail, and is judged if it lands."""
        bound = self._room.bound_on(pod.node_name)
        is_shared = any(each.scheduler_name in self._profiles for each in bound)
        resources = self._room.overcommitted_in(pod, among=bound) if is_shared else []
        if resources:
            self._metrics.overcommits.inc()
            log.warning(
                "node %s is overcommitted in %s: pod %s of %s took room that was no longer free",
                pod.node_name,
                " and ".join(resources),
                pod,
                pod.scheduler_name,
            )
        return bool(resources)

    def _give_way(self, pod: Pod) -> None:
        if resources := self._room.overcommitted_in(pod):
            short = " and ".join(resources)
            self._bindings.withdraw(pod.uid, f'node "{pod.node_name}" ran out of {short} meanwhile')
