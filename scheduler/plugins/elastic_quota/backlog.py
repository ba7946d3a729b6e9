"""Tracks pods that failed to schedule: what stops each, and which should trigger autoscaling."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Final

from scheduler.plugins.elastic_quota.charge import Charge
from scheduler.plugins.elastic_quota.limits import (
    OVER_QUOTA,
    Breach,
    Limit,
    breaches,
    breaches_of,
    unmet_guarantee,
)
from scheduler.plugins.elastic_quota.quota import Use, amount_of
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import Failure, Pod, Rejected, format_quantity

A_LIMIT: Final = "a limit"


class PodsByCharge:
    """Pods grouped by charge, in order of insertion."""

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


class AutoscalerDemand:
    """Decides which pending pods are marked `Unschedulable`, the reason that autoscalers act on.

    A quota's use plus its marked pods stays within its max. Further pods could not use a new node.
    """

    def __init__(self) -> None:
        self._marked = PodsByCharge()
        self._surplus = PodsByCharge()
        self._tree: Tree | None = None
        self._asked = Counter[Hashable]()
        """What the marked pods would add to each `Use` key of `_tree`."""

    def review(self, pod: Pod, charge: Charge, tree: Tree, use: Use) -> Rejected | None:
        """Marks a pod that found no node, or returns why the pod is surplus."""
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
        """Moves pods between marked and surplus to match the present use, and yields them."""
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
    """The pending pods of all profiles. Stand-ins are left out, as no event reports their end."""

    def __init__(self) -> None:
        self.pending: dict[str, Pod] = {}
        """Berth's unbound pods without scheduling gates, by UID. A standby replica has them too."""
        self.obstacles: dict[str, str] = {}
        """What stopped each failed pod: `A_LIMIT`, a refusal's text, or "" if no node fitted."""
        self.claimants = PodsByCharge()
        self.lacking = PodsByCharge()
        """The pods that lack only room or quota, except members of gangs beyond their guarantee."""
        self.gangs: dict[str, Sequence[Pod]] = {}
        """The gangs that a limit stops as a whole, by the UID of their first pod."""
        self.demand = AutoscalerDemand()
        self.short_of_room: Collection[str] = ()
        """The UIDs of the pods in the current attempt that belong in `lacking`."""

    def note_gang(self, members: Sequence[Pod], *, is_stopped: bool, due: Sequence[Pod]) -> None:
        """Records a gang that is about to fail. `due` lists its members within a guarantee."""
        self.gangs.pop(members[0].uid, None)
        if is_stopped:
            self.gangs[members[0].uid] = members
        self.short_of_room = {pod.uid for pod in due}

    def add(
        self, pod: Pod, charge: Charge, failure: Failure, tree: Tree, use: Use
    ) -> Rejected | None:
        """Records a failure, and returns any addition to the pod's condition."""
        quota, refusal = tree.membership(charge.account)
        is_limited = failure.condition == OVER_QUOTA or bool(breaches_of(charge, quota, use))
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
