"""A quota in its place in the tree, and the sums by which its use is read."""

import enum
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Final, NamedTuple, TypeVar, cast

from scheduler.plugins.elastic_quota.objects import QuotaObject, Terms
from scheduler.sdk import Resources, format_quantity

T = TypeVar("T")


class Part(enum.IntEnum):
    """The parts of a quota's use that are also summed by themselves."""

    PINNED = 1
    LEAVING = 2
    STAND_INS = 3


Use = Callable[[Any], int]
"""Gives the use of `(quota, resource)`, or of `(quota, resource, part)`, with all quotas below."""
STAMP: Final = (None, "")
"""A `Use` gives for this key a number that changes whenever any quota's use does."""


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
    resources: Sequence[str] = ()
    """Those that limit it or count for its share."""
    ceilings: Sequence[Ceiling] = ()
    keepers: Sequence["Quota"] = ()
    """The children that do not lend, or that have such a quota below them."""
    memo: tuple[int, dict[Hashable, object]] | None = None
    """The results of `remembered`, after the stamp of the use that they are for."""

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

    def covers(self, use: Use, amounts: Resources, *, are_placed: bool = False) -> bool:
        """Whether the amounts name a guaranteed resource, and are within the guarantee of each."""
        spare = [
            guarantee - use((self, name)) - (0 if are_placed else amounts[name])
            for name, guarantee in self.guarantee.items()
            if name in amounts
        ]
        return min(spare, default=-1) >= 0

    def borrowing(self, use: Use) -> Sequence[tuple[float, "Quota"]]:
        """Returns the children that borrow, each after its share, the highest first."""
        return self.remembered("shares", use, lambda: self._ranked(Quota.share, use, {}))

    def loans(self, use: Use, resource: str) -> Sequence[tuple[int, "Quota"]]:
        """Returns the children that borrow the resource, each after its loan, the largest first."""
        key = "loans", resource
        return self.remembered(key, use, lambda: self._ranked(Quota.borrowed, use, resource))

    def remembered(self, key: Hashable, use: Use, find: Callable[[], T]) -> T:
        """Keeps a result while no use changes, so that a backlog's pods share the work."""
        if self.memo is None or self.memo[0] != use(STAMP):
            self.memo = use(STAMP), {}
        if key not in (known := self.memo[1]):
            known[key] = find()
        return cast(T, known[key])

    def _ranked(self, figure: Callable[..., T], *args: object) -> list[tuple[T, "Quota"]]:
        found = [
            (n, each) for each in self.children if each.has_share and (n := figure(each, *args))
        ]
        return sorted(found, key=itemgetter(0), reverse=True)


def amount_of(resource: str, amount: int) -> str:
    return f"{format_quantity(resource, amount)} {resource}"
