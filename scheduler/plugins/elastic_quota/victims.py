"""The rules under which a pod or a gang may evict: reclaim first, and then priority."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.plugins.elastic_quota import loans
from scheduler.plugins.elastic_quota.brakes import Brakes, running_since
from scheduler.plugins.elastic_quota.charge import CHARGES, Charge, charge_of
from scheduler.plugins.elastic_quota.limits import Breach, breaches, pinned_limit
from scheduler.plugins.elastic_quota.loans import Loan
from scheduler.plugins.elastic_quota.order import SYSTEM_CRITICAL
from scheduler.plugins.elastic_quota.quota import Part, Quota, Use
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import MAX_AMOUNT, Handle, Mask, Pod, VictimRules, View


class Claimant:
    """The pods of one quota that preempt as one. `view` has the room that is held against them."""

    def __init__(self, pods: Sequence[Pod], tree: Tree, view: View) -> None:
        charges = Counter(map(charge_of, pods))
        self.pod = pods[0]
        self.tree = tree
        self.quota = tree.membership(charge_of(self.pod).account).quota
        self.use = tree.use(view)
        self.wanted = Counter[str]()
        self.largest = Counter[str]()
        """The most that any one of the pods wants of each resource."""
        for charge, count in charges.items():
            self.wanted.update({name: count * n for name, n in charge.amounts.items()})
            self.largest |= Counter(charge.amounts)
        self.priority = min(charge.priority for charge in charges)
        is_pinned = any(charge.is_pinned for charge in charges)
        self.breaches = breaches(self.quota, self.wanted, self.use, is_pinned=is_pinned)

    def may_evict(self, charge: Charge, quota: Quota) -> bool:
        """Anyone can label a running pod as pinned, so the label protects only within the min."""
        if charge.is_stand_in or not charge.is_pinned:
            return not charge.is_stand_in
        limits = ((name, pinned_limit(quota, name)) for name in charge.amounts)
        return any(n is not None and self.use((quota, name, Part.PINNED)) > n for name, n in limits)


def by_priority(claimant: Claimant, cluster: View) -> VictimRules | None:
    """Lower priorities in the claimant's own quota, or else among the pods without a quota."""
    own = {
        charge
        for charge in claimant.tree.charges(claimant.quota, cluster)
        if charge.priority < claimant.priority and claimant.may_evict(charge, claimant.quota)
    }
    if not own:
        return None
    return VictimRules(
        hosts=_hosts(own, cluster),
        anywhere=bool(claimant.breaches),
        spares=lambda _, victims: [pod.uid for pod in victims if charge_of(pod) not in own],
    )


def _hosts(charges: Iterable[Charge], cluster: View) -> Mask:
    return cluster.nodes.named({name for each in charges for name in cluster.tally(CHARGES, each)})


class _Case(NamedTuple):
    """All that decides whether a victim may go."""

    charge: Charge
    lacking: frozenset[str]
    is_old_enough: bool


class Reclaim:
    """One claimant's search for loans to take back."""

    def __init__(
        self, claimant: Claimant, handle: Handle, brakes: Brakes, min_runtime: float
    ) -> None:
        self._claimant = claimant
        self._handle = handle
        self._cluster = handle.cluster
        self._brakes = brakes
        self._min_runtime = min_runtime
        self._now = handle.now()
        self._loans: dict[Charge, Loan] = {}
        self._short: dict[str, set[str]] = {}
        """By node, the resources that the claimant has been seen to lack there."""
        self._retry_at = math.inf
        self._view: View | None = None
        self._lacking: dict[tuple[str, Charge], frozenset[str]] = {}
        self._alone: dict[_Case, bool] = {}
        """These two hold for `_view`, on which a search asks about each pod by itself."""

    def rules(self) -> VictimRules | None:
        """Returns None, without looking at any pod, if no loan could be taken back."""
        claimant, nodes = self._claimant, self._cluster.nodes
        by_resource: dict[tuple[str, frozenset[str]], list[Charge]] = {}
        for charge, loan in self._candidates():
            for name, unless in self._grounds(charge, loan):
                by_resource.setdefault((name, unless), []).append(charge)
                self._loans[charge] = loan
        if not by_resource:
            return None
        breached = {each.resource for each in claimant.breaches}
        hosts = np.zeros(len(nodes), dtype=np.bool_)
        for (name, unless), charges in by_resource.items():
            useful = _hosts(charges, self._cluster)
            if name not in breached:
                useful = useful & (nodes.free(name) < min(claimant.wanted[name], MAX_AMOUNT))
            for other in unless:
                useful = useful & (nodes.free(other) >= min(claimant.largest[other], MAX_AMOUNT))
            hosts |= useful
        if not hosts.any():
            return None
        who = claimant.quota if claimant.quota.has_share else "a system-critical pod"
        return VictimRules(
            eligible=lambda pod: charge_of(pod) in self._loans,
            hosts=hosts,
            anywhere=bool(claimant.breaches),
            spares=self._spares,
            firm=True,
            reason=f"{who} reclaims borrowed room, for {claimant.pod}",
        )

    # Which charges could be victims at all

    def _candidates(self) -> Iterator[tuple[Charge, Loan]]:
        claimant, use = self._claimant, self._claimant.use
        leaf, wanted = claimant.quota, claimant.wanted
        is_entitled = leaf.has_share or claimant.priority >= SYSTEM_CRITICAL
        if leaf.disputes or not is_entitled or any(b.quota is leaf for b in claimant.breaches):
            return
        for parent, standing in loans.standings(leaf, wanted, use):
            for branch in parent.children:
                if branch in leaf.path:
                    continue
                is_ahead = branch.share(use, {}) > standing.share
                resources = wanted if is_ahead else standing.within
                for chain in loans.borrowing_leaves(branch, resources, use) if resources else ():
                    for charge in claimant.tree.charges(chain[0], self._cluster):
                        if claimant.may_evict(charge, chain[0]) and self._is_berths(charge):
                            yield charge, Loan(chain, charge.amounts, standing)

    def _is_berths(self, charge: Charge) -> bool:
        return self._handle.schedules(Pod(name="", scheduler_name=charge.scheduler_name))

    def _grounds(self, charge: Charge, loan: Loan) -> Iterator[tuple[str, frozenset[str]]]:
        """Yields each resource for want of which such a pod may go, unless those others lack."""
        use = self._claimant.use
        without = loans.less(use, loans.held_by(loan))
        for name in self._claimant.wanted:
            if loans.by_guarantee(loan, [name], without):
                yield name, frozenset(loan.standing.beyond)
                if not loan.standing.beyond:
                    continue
            if loans.by_share(loan, [name], use, without):
                started = self._brakes.oldest_start(charge, self._cluster, self._now)
                if charge.is_leaving or self._is_old_enough(started):
                    yield name, frozenset()

    def _is_old_enough(self, started: float) -> bool:
        """If it is not, the claimant is retried when it is."""
        if (due := started + self._min_runtime) <= self._now:
            return True
        if due < self._retry_at:
            self._retry_at = due
            self._handle.activate([self._claimant.pod], after=due - self._now + 0.1)
        return False

    # Which pods may go together

    def _spares(self, view: View, victims: Sequence[Pod]) -> Collection[str]:
        if view is not self._view:
            self._view, self._lacking, self._alone = view, {}, {}
        if len(victims) != 1 or (charge := charge_of(victims[0])) not in self._loans:
            return self._not_taken(view, victims)
        if (case := self._case(victims[0], charge, view)) not in self._alone:
            self._alone[case] = not self._not_taken(view, victims)
        return () if self._alone[case] else [victims[0].uid]

    def _not_taken(self, view: View, victims: Sequence[Pod]) -> Collection[str]:
        """Takes each victim with which the rules still hold, for it and for all before it."""
        use = self._claimant.tree.use(view)
        before: Use = lambda key: use(key) - use((*key, Part.LEAVING))  # noqa: E731
        taken = Counter[Hashable]()
        accepted: dict[Quota, set[_Case]] = {}
        refused: set[_Case] = set()
        spared = []
        for pod in victims:
            loan = self._loans.get(charge := charge_of(pod))
            if loan and charge.is_leaving:
                continue
            if loan and (case := self._case(pod, charge, view)) not in refused:
                cases = accepted.setdefault(loan.chain[-1], set())
                taken.update(held := loans.held_by(loan))
                without = loans.less(before, taken)
                if all(self._holds(each, before, without) for each in cases | {case}):
                    cases.add(case)
                    continue
                taken.subtract(held)
                refused.add(case)
            spared.append(pod.uid)
        return spared

    def _holds(self, case: _Case, before: Use, without: Use) -> bool:
        loan = self._loans[case.charge]
        return loans.by_guarantee(loan, case.lacking, without) or (
            case.is_old_enough and loans.by_share(loan, case.lacking, before, without)
        )

    def _case(self, pod: Pod, charge: Charge, view: View) -> _Case:
        if (key := (pod.node_name, charge)) not in self._lacking:
            relieved = _relieved(self._claimant.breaches, self._loans[charge])
            self._lacking[key] = frozenset((*self._short_on(pod.node_name, view), *relieved))
        return _Case(charge, self._lacking[key], self._is_old_enough(running_since(pod, self._now)))

    def _short_on(self, node: str, view: View) -> Collection[str]:
        # The cluster's `free` takes off held room, and the view's a gang's earlier members.
        views = view, self._cluster
        short = self._short.setdefault(node, set())
        for name, wanted in self._claimant.largest.items():
            if name not in short and any(each.free(node, name) < wanted for each in views):
                short.add(name)
        return short


def _relieved(found: Iterable[Breach], loan: Loan) -> Iterator[str]:
    """Yields the resources in which the victim counts against a limit that stops the claimant."""
    return (each.resource for each in found if each.quota in loan.chain[0].path)
