"""The GangScheduling plugin, which only rejects pods. Coscheduling places native pod groups."""

from collections.abc import Iterable
from typing import Final

import msgspec

from scheduler.sdk import (
    SKIP,
    Args,
    Code,
    Cycle,
    Frozen,
    Handle,
    Plugin,
    Pod,
    Rejected,
    Skip,
    WakeUp,
)


class ProfilesWithGangs(set[str]):
    """The names of the profiles in which Coscheduling is enabled."""


class _Spec(Frozen, frozen=True):
    workload_ref: object = None
    """Kubernetes 1.35's forerunner of `schedulingGroup`."""


class _Pod(Frozen, frozen=True):
    spec: _Spec = _Spec()


_decode: Final = msgspec.json.Decoder(_Pod).decode


class GangScheduling(Plugin):
    """Keeps a native pod group's members pending if they would be scheduled one at a time."""

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._profiles_with_gangs = handle.shared(ProfilesWithGangs)

    def signature(self, cycle: Cycle) -> object:
        return self._refusal(cycle.pod)

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip:
        reason = self._refusal(cycle.pod)
        return Rejected(reason, Code.UNRESOLVABLE) if reason else SKIP

    def wake_ups(self) -> Iterable[WakeUp]:
        return ()

    def _refusal(self, pod: Pod) -> str:
        if pod.scheduling_group and self.handle.profile_name not in self._profiles_with_gangs:
            return "pod names a group in spec.schedulingGroup; enable Coscheduling in its profile"
        if b"workloadRef" in pod.json and _decode(pod.json).spec.workload_ref:
            return (
                "pod names a group in spec.workloadRef, which Berth does not read; use the "
                "annotation scheduler.berth/gang instead, or the default scheduler"
            )
        return ""
