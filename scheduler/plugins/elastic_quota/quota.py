"""A quota in its place in the tree, and the sums by which its use is read."""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scheduler.plugins.elastic_quota.objects import QuotaObject, Terms
from scheduler.sdk import Resources, format_quantity


class Part(enum.IntEnum):
    """The parts of a quota's use that are also summed by themselves."""

    PINNED = 1
    LEAVING = 2
    STAND_INS = 3


Use = Callable[[Any], int]
"""Gives the use of `(quota, resource)`, or of `(quota, resource, part)`, with all quotas below."""


class Ceiling(NamedTuple):
    resource: str
    limit: int
    most_kept: int
    """The most that the quotas below can keep idle, since they do not lend it."""


class Rate(NamedTuple):
    """To borrow an amount adds `amount * all_weights / scale` to a quota's share."""

    resource: str
    guarantee: int
    all_weights: int
    scale: int


@dataclass(slots=True, eq=False)
class Quota:
    source: QuotaObject | None = None
    """None for the root, which is charged for every pod, also those without a quota."""
    terms: Terms = field(default_factory=Terms)
    path: tuple["Quota", ...] = ()
    """The quota itself, and then its ancestors up to the root."""
    children: list["Quota"] = field(default_factory=list)
    namespaces: list[str] = field(default_factory=list)
    """Those whose pods it is charged for, unless they name another quota."""
    problem: str = ""
    """Why it cannot be used."""
    disputes: list[str] = field(default_factory=list)
    """A sentence on each namespace that another quota has too."""
    has_share: bool = False
    """Whether it takes part in shares and reclaim. Otherwise only its max counts."""

    # These depend on the size of the cluster, and `guarantees.py` sets them.
    guarantee: dict[str, int] = field(default_factory=dict)
    """Its min, scaled down if need be, in each resource that it or a sibling is guaranteed."""
    cuts: dict[str, str] = field(default_factory=dict)
    """By resource, a sentence on each guarantee that had to be scaled down."""
    rates: Sequence[Rate] = ()
    """One for each resource that it or a sibling names."""
    ceilings: Sequence[Ceiling] = ()
    keepers: Sequence["Quota"] = ()
    """The children that do not lend, or that have such a quota below them."""

    def __str__(self) -> str:
        return f"quota {self.source}" if self.source else "the cluster"

    def share(self, use: Use, change: Resources) -> float:
        """The largest part of the cluster that it borrows of any resource, over its weight."""
        highest = 0.0
        for resource, guarantee, all_weights, scale in self.rates:
            borrowed = use((self, resource)) - guarantee
            if resource in change:
                borrowed += change[resource]
            if borrowed > 0:
                share = borrowed * all_weights / scale if scale else math.inf
                highest = share if share > highest else highest
        return highest

    def borrowed(self, use: Use, resource: str) -> int:
        return max(use((self, resource)) - self.guarantee.get(resource, 0), 0)


def amount_of(resource: str, amount: int) -> str:
    return f"{format_quantity(resource, amount)} {resource}"
