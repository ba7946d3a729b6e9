"""The pods that have failed: what stops each, and which of them an autoscaler should hear of."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Final

from scheduler.plugins.elastic_quota.charge import Charge
from scheduler.plugins.elastic_quota.limits import (
    OVER_QUOTA,
    Breach,
    Limit,
    breaches,
    unmet_guarantee,
)
from scheduler.plugins.elastic_quota.quota import Use, amount_of
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import Failure, Pod, Rejected, format_quantity

A_LIMIT: Final = "a limit"


class PodsByCharge:
    """Each charge's pods are in the order in which they were added."""

    def __init__(self) -> None:
        self.groups: dict[Charge, dict[str, Pod]] = {}
        self._charges: dict[str, Charge] = {}

    def add(self, pod: Pod, charge: Charge) -> None:
        self._charges[pod.uid] = charge
        self.groups.setdefault(charge, {})[pod.uid] = pod

    def remove(self, uid: str) -> Charge | None:
        if charge := self._charges.pop(uid, None):
            del self.groups[charge][uid]
            if not self.groups[charge]:
                del self.groups[charge]
        return charge


class Demand:
    """Keeps each quota's use, plus its pods that are marked `Unschedulable`, within its max.

    An autoscaler buys nodes for every such pod, though only those within the max could run on them.
    """

    def __init__(self) -> None:
        self._marked = PodsByCharge()
        self._surplus = PodsByCharge()
        self._tree: Tree | None = None
        self._asked = Counter[Hashable]()
        """What the marked pods add to each of that tree's sums."""

    def review(self, pod: Pod, charge: Charge, tree: Tree, use: Use) -> Rejected | None:
        """For a pod that found no node: marks it, or says why it is surplus."""
        self._follow(tree)
        if (breach := self._breach(charge, tree, use)) is None:
            self._mark(pod, charge, tree)
            return None
        self._surplus.add(pod, charge)
        _, quota, resource, limit, *_ = breach
        used = format_quantity(resource, use((quota, resource)))
        return Rejected(
            f"A new node would not help: {quota} uses {used} of its max of "
            f"{amount_of(resource, limit)}, and other pending pods ask for the rest.",
            condition=OVER_QUOTA,
        )

    def forget(self, uid: str) -> None:
        self._surplus.remove(uid)
        if (charge := self._marked.remove(uid)) and self._tree:
            self._asked.subtract(self._tree.split(charge))

    def changes(self, tree: Tree, use: Use) -> Iterator[Pod]:
        """Yields the pods whose reason is out of date, and counts them as if they had the other."""
        self._follow(tree)
        for charge, pods in list(self._marked.groups.items()):
            while pods:
                self.forget((newest := next(reversed(pods.values()))).uid)
                if self._breach(charge, tree, use) is None:
                    self._mark(newest, charge, tree)
                    break
                self._surplus.add(newest, charge)
                yield newest
        for charge, pods in list(self._surplus.groups.items()):
            while pods and self._breach(charge, tree, use) is None:
                self.forget((oldest := next(iter(pods.values()))).uid)
                self._mark(oldest, charge, tree)
                yield oldest

    def _mark(self, pod: Pod, charge: Charge, tree: Tree) -> None:
        self._marked.add(pod, charge)
        self._asked.update(tree.split(charge))

    def _breach(self, charge: Charge, tree: Tree, use: Use) -> Breach | None:
        quota = tree.membership(charge.account).quota
        found = breaches(quota, charge.amounts, lambda key: use(key) + self._asked.get(key, 0))
        return next((each for each in found if each.kind is Limit.MAX), None)

    def _follow(self, tree: Tree) -> None:
        if tree is not self._tree:
            self._tree, self._asked = tree, Counter()
            for charge, pods in self._marked.groups.items():
                self._asked.update({key: n * len(pods) for key, n in tree.split(charge).items()})


class Backlog:
    """All profiles share it. A stand-in is not in it, since no event tells of its end."""

    def __init__(self) -> None:
        self.pending: dict[str, Pod] = {}
        """By UID, all of Berth's unbound pods but the gated ones. A standby knows them too."""
        self.obstacles: dict[str, str] = {}
        """By UID: `A_LIMIT`, the text of a refusal, or nothing if the pod only found no node."""
        self.claimants = PodsByCharge()
        self.lacking = PodsByCharge()
        """The pods that only lack room or quota, less those of gangs beyond their guarantee."""
        self.gangs: dict[str, Sequence[Pod]] = {}
        """The gangs that a limit stops as a whole, by the UID of their first pod."""
        self.demand = Demand()
        self.short_of_room: Collection[str] = ()
        """The UIDs of the pods of the present attempt that belong in `lacking`."""

    def note_gang(self, members: Sequence[Pod], *, is_stopped: bool, due: Sequence[Pod]) -> None:
        """Hears of a gang whose members are about to fail. Those `due` are within a guarantee."""
        self.gangs.pop(members[0].uid, None)
        if is_stopped:
            self.gangs[members[0].uid] = members
        self.short_of_room = {pod.uid for pod in due}

    def add(
        self, pod: Pod, charge: Charge, failure: Failure, tree: Tree, use: Use
    ) -> Rejected | None:
        """Records a failure, and returns what the pod's condition should say besides."""
        quota, refusal = tree.membership(charge.account)
        is_limited = failure.condition == OVER_QUOTA or bool(
            breaches(quota, charge.amounts, use, is_pinned=charge.is_pinned)
        )
        self._leave_groups(pod.uid)
        self.obstacles[pod.uid] = refusal or (A_LIMIT if is_limited else "")
        if not refusal and pod.preemption_policy != "Never":
            self.claimants.add(pod, charge)
        if is_deprived := pod.uid in self.short_of_room:
            self.lacking.add(pod, charge)
        if failure.condition:
            return None
        if surplus := self.demand.review(pod, charge, tree, use):
            return surplus
        unmet = is_deprived and unmet_guarantee(quota, charge.amounts, use)
        return Rejected(f"Its {unmet}.") if unmet else None

    def forget(self, uid: str) -> bool:
        """Returns whether the pod was in the backlog."""
        if self.obstacles.pop(uid, None) is None:
            return False
        self.gangs.pop(uid, None)
        self._leave_groups(uid)
        return True

    def _leave_groups(self, uid: str) -> None:
        self.claimants.remove(uid)
        self.lacking.remove(uid)
        self.demand.forget(uid)
