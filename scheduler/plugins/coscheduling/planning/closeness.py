"""Keeps members in the fewest topology domains, level by level, when one domain is too small."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from scheduler.plugins.coscheduling.filter import Domain, FilterState
from scheduler.plugins.coscheduling.planning.prober import Prober
from scheduler.plugins.coscheduling.planning.shapes import copies_reserved
from scheduler.sdk import Amounts, Decision, Mask, Nodes, Pod, View

Keys = tuple[str, ...]


class Route:
    """Fills one narrowest domain after another, so members with adjacent names are close.

    The domains to fill, called stops, come from estimates. If an estimate proves wrong, the
    remaining stops are computed again.
    """

    def __init__(self, prober: Prober, domain: Domain, keys: Keys, used: Iterable[str]) -> None:
        """`keys` are the levels inside `domain`, and `used` the nodes that have members."""
        self.used = set(used)
        self._prober = prober
        self._domain = domain
        self._keys = keys
        self._stops = defaultdict[object, deque[FilterState]](deque)
        """The stops for each size of request, since a small member may fit where a large cannot."""

    async def decide(self, alike: Sequence[Pod], index: int, view: View, wanted: int) -> Decision:
        """Decides for `alike[index]`, one of the `wanted` members that have yet to be placed."""
        pod, prober = alike[index], self._prober
        stops = self._stops[pod.requests]
        for _ in range(min(len(stops), 2)):
            decision = await prober.decide(pod, view, stops[0])
            if decision.node_name:
                return decision
            stops.popleft()
        anywhere = await prober.decide(pod, view, FilterState(self._domain))
        if anywhere.failure:
            return anywhere
        is_reserved = copies_reserved(anywhere.cycle.pod, anywhere.cycle.view.nodes) > 0
        capacity = await prober.capacity(anywhere, view, alike[index:])
        own = view.nodes.named(self.used) | is_reserved
        inside = fewest_domains(view.nodes, self._keys, capacity, own, wanted)
        stops.clear()
        stops.extend(FilterState({**self._domain, **each}) for each in inside)
        decision = await prober.decide(pod, view, stops[0])
        return decision if decision.node_name else anywhere


def numbered(nodes: Nodes, keys: Keys) -> Amounts:
    """Numbers each node's domain at the last of these levels, from 1. A missing label gives 0."""
    return nodes.cached((numbered, keys), partial(_number, keys))


def _number(keys: Keys, nodes: Nodes) -> Amounts:
    numbers = np.ones(len(nodes), dtype=np.int64)
    for key in keys:
        label = nodes.label(key)
        _, dense = np.unique(numbers * len(label.values) + label.codes, return_inverse=True)
        numbers = (dense + 1) * (label.present & (numbers > 0))
    return numbers


def totals(domains: Amounts, amounts: Amounts | Mask) -> Amounts:
    """The sum for each of the `numbered` domains. Nodes outside all domains count for nothing."""
    sums = np.bincount(domains, amounts, minlength=1).astype(np.int64)
    sums[0] = 0
    return sums


def examples(domains: Amounts) -> Amounts:
    """The position of one node for each of the `numbered` domains."""
    rows = np.zeros(domains.max(initial=0) + 1, dtype=np.int64)
    rows[domains] = np.arange(len(domains))
    return rows


def spans(nodes: Nodes, keys: Keys, depth: int, capacity: Amounts, wanted: int) -> list[Amounts]:
    """For each domain of `keys[:depth]`, counts the narrower domains that `wanted` members need.

    There is one array for each narrower level, narrowest first, which is the order for
    `np.lexsort`.
    """
    outer, result = numbered(nodes, keys[:depth]), []
    count = outer.max(initial=0) + 1
    for level in range(len(keys), depth, -1):
        inner = numbered(nodes, keys[:level])
        room, parent = totals(inner, capacity), outer[examples(inner)]
        order = np.lexsort((-room, parent))
        room, parent = room[order], parent[order]
        before = room.cumsum() - room
        before -= before[parent.searchsorted(parent)]
        needed = np.bincount(parent, (before < wanted) & (room > 0), count)
        unplaced = (wanted - np.bincount(parent, room, count)).clip(min=0)
        result.append((needed + unplaced).astype(np.int64))
    return result


def fewest_domains(
    nodes: Nodes, keys: Keys, capacity: Amounts, own: Mask, wanted: int
) -> list[Domain]:
    """Returns the domains to fill, in order, each chosen inside the wider level's choice.

    Domains with `own` nodes, which have members or Reservations of the gang, come first.
    """
    stops: list[Domain] = [{}]
    place = np.zeros(len(nodes), dtype=np.int64)  # each node's index in `stops`
    for depth in range(1, len(keys) + 1):
        domains = numbered(nodes, keys[:depth])
        room = totals(domains, capacity)
        is_own = (totals(domains, own) > 0) & (room > 0)
        if room.max() <= 1 and not is_own.any():
            break  # each member gets a domain of its own, whichever is chosen
        order = np.lexsort((-room, ~is_own))[: np.count_nonzero(room)]
        before = room[order].cumsum() - room[order]
        chosen = order[before < wanted]
        if not is_own[chosen[-1]] and room[chosen].sum() >= wanted:
            # Any domain that fits the rest can be last. The smallest leaves large domains whole.
            rest, others = wanted - before[len(chosen) - 1], order[len(chosen) - 1 :]
            others = others[room[others] >= rest]
            ranks = (room, *spans(nodes, keys, depth, capacity, rest))
            chosen[-1] = others[np.lexsort([each[others] for each in ranks])[0]]
        rows = examples(domains)[chosen]
        rows = rows[np.lexsort((place[rows], ~is_own[chosen]))]
        stops = [{key: nodes[row].labels[key] for key in keys[:depth]} for row in rows.tolist()]
        places = np.full(len(room), -1)
        places[domains[rows]] = np.arange(len(rows))
        place = places[domains]
        capacity = capacity * (place >= 0)
    return stops
