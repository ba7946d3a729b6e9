"""Writes an answer's headline. Where the pod's own scheduler says otherwise, that counts."""

import re
from dataclasses import dataclass, field
from typing import Final, Self

from scheduler.engine.ports import WAITING_ON_PERMIT
from scheduler.offline.diagnosis import reports
from scheduler.offline.diagnosis.answer import Answer, Held
from scheduler.offline.diagnosis.cluster import waits_on
from scheduler.sdk import Pod

_INCIDENTAL: Final = re.compile(r"(?<= )\d[\w.]*|\(s\)| \{.*?\}| \(borrowed: .*?\)")
"""The parts of a reason that change with use, or with the release of kube-scheduler."""


@dataclass
class Evidence:
    """What is known of a pending pod from the scheduler that it names."""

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
    """Sentences on what could not be found out."""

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
    """Completes an answer that has all that was computed, its `missing` too."""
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
    return _outcome(answer, evidence) + (", on a partial picture" if answer.missing else "")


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
    """Its scheduler has found it a node, so nothing that was computed here is of use."""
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
        return f"By what is known here, it would fit on {answer.node}."
    if unknown := _unknown_reasons(answer, evidence):
        return f"A reason that its scheduler gives is not found here: {unknown[0]}."
    if answer.preemptions and not evidence.nominated:
        return "By what is known here, it would preempt other pods."
    return ""


def _overruled(answer: Answer, evidence: Evidence, doubt: str) -> str:
    unknown = _unknown_reasons(answer, evidence)
    holders = reports.holders_among(unknown)
    answer.held += [Held(owner=each, until=None, nodes=[]) for each in holders]
    doubt += " Its scheduler knows more, or has not tried it since the cluster changed."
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
