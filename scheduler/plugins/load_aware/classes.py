"""Koordinator's priority classes, which select a pod's estimate and its thresholds.

A pod's class comes from its label `koordinator.sh/priority-class`, or else from its priority, or
else from its label `koordinator.sh/qosClass`. Without any of these, a BestEffort pod is a batch pod
and every other pod is a prod pod.
"""

import enum
from typing import Final

from scheduler.sdk import CPU, MEMORY, Pod


class PriorityClass(enum.StrEnum):
    PROD = "koord-prod"
    MID = "koord-mid"
    BATCH = "koord-batch"
    FREE = "koord-free"


_BY_NAME: Final = {each.value: each for each in PriorityClass}
_BY_THOUSAND: Final = {
    9: PriorityClass.PROD,
    7: PriorityClass.MID,
    5: PriorityClass.BATCH,
    3: PriorityClass.FREE,
}
_BY_QOS: Final[dict[str | None, PriorityClass]] = {
    **dict.fromkeys(("SYSTEM", "LSE", "LSR", "LS"), PriorityClass.PROD),
    "BE": PriorityClass.BATCH,
}


def class_of(pod: Pod, *, under_koordinator: bool) -> PriorityClass:
    """Returns the pod's class. Its priority counts only under Koordinator or with its QoS label."""
    qos = pod.labels.get("koordinator.sh/qosClass")
    named = None
    if (label := pod.labels.get("koordinator.sh/priority-class")) is not None:
        named = _BY_NAME.get(label)
    elif under_koordinator or qos is not None:
        named = _BY_THOUSAND.get(pod.priority // 1000)
    if named := named or _BY_QOS.get(qos):
        return named
    is_best_effort = not (CPU in pod.requests or MEMORY in pod.requests)
    if is_best_effort and not (CPU in pod.limits or MEMORY in pod.limits):
        return PriorityClass.BATCH
    return PriorityClass.PROD
