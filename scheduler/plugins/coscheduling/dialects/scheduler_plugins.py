"""Reads the PodGroup of scheduler-plugins, and computes its status."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Final

from scheduler.plugins.coscheduling.dialects.dialect import (
    WAITING_TIME,
    Source,
    Terms,
    waiting_time,
)
from scheduler.plugins.coscheduling.dialects.pod_group import PodGroup, PodGroupDialect, Progress
from scheduler.sdk import Kind, Pod, decoder_for, format_time

log = logging.getLogger(__name__)

_GROUPS: Final = Kind(
    "scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups", decoder_for(PodGroup), optional=True
)
NAME: Final = "scheduling.x-k8s.io/pod-group"


class SchedulerPlugins(PodGroupDialect):
    title = "PodGroup of scheduling.x-k8s.io"
    labels = (NAME,)
    kind = _GROUPS
    kinds = (_GROUPS,)
    status_path = "/status"

    def gang_name(self, pod: Pod) -> str:
        return pod.labels.get(NAME, "")

    def read(self, source: Source, members: Collection[None]) -> Terms:
        terms = terms_of(group := source.get(self.title, _GROUPS))
        default = source.args.permit_waiting_time_seconds or 60
        return replace(terms, timeout=terms.timeout or _waiting_time(group) or default)

    def status(self, group: PodGroup, progress: Progress, now: float) -> dict[str, Any]:
        return status_of(group, progress, now)


def _waiting_time(group: PodGroup) -> float:
    """A bad value does not stop the gang, since scheduler-plugins accepts any annotation."""
    try:
        return waiting_time(group.annotations.get(WAITING_TIME, ""))
    except ValueError as error:
        log.warning("PodGroup %s/%s: %s; the default applies", group.namespace, group.name, error)
        return 0


def terms_of(group: PodGroup) -> Terms:
    if (minimum := group.spec.min_member) < 1:
        raise ValueError(f"its PodGroup's minMember is {minimum}, not a positive number")
    return group.terms()


def status_of(group: PodGroup, progress: Progress, now: float) -> dict[str, Any]:
    phase = _phase(max(group.spec.min_member, 1), progress)
    if phase == "Pending":
        return {"phase": phase}
    occupants = ",".join(sorted(f"{group.namespace}/{each.name}" for each in progress.owners))
    return {
        "phase": phase,
        "occupiedBy": group.status.get("occupiedBy") or occupants,
        "scheduleStartTime": group.status.get("scheduleStartTime") or format_time(now),
    }


def _phase(minimum: int, progress: Progress) -> str:
    if progress.succeeded >= minimum:
        return "Finished"
    if progress.running + progress.succeeded >= minimum:
        return "Running"
    if progress.failed and progress.running + progress.ended >= minimum:
        return "Failed"
    return "Pending" if progress.unfinished + progress.ended < minimum else "Scheduling"
