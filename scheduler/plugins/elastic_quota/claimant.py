"""Sums up a claimant: a pending pod, or the members of a gang that belong to one quota."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from scheduler.plugins.elastic_quota.charge import Charge, charge_of
from scheduler.plugins.elastic_quota.claims import devices_in, unused_claims
from scheduler.plugins.elastic_quota.limits import Breach, breaches, is_protected
from scheduler.plugins.elastic_quota.quota import Part, Quota
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import Handle, Pod, View


class Claimant:
    def __init__(self, pods: Sequence[Pod], tree: Tree, view: View) -> None:
        """`view` includes the room that is held for other pods."""
        charges = Counter(map(charge_of, pods))
        self.pods, self.pod = pods, pods[0]
        self.tree = tree
        self.quota = tree.quota_of(self.pod)
        self.use = tree.use(view)
        claims = {claim for pod in pods if pod.claim_refs for claim in unused_claims(view, pod)}
        self.wanted = Counter(devices_in(view, claims) if claims else ())
        self.largest = Counter[str]()
        """The most that any one of the pods requests of each resource."""
        for charge, count in charges.items():
            self.wanted.update({name: count * n for name, n in charge.amounts.items()})
            self.largest |= Counter(charge.amounts)
        self.priority = min(charge.priority for charge in charges)
        self._non_preemptible = all(charge.non_preemptible for charge in charges)
        self.breaches = breaches(
            self.quota, self.wanted, self.use, non_preemptible=self._non_preemptible
        )

    @property
    def is_guaranteed(self) -> bool:
        return self.quota.covers(self.use, self.wanted)

    def certain_breaches(self, planned: Counter[Hashable]) -> list[Breach]:
        """Returns the limits exceeded even if the pods use all their quota's Reservations."""

        def use(key: tuple[object, ...]) -> int:
            return self.use(key) + planned[key] - self.use((*key, Part.STAND_INS))

        return breaches(self.quota, self.wanted, use, non_preemptible=self._non_preemptible)

    def may_evict(self, charge: Charge, quota: Quota) -> bool:
        """Whether the charge may be a victim. Pods with claims are checked later, with devices."""
        return not charge.is_stand_in and (
            charge.has_claims or not is_protected(quota, charge, self.use)
        )


def claimants_in_turn(
    pods: Sequence[Pod], tree: Tree, handle: Handle
) -> Iterator[tuple[Claimant, list[Breach]]]:
    """Yields each quota's part of a gang, with the limits that it exceeds after earlier parts."""
    by_quota, planned = defaultdict[Quota, list[Pod]](list), Counter[Hashable]()
    for pod in pods:
        by_quota[tree.quota_of(pod)].append(pod)
    for quota, members in by_quota.items():
        claimant = Claimant(members, tree, handle.with_nominees(members[0]))
        yield claimant, claimant.certain_breaches(planned)
        planned.update({(q, name): n for q in quota.path for name, n in claimant.wanted.items()})
