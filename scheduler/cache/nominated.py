"""Nominated pods, counted as they come and go in one `PlacedPods` for each priority."""

from collections.abc import Sequence
from typing import Any

from scheduler.cache.composite import PlacedPodsSum
from scheduler.cache.placed_pods import PlacedPods
from scheduler.cache.rows import Rows
from scheduler.sdk import Pod, Tally


class NominatedPods:
    def __init__(self, rows: Rows, tallies: Sequence[Tally[Any]]) -> None:
        self._rows = rows
        self._tallies = tallies
        self._by_priority: dict[int, PlacedPods] = {}

    def update(self, old: Pod | None, new: Pod | None) -> None:
        """Each pod has its nominated node as its `node_name`."""
        if old:
            self._by_priority[old.priority].remove(old.uid)
            if not self._by_priority[old.priority].own:
                del self._by_priority[old.priority]
        if new:
            if new.priority not in self._by_priority:
                self._by_priority[new.priority] = PlacedPods(self._rows, self._tallies)
            self._by_priority[new.priority].put(new)

    def at_or_above(self, priority: int) -> PlacedPodsSum | None:
        parts = [pods for level, pods in self._by_priority.items() if level >= priority]
        return PlacedPodsSum(parts) if parts else None
