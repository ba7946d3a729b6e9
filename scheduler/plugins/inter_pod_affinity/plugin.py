"""The filter and the score."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Annotated, Final, NamedTuple

import numpy as np
from msgspec import Meta

from scheduler.plugins.inter_pod_affinity.domains import Count, in_domain, is_per_node
from scheduler.plugins.inter_pod_affinity.terms import (
    HELD_TERMS,
    NAMESPACES,
    HeldTerm,
    Namespace,
    Role,
    has_terms,
    means,
    pods_meant_by,
    preferences,
    terms_that_mean,
)
from scheduler.sdk import (
    ITSELF,
    MAX_SCORE,
    NODES,
    PODS,
    SKIP,
    Amounts,
    Args,
    Change,
    ClusterEvent,
    Code,
    Cycle,
    Mask,
    Nodes,
    Plugin,
    Pod,
    PodAffinityTerm,
    PodQuery,
    Rejected,
    Rejections,
    Scores,
    Skip,
    Slot,
    WakeUp,
)


class _Pull(NamedTuple):
    """So many pods on each node draw the pod to their domain, each with this weight."""

    topology_key: str
    weight: int
    pods: Count


_PULLS: Final = Slot[list[_Pull]]("InterPodAffinity's PreScore state")
_ROLES: Final = tuple(Role)

_LONELY: Final = Rejected("node(s) didn't match pod affinity rules", Code.UNRESOLVABLE)
_AVOIDED: Final = Rejected("node(s) didn't match pod anti-affinity rules")
_REPELLED: Final = Rejected("node(s) didn't satisfy existing pods anti-affinity rules")


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class InterPodAffinity(Plugin):
    args: InterPodAffinityArgs
    tallies = (HELD_TERMS,)
    watches = (NAMESPACES,)

    def signature(self, cycle: Cycle) -> object:
        """For a pod whose placement changes the answer for its own node alone."""
        pod, view = cycle.pod, cycle.view
        if not has_terms(pod.affinity):
            return terms_that_mean(pod, view, *_ROLES)
        preferred = [term for term, _ in preferences(pod.affinity)]
        terms = [*pod.affinity.pod_anti_affinity.required, *preferred]
        if _seeks_company(pod) or not all(is_per_node(view, each.topology_key) for each in terms):
            return None
        if preferred and not _is_any_felt(self._pulls(cycle), view.nodes):
            return None  # the score is skipped for this pod, but perhaps not for the next
        queries = [pods_meant_by([term], pod.namespace, view) for term in terms]
        own = pod.affinity, pod.namespace, pod.priority, [(q, q.matches(pod)) for q in queries]
        return own, terms_that_mean(pod, view, *_ROLES)

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        affinity = cycle.pod.affinity
        own = affinity.pod_affinity.required or affinity.pod_anti_affinity.required
        return None if own or terms_that_mean(cycle.pod, cycle.view, Role.REPELS) else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        return _Rules(cycle, nodes, evicting=False).rejections()

    def beyond_eviction(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        return _Rules(cycle, nodes, evicting=True).rejections()

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        cycle[_PULLS] = pulls = list(self._pulls(cycle))
        return None if _is_any_felt(pulls, cycle.view.nodes) else SKIP

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        scores = np.zeros(len(nodes), dtype=np.int64)
        for key in {pull.topology_key for pull in cycle[_PULLS]}:
            pulls = [pull for pull in cycle[_PULLS] if pull.topology_key == key]
            scores += in_domain(cycle.view, nodes, key, partial(_credit, pulls))
        return scores

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        above = scores - scores.min()
        # Dividing first, in floats, as upstream does: 29 of 100 comes out as 28.
        normalized: Scores = (MAX_SCORE * (above / max(int(above.max()), 1))).astype(np.int64)
        return normalized

    def wake_ups(self) -> Iterable[WakeUp]:
        return [
            WakeUp(PODS, Change.ADDED, self._bears_on, only_for=_seeks_company),
            WakeUp(PODS, Change.DELETED | Change.LABELS, self._bears_on),
            WakeUp(NODES, Change.ADDED | Change.DELETED | Change.LABELS),
            WakeUp(NAMESPACES, Change.ANY, _was_relabelled),
            WakeUp(ITSELF, Change.LABELS),
        ]

    def _pulls(self, cycle: Cycle) -> Iterator[_Pull]:
        pod, view = cycle.pod, cycle.view
        own = list(preferences(pod.affinity))
        if not own and self.args.ignore_preferred_terms_of_existing_pods:
            return
        for term, weight in own:
            query = pods_meant_by([term], pod.namespace, view)
            yield _Pull(term.topology_key, weight, _pods_like(query))
        for held in terms_that_mean(pod, view, Role.PREFERS, Role.ATTRACTS):
            weight = (
                self.args.hard_pod_affinity_weight if held.role is Role.ATTRACTS else held.weight
            )
            if weight:
                yield _Pull(held.term.topology_key, weight, _holders_of(held))

    def _bears_on(self, pod: Pod, event: ClusterEvent[Pod]) -> bool:
        view, old, new = self.handle.cluster, event.old, event.new

        def meant(terms: Iterable[PodAffinityTerm], other: Pod | None) -> bool:
            queries = (pods_meant_by([term], pod.namespace, view) for term in terms)
            return other is not None and any(query.matches(other) for query in queries)

        wanted = pod.affinity.pod_affinity.required
        repelling = old.affinity.pod_anti_affinity.required if old else ()
        return (
            meant(wanted, new)
            or meant(wanted, old)  # it may now be the first of its group
            or meant(pod.affinity.pod_anti_affinity.required, old)
            or any(means(term, event.latest.namespace, pod, view) for term in repelling)
        )


def _seeks_company(pod: Pod) -> bool:
    return bool(pod.affinity.pod_affinity.required)


def _was_relabelled(pod: Pod, event: ClusterEvent[Namespace]) -> bool:
    return not (event.old and event.new and event.old.labels == event.new.labels)


def _holders_of(held: HeldTerm) -> Count:
    return lambda nodes: nodes.tally(HELD_TERMS, held)


def _pods_like(query: PodQuery) -> Count:
    return lambda nodes: nodes.count_pods(query)


def _is_any_felt(pulls: Iterable[_Pull], nodes: Nodes) -> bool:
    return any(
        np.count_nonzero((pull.pods(nodes) > 0) & nodes.label(pull.topology_key).present)
        for pull in pulls
    )


def _credit(pulls: Sequence[_Pull], nodes: Nodes) -> Amounts:
    credit = np.zeros(len(nodes), dtype=np.int64)
    for pull in pulls:
        credit += pull.weight * pull.pods(nodes)
    return credit


class _Rules:
    """The required terms. When `evicting`, each node is judged without its lower-priority pods."""

    def __init__(self, cycle: Cycle, nodes: Nodes, *, evicting: bool) -> None:
        self._pod = cycle.pod
        self._view = cycle.view
        self._nodes = nodes
        self._evicting = evicting

    def rejections(self) -> Rejections:
        lonely, avoided, repelled = self._lonely(), self._avoided(), self._repelled()
        if self._evicting:
            lonely &= avoided | repelled  # alone it proves nothing: the companion may be spared
        return {
            _LONELY: lonely,
            _AVOIDED: avoided & ~lonely,
            _REPELLED: repelled & ~lonely & ~avoided,
        }

    def _lonely(self) -> Mask:
        terms = self._pod.affinity.pod_affinity.required
        unlabelled = np.zeros(len(self._nodes), dtype=np.bool_)
        if not terms:
            return unlabelled
        query = pods_meant_by(terms, self._pod.namespace, self._view)
        alone = unlabelled.copy()
        has_members = False
        for term in terms:
            unlabelled |= ~self._nodes.label(term.topology_key).present
            alone |= self._nearby(term.topology_key, query) <= 0
            in_a_domain = self._view.nodes.label(term.topology_key).present
            has_members |= bool(((self._view.nodes.count_pods(query) > 0) & in_a_domain).any())
        starts_its_group = not has_members and query.matches(self._pod)
        return unlabelled if starts_its_group else unlabelled | alone

    def _avoided(self) -> Mask:
        avoided = np.zeros(len(self._nodes), dtype=np.bool_)
        for term in self._pod.affinity.pod_anti_affinity.required:
            query = pods_meant_by([term], self._pod.namespace, self._view)
            avoided |= self._nearby(term.topology_key, query) > 0
        return avoided

    def _repelled(self) -> Mask:
        repelled = np.zeros(len(self._nodes), dtype=np.bool_)
        for held in terms_that_mean(self._pod, self._view, Role.REPELS):
            nearby = in_domain(self._view, self._nodes, held.term.topology_key, _holders_of(held))
            if self._evicting and held.priority < self._pod.priority:
                nearby = nearby - self._nodes.tally(HELD_TERMS, held)
            repelled |= nearby > 0
        return repelled

    def _nearby(self, key: str, query: PodQuery) -> Amounts:
        nearby = in_domain(self._view, self._nodes, key, _pods_like(query))
        if self._evicting:
            nearby = nearby - self._nodes.count_pods(query.below(self._pod.priority))
        return nearby
