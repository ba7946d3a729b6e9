"""For `berth explain`: says which requirements a node fails, and suggests removing them."""

from typing import Any, Final

import msgspec

from scheduler.sdk import (
    Edit,
    Explanation,
    Node,
    NodeSelectorTerm,
    Pod,
    Requirement,
)

_REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"


def explain_mismatch(pod: Pod, node: Node) -> Explanation:
    """Explains the mismatch by the required term that the node comes closest to meeting."""
    labels, required = node.labels, pod.affinity.node_affinity.required
    selected = [(k, v) for k, v in pod.node_selector.items() if labels.get(k) != v]
    terms = [term for term in required.terms if term.can_match] if required else []
    unmet = min((_unmet(term, node) for term in terms), key=len, default=[])
    details = []
    for each in (*(Requirement(key, "In", (value,)) for key, value in selected), *unmet):
        has = f" (it has {labels[each.key]})" if each.key in labels else ""
        details.append(f"does not match {each}{has}")
    if pod.controller and pod.controller.kind == "DaemonSet":  # its pod can run on only one node
        return Explanation(details=details)
    edits = [*(_dropping_selector(*each) for each in selected), *map(_dropping, unmet)]
    return Explanation(details=details, edits=edits)


def _unmet(term: NodeSelectorTerm, node: Node) -> list[Requirement]:
    by_label = [e for e in term.match_expressions if not e.accepts(node.labels.get(e.key))]
    return by_label + [each for each in term.match_fields if not each.accepts(node.name)]


def _dropping_selector(key: str, value: str) -> Edit:
    advice = f"remove {key}={value} from the nodeSelector"
    return Edit(advice, lambda pod: pod["spec"].get("nodeSelector", {}).pop(key, None))


def _dropping(requirement: Requirement) -> Edit:
    def apply(pod: dict[str, Any]) -> None:
        rules = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
        for term in rules.get(_REQUIRED, {}).get("nodeSelectorTerms", ()):
            parts = [term.get(part, []) for part in ("matchExpressions", "matchFields")]
            had_any = any(parts)
            for part in parts:
                part[:] = [e for e in part if msgspec.convert(e, Requirement) != requirement]
            if had_any and not any(parts):  # an empty term would match no node
                rules.pop(_REQUIRED, None)

    return Edit(f"remove {requirement} from the required node affinity", apply)
