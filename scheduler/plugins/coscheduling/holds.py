"""Room that is kept for a gang.

It is kept by a filter, and not by stand-ins: so it costs the same for any number of members, never
stands in the way of a higher priority, and those that it turns away are told for whom.
"""

import enum
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scheduler.plugins.coscheduling.loans import Loan
from scheduler.plugins.coscheduling.repulsion import Repulsion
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


class Seat(NamedTuple):
    pod: Pod
    node_name: str
    loan: Loan | None = None

    @property
    def claims(self) -> Counter[str]:
        """Less what is lent, as its lender holds that already."""
        lent = self.loan.left if self.loan else Counter[str]()
        return Counter(self.pod.requests) - lent + Counter([POD_SLOTS, *_ports(self.pod)])


@dataclass(eq=False)
class Hold:
    gang_id: str
    partners: frozenset[str]
    """The gangs that may use it."""
    purpose: Purpose
    priority: int
    until: float
    rank: tuple[float, ...] = ()
    """At the head of the queue, it yields to a lower one."""
    leaving: Sequence[Pod] = ()
    evictions: Sequence[Eviction] = ()
    is_stale: bool = False
    """Its members or its nodes have changed since it was planned."""
    seats: dict[str, Seat] = field(default_factory=dict)
    """By the member's UID."""
    amounts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By node and resource."""
    borrowed: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """What the members that a stand-in lends room to request, by its UID and resource."""
    version: object = field(default_factory=object)
    """A key for columns, which changes with the seats."""
    _repulsion: Repulsion | None = None

    def seat(self, seat: Seat) -> None:
        self.unseat(seat.pod.uid)
        self.seats[seat.pod.uid] = seat
        self.amounts[seat.node_name] += seat.claims
        for lender in seat.loan.lenders if seat.loan else ():
            self.borrowed[lender].update(seat.pod.requests)
        self.version, self._repulsion = object(), None

    def unseat(self, uid: str) -> None:
        if seat := self.seats.pop(uid, None):
            self.amounts[seat.node_name] -= seat.claims
            if not self.amounts[seat.node_name]:
                del self.amounts[seat.node_name]
            for lender in seat.loan.lenders if seat.loan else ():
                self.borrowed[lender].subtract(seat.pod.requests)
            self.version, self._repulsion = object(), None

    @property
    def repulsion(self) -> Repulsion:
        if self._repulsion is None:
            self._repulsion = Repulsion([(s.pod, s.node_name) for s in self.seats.values()])
        return self._repulsion

    def needs_of(self, loan: Loan, resource: str) -> int:
        """How much of what another pod is lent the members count on too."""
        shared = self.borrowed.keys() & loan.lenders.keys() if resource in loan.left else ()
        return max((self.borrowed[lender][resource] for lender in shared), default=0)

    def column(self, nodes: Nodes, resource: str) -> Amounts:
        def build(everywhere: Nodes) -> Amounts:
            held = {name: min(each[resource], MAX_AMOUNT) for name, each in self.amounts.items()}
            return np.array([held.get(node.name, 0) for node in everywhere], dtype=np.int64)

        return nodes.cached((self.version, resource), build)

    def clashes(self, nodes: Nodes, pod: Pod) -> Iterator[Mask]:
        """Where the pod would keep a member out whatever room there is."""
        yield from (self.column(nodes, port) > 0 for port in _ports(pod))
        yield from self.repulsion.barred(pod, nodes)

    def nodes_without_room(self, view: View) -> Iterator[str]:
        for name, amounts in self.amounts.items():
            if any(view.free(name, r) < n for r, n in amounts.items() if not r.startswith(":")):
                yield name

    def __str__(self) -> str:
        return (
            f"Room on {len(self.amounts)} node(s) is held for it until {format_time(self.until)}."
        )


def _ports(pod: Pod) -> list[str]:
    """Spelt so that they cannot be mistaken for resources."""
    return [f":{each.port}/{each.protocol}" for each in pod.host_ports]


class Holds:
    """A gang that has one heeds only the older ones, so no two can wait for each other."""

    def __init__(self, on_release: Callable[[], None]) -> None:
        self.all: list[Hold] = []
        self._on_release = on_release

    @property
    def head(self) -> Hold | None:
        return next((each for each in self.all if each.purpose is Purpose.HEAD), None)

    def of(self, gang_id: str) -> Hold | None:
        return next((each for each in self.all if gang_id in each.partners), None)

    def against(self, priority: int, gang_id: str) -> list[Hold]:
        """Those that a pod must leave alone."""
        heeded, is_older = [], True
        for hold in self.all:
            if gang_id in hold.partners:
                is_older = False
            elif hold.priority > priority or (hold.priority == priority and is_older):
                heeded.append(hold)
        return heeded

    def add(self, hold: Hold) -> None:
        self.release(self.of(hold.gang_id))
        self.all.append(hold)

    def release(self, hold: Hold | None) -> None:
        if hold in self.all:
            self.all.remove(hold)
            self._on_release()
