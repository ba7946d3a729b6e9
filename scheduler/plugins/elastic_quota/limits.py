"""Checks the three limits on a pod: a max, unlent guarantees, and the min if non-preemptible."""

import enum
import heapq
from collections.abc import Sequence
from itertools import islice
from operator import itemgetter
from typing import Final, NamedTuple

from scheduler.plugins.elastic_quota.charge import Charge
from scheduler.plugins.elastic_quota.quota import Part, Quota, Use, amount_of
from scheduler.sdk import Code, Rejected, Resources, format_quantity

OVER_QUOTA: Final = "OverQuota"
"""The reason in the condition of a pod for which a new node would be of no use."""
_MOST_NAMED: Final = 3


class Limit(enum.Enum):
    MAX = enum.auto()
    UNLENT = enum.auto()
    NON_PREEMPTIBLE = enum.auto()


class Breach(NamedTuple):
    """A limit that a pod would exceed. `kept` is the idle guarantee that others do not lend."""

    kind: Limit
    quota: Quota
    resource: str
    limit: int
    used: int
    wanted: int
    kept: int = 0


def breaches(
    leaf: Quota, wanted: Resources, use: Use, *, non_preemptible: bool = False
) -> list[Breach]:
    """Returns the limits that the amounts would exceed, from the leaf upwards."""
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
    for resource, most in _non_preemptible_limits(leaf, wanted).items() if non_preemptible else ():
        used, more = use((leaf, resource, Part.NON_PREEMPTIBLE)), wanted[resource]
        if used + more > most:
            found.append(Breach(Limit.NON_PREEMPTIBLE, leaf, resource, most, used, more))
    return found


def breaches_of(charge: Charge, leaf: Quota, use: Use) -> list[Breach]:
    return breaches(leaf, charge.amounts, use, non_preemptible=charge.non_preemptible)


def _non_preemptible_limits(leaf: Quota, amounts: Resources) -> Resources:
    """Returns the leaf's min for the guaranteed resources in `amounts`, or else the shared ones."""
    guaranteed = [name for quota in leaf.path for name in quota.guarantee if name in amounts]
    shared = (rate.resource for quota in leaf.path for rate in quota.rates)
    return {name: leaf.terms.min.get(name, 0) for name in guaranteed or shared if name in amounts}


def is_protected(leaf: Quota, charge: Charge, use: Use) -> bool:
    """Whether the label `preemptible: "false"` applies. Anyone can set it, so it needs a min."""
    if not (charge.non_preemptible and leaf.has_share):
        return False
    limits = _non_preemptible_limits(leaf, charge.amounts).items()
    return all(use((leaf, name, Part.NON_PREEMPTIBLE)) <= most for name, most in limits)


def _is_kept_for(leaf: Quota, above: Quota, resource: str, more: int, use: Use) -> bool:
    """Whether the amount fits in a guarantee that the leaf's own branch does not lend."""
    return any(
        not quota.terms.lends and use((quota, resource)) + more <= quota.guarantee.get(resource, 0)
        for quota in leaf.path[: leaf.path.index(above)]
    )


def _kept_below(quota: Quota, resource: str, use: Use, leaf: Quota, more: int) -> int:
    """Returns what the quota's descendants keep idle, after the leaf has taken `more`."""
    total = 0
    for child in quota.keepers:
        kept = _kept_below(child, resource, use, leaf, more) if child.keepers else 0
        if not child.terms.lends:
            used = use((child, resource)) + more * (child in leaf.path)
            kept = max(kept, child.guarantee.get(resource, 0) - used)
        total += kept
    return total


def rejection(found: Sequence[Breach], use: Use, pods: int = 1) -> Rejected:
    """Words the rejection. `use` covers placed pods, so that planned pods are named separately."""
    hopeless = [each for each in found if each.wanted > each.limit and each.quota.source]
    breach = (hopeless or found)[0]
    lacks_nodes = all(each.quota.source is None and _is_full(each) for each in found)
    code = Code.UNRESOLVABLE if hopeless else Code.UNSCHEDULABLE
    return Rejected(_describe(breach, use, pods), code, "" if lacks_nodes else OVER_QUOTA)


def _is_full(breach: Breach) -> bool:
    return breach.used + breach.wanted > breach.limit


def _describe(breach: Breach, use: Use, pods: int) -> str:
    kind, quota, resource, limit, counted, *amounts = breach
    part = [Part.NON_PREEMPTIBLE] if kind is Limit.NON_PREEMPTIBLE else []
    placed = min(use((quota, resource, *part)), counted)
    used, planned, wanted, kept = (
        format_quantity(resource, each) for each in (placed, counted - placed, *amounts)
    )
    whole = amount_of(resource, limit)
    needs = f"and the pod needs {wanted}" if pods == 1 else f"and the {pods} pods need {wanted}"
    if counted > placed:
        needs = f"{planned} more are planned for pending pods, {needs}"
    if kind is Limit.NON_PREEMPTIBLE:
        return f"the non-preemptible pods of {quota} use {used} of its min of {whole}, {needs}"
    of = f"its max of {whole}" if quota.source else whole
    idle = f", {kept} more are kept for quotas that do not lend" if kind is Limit.UNLENT else ""
    own = [(quota.borrowed(use, resource), quota)] * quota.has_share
    loans = _borrowed([quota.loans(use, resource) if quota.children else own], resource)
    return f"{quota} uses {used} of {of}{idle}, {needs}{loans}"


def _borrowed(
    loans: Sequence[Sequence[tuple[int, Quota]]], resource: str, but: Sequence[Quota] = ()
) -> str:
    """Returns ` (borrowed: …)` with the largest of these sorted loans, or nothing."""
    merged = heapq.merge(*loans, key=itemgetter(0), reverse=True)
    largest = list(islice(((n, q) for n, q in merged if n and q not in but), _MOST_NAMED + 1))
    named = [f"{format_quantity(resource, amount)} by {quota.source}" for amount, quota in largest]
    named[_MOST_NAMED:] = ["and by others"] * (len(named) > _MOST_NAMED)
    return f" (borrowed: {', '.join(named)})" if named else ""


def unmet_guarantee(leaf: Quota, wanted: Resources, use: Use) -> str:
    """Names the borrowers if the pod is within its guarantee. Otherwise returns ""."""
    for resource, guarantee in leaf.guarantee.items():
        used = use((leaf, resource))
        if resource in wanted and used + wanted[resource] <= guarantee:
            rivals = [above.loans(use, resource) for above in leaf.path[1:]]
            if loans := _borrowed(rivals, resource, but=leaf.path):
                of = f"its guaranteed {amount_of(resource, guarantee)}"
                return f"{leaf} uses {format_quantity(resource, used)} of {of}{loans}"
    return ""
