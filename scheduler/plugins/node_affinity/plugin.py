"""NodeAffinity's filter and score."""

from collections.abc import Hashable, Iterable, Set
from functools import lru_cache
from typing import Final

import numpy as np

from scheduler.plugins.node_affinity.advice import explain_mismatch
from scheduler.sdk import (
    NODES,
    SKIP,
    AboutRejection,
    Args,
    Change,
    ClusterEvent,
    Code,
    Cycle,
    Explanation,
    LabelSelector,
    Node,
    NodeAffinityRules,
    Nodes,
    NodeSelector,
    NodeSelectorTerm,
    Plugin,
    PluginError,
    Pod,
    PreferredNodeTerm,
    Question,
    Rejected,
    Rejections,
    Scores,
    Skip,
    WakeUp,
    check_qualified_name,
    hook,
    scale_to_highest,
)

_CONFLICT: Final = Rejected("pod affinity terms conflict", Code.UNRESOLVABLE)
_ENFORCED: Final = Rejected(
    "node(s) didn't match scheduler-enforced node affinity", Code.UNRESOLVABLE
)
_MISMATCH: Final = Rejected("node(s) didn't match Pod's node affinity/selector", Code.UNRESOLVABLE)


class NodeAffinityArgs(Args, frozen=True):
    added_affinity: NodeAffinityRules = NodeAffinityRules()
    """Applies to every pod of the profile, on top of the pod's own."""

    def __post_init__(self) -> None:
        rules = self.added_affinity
        for term in rules.required.terms if rules.required else ():
            _check_term(term)
        for preferred in rules.preferred:
            if preferred.weight:
                _check_term(preferred.preference)


def _check_term(term: NodeSelectorTerm) -> None:
    for each in term.match_expressions:
        check_qualified_name(each.key, "addedAffinity")
        if not each.is_valid:
            raise ValueError(
                f"`addedAffinity` cannot test {each.key} {each.operator} {list(each.values)}: "
                "In and NotIn take label values, Gt and Lt one whole number, the others none"
            )
    for each in term.match_fields:
        if each.operator not in ("In", "NotIn") or len(each.values) != 1:
            raise ValueError("`matchFields` in `addedAffinity` takes In or NotIn, and one value")


class NodeAffinity(Plugin):
    args: NodeAffinityArgs
    node_local = True

    def signature(self, cycle: Cycle) -> object:
        return cycle.pod.node_selector, cycle.pod.affinity.node_affinity

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip | Set[str] | None:
        required = cycle.pod.affinity.node_affinity.required
        if required is None:
            return None if cycle.pod.node_selector or self.args.added_affinity.required else SKIP
        names = _named_by(required)
        return None if names is None else names or _CONFLICT

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        mismatch = ~nodes.wanted_by(cycle.pod)
        if enforced := self.args.added_affinity.required:
            allowed = nodes.matching(enforced)
            return {_ENFORCED: ~allowed, _MISMATCH: allowed & mismatch}
        return {_MISMATCH: mismatch}

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        own = cycle.pod.affinity.node_affinity.preferred
        if own and (errors := _parse_errors(own)):
            raise PluginError(errors)
        return None if self._preferences(cycle.pod) else SKIP

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        scores = np.zeros(len(nodes), dtype=np.int64)
        for term in self._preferences(cycle.pod):
            scores += term.weight * nodes.matching(NodeSelector((term.preference,)))
        return scores

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        return scale_to_highest(scores)

    @hook
    def explain(self, question: Question) -> Explanation | None:
        if not isinstance(question, AboutRejection):
            return None
        return explain_mismatch(question.cycle.pod, question.node)

    def wake_ups(self) -> Iterable[WakeUp]:
        yield WakeUp(
            NODES,
            Change.ADDED | Change.LABELS,
            self._newly_matches,
            pod_keys=_names_or_label,
            event_keys=lambda e: (e.latest.name, *LabelSelector.anchors_of(e.latest.labels)),
            alike=lambda pod: (pod.node_selector, pod.affinity.node_affinity.required),
        )

    def _preferences(self, pod: Pod) -> tuple[PreferredNodeTerm, ...]:
        return self.args.added_affinity.preferred + pod.affinity.node_affinity.preferred

    def _newly_matches(self, pod: Pod, event: ClusterEvent[Node]) -> bool:
        selectors = self.args.added_affinity.required, pod.affinity.node_affinity.required

        def matches(node: Node) -> bool:
            return LabelSelector(pod.node_selector).matches(node.labels) and all(
                each.matches(node.name, node.labels) for each in selectors if each
            )

        return matches(event.latest) and not (event.old and matches(event.old))


def _names_or_label(pod: Pod) -> Iterable[Hashable]:
    """Returns the pod's wake-up keys: the only nodes that it accepts, or a label that it needs."""
    required = pod.affinity.node_affinity.required
    names = _named_by(required) if required else None
    return LabelSelector(pod.node_selector).anchors() if names is None else names


def _named_by(required: NodeSelector) -> set[str] | None:
    """The only nodes that can match, if every term names its nodes."""
    names = [_only_names(term) for term in required.terms]
    return None if not names or None in names else set[str]().union(*filter(None, names))


def _only_names(term: NodeSelectorTerm) -> set[str] | None:
    """The nodes that a term confines itself to by name, as a DaemonSet's pods do."""
    lists = [set(each.values) for each in term.match_fields if each.operator == "In"]
    return set.intersection(*lists) if lists else None


@lru_cache(maxsize=1024)
def _parse_errors(preferred: tuple[PreferredNodeTerm, ...]) -> str:
    """Upstream's error for invalid preferred terms, or "". Invalid required terms match nothing."""
    errors = [
        f'[{i}].matchExpressions[{j}].values[0]: Invalid value: "{each.values[0]}": '
        "for 'Gt', 'Lt' operators, the value must be an integer"
        if each.operator in ("Gt", "Lt")
        else f"[{i}].matchExpressions[{j}].values: each must be a valid label value"
        for i, term in enumerate(preferred)
        for j, each in enumerate(term.preference.match_expressions)
        if not each.is_valid
    ]
    return f"[{', '.join(errors)}]" if len(errors) > 1 else "".join(errors)
