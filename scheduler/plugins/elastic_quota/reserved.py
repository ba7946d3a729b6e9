"""Checks the limits of a pod that uses a Reservation, whose room is charged already.

The pod's view omits the stand-ins whose room it may use. These still count against the quota,
except for the part that the pod would take from them, which differs from node to node.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from scheduler.plugins.elastic_quota.quota import Part, Quota, Use
from scheduler.sdk import MAX_AMOUNT, Mask, Nodes, Resources, View


def hides_stand_ins(quota: Quota, wanted: Resources, seen: Use, stored: Use) -> bool:
    """Whether the pod's view lacks stand-ins that count against a limit of its quota."""
    for above in quota.path:
        for resource, _, _ in above.ceilings:
            key = above, resource, Part.STAND_INS
            if resource in wanted and stored(key) and stored(key) > seen(key):
                return True
    return False


def uses_by_node(
    wanted: Resources, view: View, nodes: Nodes, seen: Use, stored: Use
) -> Iterator[tuple[Use, Mask]]:
    """Yields each distinct use that the pod would add to, with the nodes where it applies.

    `seen` is the use in the pod's view, and `stored` is the use in the cluster.
    """
    hidden = {name: sum(view.nodes.reserved(name).tolist()) for name in wanted}
    taken = np.stack([np.minimum(nodes.reserved(name), n) for name, n in _capped(wanted)], axis=1)
    for row in np.unique(taken, axis=0) if taken.any() else taken[:1]:
        own = dict(zip(wanted, row.tolist(), strict=True))

        def use(key: tuple[Any, ...], own: Resources = own) -> int:
            quota, resource, *part = key
            stand_ins = quota, resource, Part.STAND_INS
            kept = min(stored(stand_ins) - seen(stand_ins), hidden.get(resource, 0))
            return seen(key) + (0 if part else max(kept - own.get(resource, 0), 0))

        yield use, (taken == row).all(axis=1)


def _capped(wanted: Resources) -> Iterator[tuple[str, int]]:
    return ((name, min(amount, MAX_AMOUNT)) for name, amount in wanted.items())
