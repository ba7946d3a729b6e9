"""Per-node totals that a plugin keeps over placed pods."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from scheduler.model.pod import Pod

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Tally(Generic[K]):
    """Running totals per node and key, which the cache and every overlay keep up to date.

    Make one at module level and name it in `Plugin.tallies`. What a pod added is subtracted when
    it leaves, so a plugin needs nothing like kube-scheduler's AddPod and RemovePod.
    """

    count: Callable[[Pod], Mapping[K, int] | None] | None = None
    """Returns what a placed pod adds to its node. Without it, only `Plugin.claim` adds."""
    index: Callable[[K], Iterable[Hashable]] | None = None
    """Returns the headings of a key: the index values by which `View.keys` can look it up."""


Claims = Mapping[Tally[Any], Mapping[Any, int]]
"""Amounts added to tallies for a choice made in scheduling, such as the volume a pod will get."""
