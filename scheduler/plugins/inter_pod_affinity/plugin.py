"""InterPodAffinity's filter and score."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Annotated, Final, NamedTuple

import numpy as np
from msgspec import Meta, structs

from scheduler.plugins.inter_pod_affinity.advice import dropping_terms, repelling_pods
from scheduler.plugins.inter_pod_affinity.domains import Count, in_domain, is_per_node
from scheduler.plugins.inter_pod_affinity.hints import AffinityHints
from scheduler.plugins.inter_pod_affinity.namespaces import NAMESPACES
from scheduler.plugins.inter_pod_affinity.terms import (
    EXISTING_TERMS,
    WIDE_TERMS,
    ExistingTerm,
    TermType,
    has_terms,
    preferences,
    query_for,
    terms_matching,
)
from scheduler.sdk import (
    MAX_SCORE,
    SKIP,
    AboutRejection,
    Amounts,
    Args,
    Code,
    Cycle,
    Explanation,
    Mask,
    Nodes,
    Plugin,
    PodQuery,
    Question,
    Rejected,
    Rejections,
    Scores,
    Skip,
    Slot,
    WakeUp,
    hook,
)


class _ScoreTerm(NamedTuple):
    """Each pod that `pods` counts adds `weight` to the score of every node in its domain."""

    topology_key: str
    weight: int
    pods: Count


_SCORE_TERMS: Final = Slot[list[_ScoreTerm]]("InterPodAffinity's PreScore state")
_ALL_TYPES: Final = tuple(TermType)

_AFFINITY: Final = Rejected("node(s) didn't match pod affinity rules", Code.UNRESOLVABLE)
_ANTI_AFFINITY: Final = Rejected("node(s) didn't match pod anti-affinity rules")
_BY_EXISTING: Final = Rejected("node(s) didn't satisfy existing pods anti-affinity rules")


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class InterPodAffinity(Plugin):
    args: InterPodAffinityArgs
    tallies = (EXISTING_TERMS, WIDE_TERMS)
    watches = (NAMESPACES,)
    uses_baseline = True

    def signature(self, cycle: Cycle) -> object:
        """Allows batching only if placing the pod changes the result for no node but its own."""
        pod, view = cycle.pod, cycle.view
        if not has_terms(pod.affinity):
            return terms_matching(pod, view, *_ALL_TYPES)
        preferred = [term for term, _ in preferences(pod.affinity)]
        terms = [*pod.affinity.pod_anti_affinity.required, *preferred]
        per_node = (is_per_node(view, each.topology_key) for each in terms)
        if pod.affinity.pod_affinity.required or not all(per_node):
            return None
        if preferred and not _any_pod_counts(self._score_terms(cycle), view.nodes):
            return None  # the score is skipped for this pod, but perhaps not for the next
        queries = [query_for([term], pod.namespace, view) for term in terms]
        own = pod.affinity, pod.namespace, pod.priority, [(q, q.matches(pod)) for q in queries]
        return own, terms_matching(pod, view, *_ALL_TYPES)

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        affinity = cycle.pod.affinity
        if affinity.pod_affinity.required or affinity.pod_anti_affinity.required:
            return None
        return None if terms_matching(cycle.pod, cycle.view, TermType.ANTI_AFFINITY) else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        return _RequiredTerms(cycle, nodes, evicting=False).rejections()

    def beyond_eviction(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        return _RequiredTerms(cycle, nodes, evicting=True).rejections()

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        cycle[_SCORE_TERMS] = terms = list(self._score_terms(cycle))
        return None if _any_pod_counts(terms, cycle.view.nodes) else SKIP

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        scores = np.zeros(len(nodes), dtype=np.int64)
        by_key: dict[str, list[_ScoreTerm]] = {}
        for term in cycle[_SCORE_TERMS]:
            by_key.setdefault(term.topology_key, []).append(term)
        for key, terms in by_key.items():
            scores += in_domain(cycle.view, nodes, key, partial(_weighted_sum, terms))
        return scores

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        above = scores - scores.min()
        # Dividing first, in floats, as upstream does: 29 of 100 comes out as 28.
        normalized: Scores = (MAX_SCORE * (above / max(int(above.max()), 1))).astype(np.int64)
        return normalized

    @hook
    def explain(self, question: Question) -> Explanation | None:
        if not isinstance(question, AboutRejection):
            return None
        pods = repelling_pods(question.cycle, question.node)
        return Explanation(edits=dropping_terms(question.cycle.pod), pods=pods)

    def wake_ups(self) -> Iterable[WakeUp]:
        return AffinityHints(self.handle).wake_ups()

    def _score_terms(self, cycle: Cycle) -> Iterator[_ScoreTerm]:
        pod, view = cycle.pod, cycle.view
        own = list(preferences(pod.affinity))
        if not own and self.args.ignore_preferred_terms_of_existing_pods:
            return
        for term, weight in own:
            query = query_for([term], pod.namespace, view)
            yield _ScoreTerm(term.topology_key, weight, _pods_matching(query))
        for existing in terms_matching(pod, view, TermType.PREFERRED, TermType.AFFINITY):
            is_hard = existing.type is TermType.AFFINITY
            if weight := self.args.hard_pod_affinity_weight if is_hard else existing.weight:
                yield _ScoreTerm(existing.term.topology_key, weight, _pods_with(existing))


def _pods_with(existing: ExistingTerm) -> Count:
    return lambda nodes: nodes.tally(EXISTING_TERMS, existing)


def _pods_matching(query: PodQuery) -> Count:
    return lambda nodes: nodes.count_pods(query)


def _any_pod_counts(terms: Iterable[_ScoreTerm], nodes: Nodes) -> bool:
    return any(
        np.count_nonzero((term.pods(nodes) > 0) & nodes.label(term.topology_key).present)
        for term in terms
    )


def _weighted_sum(terms: Sequence[_ScoreTerm], nodes: Nodes) -> Amounts:
    total = np.zeros(len(nodes), dtype=np.int64)
    for term in terms:
        total += term.weight * term.pods(nodes)
    return total


class _RequiredTerms:
    """Checks the required terms. With `evicting`, a node's lower-priority pods are ignored."""

    def __init__(self, cycle: Cycle, nodes: Nodes, *, evicting: bool) -> None:
        self._pod = cycle.pod
        self._view = nodes.baseline
        self._views = dict.fromkeys((cycle.view, self._view))
        self._nodes = nodes
        self._evicting = evicting

    def rejections(self) -> Rejections:
        affinity, anti_affinity = self._fails_affinity(), self._fails_anti_affinity()
        by_existing = self._fails_existing()
        if self._evicting:  # preemption may spare the pod that satisfies the affinity
            affinity &= anti_affinity | by_existing
        return {
            _AFFINITY: affinity,
            _ANTI_AFFINITY: anti_affinity & ~affinity,
            _BY_EXISTING: by_existing & ~affinity & ~anti_affinity,
        }

    def _fails_affinity(self) -> Mask:
        terms = self._pod.affinity.pod_affinity.required
        unlabelled = np.zeros(len(self._nodes), dtype=np.bool_)
        if not terms:
            return unlabelled
        query = query_for(terms, self._pod.namespace, self._view)
        if not self._pod.stand_in_of:  # a pod must not be placed beside one that may never come
            query = structs.replace(query, include_stand_ins=False)
        alone = unlabelled.copy()
        has_members = unlabelled.copy()
        change = self._nodes.own_change(_pods_matching(query))
        for term in terms:
            present = self._nodes.label(term.topology_key).present
            unlabelled |= ~present
            alone |= self._count_in_domain(term.topology_key, query) <= 0
            in_a_domain = self._view.nodes.label(term.topology_key).present
            members = (self._view.nodes.count_pods(query) * in_a_domain).sum()
            has_members |= members + change * present > 0
        starts_its_group = ~has_members & query.matches(self._pod)
        return unlabelled | (alone & ~starts_its_group)

    def _fails_anti_affinity(self) -> Mask:
        anti_affinity = np.zeros(len(self._nodes), dtype=np.bool_)
        for term in self._pod.affinity.pod_anti_affinity.required:
            query = query_for([term], self._pod.namespace, self._view)
            anti_affinity |= self._count_in_domain(term.topology_key, query) > 0
        return anti_affinity

    def _fails_existing(self) -> Mask:
        by_existing = np.zeros(len(self._nodes), dtype=np.bool_)
        found = (terms_matching(self._pod, view, TermType.ANTI_AFFINITY) for view in self._views)
        for existing in set[ExistingTerm]().union(*found):
            key = existing.term.topology_key
            nearby = in_domain(self._view, self._nodes, key, _pods_with(existing))
            if self._evicting and existing.priority < self._pod.priority:
                nearby = nearby - self._nodes.tally(EXISTING_TERMS, existing)
            by_existing |= nearby > 0
        return by_existing

    def _count_in_domain(self, key: str, query: PodQuery) -> Amounts:
        nearby = in_domain(self._view, self._nodes, key, _pods_matching(query))
        if self._evicting:
            nearby = nearby - self._nodes.count_pods(query.below(self._pod.priority))
        return nearby
