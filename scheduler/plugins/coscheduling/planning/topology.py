"""Which domains to try for a gang, and in which order."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.plugins.coscheduling.filter import Domain, FilterState
from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.planning.bounds import Bound
from scheduler.plugins.coscheduling.planning.shapes import Shape
from scheduler.plugins.coscheduling.quorum import Part
from scheduler.sdk import Amounts, Nodes, Pod, View


class Candidate(NamedTuple):
    domain: Domain
    may_fit: bool


def fixed_domain(gang: Gang, keys: Sequence[str], view: View) -> dict[str, str | None]:
    """The value of each topology key on the nodes of the members that are already placed."""
    domain: dict[str, str | None] = {}
    for key in filter(None, keys):
        for node in filter(None, map(view.node, gang.placed.values())):
            if key in node.labels:
                domain[key] = node.labels[key]
                break
    return domain


def state_alone(gang: Gang, member: Pod, view: View) -> FilterState:
    """What the filter applies to a member that is decided outside a plan."""
    required = [gang.spec.topology.required] if gang.spec else []
    return FilterState(fixed_domain(gang, required, view))


def candidates(
    part: Part,
    shapes: Sequence[Shape],
    bounds: Iterable[Bound],
    view: View,
    penalty: Amounts | None,
) -> Iterator[Candidate]:
    """Yields the domains to try: most room reserved for the gang first, then the tightest fit.

    If all are too small, or `bounds` rule some out, the largest of those comes last. Its failure
    says what is lacking, and makes the gang wait for the right events.
    A `penalty` for each node means that room must be made. Then the least penalized and emptiest
    domain comes first, and the preferred topology is ignored.
    """
    required = [part.spec.topology.required] if part.spec.topology.required else []
    levels = [required]
    if part.spec.topology.preferred and penalty is None:
        levels.insert(0, [*required, part.spec.topology.preferred])
    for keys in levels:
        fixed = fixed_domain(part.gang, keys, view)
        for candidate in _ranked(keys, fixed, part.need, shapes, bounds, view.nodes, penalty):
            if candidate.may_fit or keys is required:
                yield candidate


def _ranked(
    keys: Sequence[str],
    fixed: Domain,
    need: int,
    shapes: Sequence[Shape],
    bounds: Iterable[Bound],
    nodes: Nodes,
    penalty: Amounts | None,
) -> Iterator[Candidate]:
    codes, eligible = np.zeros(len(nodes), dtype=np.int64), np.ones(len(nodes), dtype=np.bool_)
    for key in keys:
        label = nodes.label(key)
        codes = codes * len(label.values) + label.codes
        eligible &= label.isin([fixed[key] or ""]) if key in fixed else label.present
    rows = eligible.nonzero()[0]
    if not len(rows):
        yield Candidate({key: fixed.get(key) for key in keys}, may_fit=False)
        return
    _, examples, domain_of = np.unique(codes[rows], return_index=True, return_inverse=True)

    def totals(amounts: Amounts) -> Amounts:
        return np.bincount(domain_of, amounts[rows]).astype(np.int64)

    def labels_of(index: int) -> Domain:
        return {key: nodes[rows[examples[index]]].labels[key] for key in keys}

    capacity = np.sum([totals(each.potential).clip(max=len(each.pods)) for each in shapes], axis=0)
    reserved = np.sum([totals(each.reserved).clip(max=len(each.pods)) for each in shapes], axis=0)
    room = totals(shapes[0].copies)
    # Members beyond the minimum come later, and must get into the same domain.
    order = (room, -reserved, -capacity) if penalty is None else (-room, totals(penalty))
    ranking = np.lexsort(order)
    is_large = (capacity >= need) | (reserved > 0)  # members may have their own Reservations
    may_fit = is_large.copy()
    for bound in bounds:
        may_fit &= np.bincount(domain_of, bound.room[rows]) >= float(bound.least)
    for index in ranking[may_fit[ranking]].tolist():
        yield Candidate(labels_of(index), may_fit=True)
    if capacity.max() < need:
        yield Candidate(labels_of(int(capacity.argmax())), may_fit=False)
    elif (ruled_out := is_large & ~may_fit).any():
        yield Candidate(labels_of(int((capacity * ruled_out).argmax())), may_fit=False)
