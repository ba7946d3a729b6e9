"""Decides from the quotas' figures alone whether a claimant may reclaim from a victim.

The two branches just below the common ancestor of claimant and victim are compared, regardless of
pod priority. The claimant may win by its guarantee or by its fair share.
"""

import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from scheduler.plugins.elastic_quota.quota import Part, Quota, Use
from scheduler.sdk import Resources


class Standing(NamedTuple):
    """The position of the claimant's branch among its siblings, once the claimant is placed."""

    within: Collection[str]
    """The requested resources in which the branch stays within its guarantee."""
    beyond: Collection[str]
    """The requested resources in which the branch exceeds its guarantee, which may be zero."""
    share: float


class Loan(NamedTuple):
    """What a victim uses, and the quotas that are charged for it."""

    chain: tuple[Quota, ...]
    """The victim's quota and its ancestors, up to the branch that is compared."""
    amounts: Resources
    standing: Standing


def standings(leaf: Quota, wanted: Resources, use: Use) -> Iterator[tuple[Quota, Standing]]:
    """Yields each ancestor of the leaf, with the standing of the child that leads to the leaf."""
    if not leaf.has_share:  # a system-critical pod, which is entitled to any loan
        yield leaf.path[-1], Standing(wanted, (), math.inf)
        return
    for branch, parent in zip(leaf.path, leaf.path[1:], strict=False):
        spare = {
            name: guarantee - use((branch, name)) - wanted[name]
            for name, guarantee in branch.guarantee.items()
            if name in wanted
        }
        within = [name for name, amount in spare.items() if amount >= 0]
        yield parent, Standing(within, spare.keys() - within, branch.share(use, wanted))


def borrowing_leaves(branch: Quota, resources: Collection[str], use: Use) -> Iterator[Quota]:
    """Yields the borrowing leaves whose ancestors within the branch all borrow too."""
    if over := [name for name in resources if branch.borrowed(use, name)]:
        if not branch.children:
            yield branch
        for child in branch.children:
            yield from borrowing_leaves(child, over, use)


def by_guarantee(loan: Loan, lacking: Collection[str], without: Use) -> bool:
    """Whether the guarantee justifies the eviction. `without` is the use less all victims."""
    within, beyond, _ = loan.standing
    return not any(name in lacking for name in beyond) and _was_over(
        loan, [name for name in within if name in lacking], without
    )


def by_share(loan: Loan, lacking: Collection[str], before: Use, without: Use) -> bool:
    """Whether the victim's branch has the higher share, and at least an equal one afterwards."""
    branch, share = loan.chain[-1], loan.standing.share
    return (
        _was_over(loan, lacking, without)
        and share < branch.share(before, {})
        and share <= branch.share(without, {})
    )


def _was_over(loan: Loan, resources: Collection[str], without: Use) -> bool:
    """Whether, with this victim put back, its whole chain exceeds its guarantees in a resource."""
    return any(
        all(
            without((quota, name)) + loan.amounts.get(name, 0) > quota.guarantee.get(name, 0)
            for quota in loan.chain
        )
        for name, *_ in loan.chain[-1].rates
        if name in resources
    )


def less(use: Use, taken: Mapping[Hashable, int]) -> Use:
    return lambda key: use(key) - taken.get(key, 0)


def staying(use: Use) -> Use:
    """Returns the use without the pods that are terminating."""
    return lambda key: use(key) - use((*key, Part.LEAVING))


def held_by(chain: Iterable[Quota], amounts: Resources) -> dict[Hashable, int]:
    return {(quota, name): n for quota in chain for name, n in amounts.items()}
