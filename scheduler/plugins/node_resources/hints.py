"""Which changes could make room for a pod that NodeResourcesFit rejected."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator

from scheduler.sdk import (
    NODES,
    POD_SLOTS,
    PODS,
    Change,
    ClusterEvent,
    Handle,
    LabelSelector,
    Node,
    Pod,
    WakeUp,
)


class RoomHints:
    def __init__(self, handle: Handle, checked: Callable[[Pod], Iterable[tuple[str, int]]]) -> None:
        self._handle = handle
        self._checked = checked

    def wake_ups(self) -> Iterator[WakeUp]:
        freed = Change.DELETED | Change.RESOURCES
        yield WakeUp(
            NODES,
            Change.ADDED | Change.RESOURCES,
            lambda pod, event: self._fits(pod, event.latest, beside=()),
            alike=lambda pod: pod.requests,
        )
        yield WakeUp(PODS, freed, self._left_enough_room, alike=_demand, on_rejected_nodes=True)
        yield WakeUp(
            PODS,
            freed,
            _shrank,
            pod_keys=lambda pod: filter(None, [self._handle.nominated_node(pod)]),
            event_keys=lambda event: [event.latest.node_name],
            alike=_demand,
        )
        # Through affinity, spread or a claim, a pod that leaves one node can open another to
        # preemption. Those plugins do not hear of it if this one was first to reject every node.
        yield WakeUp(
            PODS,
            Change.DELETED,
            self._may_preempt,
            only_for=lambda pod: not self._handle.nominated_node(pod),
            pod_keys=lambda pod: _ties(pod, selects="placed", is_selected="pending"),
            event_keys=lambda event: _ties(event.latest, selects="pending", is_selected="placed"),
            alike=lambda pod: pod.priority,
        )

    def _left_enough_room(self, pod: Pod, event: ClusterEvent[Pod]) -> bool:
        node = self._handle.cluster.node(event.latest.node_name)
        return (
            node is not None
            and _shrank(pod, event)
            and self._fits(pod, node, beside=())
            and self._fits(pod, node, beside=self._staying(node.name, pod))
        )

    def _may_preempt(self, pod: Pod, event: ClusterEvent[Pod]) -> bool:
        return bool(self._handle.cluster.nodes.evictable(POD_SLOTS, pod.priority).any())

    def _staying(self, node_name: str, pod: Pod) -> Collection[Pod]:
        """The pods whose room `pod` cannot get: all but those of lower priority, and stand-ins.

        A stand-in may hold room for `pod`. The engine lets no transformer hide any other pod.
        """
        there = *self._handle.nominated_pods(node_name), *self._handle.cluster.pods_on(node_name)
        once_each = {each.uid: each for each in there}.values()
        return [
            each for each in once_each if each.priority >= pod.priority and not each.stand_in_of
        ]

    def _fits(self, pod: Pod, node: Node, beside: Collection[Pod]) -> bool:
        return all(
            wanted + sum(each.requests.get(resource, 0) for each in beside)
            <= node.allocatable.get(resource, 0)
            for resource, wanted in self._checked(pod)
        )


def _demand(pod: Pod) -> Hashable:
    return pod.requests, pod.priority


def _shrank(pod: Pod, event: ClusterEvent[Pod]) -> bool:
    old, new = event.old, event.new
    return not (old and new) or any(
        new.requests.get(resource, 0) < old.requests.get(resource, 0) for resource in pod.requests
    )


def _ties(pod: Pod, *, selects: str, is_selected: str) -> Iterator[Hashable]:
    """Keys that two pods share if a rule of one may count the other, on whichever node."""
    terms = *pod.affinity.pod_affinity.required, *pod.affinity.pod_anti_affinity.required
    spreads = (c for c in pod.spread_constraints if c.when_unsatisfiable == "DoNotSchedule")
    selectors = *(each.label_selector for each in terms), *(c.label_selector for c in spreads)
    yield from ((selects, anchor) for each in selectors if each for anchor in each.anchors())
    yield from ((is_selected, anchor) for anchor in LabelSelector.anchors_of(pod.labels))
    claims = (volume.persistent_volume_claim for volume in pod.volumes)
    yield from ((pod.namespace, claim) for claim in claims if claim)
    if pod.controller:  # the default spread constraints count its other pods
        yield pod.controller
