"""Matches affinity terms both ways: a term to the placed pods, and placed pods' terms to a pod."""

import enum
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Final, NamedTuple

from scheduler.plugins.inter_pod_affinity.domains import topology_keys
from scheduler.plugins.inter_pod_affinity.namespaces import NAMESPACES
from scheduler.sdk import (
    Affinity,
    LabelSelector,
    Pod,
    PodAffinityTerm,
    PodQuery,
    Tally,
    View,
)

_MOST_HEADINGS: Final = 1000
_ANY_LABELS: Final = LabelSelector().anchors()


def query_for(terms: Sequence[PodAffinityTerm], namespace: str, view: View) -> PodQuery:
    """Returns a query for the pods that match all these terms of a pod in `namespace`."""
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
    """Whether the term, which belongs to a placed pod in `namespace`, matches `pod`."""
    if not (term.label_selector and term.label_selector.matches(pod.labels)):
        return False
    if term.namespace_selector is None:
        return pod.namespace in (term.namespaces or [namespace])
    labels = _namespace_labels(pod, view)
    return pod.namespace in term.namespaces or term.namespace_selector.matches(labels)


def _namespace_labels(pod: Pod, view: View) -> Mapping[str, str]:
    namespace = view.get(NAMESPACES, pod.namespace)
    return namespace.labels if namespace else {}


def term_headings(term: PodAffinityTerm, namespace: str) -> list[Hashable]:
    """Returns index keys, each a namespace and a label, for the term of a pod in `namespace`.

    If the term matches a pod, one of the keys is among that pod's `pod_headings`.
    """
    if term.label_selector is None:
        return []
    scopes: Sequence[Hashable] = term.namespaces or [namespace]
    if term.namespace_selector:
        scopes = [*term.namespaces, *_anchors(term.namespace_selector)]
    anchors = _anchors(term.label_selector)
    is_too_many = len(scopes) * len(anchors) > _MOST_HEADINGS
    return list(product(scopes, _ANY_LABELS if is_too_many else anchors))


def pod_headings(pod: Pod, view: View) -> list[Hashable]:
    scopes = pod.namespace, *_anchors_of(_namespace_labels(pod, view))
    return list(product(scopes, _anchors_of(pod.labels)))


def _anchors(selector: LabelSelector) -> Sequence[Hashable]:
    """Returns the selector's index keys or, if it has no `In` test, a label key that it needs."""
    needed = [(each.key,) for each in selector.match_expressions if each.operator == "Exists"]
    anchors = selector.anchors()
    return needed[:1] if needed and anchors == _ANY_LABELS else anchors


def _anchors_of(labels: Mapping[str, str]) -> Sequence[Hashable]:
    return *LabelSelector.anchors_of(labels), *zip(labels)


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


def _terms_of(pod: Pod) -> Mapping[ExistingTerm, int] | None:
    return (
        _count_terms(pod.affinity, pod.namespace, pod.priority) if has_terms(pod.affinity) else None
    )


def _is_wide(term: PodAffinityTerm) -> bool:
    """Whether the term is wide: it has a namespace selector or an `Exists` test."""
    expressions = term.label_selector.match_expressions if term.label_selector else ()
    return bool(term.namespace_selector) or any(each.operator == "Exists" for each in expressions)


def _has_wide_terms(pod: Pod) -> Mapping[None, int] | None:
    terms = _terms_of(pod)
    return {None: 1} if terms and any(_is_wide(each.term) for each in terms) else None


EXISTING_TERMS: Final = Tally(_terms_of, lambda each: term_headings(each.term, each.namespace))
WIDE_TERMS: Final = Tally(_has_wide_terms)
"""Counts the pods with wide terms. Most clusters have none, which saves many index lookups."""


def terms_matching(pod: Pod, view: View, *types: TermType) -> list[ExistingTerm]:
    """The placed pods' terms that match this pod, and whose topology key some node has."""
    headings: Sequence[Hashable]
    if view.keys(WIDE_TERMS):
        headings = pod_headings(pod, view)
    else:
        headings = [(pod.namespace, anchor) for anchor in LabelSelector.anchors_of(pod.labels)]
    likely = [each for heading in headings for each in view.keys(EXISTING_TERMS, heading)]
    if not likely:
        return []
    keys = topology_keys(view)
    matching = (
        each
        for each in likely
        if each.term.topology_key in keys
        and each.type in types
        and term_matches(each.term, each.namespace, pod, view)
    )
    return list(dict.fromkeys(matching))
