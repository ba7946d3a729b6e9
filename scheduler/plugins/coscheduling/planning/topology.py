"""Chooses the topology domains to try for a pod set, and their order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Final, NamedTuple

import numpy as np

from scheduler.plugins.coscheduling.filter import Domain, FilterState
from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.planning.bounds import Bound
from scheduler.plugins.coscheduling.planning.closeness import (
    examples,
    fewest_domains,
    numbered,
    spans,
    totals,
)
from scheduler.plugins.coscheduling.planning.pod_sets import PodSet, surroundings
from scheduler.plugins.coscheduling.planning.shapes import Shape
from scheduler.sdk import Amounts, Mask, Pod, View

_MOST_PREFERRED: Final = 16
"""How many domains of one preferred level are tried before the next wider level."""
_MOST_PREFERRED_TO_MAKE_ROOM: Final = 2


class Candidate(NamedTuple):
    domain: Domain
    may_fit: bool


def fixed_domain(anchors: Iterable[str], keys: Sequence[str], view: View) -> Domain:
    """The domain of the first of these nodes that has all the labels, or else an empty mapping."""
    for node in filter(None, map(view.node, anchors if keys else ())):
        if all(key in node.labels for key in keys):
            return {key: node.labels[key] for key in keys}
    return {}


def state_alone(gang: Gang, member: Pod, view: View) -> FilterState:
    """What the filter applies to a member that is decided outside a plan."""
    levels, anchors = surroundings(gang, member)
    return FilterState(fixed_domain(anchors, levels.required, view))


def candidates(
    pod_set: PodSet, bounds: Sequence[Bound], view: View, penalty: Amounts | None
) -> Iterator[Candidate]:
    """Yields the domains to try, from the narrowest preferred level to the required level.

    The largest required domain that cannot fit comes last. Its failure says what is lacking, and
    makes the gang wait for the right events.

    A `penalty` for each node means that room must be made. Only required domains are then yielded,
    and `tightest_areas` deals with the preferred levels.
    """
    widest = Level(pod_set, 0, bounds, view)
    if penalty is None and not pod_set.anchors and pod_set.levels.preferred:
        # Members beyond the minimum come later, and should get into the same domain.
        wanted = max(int(widest.likely.max()), pod_set.seats.left)
        for depth in range(len(pod_set.levels.preferred), 0, -1):
            level = Level(pod_set, depth, bounds, view)
            is_roomy = (level.likely >= wanted) | (level.reserved > 0)
            yield from islice(level.ranked(level.may_fit & is_roomy, None), _MOST_PREFERRED)
    yield from widest.ranked(widest.may_fit, penalty)
    yield from widest.largest_that_cannot_fit()


def tightest_areas(
    pod_set: PodSet, bounds: Sequence[Bound], view: View, penalty: Amounts
) -> Iterator[tuple[Domain, frozenset[str]]]:
    """Yields a required domain, and the nodes of the fewest preferred domains that could suffice.

    The planner tries to make room on those nodes. Single domains of the narrowest level come first.
    """
    (required, preferred), nodes = pod_set.levels, view.nodes
    own, room = nodes.named(pod_set.anchors), pod_set.shapes[0].potential
    for depth in range(0 if pod_set.anchors else len(preferred), -1, -1):
        level = Level(pod_set, depth, bounds, view)
        for domain, _ in islice(level.ranked(level.may_fit, penalty), _MOST_PREFERRED_TO_MAKE_ROOM):
            capacity = room * FilterState(domain).inside(nodes)
            stops = fewest_domains(nodes, preferred[depth:], capacity, own, pod_set.seats.left)
            inside = np.logical_or.reduce(
                [FilterState({**domain, **s}).inside(nodes) for s in stops]
            )
            names = frozenset(nodes[row].name for row in inside.nonzero()[0].tolist())
            yield {key: domain[key] for key in required}, names


class Level:
    """Estimates for each domain of the required levels and the first `depth` preferred levels."""

    def __init__(self, pod_set: PodSet, depth: int, bounds: Sequence[Bound], view: View) -> None:
        required, preferred = pod_set.levels
        self._pod_set = pod_set
        self._nodes = nodes = view.nodes
        self._keys = (*required, *preferred[:depth])
        self._fixed = fixed_domain(pod_set.anchors, required, view)
        self._domains = numbered(nodes, self._keys)
        self._exists = totals(self._domains, FilterState(self._fixed).inside(nodes)) > 0
        self._potential = self._members(lambda shape: shape.potential)
        self.likely = self._members(lambda shape: shape.likely)
        self.reserved = self._members(lambda shape: shape.reserved)
        # A member may own a Reservation that the first member of its shape does not see.
        self._is_large = (self._potential >= pod_set.seats.left) | (self.reserved > 0)
        self.may_fit: Mask = self._is_large & self._exists
        for bound in bounds:
            self.may_fit &= np.bincount(self._domains, bound.room, 1) >= float(bound.least)

    @property
    def viable_nodes(self) -> Mask:
        return self.may_fit[self._domains]

    def ranked(self, among: Mask, penalty: Amounts | None) -> Iterator[Candidate]:
        """Orders the domains, best first.

        The best domain fits the most members, then has the most reserved room, then needs the
        fewest narrower domains, and then has the least room to spare. With a `penalty`, the least
        penalized domain comes first, and then the emptiest.
        """
        numbers = among.nonzero()[0]
        if len(numbers) > 1:
            pod_set, hardest = self._pod_set, self._pod_set.shapes[0]
            room = totals(self._domains, hardest.likely)
            if penalty is None:
                keys = (*pod_set.levels.required, *pod_set.levels.preferred)
                inner = spans(self._nodes, keys, len(self._keys), hardest.likely, pod_set.size)
                order = [room, *inner, -self.likely, -self.reserved, -self._potential]
            else:
                order = [-room, totals(self._domains, penalty)]
            numbers = numbers[np.lexsort([each[numbers] for each in order])]
        return self._candidates(numbers.tolist(), may_fit=True)

    def largest_that_cannot_fit(self) -> Iterator[Candidate]:
        sizes = self._potential + self._exists
        if not self._exists.any():
            yield Candidate({key: self._fixed.get(key) for key in self._keys}, may_fit=False)
        elif self._potential.max() < self._pod_set.seats.left:
            yield from self._candidates([int(sizes.argmax())], may_fit=False)
        elif (ruled_out := self._is_large & ~self.may_fit).any():
            yield from self._candidates([int((sizes * ruled_out).argmax())], may_fit=False)

    def _candidates(self, numbers: Iterable[int], *, may_fit: bool) -> Iterator[Candidate]:
        rows = examples(self._domains)
        for number in numbers:
            labels = self._nodes[rows[number]].labels
            yield Candidate({key: labels[key] for key in self._keys}, may_fit)

    def _members(self, estimate: Callable[[Shape], Amounts]) -> Amounts:
        """How many members fit in each domain, by the given estimate of each pool."""
        total = np.zeros(len(self._exists), dtype=np.int64)
        for shape in self._pod_set.pools:
            total += totals(self._domains, estimate(shape)).clip(max=len(shape.pods))
        return total * self._exists
