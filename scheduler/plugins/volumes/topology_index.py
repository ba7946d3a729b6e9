"""Finds the volumes or capacities that each node can reach, without testing every pair."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scheduler.plugins.volumes.reach import Reach
from scheduler.sdk import Amounts, LabelSelector, Mask, Nodes, Requirement

_Entry = tuple[int, str | None]
"""An item's position, and a value of the group's label from which the item is reachable."""


class TopologyIndex:
    """Indexes items by their node selectors. An item is identified by its position in `reaches`.

    Selectors that differ only in the value of one label form a group, which is read with a few
    array operations. So 5,000 volumes that each name a host are one group.
    """

    def __init__(self, reaches: Sequence[Reach]) -> None:
        self.not_found = len(reaches)
        """The position that `first` returns for a node that reaches no eligible item."""
        entries = defaultdict[tuple[str, tuple[Requirement, ...]], list[_Entry]](list)
        for position, reach in enumerate(reaches):
            for selector in reach:
                key, values, rest = _split(selector)
                entries[key, rest] += [(position, value) for value in values]
        self._groups = [_SelectorGroup(key, rest, each) for (key, rest), each in entries.items()]

    def first(self, nodes: Nodes, eligible: Mask, used: Sequence[Amounts] = ()) -> Amounts:
        """Returns each node's first eligible, reachable item that is not in `used` on that node."""
        first = np.full(len(nodes), self.not_found)
        for group in self._groups:
            for found in group.leading(nodes, eligible, len(used) + 1):
                for earlier in used:
                    found[found == earlier] = self.not_found
                np.minimum(first, found, out=first)
        return first


class _SelectorGroup:
    def __init__(self, key: str, rest: tuple[Requirement, ...], entries: list[_Entry]) -> None:
        self._key = key
        self._rest = LabelSelector(match_expressions=rest)
        values = dict.fromkeys(value for _, value in entries)
        self._cell_of = {value: cell for cell, value in enumerate(values, 1)}  # 0 is out of reach
        self._positions = np.array([position for position, _ in entries], dtype=np.int64)
        self._cells = np.array([self._cell_of[value] for _, value in entries], dtype=np.int64)
        self._identity = object()  # using the group as a cache key would keep it alive

    def leading(self, nodes: Nodes, eligible: Mask, count: int) -> Iterator[Amounts]:
        """Yields each node's first eligible item in this group, then its second, and so on."""
        node_cells = nodes.cached(self._identity, self._locate)
        positions, cells = self._positions, self._cells
        left = eligible[positions]
        for _ in range(count):
            positions, cells = positions[left], cells[left]
            lowest = np.full(len(self._cell_of) + 1, len(eligible))
            np.minimum.at(lowest, cells, positions)
            yield lowest[node_cells]
            left = positions != lowest[cells]

    def _locate(self, nodes: Nodes) -> Amounts:
        cells = nodes.label(self._key).map(lambda value: self._cell_of.get(value, 0))
        return cells * nodes.matching(self._rest)


def _split(selector: LabelSelector) -> tuple[str, Iterable[str | None], tuple[Requirement, ...]]:
    """Returns the label to group this selector by, its values, and the other requirements."""
    tests = tuple(selector.requirements())
    choices = [each for each in tests if each.operator == "In"]
    if not choices:
        return "", [None], tests  # no node has a label without a key
    anchor = max(choices, key=lambda each: each.key.lower().endswith(("hostname", "node")))
    return anchor.key, anchor.values, tuple(each for each in tests if each is not anchor)
