"""Reads Koordinator's gangs, from an older form of scheduler-plugins' PodGroup or from the pods."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Final

from scheduler.plugins.coscheduling.agreement import agreed
from scheduler.plugins.coscheduling.dialects.dialect import Dialect, Source, Terms, positive_number
from scheduler.plugins.coscheduling.dialects.pod_group import PodGroup, PodGroupDialect, Progress
from scheduler.plugins.coscheduling.dialects.scheduler_plugins import status_of, terms_of
from scheduler.sdk import Kind, Pod, decoder_for

_GROUPS: Final = Kind(
    "scheduling.sigs.k8s.io/v1alpha1", "PodGroup", "podgroups", decoder_for(PodGroup), optional=True
)
_GROUP_LABEL: Final = "pod-group.scheduling.sigs.k8s.io"
_NAME_LABEL: Final = "pod-group.scheduling.sigs.k8s.io/name"
_MINIMUM_LABEL: Final = "pod-group.scheduling.sigs.k8s.io/min-available"
NAME: Final = "gang.scheduling.koordinator.sh/name"
MINIMUM: Final = "gang.scheduling.koordinator.sh/min-available"


class Koordinator(PodGroupDialect):
    title = "PodGroup of scheduling.sigs.k8s.io"
    labels = (_GROUP_LABEL,)
    kind = _GROUPS
    kinds = (_GROUPS,)

    def gang_name(self, pod: Pod) -> str:
        return pod.labels.get(_GROUP_LABEL, "")

    def read(self, source: Source, members: Collection[None]) -> Terms:
        terms = terms_of(source.get(self.title, _GROUPS))
        return replace(terms, default_policy=source.args.default_match_policy)

    def status(self, group: PodGroup, progress: Progress, now: float) -> dict[str, Any]:
        status, scheduled = status_of(group, progress, now), progress.bound + progress.ended
        if status["phase"] == "Scheduling":
            if progress.bound + progress.succeeded >= max(group.spec.min_member, 1):
                status["phase"] = "Scheduled"
            elif not scheduled:
                status["phase"] = "PreScheduling"
        return status | {"scheduled": scheduled}


class KoordinatorOnPods(Dialect[str]):
    title = "on the pods alone"
    labels = (_NAME_LABEL,)
    annotations = (NAME,)

    def gang_name(self, pod: Pod) -> str:
        return pod.labels.get(_NAME_LABEL) or pod.annotations.get(NAME, "")

    def settings(self, pod: Pod) -> str:
        return pod.labels.get(_MINIMUM_LABEL) or pod.annotations.get(MINIMUM, "")

    def read(self, source: Source, members: Collection[str]) -> Terms:
        minimum = agreed(MINIMUM, (positive_number(each, "min-available") for each in members))
        if not minimum:
            raise ValueError(f"no member has the annotation {MINIMUM}")
        return Terms(minimum, default_policy=source.args.default_match_policy)
