"""Builds the victim rules with which the engine's preemption reclaims room for one claimant."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from typing import Final, NamedTuple

import numpy as np

from scheduler.plugins.elastic_quota import loans
from scheduler.plugins.elastic_quota.charge import CHARGES, Charge, charge_of
from scheduler.plugins.elastic_quota.claimant import Claimant
from scheduler.plugins.elastic_quota.claims import ClaimKey, charge_held, claims_of, devices_in
from scheduler.plugins.elastic_quota.cooldowns import Cooldowns, running_since
from scheduler.plugins.elastic_quota.limits import Breach
from scheduler.plugins.elastic_quota.loans import Loan
from scheduler.plugins.elastic_quota.order import SYSTEM_CRITICAL
from scheduler.plugins.elastic_quota.quota import Quota, Use
from scheduler.sdk import MAX_AMOUNT, POD_SLOTS, Handle, Mask, Pod, Preemption, VictimRules, View

_MOST_LISTED: Final = 64
"""With more candidate charges than this, each is judged only when the search reaches it."""
_Ground = tuple[str, frozenset[str]]
"""A resource whose lack justifies an eviction, and the resources that must not be lacking too."""


def hosts_of(charges: Iterable[Charge], cluster: View) -> Mask:
    return cluster.nodes.named({name for each in charges for name in cluster.tally(CHARGES, each)})


class _Case(NamedTuple):
    """Everything that decides whether a victim may be evicted."""

    charge: Charge
    with_devices: Charge
    lacking: frozenset[str]
    is_old_enough: bool


class Reclaim:
    def __init__(self, claimant: Claimant, handle: Handle, min_runtime: float) -> None:
        self._claimant = claimant
        self._handle = handle
        self._cluster = handle.cluster
        self._cooldowns = handle.shared(Cooldowns, self._cluster)
        self._min_runtime = min_runtime
        self._now = handle.now()
        self._standings = dict(loans.standings(claimant.quota, claimant.wanted, claimant.use))
        self._grounds: dict[Charge, Collection[_Ground]] = {}
        self._loans: dict[Charge, Loan] = {}
        """The loan of each charge that has grounds for eviction."""
        self._short: dict[str, set[str]] = {}
        """By node, the resources that the claimant has been seen to lack there."""
        self._retry_at = math.inf
        self._view: View | None = None
        self._lacking: dict[tuple[str, Charge], frozenset[str]] = {}
        self._alone: dict[_Case, bool] = {}
        """`_lacking` and `_alone` are cached for `_view`, since a search asks about each pod."""

    def rules(self) -> VictimRules | None:
        """Returns the rules, or None if nothing can be reclaimed. This reads no pods."""
        claimant = self._claimant
        charges = list(islice(filter(self._has_grounds, self._candidates()), _MOST_LISTED + 1))
        if not (charges and (hosts := self._hosts(charges)).any()):
            return None
        who = claimant.quota if claimant.quota.has_share else "a system-critical pod"
        return VictimRules(
            eligible=lambda pod: self._has_grounds(charge_of(pod)),
            hosts=hosts,
            anywhere=bool(claimant.breaches),
            spares=self._spares,
            is_best=partial(self._is_best, self._fewest_victims(charges, hosts)),
            firm=True,
            reason=f"{who} reclaims borrowed room, for {claimant.pod}",
        )

    def _hosts(self, charges: Sequence[Charge]) -> Mask:
        claimant, nodes = self._claimant, self._cluster.nodes
        if len(charges) > _MOST_LISTED:
            return nodes.requested(POD_SLOTS) > 0
        by_ground: dict[_Ground, list[Charge]] = {}
        for charge in charges:
            for ground in self._grounds[charge]:
                by_ground.setdefault(ground, []).append(charge)
        breached = {each.resource for each in claimant.breaches}
        hosts = np.zeros(len(nodes), dtype=np.bool_)
        for (name, unless), alike in by_ground.items():
            useful = hosts_of(alike, self._cluster)
            if name not in breached:
                useful = useful & (nodes.free(name) < min(claimant.wanted[name], MAX_AMOUNT))
            for other in unless - claimant.tree.classes:
                useful = useful & (nodes.free(other) >= min(claimant.largest[other], MAX_AMOUNT))
            hosts |= useful
        return hosts

    def _fewest_victims(self, charges: Sequence[Charge], hosts: Mask) -> float:
        fewest = np.ones(len(hosts))
        for name, wanted in self._claimant.largest.items():
            if largest := max(charge.amounts.get(name, 0) for charge in charges):
                lack = float(wanted) - self._cluster.nodes.free(name)
                fewest = np.maximum(fewest, np.ceil(lack / float(largest)))
        return float(fewest[hosts].min())

    def _is_best(self, fewest: float, option: Preemption) -> bool:
        lowest = min(charge.priority for charge in self._loans)
        return option.victims[0].priority <= lowest and len(option.victims) <= fewest

    # Which charges could be victims at all

    def _candidates(self) -> Iterator[Charge]:
        """Yields the charges of the branches that could lose pods, the highest share first."""
        claimant, use = self._claimant, self._claimant.use
        leaf, wanted = claimant.quota, claimant.wanted
        is_entitled = leaf.has_share or claimant.priority >= SYSTEM_CRITICAL
        if leaf.disputes or not is_entitled or any(b.quota is leaf for b in claimant.breaches):
            return
        for parent, (within, _, own_share) in self._standings.items():
            for share, branch in parent.borrowing(use):
                if not (within or (share > own_share and self._has_old_loans(parent))):
                    break
                if branch not in leaf.path and (within or self._has_old_loans(branch)):
                    resources = wanted if share > own_share else within
                    for each in loans.borrowing_leaves(branch, resources, use):
                        yield from claimant.tree.charges(each, self._cluster)

    def _has_old_loans(self, quota: Quota) -> bool:
        tree, use = self._claimant.tree, self._claimant.use
        return self._is_old_enough(self._cooldowns.oldest_loan(quota, tree, use, self._now))

    def _has_grounds(self, charge: Charge) -> bool:
        if charge not in self._grounds:
            loan = self._loan_of(charge)
            self._grounds[charge] = set(self._grounds_for(charge, loan)) if loan else ()
            if loan and self._grounds[charge]:
                self._loans[charge] = loan
        return charge in self._loans

    def _loan_of(self, charge: Charge) -> Loan | None:
        claimant, path = self._claimant, self._claimant.tree.path_of(charge)
        chain = tuple(takewhile(lambda quota: quota not in claimant.quota.path, path))
        if not (chain and chain[0].has_share) or chain[0].children or chain[0].disputes:
            return None
        is_guaranteed = not charge.has_claims and any(
            quota.covers(claimant.use, charge.amounts, are_placed=True) for quota in chain
        )
        is_ours = self._handle.schedules(Pod(name="", scheduler_name=charge.scheduler_name))
        standing = self._standings.get(path[len(chain)])
        if is_guaranteed or not (standing and is_ours and claimant.may_evict(charge, chain[0])):
            return None
        return Loan(chain, charge.amounts, standing)

    def _grounds_for(self, charge: Charge, loan: Loan) -> Iterator[_Ground]:
        use = self._claimant.use
        without = loans.less(use, loans.held_by(loan.chain, loan.amounts))
        for name in self._claimant.wanted:
            if name in self._claimant.tree.classes and not charge.has_claims:
                continue
            if loans.by_guarantee(loan, [name], without):
                yield name, frozenset(loan.standing.beyond)
                if not loan.standing.beyond:
                    continue
            if loans.by_share(loan, [name], use, without) and self._is_old_enough(
                self._cooldowns.oldest_start(charge, self._now)
            ):
                yield name, frozenset()

    def _is_old_enough(self, started: float) -> bool:
        """Whether the minimum runtime has passed. If not, schedules a retry for that time."""
        if (due := started + self._min_runtime) <= self._now:
            return True
        if due < self._retry_at:
            self._retry_at = due
            self._handle.activate([self._claimant.pod], after=due - self._now + 0.1)
        return False

    # Which pods may be evicted together

    def _spares(self, view: View, victims: Sequence[Pod]) -> Collection[str]:
        if view is not self._view:
            self._view, self._lacking, self._alone = view, {}, {}
        if len(victims) != 1 or not self._has_grounds(charge := charge_of(victims[0])):
            return self._not_taken(view, victims)
        if (case := self._case(victims[0], charge, view)) not in self._alone:
            self._alone[case] = not self._not_taken(view, victims)
        return () if self._alone[case] else [victims[0].uid]

    def _not_taken(self, view: View, victims: Sequence[Pod]) -> Collection[str]:
        """Accepts victims in order while the rules hold for all of them, and returns the rest."""
        before = loans.staying(self._claimant.tree.use(view))
        taken, taken_claims = Counter[Hashable](), set[ClaimKey]()
        accepted: dict[Quota, set[_Case]] = {}
        refused: set[_Case] = set()
        spared = []
        for pod in victims:
            loan = self._loans[charge] if self._has_grounds(charge := charge_of(pod)) else None
            if loan and charge.is_leaving:
                continue
            if loan and (case := self._case(pod, charge, view)) not in refused:
                cases = accepted.setdefault(loan.chain[-1], set())
                claims = claims_of(pod) - taken_claims
                amounts = {**charge.amounts, **devices_in(view, claims)}
                taken.update(held := loans.held_by(loan.chain, amounts))
                without = loans.less(before, taken)
                if all(self._holds(each, before, without) for each in cases | {case}):
                    cases.add(case)
                    taken_claims |= claims
                    continue
                taken.subtract(held)
                refused.update(() if claims else [case])
            spared.append(pod.uid)
        return spared

    def _holds(self, case: _Case, before: Use, without: Use) -> bool:
        loan = self._loans[case.charge]._replace(amounts=case.with_devices.amounts)
        return loans.by_guarantee(loan, case.lacking, without) or (
            case.is_old_enough and loans.by_share(loan, case.lacking, before, without)
        )

    def _case(self, pod: Pod, charge: Charge, view: View) -> _Case:
        claimant, full = self._claimant, charge_held(view, pod)
        if (key := (pod.node_name, full)) not in self._lacking:
            relieved = _relieved(claimant.breaches, self._loans[charge])
            # `free` omits device classes, so a class that the victim uses counts as lacking.
            devices = claimant.tree.classes & claimant.wanted.keys() & full.amounts.keys()
            short = self._short_on(pod.node_name, view)
            self._lacking[key] = frozenset((*short, *relieved, *devices))
        is_old_enough = self._is_old_enough(running_since(pod, self._now))
        return _Case(charge, full, self._lacking[key], is_old_enough)

    def _short_on(self, node: str, view: View) -> Collection[str]:
        # The cluster's `free` excludes held room. The view's excludes a gang's earlier members.
        views = view, self._cluster
        short = self._short.setdefault(node, set())
        for name, wanted in self._claimant.largest.items():
            if name not in short and any(each.free(node, name) < wanted for each in views):
                short.add(name)
        return short


def _relieved(found: Iterable[Breach], loan: Loan) -> Iterator[str]:
    """Yields the resources in which the victim counts against a limit that stops the claimant."""
    return (each.resource for each in found if each.quota in loan.chain[0].path)
