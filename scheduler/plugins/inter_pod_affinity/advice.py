"""For `berth explain`: finds the pods that conflict with a pod, and suggests terms to remove."""

from typing import Any, Final

import msgspec

from scheduler.plugins.inter_pod_affinity.terms import term_matches
from scheduler.sdk import Cycle, Edit, Node, Pod, PodAffinityTerm

_REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"


def repelling_pods(cycle: Cycle, node: Node) -> list[Pod]:
    """Returns the node's pods that have an anti-affinity conflict with the cycle's pod."""

    def repels(one: Pod, other: Pod) -> bool:
        return any(
            term.topology_key in node.labels and term_matches(term, one.namespace, other, view)
            for term in one.affinity.pod_anti_affinity.required
        )

    pod, view = cycle.pod, cycle.view
    return [each for each in view.pods_on(node.name) if repels(pod, each) or repels(each, pod)]


def dropping_terms(pod: Pod) -> list[Edit]:
    """Returns an edit for each required term. `berth explain` tests which edits are needed."""
    near, apart = pod.affinity.pod_affinity.required, pod.affinity.pod_anti_affinity.required
    return [
        *(_dropping(_text(term), "affinity", "podAffinity") for term in near),
        *(_dropping(_text(term), "anti-affinity", "podAntiAffinity") for term in apart),
    ]


def _dropping(text: str, kind: str, section: str) -> Edit:
    def apply(pod: dict[str, Any]) -> None:
        terms = pod["spec"].get("affinity", {}).get(section, {}).get(_REQUIRED, [])
        terms[:] = [each for each in terms if _text(msgspec.convert(each, PodAffinityTerm)) != text]

    return Edit(f"remove the required pod {kind} to {text}", apply)


def _text(term: PodAffinityTerm) -> str:
    selector = term.label_selector
    pods = ", ".join(map(str, selector.requirements())) if selector else "no pod"
    return f"{pods or 'any pod'} by {term.topology_key}"
