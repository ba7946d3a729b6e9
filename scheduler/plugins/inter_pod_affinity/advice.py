"""The edits that drop a pod's required terms. Trials find out which of them are needed."""

from typing import Any, Final

import msgspec

from scheduler.sdk import Edit, Pod, PodAffinityTerm, format_requirement

_REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"


def dropping_terms(pod: Pod) -> list[Edit]:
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
    pods = ", ".join(map(format_requirement, selector.requirements())) if selector else "no pod"
    return f"{pods or 'any pod'} by {term.topology_key}"
