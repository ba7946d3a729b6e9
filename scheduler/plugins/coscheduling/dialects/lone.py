"""Reads `scheduler.berth/hold-room`, which makes a pod a gang of one so that it can get a hold."""

from collections.abc import Collection
from typing import Final

from scheduler.plugins.coscheduling.dialects.dialect import Dialect, Source, Terms
from scheduler.sdk import Pod, View

HOLD_ROOM: Final = "scheduler.berth/hold-room"


class Lone(Dialect[None]):
    title = "on one pod"
    prefix = "pod:"
    annotations = (HOLD_ROOM,)

    def gang_name(self, pod: Pod) -> str:
        return pod.name if pod.annotations.get(HOLD_ROOM) == "true" else ""

    def settings(self, pod: Pod) -> None:
        return None

    def read(self, source: Source, members: Collection[None]) -> Terms:
        return Terms(1, counts_succeeded=False)

    def workload_size(self, member: Pod, cluster: View) -> int:
        """Returns 0, since a replacement for the pod is a different gang."""
        return 0
