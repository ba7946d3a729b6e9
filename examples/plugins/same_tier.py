"""Keeps pods on nodes of their own tier, and tells `berth explain` how a pod could fit."""

from typing import Any

from scheduler.sdk import (
    AboutRejection,
    Cycle,
    Edit,
    Explanation,
    Node,
    Plugin,
    Question,
    Rejected,
    depends_on,
    hook,
)


class SameTier(Plugin):
    @depends_on("pod.labels[tier]", "node.labels[tier]")
    def filter(self, cycle: Cycle, node: Node) -> Rejected | None:
        if node.labels.get("tier") != cycle.pod.labels.get("tier"):
            return Rejected("node(s) were of another tier")
        return None

    @hook
    def explain(self, question: Question) -> Explanation | None:
        if not isinstance(question, AboutRejection) or "tier" not in question.node.labels:
            return None
        tier = question.node.labels["tier"]

        def relabel(manifest: dict[str, Any]) -> None:
            manifest["metadata"].setdefault("labels", {})["tier"] = tier

        edit = Edit(f"set the label tier={tier}", relabel)
        return Explanation(details=[f"is of the tier {tier}"], edits=[edit])
