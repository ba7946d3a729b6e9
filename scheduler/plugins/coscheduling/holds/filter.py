"""The filter: it keeps a gang inside its domain, and other pods out of held room."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler.plugins.coscheduling.holds.hold import Hold, demand
from scheduler.plugins.coscheduling.holds.reserved_room import ReservedRoom
from scheduler.sdk import MAX_AMOUNT, Amounts, Code, Mask, Nodes, Pod, Rejected, Rejections

Domain = Mapping[str, str | None]
"""Node labels and their values. None stands for a value that no node has."""


class FilterState(NamedTuple):
    domain: Domain
    holds: Sequence[Hold]
    node_name: str = ""
    """If set, the only node that the pod may take."""
    reserved: Sequence[ReservedRoom] = ()
    """The pod's reserved room on nodes that have a hold."""

    def held(self, nodes: Nodes, resource: str) -> Amounts:
        total = np.zeros(len(nodes), dtype=np.int64)
        for hold in self.holds:
            total += hold.column(nodes, resource)
        return total

    def free(self, nodes: Nodes, resource: str) -> Amounts:
        return nodes.free(resource) - self.held(nodes, resource)

    def rejections(self, pod: Pod, nodes: Nodes) -> Rejections:
        rejections = {}
        if self.domain:
            outside = np.zeros(len(nodes), dtype=np.bool_)
            for key, value in self.domain.items():
                outside |= ~nodes.label(key).isin([] if value is None else [value])
            rejections[Rejected(self._outside(), Code.UNRESOLVABLE)] = outside
        for hold in self.holds:
            taken = ~self._leaves_enough(hold, pod, nodes)
            for mask in hold.conflicts(nodes, pod):
                taken |= mask
            rejections[Rejected(f"node(s) had room held for gang {hold.gang_id}")] = taken
        return rejections

    def _leaves_enough(self, hold: Hold, pod: Pod, nodes: Nodes) -> Mask:
        """The nodes where the pod leaves enough for the hold. Ceilings are cached for speed."""
        versions = hold.version, *(each.version for each in self.holds)
        enough = np.ones(len(nodes), dtype=np.bool_)
        for resource, wanted in demand(pod).items():
            ceiling = nodes.cached((versions, resource), partial(self._ceiling, hold, resource))
            fits = nodes.requested(resource) <= ceiling - wanted
            if self.reserved:
                needs = [(room, hold.needs_of(room, resource)) for room in self.reserved]
                fits &= ~nodes.named(room.node_name for room, need in needs if need)
                fits |= nodes.named(
                    room.node_name for room, need in needs if room.left[resource] - need >= wanted
                )
            enough &= fits
        return enough

    def _ceiling(self, hold: Hold, resource: str, nodes: Nodes) -> Amounts:
        """The most that other pods may request in total on each node, given this hold."""
        left = np.maximum(nodes.allocatable(resource) - self.held(nodes, resource), 0)
        return np.where(hold.column(nodes, resource) > 0, left, MAX_AMOUNT)

    def _outside(self) -> str:
        if unknown := [key for key, value in self.domain.items() if value is None]:
            return f"node(s) didn't have the gang's topology label {unknown[0]}"
        where = ",".join(f"{key}={value}" for key, value in self.domain.items())
        return f"node(s) were outside the gang's domain {where}"
