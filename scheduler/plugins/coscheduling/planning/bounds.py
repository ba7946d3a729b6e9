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
    """The gang fits no domain whose nodes' `room` adds up to less than `least`."""

    room: Amounts
    least: int


@dataclass(slots=True)
class _Size:
    """The members that request the same."""

    demand: dict[str, int]
    count: int
    copies: Amounts


class Bounds:
    """Every estimate errs towards more room, so a domain in which the gang fits meets them all."""

    def __init__(self, need: int, minimums: Mapping[str, int]) -> None:
        """`minimums` are by role."""
        self._need = need
        self._minimums = minimums
        self._by_role: dict[str, Amounts] = {}
        self._sizes: dict[object, _Size] = {}
        self._room: dict[str, Amounts] = {}
        self._served: set[str] = set()
        """The resources that devices supply too, so that their room is no bound."""
        self._devices: list[tuple[Amounts, int]] = []
        """For each request for devices, the room and the number of members that make it."""
        self._exclusive = Counter[HostPort | PodAffinityTerm]()
        self._has_hostname: Mask | bool = False

    def add(self, shape: Shape, probe: Decision, held: Nodes, made: Room | None) -> None:
        """Adds the members of one pool. `probe` is the decision for the first of them.

        `held` are its nodes with held room taken, and `made` is what room can be made.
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
            yield Bound(usable * np.where(self._has_hostname, 1, count), count - spare)
        largest = min(sizes, key=lambda size: size.copies.sum())
        for size in (each for each in sizes if each.count > spare):
            yield Bound(size.copies, size.count - spare)
            if size is not largest and largest.count > spare:
                yield self._beside(largest, size, spare)

    def _least(self, resource: str) -> int:
        """What the members that request the least of it need between them."""
        total, left = 0, self._need
        for amount, count in sorted(
            (size.demand.get(resource, 0), size.count) for size in self._sizes.values()
        ):
            total, left = total + amount * min(count, left), max(left - count, 0)
        return total

    def _beside(self, large: _Size, small: _Size, spare: int) -> Bound:
        """If the large members need all their places, the small ones must fit in what is left.

        A small member counts 1, and a large one as many as the most small ones that any node takes.
        No filling of a node then counts more than its large copies plus the small ones beside them.
        """
        fitting = small.copies
        for resource in (small.demand.keys() & self._room.keys()) - self._served:
            left = self._room[resource] - large.copies * large.demand.get(resource, 0)
            fitting = np.minimum(fitting, left // small.demand[resource])
        weight = int(small.copies.max(initial=0))
        least = weight * (large.count - spare) + small.count - spare
        return Bound(weight * large.copies + fitting, least)
