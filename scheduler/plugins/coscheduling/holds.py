"""Tracks which gang holds room, and why. The engine keeps other pods out of that room."""

import asyncio
import enum
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from scheduler.plugins.coscheduling.planning.shapes import demand
from scheduler.sdk import FROM_STAND_INS, Claims, Hold, Overlay, Plugin, Pod, format_time, paced

_ENDED_AT_ONCE: Final = 128
"""The largest number of members whose room is released in one turn of the event loop."""


class Purpose(enum.StrEnum):
    HEAD = "head of the queue"
    PREEMPTION = "preemption"
    FAILED_BIND = "failed bind"


class Assignment(NamedTuple):
    pod: Pod
    node_name: str
    claims: Claims | None = None
    """None if the member is assumed on the node, where it keeps its existing claims."""
    stand_ins: Collection[Pod] = ()
    """The stand-ins, such as Reservations, whose room on the node the member may use."""


@dataclass(eq=False)
class GangHold:
    gang_id: str
    gang_group: frozenset[str]
    """The ids of the gangs that may use the room."""
    purpose: Purpose
    terms: Hold
    rank: tuple[float, ...] = ()
    """Only one gang has a `HEAD` hold at a time: the waiting gang with the lowest rank."""
    leaving: Sequence[Pod] = ()
    is_stale: bool = False
    """Whether the hold's members or nodes have changed since it was planned."""
    assigned: dict[str, Assignment] = field(default_factory=dict)
    """Where room is held for each member, by the member's UID."""

    @classmethod
    def new(
        cls, gang_id: str, group: frozenset[str], purpose: Purpose, priority: float, until: float
    ) -> "GangHold":
        return cls(gang_id, group, purpose, Hold(f"gang {gang_id}", priority=priority, until=until))

    def node_names(self) -> Collection[str]:
        return {each.node_name: None for each in self.assigned.values()}

    def needs(self) -> Mapping[str, Counter[str]]:
        """What must be free on each node."""
        needed = defaultdict[str, Counter[str]](Counter)
        for pod, node_name, claims, _ in self.assigned.values():
            needed[node_name].update(demand(pod))
            needed[node_name].subtract((claims or {}).get(FROM_STAND_INS, {}))
        return {name: +amounts for name, amounts in needed.items()}

    def nodes_without_room(self, view: Overlay) -> Iterator[str]:
        """Yields the nodes that still lack room. An overlay's `free` does not subtract holds."""
        for name, amounts in self.needs().items():
            if any(view.free(name, resource) < n for resource, n in amounts.items()):
                yield name

    def __str__(self) -> str:
        until = format_time(self.terms.until)
        return f"Room on {len(self.node_names())} node(s) is held for it until {until}."


class GangHolds:
    """The gangs' holds, kept in step with the engine's."""

    def __init__(self, plugin: Plugin, on_release: Callable[[], None]) -> None:
        self.all: dict[Hold, GangHold] = {}
        self.head: GangHold | None = None
        self._plugin = plugin
        self._on_release = on_release
        self._by_gang: dict[str, list[GangHold]] = {}
        """The holds that each gang may use. A gang has several only if gangs disagree on groups."""

    def of(self, gang_id: str) -> GangHold | None:
        holds = self._by_gang.get(gang_id)
        return holds[0] if holds else None

    async def add(self, hold: GangHold) -> None:
        """Holds the room of all of `hold.assigned`, in place of the gang's earlier hold."""
        await self.release_now(self.of(hold.gang_id))
        self.open(hold)
        async for assignment in paced([*hold.assigned.values()]):
            if hold.terms in self.all:  # the hold may expire during this loop
                self.assign(hold, assignment)

    def open(self, hold: GangHold) -> None:
        self.all[hold.terms] = hold
        if hold.purpose is Purpose.HEAD:
            self.head = hold
        for gang_id in hold.gang_group:
            self._by_gang.setdefault(gang_id, []).append(hold)

    def assign(self, hold: GangHold, assignment: Assignment) -> None:
        pod, node_name, claims, _ = hold.assigned[assignment.pod.uid] = assignment
        self._plugin.handle.hold(self._plugin, pod, node_name, claims, hold.terms)

    def unassign(self, hold: GangHold, uid: str) -> None:
        if assignment := hold.assigned.pop(uid, None):
            self._plugin.handle.end_hold(hold.terms, [assignment.pod])

    def release(self, hold: GangHold | None) -> None:
        """Ends the hold. A large hold is released in batches, over the event loop's next turns."""
        self._end_in_turns(self._close(hold), hold)

    async def release_now(self, hold: GangHold | None) -> None:
        """Ends the hold, and returns only when all its room is free for a plan to use."""
        pods = self._close(hold)
        try:
            while hold and pods:
                self._end_some(pods, hold)
                await asyncio.sleep(0)
        finally:
            self._end_in_turns(pods, hold)

    def _end_in_turns(self, pods: list[Pod], hold: GangHold | None) -> None:
        if hold and pods:
            self._end_some(pods, hold)
            if pods:
                asyncio.get_running_loop().call_soon(self._end_in_turns, pods, hold)

    def _end_some(self, pods: list[Pod], hold: GangHold) -> None:
        self._plugin.handle.end_hold(hold.terms, pods[-_ENDED_AT_ONCE:])
        del pods[-_ENDED_AT_ONCE:]

    def _close(self, hold: GangHold | None) -> list[Pod]:
        """Forgets the hold, and returns the pods for which the engine still holds room."""
        if hold is None or not self.all.pop(hold.terms, None):
            return []
        if hold is self.head:
            self.head = None
        for gang_id in hold.gang_group:
            self._by_gang[gang_id].remove(hold)
            if not self._by_gang[gang_id]:
                del self._by_gang[gang_id]
        self._on_release()
        return [each.pod for each in hold.assigned.values()]
