"""Finds the nodes that have changed since the last cycle, so that only they are read again."""

from collections.abc import Collection, Iterable
from itertools import count, islice
from typing import Final

import numpy as np
from numpy.typing import NDArray

from scheduler.plugins.reservation.cache import ReservationCache
from scheduler.sdk import Amounts, Mask, Nodes, View

_STAMPS: Final = count()


class Changes:
    def __init__(self, cache: ReservationCache) -> None:
        self._cache = cache
        self._stamps: Amounts = np.empty(0, dtype=np.int64)
        self._seen = cache.changes

    def take(self, view: View) -> Mask:
        """Returns the nodes that have changed since the last call, in the view or a Reservation.

        The result may include unchanged nodes. It has all nodes after one was added or removed,
        since the rows have then moved.
        """
        nodes, cache = view.nodes, self._cache
        before, self._stamps = self._stamps, nodes.incremental(_stamp, _stamp).copy()
        missed, self._seen = cache.changes - self._seen, cache.changes
        if len(before) != len(nodes) or missed > len(cache.changed_nodes):
            return np.ones(len(nodes), dtype=np.bool_)
        changed: Mask = before != self._stamps
        return changed | nodes.named(islice(reversed(cache.changed_nodes), missed))


def _stamp(nodes: Nodes) -> Amounts:
    """Returns a new number. `Nodes.incremental` calls this only for the nodes that changed."""
    return np.full(len(nodes), next(_STAMPS))


def rows_of(nodes: Nodes) -> Amounts:
    """The position of each of these nodes among all of the view's."""
    return nodes.cached(rows_of, lambda every: np.arange(len(every)))


def names_at(nodes: Nodes, where: Mask | Amounts) -> list[str]:
    names: list[str] = nodes.cached(_names, _names)[where].tolist()
    return names


def among(nodes: Nodes, names: Collection[str]) -> Iterable[tuple[int, str]]:
    """Yields the position and name of each of these nodes that exists."""
    positions = np.flatnonzero(nodes.named(names))
    return zip(positions.tolist(), names_at(nodes, positions), strict=True)


def _names(nodes: Nodes) -> NDArray[np.object_]:
    return np.array([node.name for node in nodes], dtype=np.object_)
