"""A placeholder for upstream's GangScheduling. It keeps members of Kubernetes' pod groups pending.

If they were placed one by one, some members could occupy nodes while the rest never fit.
"""

from collections.abc import Iterable
from typing import Final

import msgspec

from scheduler.sdk import SKIP, Code, Cycle, Frozen, Plugin, Pod, Rejected, Skip, WakeUp


class _Spec(Frozen, frozen=True):
    workload_ref: object = None
    """Kubernetes 1.35's field for the same purpose."""


class _Pod(Frozen, frozen=True):
    spec: _Spec = _Spec()


_decode: Final = msgspec.json.Decoder(_Pod).decode


class GangScheduling(Plugin):
    def signature(self, cycle: Cycle) -> object:
        return _group_field(cycle.pod)

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip:
        if field := _group_field(cycle.pod):
            return Rejected(
                f"pod names a group in spec.{field}, which Berth does not read; use the label "
                "scheduling.x-k8s.io/pod-group instead, or the default scheduler",
                Code.UNRESOLVABLE,
            )
        return SKIP

    def wake_ups(self) -> Iterable[WakeUp]:
        return ()


def _group_field(pod: Pod) -> str:
    """The field in which the pod names its group; empty if it has none."""
    return (
        "workloadRef" if b"workloadRef" in pod.json and _decode(pod.json).spec.workload_ref else ""
    )
