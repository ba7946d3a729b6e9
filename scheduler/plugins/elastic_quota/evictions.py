"""Decides who may evict whom: by reclaim across quotas, and by priority within a quota."""

import math
from collections.abc import Callable, Sequence
from typing import Final

from scheduler.plugins.elastic_quota.charge import charge_of
from scheduler.plugins.elastic_quota.claimant import Claimant
from scheduler.plugins.elastic_quota.claims import charge_held
from scheduler.plugins.elastic_quota.cooldowns import Cooldowns
from scheduler.plugins.elastic_quota.limits import is_protected
from scheduler.plugins.elastic_quota.loans import staying
from scheduler.plugins.elastic_quota.reclaim import Reclaim, hosts_of
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import Cycle, DeviceSupply, Handle, Pod, Rejected, VictimRules, format_time

_SEVERAL_QUOTAS: Final = Rejected("its members are in several quotas, so it evicts no pod.")
_NO_VICTIMS: Final = Rejected(
    "no pod of a lower priority shares its quota, and nothing can be reclaimed for it."
)
_NON_PREEMPTIBLE: Final = Rejected("it is not preemptible")


class Evictions:
    def __init__(self, handle: Handle, tree: Callable[[], Tree], min_runtime: float) -> None:
        self._handle = handle
        self._tree = tree
        self._min_runtime = min_runtime
        self._cooldowns = handle.shared(Cooldowns, handle.cluster)
        self._devices = handle.shared(DeviceSupply)

    def rules(self, cycle: Cycle, pods: Sequence[Pod]) -> Sequence[VictimRules] | Rejected | None:
        handle, tree = self._handle, self._tree()
        if not tree.quotas:
            return None
        memberships = {tree.membership(charge_of(pod).account) for pod in pods}
        if refusal := max(each.refusal for each in memberships):
            return Rejected(f"{refusal}.")
        if len(memberships) > 1:
            return _SEVERAL_QUOTAS
        with_held_room = handle.with_nominees(cycle.seeing(handle.with_holds(cycle)))
        claimant = Claimant(pods, tree, with_held_room)
        if max(map(self._cooldowns.paused_until, pods)) > handle.now():
            return self._while_paused(claimant, pods)
        reclaim = Reclaim(claimant, handle, self._min_runtime).rules()
        own = self._by_priority(claimant)
        in_order = (reclaim, own) if claimant.quota.has_share else (own, reclaim)
        awaiting = self._awaiting_devices(claimant, may_reclaim=reclaim is not None)
        return [rules for rules in (awaiting, *in_order) if rules] or _NO_VICTIMS

    def veto(self, cycle: Cycle, victim: Pod) -> Rejected | None:
        """Protects guarantees from every plugin, whichever rules chose the victim."""
        tree = self._tree()
        quota, own = tree.quota_of(victim), tree.quota_of(cycle.pod)
        is_at_stake = quota is not own or charge_of(victim).non_preemptible
        if victim.terminating or not (is_at_stake and quota.has_share):
            return None
        use, charge = tree.use(cycle.view), charge_held(cycle.view, victim)
        if is_protected(quota, charge, use):
            return _NON_PREEMPTIBLE
        for each in quota.path:
            if each not in own.path and each.covers(staying(use), charge.amounts, are_placed=True):
                return Rejected(f"{each} is within its guarantee")
        return None

    def note(self, preemptor: Pod, victims: Sequence[Pod]) -> int:
        """Records an eviction for the cooldowns, and returns how many pods it reclaims."""
        tree, now = self._tree(), self._handle.now()
        self._cooldowns.note_eviction_for(preemptor, now)
        reclaimed = [pod for pod in victims if tree.quota_of(pod) is not tree.quota_of(preemptor)]
        for victim in reclaimed:
            self._cooldowns.note_reclaimed(victim, now)
        return len(reclaimed)

    def _while_paused(
        self, claimant: Claimant, pods: Sequence[Pod]
    ) -> Sequence[VictimRules] | Rejected:
        """Returns the rules for a workload that recently lost a pod: only its guarantee counts."""
        handle, cooldowns, now = self._handle, self._cooldowns, self._handle.now()
        until, rules = max(map(cooldowns.paused_until, pods)), None
        if claimant.is_guaranteed:
            if (sooner := max(cooldowns.paused_until(p, for_guarantee=True) for p in pods)) > now:
                until = min(until, sooner)
            else:
                rules = Reclaim(claimant, handle, min_runtime=math.inf).rules()
        handle.activate(pods[:1], after=until - now + 0.1)
        if rules:
            return [rules]
        return Rejected(
            f"paused until {format_time(until)}, as its workload recently lost a pod to reclaim."
        )

    def _awaiting_devices(self, claimant: Claimant, *, may_reclaim: bool) -> VictimRules | None:
        """Returns rules without victims, which let a gang hold the devices of deleted pods.

        The gang may have evicted these pods before a restart, leaving no borrower to reclaim from.
        """
        if len(claimant.pods) == 1 or not self._devices.departed(claimant.pods):
            return None
        nowhere = self._handle.cluster.nodes.named(())
        firm = may_reclaim or claimant.is_guaranteed
        return VictimRules(eligible=lambda pod: False, hosts=nowhere, firm=firm)

    def _by_priority(self, claimant: Claimant) -> VictimRules | None:
        """Allows victims of lower priority in the same quota, or among pods without a quota."""
        cluster = self._handle.cluster
        own = {
            charge
            for charge in claimant.tree.charges(claimant.quota, cluster)
            if charge.priority < claimant.priority and claimant.may_evict(charge, claimant.quota)
        }
        if not own:
            return None
        return VictimRules(
            hosts=hosts_of(own, cluster),
            anywhere=bool(claimant.breaches),
            spares=lambda _, victims: [pod.uid for pod in victims if charge_of(pod) not in own],
        )
