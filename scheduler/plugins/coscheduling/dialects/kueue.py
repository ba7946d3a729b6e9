"""Reads Kueue's groups of plain pods. Kueue admits a group by removing its scheduling gates."""

from collections.abc import Collection
from typing import Final

from scheduler.plugins.coscheduling.agreement import agreed
from scheduler.plugins.coscheduling.dialects.dialect import Dialect, Source, Terms, positive_number
from scheduler.sdk import Pod

NAME: Final = "kueue.x-k8s.io/pod-group-name"
TOTAL: Final = "kueue.x-k8s.io/pod-group-total-count"
_FAST_ADMISSION: Final = "kueue.x-k8s.io/pod-group-fast-admission"


class Kueue(Dialect[str]):
    title = "as Kueue's pod group"
    prefix = "kueue:"
    labels = annotations = (NAME,)

    def gang_name(self, pod: Pod) -> str:
        return pod.labels.get(NAME) or pod.annotations.get(NAME, "")

    def settings(self, pod: Pod) -> str:
        # With fast admission, as in a StatefulSet, later pods may exist only once the first runs.
        is_fast = pod.annotations.get(_FAST_ADMISSION) == "true"
        return "1" if is_fast else pod.annotations.get(TOTAL, "")

    def read(self, source: Source, members: Collection[str]) -> Terms:
        total = agreed(TOTAL, (positive_number(each, TOTAL) for each in members))
        if not total:
            raise ValueError(f"no member has the annotation {TOTAL}")
        return Terms(total)
