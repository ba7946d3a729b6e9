"""Rules out, by array arithmetic, the domains that cannot hold a gang's members all together."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scheduler.plugins.coscheduling.planning.shapes import (
    ABOVE_ALL_PRIORITIES,
    HOSTNAME,
    Room,
    Shape,
    copies,
    demand,
    exclusions,
)
from scheduler.sdk import (
    DEVICE_ROOM,
    SERVED_BY_DEVICES,
    Amounts,
    Decision,
    HostPort,
    Mask,
    Nodes,
    PodAffinityTerm,
)


class Bound(NamedTuple):
    """The gang cannot fit in a domain whose nodes' `room` adds up to less than `least`."""

    room: Amounts
    least: int


@dataclass(slots=True)
class _Size:
    """The members that have equal requests."""

    demand: dict[str, int]
    count: int
    copies: Amounts


class Bounds:
    """Collects the bounds. All overestimate room, so none rules out a domain that would fit."""

    def __init__(self, need: int, minimums: Mapping[str, int]) -> None:
        """`need` members must be placed, and `minimums` has the minimum of each role."""
        self._need = need
        self._minimums = minimums
        self._by_role: dict[str, Amounts] = {}
        self._sizes: dict[object, _Size] = {}
        self._room: dict[str, Amounts] = {}
        self._served: set[str] = set()
        """The resources that devices also supply, for which a node's free amount is no limit."""
        self._devices: list[tuple[Amounts, int]] = []
        """For each device request, how often it fits on each node, and how many members make it."""
        self._exclusive = Counter[HostPort | PodAffinityTerm]()
        self._has_hostname: Mask | bool = False

    def add(self, shape: Shape, probe: Decision, held: Nodes, made: Room | None) -> None:
        """Adds the members of one pool. `probe` is the decision for the first member.

        `held` is the probe's nodes with held room subtracted. `made` gives the room that evicting
        or draining could make, if that is allowed.
        """
        pods, pod, nodes = shape.pods, probe.cycle.pod, probe.cycle.view.nodes

        def room(_: Nodes, resource: str) -> Amounts:
            free = made(nodes, resource) if made else held.free(resource)
            # Another member may own a Reservation that the first does not.
            stand_ins = nodes.requested(resource) - nodes.evictable(resource, ABOVE_ALL_PRIORITIES)
            most = (free + np.minimum(stand_ins, nodes.allocatable(resource) - free)).clip(min=0)
            self._room[resource] = np.maximum(most, self._room.get(resource, 0))
            return self._room[resource]

        fitting = copies(probe.cycle, nodes, room)
        self._served.update(probe.cycle.get(SERVED_BY_DEVICES) or ())
        if device_room := probe.cycle.get(DEVICE_ROOM):
            self._devices += device_room(pods, probe.cycle.view, evicting=made is not None)
        if shape.role in self._minimums:
            self._by_role[shape.role] = fitting + self._by_role.get(shape.role, 0)
        size = self._sizes.setdefault(pod.requests, _Size(demand(pod), 0, fitting))
        size.count, size.copies = size.count + len(pods), np.maximum(size.copies, fitting)
        for each in pods if pod.host_ports or pod.affinity.pod_anti_affinity.required else ():
            self._exclusive.update(exclusions(each))
        self._has_hostname = nodes.label(HOSTNAME).present

    def __iter__(self) -> Iterator[Bound]:
        sizes = list(self._sizes.values())
        spare = sum(size.count for size in sizes) - self._need
        usable = np.any([size.copies > 0 for size in sizes], axis=0)
        for resource in self._room.keys() - self._served:
            yield Bound(self._room[resource] * usable, self._least(resource))
        for role, fitting in self._by_role.items():
            yield Bound(fitting, self._minimums[role])
        for places, count in self._devices:
            yield Bound(places * usable, count - spare)
        for _, count in self._exclusive.most_common(1):
            yield Bound(np.where(self._has_hostname, 1, count) * usable, count - spare)
        largest = min(sizes, key=lambda size: size.copies.sum())
        for size in (each for each in sizes if each.count > spare):
            yield Bound(size.copies, size.count - spare)
            if size is not largest and largest.count > spare:
                yield self._beside(largest, size, spare)

    def _least(self, resource: str) -> int:
        """The smallest total of this resource that any choice of `need` members requests."""
        total, left = 0, self._need
        for amount, count in sorted(
            (size.demand.get(resource, 0), size.count) for size in self._sizes.values()
        ):
            total, left = total + amount * min(count, left), max(left - count, 0)
        return total

    def _beside(self, large: _Size, small: _Size, spare: int) -> Bound:
        """Checks that the small members fit in the room that the large members leave.

        A small member has weight 1, and a large member weighs as much as the most small members
        that any node takes. A node's weight is then highest when it takes all the large members
        that fit, and small members in the remaining room.
        """
        fitting = small.copies
        for resource in (small.demand.keys() & self._room.keys()) - self._served:
            left = self._room[resource] - large.copies * large.demand.get(resource, 0)
            fitting = np.minimum(fitting, left // small.demand[resource])
        weight = int(small.copies.max(initial=0))
        least = weight * (large.count - spare) + small.count - spare
        return Bound(weight * large.copies + fitting, least)
