"""InterPodAffinity's queueing hints, which say whether an event could help a rejected pod."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from scheduler.plugins.inter_pod_affinity.namespaces import NAMESPACES, Namespace
from scheduler.plugins.inter_pod_affinity.terms import (
    TermType,
    pod_headings,
    query_for,
    term_headings,
    term_matches,
    terms_matching,
)
from scheduler.sdk import (
    ITSELF,
    NODES,
    PODS,
    Change,
    ClusterEvent,
    Handle,
    Pod,
    PodAffinityTerm,
    WakeUp,
)


class AffinityHints:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def wake_ups(self) -> Iterator[WakeUp]:
        gone = Change.DELETED | Change.LABELS
        # Once the last pod that its affinity selects has gone, a pod may be the first of its group.
        yield self._selected_by(
            _affinity_terms, gone | Change.ADDED, lambda event: (event.old, event.new)
        )
        yield self._selected_by(_anti_affinity_terms, gone, lambda event: (event.old,))
        yield WakeUp(
            PODS,
            gone,
            self._had_anti_affinity_to,
            pod_keys=lambda pod: pod_headings(pod, self._handle.cluster),
            event_keys=lambda event: _headings(_anti_affinity_terms(event.latest), event.latest),
            alike=lambda pod: (pod.namespace, pod.labels),
        )
        yield WakeUp(NODES, Change.ADDED | Change.DELETED)
        yield WakeUp(
            NODES,
            Change.LABELS,
            pod_keys=self._topology_keys,
            event_keys=ClusterEvent.changed_labels,
        )
        yield WakeUp(NAMESPACES, Change.ANY, _was_relabelled, alike=lambda _: None)
        yield WakeUp(ITSELF, Change.LABELS)

    def _selected_by(
        self,
        terms_of: Callable[[Pod], Sequence[PodAffinityTerm]],
        change: Change,
        versions: Callable[[ClusterEvent[Pod]], Iterable[Pod | None]],
    ) -> WakeUp:
        """Wakes a pod if one of its `terms_of` selects one of the `versions` of the event's pod."""

        def selects(pod: Pod, event: ClusterEvent[Pod]) -> bool:
            queries = (query_for([t], pod.namespace, self._handle.cluster) for t in terms_of(pod))
            return any(q.matches(other) for q in queries for other in filter(None, versions(event)))

        def event_keys(event: ClusterEvent[Pod]) -> Iterator[Hashable]:
            for other in filter(None, versions(event)):
                yield from pod_headings(other, self._handle.cluster)

        return WakeUp(
            PODS,
            change,
            selects,
            pod_keys=lambda pod: _headings(terms_of(pod), pod),
            event_keys=event_keys,
            alike=lambda pod: (terms_of(pod), pod.namespace),
        )

    def _had_anti_affinity_to(self, pod: Pod, event: ClusterEvent[Pod]) -> bool:
        other, view = event.latest, self._handle.cluster
        return any(
            term_matches(term, other.namespace, pod, view) for term in _anti_affinity_terms(other)
        )

    def _topology_keys(self, pod: Pod) -> Iterator[str]:
        existing = terms_matching(pod, self._handle.cluster, TermType.ANTI_AFFINITY)
        terms = *_affinity_terms(pod), *_anti_affinity_terms(pod), *(each.term for each in existing)
        return (term.topology_key for term in terms)


def _affinity_terms(pod: Pod) -> Sequence[PodAffinityTerm]:
    return pod.affinity.pod_affinity.required


def _anti_affinity_terms(pod: Pod) -> Sequence[PodAffinityTerm]:
    return pod.affinity.pod_anti_affinity.required


def _headings(terms: Iterable[PodAffinityTerm], owner: Pod) -> Iterator[Hashable]:
    return (heading for term in terms for heading in term_headings(term, owner.namespace))


def _was_relabelled(pod: Pod, event: ClusterEvent[Namespace]) -> bool:
    return not (event.old and event.new and event.old.labels == event.new.labels)
