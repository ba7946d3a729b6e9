"""Writes an answer's headline. If the pod's own scheduler disagrees, its report wins."""

import re
from dataclasses import dataclass, field
from typing import Final, Self

from scheduler.engine.ports import WAITING_ON_PERMIT
from scheduler.offline.diagnosis import reports
from scheduler.offline.diagnosis.answer import Answer, Held
from scheduler.offline.diagnosis.cluster import waits_on
from scheduler.sdk import Pod

_INCIDENTAL: Final = re.compile(r"(?<= )\d[\w.]*|\(s\)| \{.*?\}| \(borrowed: .*?\)")
"""The parts of a reason that vary with current usage, or with kube-scheduler's version."""


@dataclass
class Evidence:
    """What the pod's own scheduler has reported about a pending pod."""

    report: str = ""
    is_error: bool = False
    nominated: str = ""
    is_waiting: bool = False
    """Whether the pod has its nominated node already, and waits on Permit or in PreBind."""
    served: bool | None = None
    why_unserved: str = ""
    is_new: bool = False
    """Whether the pod is from a file, so that no scheduler can have seen it."""
    missing: list[str] = field(default_factory=list)
    """Sentences about what could not be found out."""

    @classmethod
    def in_status(cls, pod: Pod) -> Self:
        condition, node = pod.scheduled_condition, pod.nominated_node
        if waits_on(pod):  # any other condition is older than the wait
            said = condition.message if condition and condition.reason == WAITING_ON_PERMIT else ""
            return cls(said, nominated=node, is_waiting=True)
        if not condition or condition.reason == "SchedulingGated":  # the API server writes that
            return cls(nominated=node)
        return cls(condition.message, condition.reason == "SchedulerError", node)


def of_bound(answer: Answer) -> Answer:
    answer.headline = f"{answer.namespace}/{answer.name} is on {answer.node}."
    return answer


def of_pending(answer: Answer, evidence: Evidence) -> Answer:
    """Adds the headline and the evidence. Call it last, once `answer.missing` is complete."""
    answer.missing += evidence.missing
    answer.notes += evidence.missing
    answer.reported, answer.served = evidence.report or None, evidence.served
    if evidence.served is False:
        verdict = _unserved(answer, evidence)
    elif evidence.is_waiting:
        verdict = _waiting(answer, evidence)
    elif doubt := _disagreement(answer, evidence):
        verdict = _overruled(answer, evidence, doubt)
    else:
        verdict = f"{_computed(answer, evidence)}."
    answer.headline = f"{answer.namespace}/{answer.name} {verdict}"
    return answer


def _computed(answer: Answer, evidence: Evidence) -> str:
    return _outcome(answer, evidence) + (", based on partial information" if answer.missing else "")


def _outcome(answer: Answer, evidence: Evidence) -> str:
    if answer.state == "fits":
        return f"fits now, and would go to {answer.node}"
    if answer.preemptions:
        return "fits only by preempting other pods"
    if victims := [each for each in answer.terminating if each.node == evidence.nominated]:
        first = next((each for each in victims if each.stuck), victims[0])
        state = "is stuck terminating" if first.stuck else "is terminating"
        return f"is nominated to {evidence.nominated}, and waits for {first.pod}, which {state}"
    if answer.held:
        others = " and others" * (len({each.owner for each in answer.held}) > 1)
        return f"is kept out of room that is held for {answer.held[0].owner}{others}"
    return "cannot be scheduled"


def _unserved(answer: Answer, evidence: Evidence) -> str:
    if evidence.is_new:
        return f"{_computed(answer, evidence)}, but {evidence.why_unserved}."
    if answer.state == "fits":
        answer.state = "pending"
    return f"is pending: {evidence.why_unserved}."


def _waiting(answer: Answer, evidence: Evidence) -> str:
    """Discards what was computed, since the pod's scheduler has already chosen a node."""
    answer.state, answer.node, answer.waiting = "pending", evidence.nominated, True
    answer.message = answer.condition = answer.peers = None
    answer.ranking, answer.rejections, answer.nearest, answer.held = [], [], [], []
    answer.causes, answer.fragmented, answer.terminating = [], [], []
    answer.preemptions, answer.suggestions = [], []
    answer.missing, answer.notes = [], []
    why = evidence.report or "it is at Permit or in PreBind"
    return f"waits to be bound to {evidence.nominated}: {why.removesuffix('.')}."


def _disagreement(answer: Answer, evidence: Evidence) -> str:
    """Returns how the scheduler's report differs from what was computed, if it does."""
    if not evidence.report or evidence.report == answer.message:
        return ""
    if answer.state == "fits":
        return f"By this calculation, it would fit on {answer.node}."
    if unknown := _unknown_reasons(answer, evidence):
        return f"Its scheduler gives a reason that could not be reproduced: {unknown[0]}."
    if answer.preemptions and not evidence.nominated:
        return "By this calculation, it would preempt other pods."
    return ""


def _overruled(answer: Answer, evidence: Evidence, doubt: str) -> str:
    unknown = _unknown_reasons(answer, evidence)
    holders = reports.holders_among(unknown)
    answer.held += [Held(owner=each, until=None, nodes=[]) for each in holders]
    doubt += " Its scheduler has more information, or has not retried since the cluster changed."
    if unknown and answer.suggestions and (answer.missing or holders):
        answer.suggestions = []
        doubt += " No change is suggested, since none can be checked against that reason."
    answer.state = "pending"
    answer.missing.append(doubt)
    answer.notes.append(doubt)
    return f"is pending. Its scheduler says: {evidence.report}"


def _unknown_reasons(answer: Answer, evidence: Evidence) -> list[str]:
    """Returns the reasons in the scheduler's report for which no node was rejected here."""
    if evidence.is_error:
        return [evidence.report]
    found = (reason.reason for group in answer.rejections for reason in group.reasons)
    known = _INCIDENTAL.sub("", "\n".join([answer.message or "", *found]))
    reasons = reports.reasons_in(evidence.report)
    return [each for each in reasons if _INCIDENTAL.sub("", each) not in known]
