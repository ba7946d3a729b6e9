"""Each quota in figures, for the debug port, the metrics and the status."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from scheduler.plugins.elastic_quota.charge import Charge
from scheduler.plugins.elastic_quota.quota import Quota, Use
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import Pod, Resources, format_quantity, paced


@dataclass(slots=True)
class Pending:
    """The pending pods of a quota and of those below it."""

    pods: int = 0
    amounts: Counter[str] = field(default_factory=Counter)


async def pending_by_quota(
    pods: Iterable[Pod], charge_of: Callable[[Pod], Charge], tree: Tree
) -> dict[Quota, Pending]:
    charges = Counter([charge_of(pod) async for pod in paced(list(pods))])
    found = {quota: Pending() for quota in (tree.root, *tree.quotas)}
    async for charge, count in paced(charges.items()):
        for quota in tree.membership(charge.account).quota.path:
            found[quota].pods += count
            found[quota].amounts.update({name: count * n for name, n in charge.amounts.items()})
    return found


def resources_of(quota: Quota) -> list[str]:
    """Those that limit the quota or count for its share."""
    named = {*quota.terms.min, *quota.terms.max, *(rate.resource for rate in quota.rates)}
    return sorted(named | {name for above in quota.path for name in above.terms.max})


def quantities(amounts: Resources) -> dict[str, str]:
    return {name: format_quantity(name, amount) for name, amount in sorted(amounts.items())}


def describe(quota: Quota, use: Use, pending: Pending) -> dict[str, object]:
    assert quota.source
    resources, parent = resources_of(quota), quota.path[1].source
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
