"""The plugin's hooks. For a pod that is within its limits, each costs a few look-ups a level."""

from collections.abc import Awaitable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, Final

from scheduler.plugins.elastic_quota import figures, limits, order
from scheduler.plugins.elastic_quota.args import ElasticQuotaArgs
from scheduler.plugins.elastic_quota.backlog import A_LIMIT, Backlog
from scheduler.plugins.elastic_quota.brakes import Brakes
from scheduler.plugins.elastic_quota.charge import CHARGES, Account, charge_of
from scheduler.plugins.elastic_quota.held_room import borrowers_holds
from scheduler.plugins.elastic_quota.quota import Quota
from scheduler.plugins.elastic_quota.quotas import Quotas, terms_differ
from scheduler.plugins.elastic_quota.reserved import hides_stand_ins, uses_by_node
from scheduler.plugins.elastic_quota.review import Review
from scheduler.plugins.elastic_quota.victims import Claimant, Reclaim, by_priority
from scheduler.plugins.elastic_quota.wake_ups import Hints
from scheduler.sdk import (
    DISRUPTION_BUDGETS,
    NODES,
    PODS,
    SKIP,
    Change,
    ClusterEvent,
    Code,
    Cycle,
    Decision,
    Failure,
    Handle,
    Hold,
    Nodes,
    Nomination,
    Plugin,
    Pod,
    Preemption,
    Rejected,
    Rejections,
    Skip,
    Slot,
    VictimRules,
    WakeUp,
    format_time,
    hook,
    paced,
    service,
)

INVALID_QUOTA: Final = "InvalidQuota"
_USABLE: Final = Slot[Sequence[Hold]]("the borrowers' holds whose room the pod may take")
_NEW_SIZE: Final = Change.ADDED | Change.DELETED | Change.RESOURCES
_SEVERAL_QUOTAS: Final = Rejected("its members are in several quotas, so it evicts no pod.")
_NO_VICTIMS: Final = Rejected(
    "no pod of a lower priority shares its quota, and nothing can be reclaimed for it."
)


class ElasticQuota(Plugin):
    args: ElasticQuotaArgs
    watches = (*Quotas.kinds, PODS, NODES, DISRUPTION_BUDGETS)
    tallies = (CHARGES,)
    preempts = True

    def __init__(self, args: ElasticQuotaArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._cluster = handle.cluster
        self._quotas = self._cluster.summary(Quotas)
        self._tree = partial(self._quotas.tree, self._cluster)
        self._backlog = handle.shared(Backlog)
        self._brakes = handle.shared(Brakes)
        self._min_runtime = args.min_runtime_seconds
        self._review = handle.shared(Review, self, self._min_runtime)

    # Limits

    def signature(self, cycle: Cycle) -> object:
        """Pods of any quotas are alike for as long as each is within its limits."""
        return (cycle.get(_USABLE) or ()) if self.pre_filter(cycle) is SKIP else None

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip | None:
        tree, charge = self._tree(), charge_of(cycle.pod)
        quota, refusal = tree.membership(charge.account)
        if refusal:
            return Rejected(refusal, Code.UNRESOLVABLE, INVALID_QUOTA)
        if quota is tree.root:
            return SKIP
        view = self.handle.with_nominees(cycle)
        use = tree.use(view)
        if view is not self._cluster:  # room is held, or the view is a plan's or a transformer's
            if cycle.get(_USABLE) is None:
                cycle[_USABLE] = borrowers_holds(self.handle, cycle, tree, quota, use)
                cycle.may_use(*cycle[_USABLE], borrowed=True)
            stored = tree.use(self._cluster)
            if not charge.is_stand_in and hides_stand_ins(quota, charge.amounts, use, stored):
                return None
        found = limits.breaches(quota, charge.amounts, use, is_pinned=charge.is_pinned)
        return limits.rejection(found, use) if found else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        """It runs in preemption's dry runs, and for the owners of the quota's Reservations."""
        tree, charge = self._tree(), charge_of(cycle.pod)
        quota = tree.membership(charge.account).quota
        seen = tree.use(self.handle.with_nominees(cycle))
        stored = seen if charge.is_stand_in else tree.use(self._cluster)
        rejections: dict[Rejected, Any] = {}
        for use, mask in uses_by_node(charge.amounts, cycle.view, nodes, seen, stored):
            if found := limits.breaches(quota, charge.amounts, use, is_pinned=charge.is_pinned):
                rejected = limits.rejection(found, use)
                rejections[rejected] = mask | rejections.get(rejected, False)
        return rejections

    @hook
    def review_failure(self, pod: Pod, failure: Failure) -> Rejected | None:
        if pod.stand_in_of:
            return None
        tree, charge = self._tree(), charge_of(pod)
        quota, refusal = tree.membership(charge.account)
        use = tree.use(self._cluster)
        is_limited = failure.condition == limits.OVER_QUOTA or bool(
            limits.breaches(quota, charge.amounts, use, is_pinned=charge.is_pinned)
        )
        self._backlog.add(pod, refusal or (A_LIMIT if is_limited else ""))
        if failure.condition:
            return None
        surplus = self._backlog.demand.review(pod, tree, use)
        if surplus is None and (unmet := limits.unmet_guarantee(quota, charge.amounts, use)):
            return Rejected(f"Its {unmet}.")
        return surplus

    def wake_ups(self) -> Iterable[WakeUp]:
        return Hints(self.handle, self._backlog, self._tree).wake_ups()

    # Fair order

    @hook
    def queue_group(self, pod: Pod) -> Account:
        return charge_of(pod).account

    @hook
    def queue_parent(self, group: Account | Quota) -> Quota | None:
        if isinstance(group, Quota):
            return group.path[1] if len(group.path) > 2 else None
        quota, refusal = self._tree().membership(group)
        return quota if quota.has_share and not refusal else None

    @hook
    def queue_rank(self, group: Account | Quota, pod: Pod) -> tuple[float, ...]:
        tree = self._tree()
        if isinstance(group, Quota):
            return order.rank(group, charge_of(pod).amounts, tree.use(self._cluster))
        quota, refusal = tree.membership(group)
        if refusal:
            return (order.REFUSED,)
        if quota.has_share:
            return ()  # the accounts of a quota tie, so that priority decides among them
        return (order.CRITICAL if pod.priority >= order.SYSTEM_CRITICAL else order.WITHOUT_QUOTA,)

    # Reclaim

    def post_filter(self, cycle: Cycle, decision: Decision) -> Awaitable[Nomination | Rejected]:
        """For profiles without DefaultPreemption. The engine searches only once for both."""
        return self.handle.preempt(decision)

    @hook
    def victim_rules(
        self, cycle: Cycle, pods: Sequence[Pod]
    ) -> Sequence[VictimRules] | Rejected | None:
        handle, tree = self.handle, self._tree()
        if not tree.quotas:
            return None
        memberships = {tree.membership(charge_of(pod).account) for pod in pods}
        if refusal := max(each.refusal for each in memberships):
            return Rejected(f"{refusal}.")
        if len(memberships) > 1:
            return _SEVERAL_QUOTAS
        if (until := max(map(self._brakes.paused_until, pods))) > handle.now():
            handle.activate(pods[:1], after=until - handle.now() + 0.1)
            return Rejected(
                f"paused until {format_time(until)}, as its workload was reclaimed from."
            )
        with_held_room = handle.with_nominees(cycle.seeing(handle.with_holds(cycle)))
        claimant = Claimant(pods, tree, with_held_room)
        reclaim = Reclaim(claimant, handle, self._brakes, self._min_runtime).rules()
        own = by_priority(claimant, self._cluster)
        in_order = (reclaim, own) if claimant.quota.has_share else (own, reclaim)
        return [rules for rules in in_order if rules] or _NO_VICTIMS

    @hook
    def on_eviction(self, preemptor: Pod, preemption: Preemption) -> None:
        tree, now = self._tree(), self.handle.now()
        own = tree.membership(charge_of(preemptor).account).quota
        for victim in preemption.victims:
            if tree.membership(charge_of(victim).account).quota is not own:
                self._brakes.note_reclaimed(victim, now)
        self._review.retry_one_like(preemptor)

    # Changes

    def on_change(self, event: ClusterEvent[Any]) -> None:
        if self is not self._review.plugin or event.kind is DISRUPTION_BUDGETS:
            return
        if event.kind is PODS:
            pod = event.latest
            if event.new is None or pod.node_name or pod.scheduling_gates:
                self._backlog.pending.pop(pod.uid, None)
            elif self.handle.schedules(pod):
                self._backlog.pending[pod.uid] = pod
            if self._backlog.obstacles:
                self._review.pod_changed(event)
        elif (
            event.change & _NEW_SIZE if event.kind is NODES else terms_differ(event.old, event.new)
        ):
            self._quotas.nodes_changed()
            self.handle.regroup_queue()
            self._review.tree_changed()

    def reconcile(self, key: Hashable) -> Awaitable[None]:
        return self._review.run()

    @service("quotas")
    async def quotas(self) -> dict[str, object]:
        tree = self._tree()
        pending = await figures.pending_by_quota(self._backlog.pending.values(), charge_of, tree)
        items = [
            figures.describe(quota, tree.use(self._cluster), pending[quota])
            async for quota in paced(list(tree.top_down()))
        ]
        return {"items": items}
