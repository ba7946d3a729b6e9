"""Holds what the dialects of Jobs, JobSets and LeaderWorkerSets have in common."""

from collections.abc import Mapping
from typing import Final

from scheduler.plugins.coscheduling.dialects.dialect import Terms
from scheduler.plugins.coscheduling.dialects.lone import HOLD_ROOM
from scheduler.sdk import Frozen

GANG: Final = "scheduler.berth/gang"
REQUIRED: Final = "scheduler.berth/gang-topology-required"
PREFERRED: Final = "scheduler.berth/gang-topology-preferred"
EVICT_REST: Final = "scheduler.berth/gang-evict-rest"
_FOR_PODS: Final = frozenset([GANG, HOLD_ROOM, REQUIRED, PREFERRED, EVICT_REST])


def for_pods(annotations: Mapping[str, str]) -> dict[str, str]:
    """Returns the annotations of a workload that belong on its pod template."""
    return {key: annotations[key] for key in _FOR_PODS.intersection(annotations)}


def asks_for_a_gang(annotations: Mapping[str, str]) -> bool:
    return annotations.get(GANG) == "true"


def terms_of_workload(size: int, uid: str) -> Terms:
    """`size` is how many pods the workload's controller keeps running now."""
    return Terms(
        max(size, 1), uid=uid, default_policy="waiting-and-running", counts_succeeded=False
    )


class _TemplateMetadata(Frozen, frozen=True):
    annotations: Mapping[str, str] = {}


class PodTemplate(Frozen, frozen=True):
    metadata: _TemplateMetadata = _TemplateMetadata()

    @property
    def asks_for_a_gang(self) -> bool:
        return asks_for_a_gang(self.metadata.annotations)
