"""Per-node totals that a plugin keeps over placed pods."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from scheduler.model.pod import Pod

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Tally(Generic[K]):
    """Running totals over placed pods, by node and key.

    Create it at module level and name it in `Plugin.tallies`. The cache and every overlay keep the
    totals, so a plugin needs nothing like kube-scheduler's AddPod and RemovePod.
    """

    count: Callable[[Pod], Mapping[K, int] | None] | None = None
    """Returns what a pod adds to its node.

    It is asked about every placed pod, whatever its scheduler. Without it, only `Plugin.claim` adds
    to the tally.

    It must return integers. If it fails on a pod that is being scheduled, the attempt fails. If it
    fails on a placed pod, the profile avoids that node until the pod is corrected or gone, except
    in cycles where the plugin's `pre_filter` returns `SKIP`.
    """
    index: Callable[[K], Iterable[Hashable]] | None = None
    """Returns a key's index values, for `View.keys`."""


Claims = Mapping[Tally[Any], Mapping[Any, int]]
"""What a placement adds to tallies, such as a chosen volume."""
