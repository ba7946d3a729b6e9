"""Required anti-affinity between a pod and the members for which room is held."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from scheduler.sdk import Mask, Nodes, Pod, PodAffinityTerm

_Rule = tuple[PodAffinityTerm, str]
"""A term, and the namespace of the pod that has it."""


class AntiAffinity:
    """The rules of members on their planned nodes. Each rule's mask is computed once."""

    def __init__(self, members: Collection[tuple[Pod, str]]) -> None:
        self._members = members
        self._rules = list(dict.fromkeys(rule for pod, _ in members for rule in _rules_of(pod)))

    def rules_for(self, pod: Pod) -> tuple[Sequence[_Rule], Sequence[_Rule]]:
        """The members' rules that match the pod, and the pod's own rules."""
        return [rule for rule in self._rules if _matches(rule, pod)], _rules_of(pod)

    def conflicts(self, pod: Pod, nodes: Nodes) -> Iterator[Mask]:
        for rules, concerns in zip(self.rules_for(pod), (_is_declared_by, _matches), strict=True):
            for rule in rules:
                yield nodes.cached((self, rule, concerns), partial(self._near, rule, concerns))

    def _near(self, rule: _Rule, concerns: Callable[[_Rule, Pod], bool], nodes: Nodes) -> Mask:
        domains = nodes.label(rule[0].topology_key)
        hosts = nodes.named(name for member, name in self._members if concerns(rule, member))
        return domains.occupied(hosts)[domains.codes] & domains.present


def _rules_of(pod: Pod) -> list[_Rule]:
    return [(term, pod.namespace) for term in pod.affinity.pod_anti_affinity.required]


def _is_declared_by(rule: _Rule, pod: Pod) -> bool:
    return rule in _rules_of(pod)


def _matches(rule: _Rule, pod: Pod) -> bool:
    """Any `namespaceSelector` is taken to match all namespaces, which favours the gang."""
    term, namespace = rule
    is_in_scope = term.namespace_selector or pod.namespace in (term.namespaces or [namespace])
    return bool(is_in_scope and term.label_selector and term.label_selector.matches(pod.labels))
