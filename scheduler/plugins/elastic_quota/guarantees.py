"""Fits the tree to the cluster's size: each quota's guarantee, weight and ceilings."""

from collections import Counter
from collections.abc import Mapping

from scheduler.plugins.elastic_quota.quota import Ceiling, Quota, Rate, amount_of
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import Resources, format_quantity


def fit_to_cluster(tree: Tree, totals: Resources) -> None:
    top_down = [tree.root, *sorted(tree.quotas, key=lambda quota: len(quota.path))]
    asked: dict[Quota, Resources] = {}
    for quota in reversed(top_down):
        asked[quota] = _asked_by(quota, asked)
    for quota in top_down:
        quota.memo = None
        if sharing := [child for child in quota.children if child.has_share]:
            _divide(quota, quota.guarantee if quota.source else totals, sharing, asked)
            _weigh(sharing, totals)
        limited = (name for above in quota.path for name in above.terms.max)
        quota.resources = sorted({*limited, *quota.terms.min, *(r.resource for r in quota.rates)})
    kept: dict[Quota, Counter[str]] = {}
    for quota in reversed(top_down):
        kept[quota] = _set_ceilings(quota, kept, totals)


def _asked_by(quota: Quota, asked: Mapping[Quota, Resources]) -> Resources:
    """Returns the quota's min. A resource that a parent omits gets the sum of its children's."""
    below = Counter[str]()
    for child in quota.children:
        below.update(asked[child] if child.has_share else {})
    most = quota.terms.max
    return {name: min(n, most.get(name, n)) for name, n in below.items()} | dict(quota.terms.min)


def _divide(
    parent: Quota, room: Resources, children: list[Quota], asked: dict[Quota, Resources]
) -> None:
    wanted = Counter[str]()
    for child in children:
        child.guarantee, child.cuts = {}, {}
        wanted.update(asked[child])
    for resource, total in (+wanted).items():
        available = min(room.get(resource, 0), total)
        for child in children:
            own = asked[child].get(resource, 0)
            child.guarantee[resource] = scaled = own * available // total
            if scaled < own:
                child.cuts[resource] = (
                    f"its guarantee of {amount_of(resource, own)} is scaled to "
                    f"{format_quantity(resource, scaled)}, as {parent} has "
                    f"{format_quantity(resource, available)} for guarantees that add up to "
                    f"{format_quantity(resource, total)}"
                )


def _weigh(siblings: list[Quota], totals: Resources) -> None:
    """Sets the rates. Weights are divided by the siblings' sum, so resources are comparable."""
    named = {name for q in siblings for name in (*q.guarantee, *q.terms.max, *q.terms.weights)}
    rates: dict[Quota, list[Rate]] = {each: [] for each in siblings}
    for resource in sorted(named):
        total = max(totals[resource], 1)
        weights = [
            q.terms.weights.get(resource, q.terms.max.get(resource, total)) for q in siblings
        ]
        all_weights = sum(weights)
        for quota, weight in zip(siblings, weights, strict=True):
            guarantee = quota.guarantee.get(resource, 0)
            rates[quota].append(Rate(resource, guarantee, all_weights, total * weight))
    for quota in siblings:
        quota.rates = rates[quota]


def _set_ceilings(
    quota: Quota, kept: Mapping[Quota, Counter[str]], totals: Resources
) -> Counter[str]:
    """Sets the ceilings, and returns the most that the quota's branch can keep idle."""
    quota.keepers = [child for child in quota.children if kept[child]]
    below = Counter[str]()
    for child in quota.keepers:
        below.update(kept[child])
    limits = quota.terms.max if quota.source else {name: totals[name] for name in below}
    quota.ceilings = [Ceiling(name, limit, below[name]) for name, limit in sorted(limits.items())]
    return below if quota.terms.lends else below | Counter(quota.guarantee)
