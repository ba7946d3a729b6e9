"""Tells whether a pod is too large for the nodes, or the nodes are only full or fragmented."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from scheduler.engine.framework.filtering import view_of
from scheduler.engine.framework.held_room import HeldRoom
from scheduler.engine.framework.profile import HOLDS
from scheduler.offline.amounts import approximate
from scheduler.offline.diagnosis.answer import Reason
from scheduler.offline.diagnosis.edits import Lower
from scheduler.offline.diagnosis.failures import Failures
from scheduler.offline.diagnosis.gaps import Gap
from scheduler.offline.terminal import counted
from scheduler.sdk import Amounts, Cycle, is_extended


class Crowding:
    """The nodes that are large enough for a pod, and would take it if other pods left."""

    def __init__(
        self, cycle: Cycle, failures: Failures, shortages: Mapping[Reason, Collection[str]]
    ) -> None:
        view, self._wanted = view_of(cycle), cycle.pod.requests
        nodes = HeldRoom(cycle, view).with_everyone(view).nodes
        only_short = nodes.named(
            name
            for name, reasons in failures.items()
            if all(each in shortages or each.plugin == HOLDS for each in reasons)
        )
        short = sorted({r for each in shortages.values() for r in each} & self._wanted.keys())
        for resource in short:
            only_short &= nodes.allocatable(resource) >= self._wanted[resource]
        self._free: dict[str, Amounts] = {
            each: np.maximum(nodes.free(each)[only_short], 0) for each in short if only_short.any()
        }
        self.fragmented = [
            resource
            for resource, free in self._free.items()
            if free.max() < self._wanted[resource] <= sum(free.tolist())
        ]

    def causes(self, gaps: Sequence[Gap]) -> list[str]:
        lowered = {each for gap in gaps for each in self._devices_lowered(gap)}.difference(
            self.fragmented
        )
        return [*map(self._fragmentation, self.fragmented), *map(self._fullness, sorted(lowered))]

    def allows(self, gap: Gap) -> bool:
        """False if the fix is to ask for fewer devices, although a node is large enough."""
        return not self._devices_lowered(gap)

    def _devices_lowered(self, gap: Gap) -> list[str]:
        lowered = (each.resource for each in gap.edits if isinstance(each, Lower))
        return [each for each in lowered if is_extended(each) and each in self._free]

    def _fragmentation(self, resource: str) -> str:
        free = self._free[resource]
        total, most, wanted = (
            approximate(resource, each)
            for each in (sum(free.tolist()), int(free.max()), self._wanted[resource])
        )
        return (
            f"The cause is fragmentation: it needs {wanted} {resource} on one node. The nodes that "
            f"could take it have {total} {resource} free, but at most {most} on any one."
        )

    def _fullness(self, resource: str) -> str:
        return (
            f"Its request of {self._wanted[resource]:,} {resource} is not too large: "
            f"{counted(len(self._free[resource]), 'node')} could take it if other pods left."
        )
