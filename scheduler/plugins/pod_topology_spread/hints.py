"""PodTopologySpread's queueing hints, which say whether an event could help a rejected pod."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from scheduler.plugins.pod_topology_spread import workloads
from scheduler.plugins.pod_topology_spread.constraints import (
    PodTopologySpreadArgs,
    Spread,
    spreads_of,
)
from scheduler.plugins.pod_topology_spread.skew import rejections
from scheduler.sdk import (
    ITSELF,
    NODES,
    PODS,
    Change,
    ClusterEvent,
    Handle,
    LabelSelector,
    Pod,
    PodQuery,
    WakeUp,
)


class SpreadHints:
    def __init__(self, handle: Handle, args: PodTopologySpreadArgs) -> None:
        self._handle = handle
        self._args = args

    def wake_ups(self) -> Iterator[WakeUp]:
        yield WakeUp(NODES, Change.ADDED | Change.DELETED)
        yield WakeUp(NODES, Change.TAINTS, only_for=self._honors_taints)
        yield WakeUp(
            NODES, Change.LABELS, pod_keys=self._node_labels, event_keys=ClusterEvent.changed_labels
        )
        yield WakeUp(ITSELF, Change.LABELS | Change.TOLERATIONS)
        yield WakeUp(
            PODS,
            Change.ADDED | Change.DELETED | Change.LABELS | Change.OTHER,
            lambda pod, event: self._changed_a_count(pod, event) and not self._waits_its_turn(pod),
            pod_keys=self._anchors,
            event_keys=_anchors_of,
            alike=self._likeness,
        )
        if any(each.when_unsatisfiable == "DoNotSchedule" for each in self._args.defaults):
            for kind in workloads.KINDS:
                yield WakeUp(
                    kind,
                    hint=_changed_a_selector,
                    pod_keys=lambda pod: [pod.namespace],
                    event_keys=lambda event: [event.latest.namespace],
                    alike=lambda _: None,
                )

    def _spreads(self, pod: Pod) -> list[Spread]:
        return spreads_of(pod, self._handle.cluster, self._args, "DoNotSchedule")

    def _queries(self, pod: Pod) -> tuple[PodQuery, ...]:
        return tuple(spread.counted for spread in self._spreads(pod) if spread.counted)

    def _honors_taints(self, pod: Pod) -> bool:
        return any(each.constraint.node_taints_policy == "Honor" for each in self._spreads(pod))

    def _node_labels(self, pod: Pod) -> Iterator[str]:
        """The labels that decide a node's domain, and whether its pods count."""
        yield from (each.constraint.topology_key for each in self._spreads(pod))
        yield from pod.node_selector
        required = pod.affinity.node_affinity.required
        for term in required.terms if required else ():
            yield from (each.key for each in term.match_expressions)

    def _anchors(self, pod: Pod) -> Iterator[Hashable]:
        return (
            (pod.namespace, a) for query in self._queries(pod) for a in query.selector.anchors()
        )

    def _changed_a_count(self, pod: Pod, event: ClusterEvent[Pod]) -> bool:
        return any(
            bool(event.old and query.matches(event.old))
            != bool(event.new and query.matches(event.new))
            for query in self._queries(pod)
        )

    def _waits_its_turn(self, pod: Pod) -> bool:
        """Whether the nominated pod has room, but its skew needs other nominees bound first.

        Each of those nominees is later bound or loses its nomination, and either event wakes the
        pod.
        """
        if not (node_name := self._handle.nominated_node(pod)):
            return False
        nodes, spreads = self._handle.cluster.nodes, self._spreads(pod)
        is_open = ~np.logical_or.reduce([*rejections(pod, spreads, nodes).values()])
        has_room = np.ones(len(nodes), dtype=np.bool_)  # `free` would leave out nominees' room
        for resource, amount in pod.requests.items():
            has_room &= nodes.allocatable(resource) - nodes.requested(resource) >= amount
        if not (nodes.named([node_name]) & has_room & ~is_open).any():
            return False
        queries = self._queries(pod)

        def is_for_a_sibling(row: int) -> bool:
            return any(
                other.priority >= pod.priority and any(query.matches(other) for query in queries)
                for other in self._handle.nominated_pods(nodes[row].name)
            )

        usable = (is_open & has_room).nonzero()[0].tolist()
        return all(map(is_for_a_sibling, usable)) and any(
            map(is_for_a_sibling, usable or is_open.nonzero()[0].tolist())
        )

    def _likeness(self, pod: Pod) -> Hashable:
        return pod.uid if self._handle.nominated_node(pod) else self._queries(pod)


def _anchors_of(event: ClusterEvent[Pod]) -> Iterator[Hashable]:
    for pod in filter(None, (event.old, event.new)):
        yield from ((pod.namespace, anchor) for anchor in LabelSelector.anchors_of(pod.labels))


def _changed_a_selector(pod: Pod, event: ClusterEvent[Any]) -> bool:
    return not (event.old and event.new and event.old.spec == event.new.spec)
