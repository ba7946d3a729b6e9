"""Splits a gang into pod sets, each of which shares one domain. Only Kueue's gangs have several."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scheduler.plugins.coscheduling.filter import FilterState
from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.levels import Levels, Topology
from scheduler.plugins.coscheduling.planning.layout import RoomStrategy
from scheduler.plugins.coscheduling.planning.prober import Prober
from scheduler.plugins.coscheduling.planning.roles import Seats, assign_roles, named_role
from scheduler.plugins.coscheduling.planning.shapes import (
    Shape,
    copies,
    copies_reserved,
    group_by_shape,
    rules_that_others_can_meet,
)
from scheduler.plugins.coscheduling.quorum import Part
from scheduler.sdk import Pod, View


@dataclass(eq=False)
class PodSet:
    part: Part
    levels: Levels
    seats: Seats
    """The members that are needed. Each try fills a copy of the seats."""
    shapes: list[Shape]
    """The pending members, hardest first."""
    anchors: Collection[str]
    """The nodes of the members that are placed already."""

    @property
    def size(self) -> int:
        return sum(len(shape.pods) for shape in self.shapes)

    @cached_property
    def pools(self) -> list[Shape]:
        """The shapes, merged where they compete for the same room.

        For example, members that differ only in a volume's name have different shapes but one pool.
        """
        pools: dict[object, Shape] = {}
        for shape in self.shapes:
            estimates = map(id, (shape.likely, shape.potential, shape.reserved))
            key = shape.role, shape.pods[0].requests, *estimates
            pools.setdefault(key, replace(shape, pods=[])).pods += shape.pods
        return [*pools.values()]

    def easiest(self) -> list[Shape]:
        """The shapes, cut down to the members that fill the seats most easily."""
        seats, chosen = self.seats.copy(), []
        for shape in reversed(self.shapes):
            count = 0
            while count < len(shape.pods) and seats.admits(shape.role):
                seats.take(shape.role)
                count += 1
            if count:
                chosen.append(replace(shape, pods=shape.pods[:count]))
        return chosen[::-1]


async def pod_sets_of(
    part: Part, pods: Sequence[Pod], prober: Prober, view: View, strategy: RoomStrategy | None
) -> list[PodSet]:
    """Returns the gang's pod sets. If there are several, this also chooses their members."""
    gang, topology = part.gang, part.spec.topology
    seats, by_role = assign_roles(part, pods)
    shapes: list[Shape] = []
    for role, of_role in by_role.items():
        for of_set in _by_pod_set(gang, topology, of_role).values():
            for alike in group_by_shape(of_set):
                shape = await _measure(role, alike, part, prober, view, strategy)
                shapes.append(_sharing_arrays(shape, shapes[-1]) if shapes else shape)
    # If not every kind gets a seat, rare kinds go first, since a master is rarer than a worker.
    rarity = {role: len(each) for role, each in by_role.items()} if seats.is_short_of_seats else {}
    shapes.sort(key=lambda shape: (rarity.get(shape.role, 0), shape.hardness))
    whole = PodSet(part, topology.levels, seats, shapes, gang.placed.values())
    return _split(whole) if topology.is_by_pod_set else [whole]


def surroundings(gang: Gang, member: Pod) -> tuple[Levels, Iterable[str]]:
    """Returns the levels of the member's pod set, and the nodes of that set's placed members."""
    topology = gang.spec.topology if gang.spec else Topology()
    if not topology.is_by_pod_set:
        return topology.levels, gang.placed.values()
    own = topology.pod_set_of(member, named_role(gang, member))
    placed = ((gang.members[uid].pod, node_name) for uid, node_name in gang.placed.items())
    return own[1], (
        name for pod, name in placed if topology.pod_set_of(pod, named_role(gang, pod)) == own
    )


def _by_pod_set(
    gang: Gang, topology: Topology, pods: Sequence[Pod]
) -> Mapping[object, Sequence[Pod]]:
    if not topology.is_by_pod_set:
        return {None: pods}
    by_set = defaultdict[object, list[Pod]](list)
    for pod in pods:
        by_set[topology.pod_set_of(pod, named_role(gang, pod))].append(pod)
    return by_set


def _split(whole: PodSet) -> list[PodSet]:
    gang, topology = whole.part.gang, whole.part.spec.topology
    shapes = defaultdict[tuple[str, Levels], list[Shape]](list)
    for shape in whole.easiest():
        shapes[topology.pod_set_of(shape.pods[0], named_role(gang, shape.pods[0]))].append(shape)
    counts = {key: sum(len(shape.pods) for shape in each) for key, each in shapes.items()}
    if sum(counts.values()) < whole.seats.left:
        return [whole]  # a role has too few members, so this fails
    anchors = defaultdict[tuple[str, Levels], list[str]](list)
    for uid, node_name in gang.placed.items():
        pod = gang.members[uid].pod
        anchors[topology.pod_set_of(pod, named_role(gang, pod))].append(node_name)
    return [
        PodSet(whole.part, key[1], Seats(counts[key], {}), each, anchors[key])
        for key, each in shapes.items()
    ]


def _sharing_arrays(shape: Shape, other: Shape) -> Shape:
    """Shares the other shape's arrays if they are equal, which `pools` detects by identity."""
    pairs = [
        (shape.likely, other.likely),
        (shape.potential, other.potential),
        (shape.reserved, other.reserved),
    ]
    if not all(np.array_equal(*pair) for pair in pairs):
        return shape
    return replace(other, role=shape.role, pods=shape.pods, hardness=shape.hardness)


async def _measure(
    role: str,
    pods: list[Pod],
    part: Part,
    prober: Prober,
    view: View,
    strategy: RoomStrategy | None,
) -> Shape:
    probe = await prober.decide(pods[0], view, FilterState({}))
    pod, nodes = probe.cycle.pod, probe.cycle.view.nodes  # without the pod's own Reservations
    now = likely = copies(probe.cycle, prober.beside_holds(probe))
    feasible = now[~probe.verdicts.rejected()].sum() if probe.verdicts else 0
    hardness = int(feasible), *(-amount for _, amount in sorted(pod.requests.items()))
    potential = np.maximum(now, copies(probe.cycle, nodes, strategy.room)) if strategy else now
    reserved = copies_reserved(pod, nodes).clip(0, now)
    if part.spec.topology != Topology() and not (strategy or rules_that_others_can_meet(pod)):
        likely = await prober.capacity(probe, view, pods)
    return Shape(role, pods, likely, potential, reserved, hardness)
