"""Merges the watches into one sequence of changes, in the order in which they were written."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from scheduler.kube.informer.listing import as_number
from scheduler.sdk import Kind, Object


@dataclass(slots=True, eq=False)
class Change:
    kind: Kind[Any]
    obj: Object
    time: float
    """When the change arrived."""
    is_deletion: bool = False
    is_in_gap: bool = False
    """Whether the change came from a list or during a broken watch, so its order is unknown."""
    position: int = -1


class Timeline:
    """Holds each change briefly, in case another watch has an earlier one, and then numbers it."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.ordered = deque[Change]()
        self._now = now
        self._unordered: dict[Kind[Any], deque[Change]] = {}
        self._positions = 0
        self._added = 0

    def __len__(self) -> int:
        return self._added - self._positions + len(self.ordered)

    def add(
        self, kind: Kind[Any], obj: Object, *, is_deletion: bool = False, is_in_gap: bool = False
    ) -> None:
        self._added += 1
        change = Change(kind, obj, self._now(), is_deletion, is_in_gap)
        self._unordered.setdefault(kind, deque()).append(change)

    def order(self, until: float) -> Iterator[Change]:
        """Orders the changes that arrived by `until`, and any others that were written earlier.

        Resource versions of two kinds are comparable only if one etcd stores both. Otherwise a
        change is misplaced by at most the time that it waited here.
        """
        waiting = self._unordered
        while any(changes[0].time <= until for changes in waiting.values()):
            changes = min(waiting.values(), key=_first_version)
            change = changes.popleft()
            if not changes:
                del waiting[change.kind]
            change.position = self._positions
            self._positions += 1
            self.ordered.append(change)
            yield change


def _first_version(changes: deque[Change]) -> int:
    return as_number(changes[0].obj.resource_version)
