"""Chooses which Reservations on a node are displaced when not all of them fit."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

from scheduler.plugins.reservation.model.objects import CORDON
from scheduler.sdk import Node, Pod, Resources

K = TypeVar("K", bound=Hashable)


class Demand(NamedTuple):
    """What one Reservation needs of its node."""

    rank: tuple[int, ...]
    """The demand with the lowest rank is displaced first."""
    amounts: Resources


def find_displaced(free: Resources, demands: Mapping[K, Demand]) -> dict[K, Resources]:
    """Returns a minimal set of demands to displace, each with what it lacks.

    Within a rank, the demand that frees most of what is missing is displaced first, then the
    smallest, and then the first in `demands`.
    """
    spare = {name: max(amount, 0) for name, amount in free.items()}
    for demand in demands.values():
        _take(spare, demand.amounts)
    kept, displaced = dict(demands), []
    while missing := {name: -amount for name, amount in spare.items() if amount < 0}:
        helpful = (key for key in kept if not missing.keys().isdisjoint(kept[key].amounts))
        victim = min(helpful, key=lambda key: _cost(kept[key], missing))
        _take(spare, kept.pop(victim).amounts, times=-1)
        displaced.append(victim)
    short = []
    for key in reversed(displaced):
        if _lacking(spare, demands[key].amounts):
            short.append(key)
        else:
            _take(spare, demands[key].amounts)
    lacks: dict[K, Resources] = {}
    for key in short:
        lacks[key] = _lacking(spare, demands[key].amounts)
        _take(spare, demands[key].amounts)
    return lacks


def why_unusable(node: Node, template: Pod) -> str:
    """Returns why the template's pod could not run even on the empty node, if it could not."""
    if node.unschedulable and not CORDON.is_tolerated(template.tolerations):
        return f"node {node} is cordoned"
    for taint in node.taints:
        if taint.is_hard and not taint.is_tolerated(template.tolerations):
            return f"node {node} has the untolerated taint {{{taint.key}: {taint.value}}}"
    required = template.affinity.node_affinity.required
    if not template.node_selector.items() <= node.labels.items() or (
        required and not required.matches(node.name, node.labels)
    ):
        return f"node {node} no longer matches the template's node affinity or selector"
    return ""


def _cost(demand: Demand, missing: Resources) -> tuple[tuple[int, ...], float, float]:
    shares = [demand.amounts.get(name, 0) / amount for name, amount in missing.items()]
    return demand.rank, -sum(min(share, 1) for share in shares), sum(shares)


def _lacking(spare: Resources, amounts: Resources) -> dict[str, int]:
    return {name: n - max(spare[name], 0) for name, n in amounts.items() if n > spare[name]}


def _take(spare: dict[str, int], amounts: Resources, times: int = 1) -> None:
    for name, amount in amounts.items():
        spare[name] -= times * amount
