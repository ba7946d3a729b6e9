"""Which changes could make room for a pod that NodeResourcesFit rejected."""

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

from scheduler.sdk import POD_SLOTS, PODS, ClusterEvent, Handle, Node, Pod


class RoomHints:
    """Queueing hints. Waiting pods are mostly alike, so an event's answers are cached by shape."""

    def __init__(self, handle: Handle, checked: Callable[[Pod], Iterable[tuple[str, int]]]) -> None:
        self._handle = handle
        self._checked = checked
        self._event: ClusterEvent[Any] | None = None
        self._node: Node | None = None
        self._large_enough: dict[Hashable, bool] = {}
        self._helps: dict[Hashable, bool] = {}

    def node_is_large_enough(self, pod: Pod, event: ClusterEvent[Any]) -> bool:
        if event is not self._event:
            subject, cluster = event.latest, self._handle.cluster
            self._node = cluster.node(subject.node_name) if event.kind is PODS else subject
            self._event, self._large_enough, self._helps = event, {}, {}
        if (fits := self._large_enough.get(pod.requests)) is None:
            fits = self._large_enough[pod.requests] = self._fits_beside((), pod)
        return fits

    def room_was_freed(self, pod: Pod, event: ClusterEvent[Pod]) -> bool:
        if not self.node_is_large_enough(pod, event):
            return False
        nominated_to = self._handle.nominated_node(pod)
        is_its_node = nominated_to == event.latest.node_name
        shape = pod.requests, pod.priority, bool(nominated_to), is_its_node
        if (helps := self._helps.get(shape)) is None:
            helps = self._helps[shape] = self._may_help(pod, event, nominated_to)
        return helps

    def _may_help(self, pod: Pod, event: ClusterEvent[Pod], nominated_to: str) -> bool:
        old, new, node_name = event.old, event.new, event.latest.node_name
        shrank = not (old and new) or any(
            new.requests.get(resource, 0) < old.requests.get(resource, 0)
            for resource in pod.requests
        )
        if not shrank:
            return False
        if nominated_to == node_name or self._fits_beside(self._staying(node_name, pod), pod):
            return True
        # Through affinity or spread, a pod that leaves one node can open another to preemption.
        nodes = self._handle.cluster.nodes
        return not nominated_to and bool(nodes.evictable(POD_SLOTS, pod.priority).any())

    def _staying(self, node_name: str, pod: Pod) -> Collection[Pod]:
        """The pods whose room `pod` cannot get: all but those of lower priority, and stand-ins.

        A stand-in may hold room for `pod`. The engine lets no transformer hide any other pod.
        """
        there = *self._handle.nominated_pods(node_name), *self._handle.cluster.pods_on(node_name)
        once_each = {each.uid: each for each in there}.values()
        return [
            each for each in once_each if each.priority >= pod.priority and not each.stand_in_of
        ]

    def _fits_beside(self, others: Collection[Pod], pod: Pod) -> bool:
        node = self._node
        return node is not None and all(
            wanted + sum(each.requests.get(resource, 0) for each in others)
            <= node.allocatable.get(resource, 0)
            for resource, wanted in self._checked(pod)
        )
