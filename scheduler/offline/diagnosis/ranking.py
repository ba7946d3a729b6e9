"""Ranks the best nodes, from a bound pod's annotations or from a new decision."""

from contextlib import suppress
from typing import Final

import msgspec

from scheduler.explain import keys
from scheduler.explain.record import RUNNERS_UP, ranking
from scheduler.offline.diagnosis import verdict
from scheduler.offline.diagnosis.answer import Answer, RankedNode
from scheduler.sdk import Decision, Pod

_FINAL_SCORES: Final = "finalscore-result"
_UNREADABLE: Final = (msgspec.DecodeError, RecursionError)


class _RunnerUp(msgspec.Struct):
    node: str
    score: int
    behind: dict[str, int]


class _Summary(msgspec.Struct, rename="camel"):
    node: str
    feasible: int
    score: int | None = None
    runners_up: list[_RunnerUp] = []


def recorded(pod: Pod) -> Answer | None:
    """Returns the pod's recorded decision, or None if it is absent, invalid or for another node."""
    try:
        summary = msgspec.json.decode(pod.annotations.get(keys.SUMMARY, ""), type=_Summary)
    except _UNREADABLE:
        return None
    if summary.node != pod.node_name or not pod.node_name:
        return None
    ranked = []
    if summary.score is not None:
        scores = _recorded_scores(pod)
        for each in (_RunnerUp(summary.node, summary.score, {}), *summary.runners_up):
            own = scores.get(each.node)
            own = own if own and sum(own.values()) == each.score else None
            ranked.append(
                RankedNode(node=each.node, total=each.score, behind=each.behind, scores=own)
            )
    answer = Answer(
        namespace=pod.namespace,
        name=pod.name,
        state="bound",
        node=pod.node_name,
        source="recorded",
        feasible=summary.feasible,
        ranking=ranked,
    )
    return verdict.of_bound(answer)


def computed(decision: Decision, own_node: str = "") -> list[RankedNode]:
    """Returns the best nodes. `own_node` is included if it is feasible, and wins a tie."""
    everyone = ranking(decision, len(decision.feasible_nodes()) if own_node else 1 + RUNNERS_UP)
    everyone.sort(key=lambda each: (-each.total, each.node != own_node))
    shown = [e for place, e in enumerate(everyone) if place <= RUNNERS_UP or e.node == own_node]
    plugins = [each.plugin for each in decision.scores]
    tables = [dict(zip(plugins, each.scores, strict=True)) for each in shown]
    return [
        RankedNode(
            node=each.node,
            total=each.total,
            behind={name: won - own[name] for name, won in tables[0].items() if won != own[name]},
            scores=own,
        )
        for each, own in zip(shown, tables, strict=True)
    ]


def _recorded_scores(pod: Pod) -> dict[str, dict[str, int]]:
    for prefix in keys.PREFIXES:
        with suppress(*_UNREADABLE):
            text = pod.annotations.get(prefix + _FINAL_SCORES, "")
            return msgspec.json.decode(text, type=dict[str, dict[str, int]], strict=False)
    return {}
