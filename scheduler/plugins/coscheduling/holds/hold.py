"""Holds: room on nodes that is kept for a gang's members.

A filter enforces holds, rather than stand-ins. That way the cost does not grow with the gang,
pods of higher priority are not blocked, and rejected pods learn which gang holds the room.
"""

import enum
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scheduler.plugins.coscheduling.holds.anti_affinity import AntiAffinity
from scheduler.plugins.coscheduling.holds.reserved_room import ReservedRoom
from scheduler.sdk import (
    MAX_AMOUNT,
    POD_SLOTS,
    Amounts,
    Eviction,
    Mask,
    Nodes,
    Pod,
    View,
    format_time,
)


class Purpose(enum.StrEnum):
    HEAD = "head of the queue"
    PREEMPTION = "preemption"
    REPAIR = "failed bind"


def demand(pod: Pod) -> dict[str, int]:
    return {**{r: min(n, MAX_AMOUNT) for r, n in pod.requests.items()}, POD_SLOTS: 1}


class Assignment(NamedTuple):
    pod: Pod
    node_name: str
    reserved: ReservedRoom | None = None

    @property
    def amounts(self) -> Counter[str]:
        """What the member needs held: its requests and ports, less what stand-ins hold for it."""
        covered = self.reserved.left if self.reserved else Counter[str]()
        return Counter(self.pod.requests) - covered + Counter([POD_SLOTS, *_ports(self.pod)])


@dataclass(eq=False)
class Hold:
    gang_id: str
    gang_group: frozenset[str]
    """The ids of the gangs that may use the room."""
    purpose: Purpose
    priority: int
    until: float
    rank: tuple[float, ...] = ()
    """The gang with the lowest rank gets the one hold at the head of the queue."""
    leaving: Sequence[Pod] = ()
    evictions: Sequence[Eviction] = ()
    is_stale: bool = False
    """Whether the hold's members or nodes have changed since it was planned."""
    assigned: dict[str, Assignment] = field(default_factory=dict)
    """By the member's UID."""
    amounts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """The held amounts, by node name and resource."""
    consumed: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """What the members planned in each stand-in's room request, by its UID and resource."""
    version: object = field(default_factory=object)
    """A key for cached columns. It is replaced whenever `assigned` changes."""
    _anti_affinity: AntiAffinity | None = None

    def assign(self, assignment: Assignment) -> None:
        self.unassign(assignment.pod.uid)
        self.assigned[assignment.pod.uid] = assignment
        self.amounts[assignment.node_name] += assignment.amounts
        for stand_in in assignment.reserved.stand_ins if assignment.reserved else ():
            self.consumed[stand_in].update(assignment.pod.requests)
        self.version, self._anti_affinity = object(), None

    def unassign(self, uid: str) -> None:
        if assignment := self.assigned.pop(uid, None):
            self.amounts[assignment.node_name] -= assignment.amounts
            if not self.amounts[assignment.node_name]:
                del self.amounts[assignment.node_name]
            for stand_in in assignment.reserved.stand_ins if assignment.reserved else ():
                self.consumed[stand_in].subtract(assignment.pod.requests)
            self.version, self._anti_affinity = object(), None

    @property
    def anti_affinity(self) -> AntiAffinity:
        if self._anti_affinity is None:
            members = [(each.pod, each.node_name) for each in self.assigned.values()]
            self._anti_affinity = AntiAffinity(members)
        return self._anti_affinity

    def needs_of(self, room: ReservedRoom, resource: str) -> int:
        """How much of another pod's reserved room the members plan to use too."""
        shared = self.consumed.keys() & room.stand_ins.keys() if resource in room.left else ()
        return max((self.consumed[stand_in][resource] for stand_in in shared), default=0)

    def column(self, nodes: Nodes, resource: str) -> Amounts:
        def build(everywhere: Nodes) -> Amounts:
            held = {name: min(each[resource], MAX_AMOUNT) for name, each in self.amounts.items()}
            return np.array([held.get(node.name, 0) for node in everywhere], dtype=np.int64)

        return nodes.cached((self.version, resource), build)

    def conflicts(self, nodes: Nodes, pod: Pod) -> Iterator[Mask]:
        """Masks of the nodes where the pod would block a member by host port or anti-affinity."""
        yield from (self.column(nodes, port) > 0 for port in _ports(pod))
        yield from self.anti_affinity.conflicts(pod, nodes)

    def nodes_without_room(self, view: View) -> Iterator[str]:
        for name, amounts in self.amounts.items():
            if any(view.free(name, r) < n for r, n in amounts.items() if not r.startswith(":")):
                yield name

    def __str__(self) -> str:
        return (
            f"Room on {len(self.amounts)} node(s) is held for it until {format_time(self.until)}."
        )


def _ports(pod: Pod) -> list[str]:
    """The pod's host ports as keys, with a leading colon to tell them from resource names."""
    return [f":{each.port}/{each.protocol}" for each in pod.host_ports]


class Holds:
    """All holds, oldest first. Of equal priority, the older wins, so gangs cannot deadlock."""

    def __init__(self, on_release: Callable[[], None]) -> None:
        self.all: list[Hold] = []
        self._on_release = on_release

    @property
    def head(self) -> Hold | None:
        return next((each for each in self.all if each.purpose is Purpose.HEAD), None)

    def of(self, gang_id: str) -> Hold | None:
        return next((each for each in self.all if gang_id in each.gang_group), None)

    def against(self, priority: int, gang_id: str) -> list[Hold]:
        """The holds that a pod of this priority and gang must respect."""
        binding, is_older = [], True
        for hold in self.all:
            if gang_id in hold.gang_group:
                is_older = False
            elif hold.priority > priority or (hold.priority == priority and is_older):
                binding.append(hold)
        return binding

    def add(self, hold: Hold) -> None:
        self.release(self.of(hold.gang_id))
        self.all.append(hold)

    def release(self, hold: Hold | None) -> None:
        if hold in self.all:
            self.all.remove(hold)
            self._on_release()
