"""A heap that orders groups of pods by a changing rank, such as teams by their fair share."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Final, Protocol

from scheduler.queue.entry import Entry, State
from scheduler.queue.heap import Heap
from scheduler.sdk import Pod

_MOST_LEVELS: Final = 32
MOST_FAILURES_IN_A_ROW: Final = 128
"""After this many failures, one turn goes to the next group in rotation.

Pods that cannot run never change their group's rank, so they would otherwise starve other groups.
"""


class Grouping(Protocol):
    """A plugin's `queue_group`, `queue_parent` and `queue_rank`. No method raises."""

    def group_of(self, pod: Pod) -> Hashable: ...

    def parent_of(self, group: Hashable) -> Hashable: ...

    def rank(self, group: Hashable, pod: Pod) -> tuple[float, ...]: ...


@dataclass(slots=True, eq=False)
class _Group:
    name: Hashable
    parent: "_Group | None" = None
    members: Heap[Any] = field(default_factory=Heap)
    """A leaf's entries, or a branch's non-empty child groups."""
    head: tuple[Entry, Any] | None = None
    """The entry that the group would serve next, with its sort key."""
    served: int = 0
    """The number of non-empty child groups."""
    unranked: "_Group | None" = None
    """The only child group, whose rank was not computed because it had no sibling."""


class GroupedHeap:
    """A `Heap` of entries in a tree of groups. Sort keys order a group's pods and break ties.

    Only the groups that were touched are ranked again, so a turn costs one rank for each level.
    """

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._top = _Group(None)
        self._leaves: dict[Hashable, _Group] = {}
        self._branches: dict[Hashable, _Group] = {}
        self._leaf_of: dict[Entry, _Group] = {}
        self._stale: dict[_Group, None] = {}
        self._failures = 0
        self.is_outdated = False
        """If set, the next `first` asks the plugin for every parent and rank again."""

    def push(self, entry: Entry, key: Any) -> None:
        if entry in self._leaf_of:
            self.discard(entry)
        name = self._grouping.group_of(entry.pod)
        if (leaf := self._leaves.get(name)) is None:
            leaf = self._leaves[name] = _Group(name, self._parent_of(name))
        leaf.members.push(entry, key)
        self._leaf_of[entry], self._stale[leaf] = leaf, None

    def discard(self, entry: Entry) -> None:
        if leaf := self._leaf_of.pop(entry, None):
            leaf.members.discard(entry)
            self._stale[leaf] = None
            if not leaf.members:
                del self._leaves[leaf.name]

    def first(self) -> tuple[Entry, Any] | None:
        if self.is_outdated:
            self._regroup()
        while self._stale:
            stale, self._stale = self._stale, {}
            for group in stale:
                self._rank(group)
        if not (first := self._top.members.first()):
            return None
        is_stuck = self._failures >= MOST_FAILURES_IN_A_ROW
        chosen: _Group = next(iter(self._leaves.values())) if is_stuck else first[0]
        return chosen.head

    def touch(self, pod: Pod) -> None:
        """Marks the ranks of the pod's groups as stale."""
        if not self._leaves:
            return
        name = self._grouping.group_of(pod)
        group = self._leaves.get(name)
        for _ in range(0 if group else _MOST_LEVELS):
            name = self._grouping.parent_of(name)
            if name is None or (group := self._branches.get(name)):
                break
        if group:
            self._stale[group] = None

    def note_attempt(self, entries: Iterable[Entry]) -> None:
        """Updates the ranks and the failure count after a scheduling cycle for these pods."""
        if self._failures >= MOST_FAILURES_IN_A_ROW:
            self._failures = 0
            if self._leaves:
                name = next(iter(self._leaves))
                self._leaves[name] = self._leaves.pop(name)
        self._failures += 1
        for entry in entries:
            if entry.state is State.IN_FLIGHT:
                self._failures = 0
                self.touch(entry.pod)

    def _rank(self, group: _Group) -> None:
        parent = group.parent or self._top
        siblings = parent.served - (group.head is not None)
        if parent.unranked and parent.unranked is not group:
            self._stale[parent.unranked] = None
        if first := group.members.first():
            head = group.head = first[0].head if isinstance(first[0], _Group) else first
            assert head is not None
            rank = self._grouping.rank(group.name, head[0].pod) if siblings else ()
            parent.members.push(group, (rank, head[1]))
            parent.served, parent.unranked = siblings + 1, None if siblings else group
        else:
            parent.members.discard(group)
            group.head, parent.served, parent.unranked = None, siblings, None
        if parent is not self._top:
            self._stale[parent] = None

    def _parent_of(self, name: Hashable, level: int = 1) -> _Group:
        parent = self._grouping.parent_of(name) if level < _MOST_LEVELS else None
        if parent is None:
            return self._top
        if parent not in self._branches:
            self._branches[parent] = _Group(parent, self._parent_of(parent, level + 1))
        return self._branches[parent]

    def _regroup(self) -> None:
        self.is_outdated, self._top, self._branches = False, _Group(None), {}
        for leaf in self._leaves.values():
            leaf.parent, leaf.head = self._parent_of(leaf.name), None
        self._stale = dict.fromkeys(self._leaves.values())
