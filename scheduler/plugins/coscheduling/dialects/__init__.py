"""The dialects, or ways to declare a gang. Each module reads one project's format into `Terms`."""

from typing import Any, Final

from scheduler.plugins.coscheduling.dialects.dialect import Dialect
from scheduler.plugins.coscheduling.dialects.job import Job
from scheduler.plugins.coscheduling.dialects.job_set import JobSet
from scheduler.plugins.coscheduling.dialects.kai import Kai
from scheduler.plugins.coscheduling.dialects.koordinator import Koordinator, KoordinatorOnPods
from scheduler.plugins.coscheduling.dialects.kueue import Kueue
from scheduler.plugins.coscheduling.dialects.leader_worker_set import LeaderWorkerSet
from scheduler.plugins.coscheduling.dialects.lone import Lone
from scheduler.plugins.coscheduling.dialects.native import Native
from scheduler.plugins.coscheduling.dialects.scheduler_plugins import SchedulerPlugins
from scheduler.plugins.coscheduling.dialects.volcano import Volcano
from scheduler.plugins.coscheduling.dialects.yunikorn import YuniKorn
from scheduler.sdk import Pod

DIALECTS: Final[tuple[Dialect[Any], ...]] = (
    SchedulerPlugins(),
    Koordinator(),
    KoordinatorOnPods(),
    Native(),
    Volcano(),
    Kai(),
    LeaderWorkerSet(),
    JobSet(),
    Job(),
    YuniKorn(),
    Kueue(),
    Lone(),
)
"""If a pod matches several dialects, the first in this order applies."""

KINDS: Final = tuple(kind for each in DIALECTS for kind in each.kinds)

_LABELS: Final = frozenset(key for each in DIALECTS for key in each.labels)
_ANNOTATIONS: Final = frozenset(key for each in DIALECTS for key in each.annotations)


def dialect_of(pod: Pod) -> tuple[Dialect[Any], str] | None:
    """The dialect that makes the pod a gang's member, and the gang's name in that dialect."""
    is_unmarked = _LABELS.isdisjoint(pod.labels) and _ANNOTATIONS.isdisjoint(pod.annotations)
    if is_unmarked and not pod.scheduling_group:
        return None
    for dialect in DIALECTS:
        if name := dialect.gang_name(pod):
            return dialect, name
    return None
