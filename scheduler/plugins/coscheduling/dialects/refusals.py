"""Keeps a pod pending if its annotations ask for something that Berth cannot honour."""

from typing import Final

from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.coscheduling.dialects import (
    dialect_of,
    kai,
    koordinator,
    kueue,
    operator_keys,
    volcano,
    yunikorn,
)
from scheduler.plugins.coscheduling.dialects.lone import HOLD_ROOM, Lone
from scheduler.plugins.coscheduling.dialects.workload import GANG, PREFERRED, REQUIRED
from scheduler.sdk import Pod

_GPU_FRACTIONS: Final = ("gpu-fraction", "gpu-memory", "kubeshare/gpu_request", "kubeshare/gpu_mem")
_KAI_QUEUE: Final = "kai.scheduler/queue"
_NEEDS: Final = {
    koordinator.MINIMUM: f"the annotation {koordinator.NAME}",
    kueue.TOTAL: f"the label {kueue.NAME}",
    yunikorn.TASK_GROUPS: f"the label {yunikorn.APP_ID}",
    yunikorn.TASK_GROUP: f"the label {yunikorn.APP_ID}",
    "scheduling.volcano.sh/group-min-member": f"a PodGroup, named in {volcano.NAME}",
}
"""Annotations that do not declare a gang by themselves, each with what else the pod needs."""
_ANNOTATIONS: Final = frozenset([GANG, HOLD_ROOM, REQUIRED, PREFERRED, *_GPU_FRACTIONS, *_NEEDS])


def refusal(pod: Pod, args: CoschedulingArgs) -> str:
    """Why the pod must stay pending, or "". A gang's own settings are checked by its dialect."""
    annotations = pod.annotations
    if _ANNOTATIONS.isdisjoint(annotations) and _KAI_QUEUE not in pod.labels:
        return ""
    for key in () if args.allow_gpu_fractions else _GPU_FRACTIONS:
        if key in annotations:
            return (
                f"pod asks for part of a GPU in the annotation {key}, which Berth does not "
                "enforce; request a resource or a ResourceClaim instead"
            )
    found = dialect_of(pod)
    return "" if found and not isinstance(found[0], Lone) else _why_in_no_gang(pod)


def _why_in_no_gang(pod: Pod) -> str:
    for key in GANG, HOLD_ROOM:
        if (value := pod.annotations.get(key, "false")) not in ("true", "false"):
            return f'pod has {value!r:.40} in the annotation {key}, not "true" or "false"'
    if pod.annotations.get(GANG) == "true":
        return (
            f"pod has the annotation {GANG}, but is not of a Job, a JobSet or a LeaderWorkerSet; "
            f"to have room held for one pod, use {HOLD_ROOM}"
        )
    for key, lacking in _NEEDS.items():
        if pod.annotations.get(key):
            return f"pod has the annotation {key}, but is in no gang without {lacking}"
    for key in () if pod.annotations.get(HOLD_ROOM) == "true" else (REQUIRED, PREFERRED):
        if pod.annotations.get(key) and GANG not in pod.annotations:
            return f"pod has the annotation {key}, but is in no gang; add {GANG}, or remove it"
    if _KAI_QUEUE in pod.labels and GANG not in pod.annotations and _kai_would_group(pod):
        return (
            f"pod has the label {_KAI_QUEUE}, but KAI's pod-grouper has not named its PodGroup in "
            f"the annotation {kai.NAME}; declare its gang another way, or remove the label"
        )
    return ""


def _kai_would_group(pod: Pod) -> bool:
    """KAI groups the pods of custom workloads, but not bare pods or built-in workloads' pods."""
    is_custom = pod.controller is not None and "." in pod.controller.api_version
    return is_custom or operator_keys.JOB_SET in pod.labels or operator_keys.LWS_NAME in pod.labels
