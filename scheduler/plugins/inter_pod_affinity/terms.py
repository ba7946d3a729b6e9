"""Affinity terms from both sides: the pods that a term means, and the terms that mean a pod."""

import enum
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Final, NamedTuple

import msgspec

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
    labels: dict[str, str] = msgspec.field(default_factory=dict)


NAMESPACES: Final = Kind(
    "v1",
    "Namespace",
    "namespaces",
    decoder_for(Namespace),
    index=lambda namespace: LabelSelector.anchors_of(namespace.labels),
)


def pods_meant_by(terms: Sequence[PodAffinityTerm], namespace: str, view: View) -> PodQuery:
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
    if selector.matches({}):  # upstream takes even `NotIn` for "all", in an incoming pod's terms
        return None
    likely = (each for anchor in selector.anchors() for each in view.find(NAMESPACES, anchor))
    return frozenset([*term.namespaces, *(n.name for n in likely if selector.matches(n.labels))])


def means(term: PodAffinityTerm, namespace: str, pod: Pod, view: View) -> bool:
    """Whether this term of a placed pod in that namespace matches `pod`."""
    if not (term.label_selector and term.label_selector.matches(pod.labels)):
        return False
    if term.namespace_selector is None:
        return pod.namespace in (term.namespaces or [namespace])
    home = view.get(NAMESPACES, pod.namespace)
    return pod.namespace in term.namespaces or term.namespace_selector.matches(
        home.labels if home else {}
    )


class Role(enum.Enum):
    REPELS = enum.auto()
    """Required anti-affinity."""
    ATTRACTS = enum.auto()
    """Required affinity, which draws the pods that it names with `hardPodAffinityWeight`."""
    PREFERS = enum.auto()
    """A preferred term, with a negative weight for anti-affinity."""


class HeldTerm(NamedTuple):
    """A term of a placed pod. All replicas of a workload hold the same ones."""

    role: Role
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
def _held(affinity: Affinity, namespace: str, priority: int) -> Mapping[HeldTerm, int]:
    terms = [
        *((Role.REPELS, term, 0) for term in affinity.pod_anti_affinity.required),
        *((Role.ATTRACTS, term, 0) for term in affinity.pod_affinity.required),
        *((Role.PREFERS, term, weight) for term, weight in preferences(affinity)),
    ]
    return Counter(
        HeldTerm(role, term, weight, namespace, priority) for role, term, weight in terms
    )


def _anchors(held: HeldTerm) -> Iterable[Hashable]:
    return held.term.label_selector.anchors() if held.term.label_selector else ()


def _held_by(pod: Pod) -> Mapping[HeldTerm, int] | None:
    return _held(pod.affinity, pod.namespace, pod.priority) if has_terms(pod.affinity) else None


HELD_TERMS: Final = Tally(_held_by, _anchors)


def terms_that_mean(pod: Pod, view: View, *roles: Role) -> list[HeldTerm]:
    """The placed pods' terms that match this pod."""
    return [
        held
        for anchor in LabelSelector.anchors_of(pod.labels)
        for held in view.keys(HELD_TERMS, anchor)
        if held.role in roles and means(held.term, held.namespace, pod, view)
    ]
