"""NodeResourcesFit's queueing hints, which say whether an event could make room for a pod."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import partial

from scheduler.sdk import (
    NODES,
    PODS,
    Change,
    ClusterEvent,
    DeviceSupply,
    Handle,
    Node,
    Pod,
    WakeUp,
)


class RoomHints:
    def __init__(self, handle: Handle, checked: Callable[[Pod], Iterable[tuple[str, int]]]) -> None:
        self._handle = handle
        self._checked = checked
        self._devices = handle.shared(DeviceSupply)

    def wake_ups(self) -> Iterator[WakeUp]:
        freed = Change.DELETED | Change.RESOURCES
        yield WakeUp(
            NODES,
            Change.ADDED | Change.RESOURCES,
            lambda pod, event: self._fits(pod, event.latest, beside=()),
            alike=lambda pod: pod.requests,
        )
        yield WakeUp(
            PODS,
            freed,
            partial(self._left_enough_room, may_evict=True),
            only_for=lambda pod: not self._awaits_its_victims(pod),
            alike=_demand,
            on_rejected_nodes=True,
        )
        yield WakeUp(
            PODS,
            freed,
            partial(self._left_enough_room, may_evict=False),
            only_for=self._awaits_its_victims,
            alike=lambda pod: pod.requests,
            on_rejected_nodes=True,
        )
        yield WakeUp(
            PODS,
            freed,
            _shrank,
            pod_keys=lambda pod: filter(None, [self._handle.nominated_node(pod)]),
            event_keys=lambda event: [event.latest.node_name],
            alike=_demand,
        )

    def _awaits_its_victims(self, pod: Pod) -> bool:
        """Whether the pod is nominated and would evict no others, so that only free room helps."""
        node_name, now = self._handle.nominated_node(pod), self._handle.now()
        neighbours = self._handle.cluster.pods_on(node_name)
        return bool(node_name) and not any(each.is_overdue(now) for each in neighbours)

    def _left_enough_room(self, pod: Pod, event: ClusterEvent[Pod], *, may_evict: bool) -> bool:
        node = self._handle.cluster.node(event.latest.node_name)
        return (
            node is not None
            and _shrank(pod, event)
            and self._fits(pod, node, beside=())
            and self._fits(pod, node, beside=self._staying(node.name, pod, may_evict))
        )

    def _staying(self, node_name: str, pod: Pod, may_evict: bool) -> Collection[Pod]:
        """Returns the node's pods whose room `pod` cannot get.

        Stand-ins are omitted, because a stand-in may hold room for `pod`. No transformer can hide
        any other pod. The pods of urgent holds are included, because the end of such a hold arrives
        as a deletion.
        """
        there = *self._handle.nominated_pods(node_name), *self._handle.cluster.pods_on(node_name)
        held = self._handle.cluster.holds_on(node_name) if may_evict else ()
        urgent = (each.pod for each in held if each.hold.urgent)
        once_each = {each.uid: each for each in (*urgent, *there)}.values()
        return [
            each
            for each in once_each
            if not (each.stand_in_of or (may_evict and each.priority < pod.priority))
        ]

    def _fits(self, pod: Pod, node: Node, beside: Collection[Pod]) -> bool:
        return all(
            wanted + sum(each.requests.get(resource, 0) for each in beside)
            <= node.allocatable.get(resource, 0)
            for resource, wanted in self._checked(pod)
            if node.allocatable.get(resource) or not self._devices.total(resource)
        )


def _demand(pod: Pod) -> Hashable:
    return pod.requests, pod.priority


def _shrank(pod: Pod, event: ClusterEvent[Pod]) -> bool:
    old, new = event.old, event.new
    return not (old and new) or any(
        new.requests.get(resource, 0) < old.requests.get(resource, 0) for resource in pod.requests
    )
