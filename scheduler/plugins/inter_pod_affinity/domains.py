"""Counts pods over topology domains, such as zones."""

from collections.abc import Callable, Set
from functools import lru_cache, partial

from scheduler.sdk import Amounts, Mask, Node, Nodes, View

Count = Callable[[Nodes], Amounts]


def in_domain(view: View, nodes: Nodes, key: str, count: Count) -> Amounts:
    """Returns each node's sum of `count` over its domain, or 0 if it lacks the label `key`.

    A node's own pods are read from `nodes`, and the pods of other nodes from `view`.
    """
    if is_per_node(view, key):
        return count(nodes)
    totals = view.nodes.label(key).totals(count(view.nodes))
    totals[0] = 0
    domains, change = nodes.label(key), nodes.own_change(count)
    nearby = totals[domains.codes]
    return nearby if isinstance(change, int) else nearby + change * domains.present


def topology_keys(view: View) -> Set[str]:
    """Returns the label keys that nodes have or recently had. Other keys match no domain."""
    return _union(tuple(view.nodes.group_by(_label_keys).values))


def _label_keys(node: Node) -> frozenset[str]:
    return frozenset(node.labels)


@lru_cache(maxsize=4)
def _union(sets: tuple[frozenset[str] | None, ...]) -> Set[str]:
    return frozenset[str]().union(*filter(None, sets))


def is_per_node(view: View, key: str) -> bool:
    """Whether every node is a domain of its own, as with `kubernetes.io/hostname`."""
    return bool(view.nodes.cached((_alone, key), partial(_alone, key)).all())


def _alone(key: str, nodes: Nodes) -> Mask:
    domains = nodes.label(key)
    alone: Mask = domains.totals(domains.present)[domains.codes] == 1
    return alone
