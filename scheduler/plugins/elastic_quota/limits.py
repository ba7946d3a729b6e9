"""The three limits that refuse a pod: a max, others' unlent min, and its own min if pinned."""

import enum
import heapq
from collections.abc import Sequence
from typing import Final, NamedTuple

from scheduler.plugins.elastic_quota.quota import Part, Quota, Use, amount_of
from scheduler.sdk import Code, Rejected, Resources, format_quantity

OVER_QUOTA: Final = "OverQuota"
"""The reason in the condition of a pod for which a new node would be of no use."""
_MOST_NAMED: Final = 3


class Limit(enum.Enum):
    MAX = enum.auto()
    UNLENT = enum.auto()
    PINNED = enum.auto()


class Breach(NamedTuple):
    kind: Limit
    quota: Quota
    resource: str
    limit: int
    used: int
    wanted: int
    kept: int = 0


def breaches(leaf: Quota, wanted: Resources, use: Use, *, is_pinned: bool = False) -> list[Breach]:
    """Returns the limits that the amounts would pass, from the leaf upwards."""
    found: list[Breach] = []
    if leaf.source is None:
        return found
    for quota in leaf.path:
        for resource, limit, most_kept in quota.ceilings:
            if resource not in wanted:
                continue
            used, more = use((quota, resource)), wanted[resource]
            if used + more + most_kept <= limit:
                continue
            if used + more > limit and quota.source:
                found.append(Breach(Limit.MAX, quota, resource, limit, used, more))
            elif not _is_kept_for(leaf, quota, resource, more, use):
                kept = _kept_below(quota, resource, use, leaf, more)
                if kept and used + more + kept > limit:
                    found.append(Breach(Limit.UNLENT, quota, resource, limit, used, more, kept))
    for resource, more in wanted.items() if is_pinned else ():
        most, used = pinned_limit(leaf, resource), use((leaf, resource, Part.PINNED))
        if most is not None and used + more > most:
            found.append(Breach(Limit.PINNED, leaf, resource, most, used, more))
    return found


def pinned_limit(leaf: Quota, resource: str) -> int | None:
    """Its own min, wherever it or a quota that could reclaim from it has a guarantee."""
    is_guaranteed = any(resource in quota.guarantee for quota in leaf.path)
    return leaf.terms.min.get(resource, 0) if is_guaranteed else None


def _is_kept_for(leaf: Quota, above: Quota, resource: str, more: int, use: Use) -> bool:
    """Whether the amount comes out of what the leaf's own branch keeps idle."""
    return any(
        not quota.terms.lends and use((quota, resource)) + more <= quota.guarantee.get(resource, 0)
        for quota in leaf.path[: leaf.path.index(above)]
    )


def _kept_below(quota: Quota, resource: str, use: Use, leaf: Quota, more: int) -> int:
    """What the quotas below this one would keep idle, once the leaf has that much more."""
    total = 0
    for child in quota.keepers:
        kept = _kept_below(child, resource, use, leaf, more) if child.keepers else 0
        if not child.terms.lends:
            used = use((child, resource)) + more * (child in leaf.path)
            kept = max(kept, child.guarantee.get(resource, 0) - used)
        total += kept
    return total


def rejection(found: Sequence[Breach], use: Use) -> Rejected:
    hopeless = [each for each in found if each.wanted > each.limit and each.quota.source]
    breach = (hopeless or found)[0]
    lacks_nodes = all(each.quota.source is None and _is_full(each) for each in found)
    code = Code.UNRESOLVABLE if hopeless else Code.UNSCHEDULABLE
    return Rejected(_describe(breach, use), code, "" if lacks_nodes else OVER_QUOTA)


def _is_full(breach: Breach) -> bool:
    return breach.used + breach.wanted > breach.limit


def _describe(breach: Breach, use: Use) -> str:
    kind, quota, resource, limit, *amounts = breach
    used, wanted, kept = (format_quantity(resource, each) for each in amounts)
    whole, needs = amount_of(resource, limit), f"and the pod needs {wanted}"
    if kind is Limit.PINNED:
        return f"the non-preemptible pods of {quota} use {used} of its min of {whole}, {needs}"
    of = f"its max of {whole}" if quota.source else whole
    idle = f", {kept} more are kept for quotas that do not lend" if kind is Limit.UNLENT else ""
    loans = borrowers(quota.children or [quota], resource, use)
    return f"{quota} uses {used} of {of}{idle}, {needs}{loans}"


def borrowers(quotas: Sequence[Quota], resource: str, use: Use) -> str:
    """Returns ` (borrowed: …)` with the largest loans among these quotas, or nothing."""
    loans = [
        (amount, quota)
        for quota in quotas
        if quota.has_share and (amount := quota.borrowed(use, resource))
    ]
    largest = heapq.nlargest(_MOST_NAMED, loans, key=lambda loan: loan[0])
    named = [f"{format_quantity(resource, amount)} by {quota.source}" for amount, quota in largest]
    others = [f"and by {len(loans) - _MOST_NAMED} more"] * (len(loans) > _MOST_NAMED)
    return f" (borrowed: {', '.join(named + others)})" if loans else ""


def unmet_guarantee(leaf: Quota, wanted: Resources, use: Use) -> str:
    """A sentence for a pod that lacks room though its quota is guaranteed it, or nothing."""
    for resource, guarantee in leaf.guarantee.items():
        used = use((leaf, resource))
        if resource in wanted and used + wanted[resource] <= guarantee:
            rivals = [each for above in leaf.path[1:] for each in above.children]
            if loans := borrowers([q for q in rivals if q not in leaf.path], resource, use):
                of = f"its guaranteed {amount_of(resource, guarantee)}"
                return f"{leaf} uses {format_quantity(resource, used)} of {of}{loans}"
    return ""
