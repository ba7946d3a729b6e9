"""Defines a quota as a node of the tree, and the keys by which its use is read."""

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
    """The kinds of pods whose use is also summed separately."""

    NON_PREEMPTIBLE = 1
    LEAVING = 2
    STAND_INS = 3


Use = Callable[[Any], int]
"""Returns the use of `(quota, resource)` or `(quota, resource, part)`, including descendants."""
STAMP: Final = (None, "")
"""For this key, a `Use` returns a number that changes whenever any quota's use changes."""


class Ceiling(NamedTuple):
    resource: str
    limit: int
    most_kept: int
    """The most that descendants which do not lend can keep idle."""


class Rate(NamedTuple):
    """Borrowing an amount adds `amount * all_weights / scale` to a quota's share."""

    resource: str
    guarantee: int
    all_weights: int
    scale: int


@dataclass(slots=True, eq=False)
class Quota:
    source: QuotaObject | None = None
    """None for the root, which is charged for all pods, including pods without a quota."""
    terms: Terms = field(default_factory=Terms)
    path: tuple["Quota", ...] = ()
    """The quota itself, and then its ancestors up to the root."""
    children: list["Quota"] = field(default_factory=list)
    namespaces: list[str] = field(default_factory=list)
    """The namespaces whose pods are charged to this quota, unless they name another quota."""
    problem: str = ""
    """Why the quota is invalid, or ""."""
    disputes: list[str] = field(default_factory=list)
    """A message for each namespace that another quota covers too."""
    has_share: bool = False
    """Whether the quota takes part in fair sharing and reclaim. Otherwise only its max applies."""

    # The fields below depend on the size of the cluster, and `guarantees.py` sets them.
    guarantee: dict[str, int] = field(default_factory=dict)
    """The min, scaled down if need be, for each resource in this quota's or a sibling's min."""
    cuts: dict[str, str] = field(default_factory=dict)
    """A message for each resource whose guarantee was scaled down."""
    rates: Sequence[Rate] = ()
    """One rate for each resource that this quota or a sibling names."""
    resources: Sequence[str] = ()
    """The resources that limit the quota or count towards its share."""
    ceilings: Sequence[Ceiling] = ()
    keepers: Sequence["Quota"] = ()
    """The children that do not lend, or that have such a quota below them."""
    memo: tuple[int, dict[Hashable, object]] | None = None
    """The stamp of a use, and the results that `remembered` has cached for that use."""

    def __str__(self) -> str:
        return f"quota {self.source}" if self.source else "the cluster"

    def share(self, use: Use, change: Resources) -> float:
        """Returns the largest borrowed fraction of any resource, divided by the weight."""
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
        """Returns (share, child) for each borrowing child, the highest share first."""
        return self.remembered("shares", use, lambda: self._ranked(Quota.share, use, {}))

    def loans(self, use: Use, resource: str) -> Sequence[tuple[int, "Quota"]]:
        """Returns (amount, child) for each child that borrows the resource, the largest first."""
        key = "loans", resource
        return self.remembered(key, use, lambda: self._ranked(Quota.borrowed, use, resource))

    def remembered(self, key: Hashable, use: Use, find: Callable[[], T]) -> T:
        """Caches a result until any use changes, so that pending pods share the work."""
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
