"""The lines of the benchmark: each dimension, each pair of them, and the hard cases."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Final, NamedTuple

from benchmarks.tenants import hard_cases
from benchmarks.tenants.dimensions import DIMENSIONS, PER_POD, compose
from benchmarks.tenants.scene import Scene, Size

_PODS: Final = 20
_PER_POD: Final = 5
"""Ten times this is within the limits on one pod."""


class Line(NamedTuple):
    scene: Callable[[Size], Scene]
    n: int
    note: str = ""

    def sizes(self) -> tuple[Size, Size, Size]:
        """1, n and 10n, on one cluster with half as many nodes again as the most pods."""
        nodes, per_pod = 15 * self.n + 1, min(self.n, _PER_POD)
        return (
            Size(1, 1, nodes),
            Size(self.n, per_pod, nodes),
            Size(10 * self.n, 10 * per_pod, nodes),
        )


def _composed(*dimensions: str) -> Line:
    # Alone, what grows within a pod gets few pods, whose cost would otherwise hide its own.
    return Line(partial(compose, dimensions), _PER_POD if set(dimensions) <= PER_POD else _PODS)


_NODES_GROW: Final = "n is nodes"

LINES: Final[Mapping[str, Line]] = {
    **{name: _composed(name) for name in DIMENSIONS},
    **{"+".join(pair): _composed(*pair) for pair in itertools.combinations(DIMENSIONS, 2)},
    "unrelated-deletions": Line(hard_cases.unrelated_deletions, 200),
    "too-little-freed": Line(hard_cases.too_little_freed, 20),
    "running-pod-past-limits": Line(
        hard_cases.running_pod_past_limits, 20, "ten keys for each pod"
    ),
    "group-of-200-gangs": _composed("groups")._replace(n=40),
    "gang-in-no-rack": Line(hard_cases.gang_in_no_rack, 100, _NODES_GROW),
    "one-preemptor": Line(hard_cases.one_preemptor, 100, "n is priorities"),
    "spread-preemptor": Line(hard_cases.spread_preemptor, 50, _NODES_GROW),
    "preemptors-apart": Line(hard_cases.preemptors_apart, 50),
    "many-owners": _composed("reservations")._replace(n=100),
    "refused-gang": Line(hard_cases.refused_gang, 4),
    "hung-hook": Line(hard_cases.hung_hook, 20),
}
