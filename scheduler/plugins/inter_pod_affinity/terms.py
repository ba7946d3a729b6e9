"""Matches affinity terms both ways: a term to the placed pods, and placed pods' terms to a pod."""

import enum
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Final, NamedTuple

from scheduler.sdk import (
    Affinity,
    Kind,
    LabelSelector,
    Object,
    Pod,
    PodAffinityTerm,
    PodQuery,
    Tally,
    View,
    decoder_for,
)


class Namespace(Object, frozen=True, kw_only=True):
    labels: Mapping[str, str] = {}


NAMESPACES: Final = Kind(
    "v1",
    "Namespace",
    "namespaces",
    decoder_for(Namespace),
    index=lambda namespace: LabelSelector.anchors_of(namespace.labels),
)


def query_for(terms: Sequence[PodAffinityTerm], namespace: str, view: View) -> PodQuery:
    """The pods that match all of these terms of a pod in that namespace."""
    selectors = [term.label_selector for term in terms if term.label_selector]
    if len(selectors) < len(terms):
        return PodQuery(LabelSelector(), namespaces=frozenset())
    scopes = [scope for term in terms if (scope := _scope(term, namespace, view)) is not None]
    selector = selectors[0] if len(selectors) == 1 else LabelSelector.all_of(selectors)
    return PodQuery(selector, frozenset.intersection(*scopes) if scopes else None)


def _scope(term: PodAffinityTerm, own: str, view: View) -> frozenset[str] | None:
    selector = term.namespace_selector
    if selector is None:
        return frozenset(term.namespaces or [own])
    if selector.matches({}):  # for an incoming pod, upstream reads even `NotIn` as all namespaces
        return None
    likely = (each for anchor in selector.anchors() for each in view.find(NAMESPACES, anchor))
    return frozenset([*term.namespaces, *(n.name for n in likely if selector.matches(n.labels))])


def term_matches(term: PodAffinityTerm, namespace: str, pod: Pod, view: View) -> bool:
    """Whether this term of a placed pod in that namespace matches `pod`."""
    if not (term.label_selector and term.label_selector.matches(pod.labels)):
        return False
    if term.namespace_selector is None:
        return pod.namespace in (term.namespaces or [namespace])
    own_namespace = view.get(NAMESPACES, pod.namespace)
    return pod.namespace in term.namespaces or term.namespace_selector.matches(
        own_namespace.labels if own_namespace else {}
    )


class TermType(enum.Enum):
    ANTI_AFFINITY = enum.auto()
    """A required anti-affinity term."""
    AFFINITY = enum.auto()
    """A required affinity term. Pods that it matches score `hardPodAffinityWeight`."""
    PREFERRED = enum.auto()
    """A preferred term, with a negative weight for anti-affinity."""


class ExistingTerm(NamedTuple):
    """A term of a placed pod. Replicas have equal terms, so a tally counts them under one key."""

    type: TermType
    term: PodAffinityTerm
    weight: int
    namespace: str
    priority: int


def preferences(affinity: Affinity) -> Iterator[tuple[PodAffinityTerm, int]]:
    yield from ((each.term, each.weight) for each in affinity.pod_affinity.preferred)
    yield from ((each.term, -each.weight) for each in affinity.pod_anti_affinity.preferred)


def has_terms(affinity: Affinity) -> bool:
    near, far = affinity.pod_affinity, affinity.pod_anti_affinity
    return bool(near.required or near.preferred or far.required or far.preferred)


@lru_cache(maxsize=4096)
def _count_terms(affinity: Affinity, namespace: str, priority: int) -> Mapping[ExistingTerm, int]:
    terms = [
        *((TermType.ANTI_AFFINITY, term, 0) for term in affinity.pod_anti_affinity.required),
        *((TermType.AFFINITY, term, 0) for term in affinity.pod_affinity.required),
        *((TermType.PREFERRED, term, weight) for term, weight in preferences(affinity)),
    ]
    return Counter(ExistingTerm(*each, namespace, priority) for each in terms)


def _anchors(existing: ExistingTerm) -> Iterable[Hashable]:
    return existing.term.label_selector.anchors() if existing.term.label_selector else ()


def _terms_of(pod: Pod) -> Mapping[ExistingTerm, int] | None:
    return (
        _count_terms(pod.affinity, pod.namespace, pod.priority) if has_terms(pod.affinity) else None
    )


EXISTING_TERMS: Final = Tally(_terms_of, _anchors)


def terms_matching(pod: Pod, view: View, *types: TermType) -> list[ExistingTerm]:
    """The placed pods' terms that match this pod."""
    return [
        existing
        for anchor in LabelSelector.anchors_of(pod.labels)
        for existing in view.keys(EXISTING_TERMS, anchor)
        if existing.type in types and term_matches(existing.term, existing.namespace, pod, view)
    ]
