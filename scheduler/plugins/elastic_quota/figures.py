"""Describes each quota's limits, use and pending pods, for the debug port."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from scheduler.plugins.elastic_quota.claims import charge_to_place
from scheduler.plugins.elastic_quota.quota import Quota, Use
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import Pod, Resources, View, format_quantity, paced


@dataclass(slots=True)
class Pending:
    """The pending pods of a quota and its descendants."""

    pods: int = 0
    amounts: Counter[str] = field(default_factory=Counter)


async def describe_all(
    current_tree: Callable[[], Tree], pods: Mapping[str, Pod], cluster: View
) -> list[dict[str, object]]:
    """Counts the pending pods first, which yields, and then reads all use at one moment."""
    charges = Counter([charge_to_place(cluster, pod) async for pod in paced([*pods.values()])])
    tree, pending = current_tree(), defaultdict[Quota, Pending](Pending)
    use = tree.use(cluster)
    sums = defaultdict(int, {(q, n): use((q, n)) for q in tree.quotas for n in q.resources})
    async for charge, count in paced(charges.items()):
        for quota in tree.path_of(charge):
            pending[quota].pods += count
            pending[quota].amounts.update({name: count * n for name, n in charge.amounts.items()})
    return [_describe(q, sums.__getitem__, pending[q]) async for q in paced(tree.top_down())]


def quantities(amounts: Resources) -> dict[str, str]:
    return {name: format_quantity(name, amount) for name, amount in sorted(amounts.items())}


def _describe(quota: Quota, use: Use, pending: Pending) -> dict[str, object]:
    assert quota.source
    resources, parent = quota.resources, quota.path[1].source
    shared = [rate.resource for rate in quota.rates]
    return {
        "apiVersion": quota.source.kind.api_version,
        "namespace": quota.source.namespace,
        "name": quota.source.name,
        "uid": quota.source.uid,
        "parent": parent.uid if parent else None,
        "depth": len(quota.path) - 2,
        "isParent": quota.terms.is_parent,
        "lends": quota.terms.lends,
        "namespaces": quota.namespaces,
        "min": quantities(quota.terms.min),
        "guarantee": quantities(quota.guarantee),
        "max": quantities(quota.terms.max),
        "used": quantities({name: use((quota, name)) for name in resources}),
        "borrowed": quantities({name: quota.borrowed(use, name) for name in shared}),
        "share": share if (share := quota.share(use, {})) < math.inf else None,
        "pendingPods": pending.pods,
        "pending": quantities({name: pending.amounts[name] for name in resources}),
        "problems": list(filter(None, (quota.problem, *quota.disputes))),
        "notes": [*quota.terms.ignored, *quota.cuts.values()],
    }
