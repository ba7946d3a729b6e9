"""Implements ElasticQuota's hooks. A pod within its limits costs a few lookups for each level."""

from collections.abc import Awaitable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, Final

from scheduler.plugins.elastic_quota import figures, limits, order
from scheduler.plugins.elastic_quota.args import ElasticQuotaArgs
from scheduler.plugins.elastic_quota.backlog import Backlog
from scheduler.plugins.elastic_quota.charge import CHARGES, Account, charge_of
from scheduler.plugins.elastic_quota.claimant import claimants_in_turn
from scheduler.plugins.elastic_quota.claims import CLAIMS, charge_to_place, kept_for
from scheduler.plugins.elastic_quota.evictions import Evictions
from scheduler.plugins.elastic_quota.explaining import explanation
from scheduler.plugins.elastic_quota.held_room import borrowers_holds
from scheduler.plugins.elastic_quota.objects import KOORDINATOR_QUOTAS, PLUGINS_QUOTAS, QUOTA_KINDS
from scheduler.plugins.elastic_quota.quota import Quota
from scheduler.plugins.elastic_quota.quotas import Quotas, terms_differ
from scheduler.plugins.elastic_quota.reserved import hides_stand_ins, uses_by_node
from scheduler.plugins.elastic_quota.review import REVIEW, Review
from scheduler.plugins.elastic_quota.status import StatusKeeper
from scheduler.plugins.elastic_quota.wake_ups import Hints
from scheduler.sdk import (
    DISRUPTION_BUDGETS,
    NODES,
    PODS,
    SKIP,
    Change,
    Claims,
    ClusterEvent,
    Code,
    Cycle,
    Decision,
    DeviceSupply,
    Explanation,
    Failure,
    Handle,
    Hold,
    Nodes,
    Nomination,
    Plugin,
    Pod,
    Preemption,
    Question,
    Rejected,
    Rejections,
    Skip,
    Slot,
    VictimRules,
    WakeUp,
    controller,
    hook,
    service,
)

INVALID_QUOTA: Final = "InvalidQuota"
_KUEUE: Final = "kueue.x-k8s.io/cluster-queue-name"
_USABLE: Final = Slot[Sequence[Hold]]("the borrowers' holds whose room the pod may take")
_NEW_SIZE: Final = Change.ADDED | Change.DELETED | Change.RESOURCES


class ElasticQuota(Plugin):
    args: ElasticQuotaArgs
    watches = (*Quotas.kinds, PODS, NODES, DISRUPTION_BUDGETS)
    tallies = (CHARGES, CLAIMS)

    def __init__(self, args: ElasticQuotaArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._cluster = handle.cluster
        self._quotas = self._cluster.summary(Quotas)
        self._tree = partial(self._quotas.tree, self._cluster)
        self._backlog = handle.shared(Backlog)
        self._evictions = Evictions(handle, self._tree, args.min_runtime_seconds)
        self._review = handle.shared(Review, self, args.min_runtime_seconds)
        self._status = handle.shared(StatusKeeper, self)
        if self is self._review.plugin:
            self._quotas.supply = handle.shared(DeviceSupply)
            self._quotas.supply.listeners.append(self._tree_changed)

    # Limits

    def signature(self, cycle: Cycle) -> object:
        """Pods of different quotas have equal signatures while each is within its limits."""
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
        if charge.has_claims:
            charge = charge_to_place(view, cycle.pod)
        if view is not self._cluster:  # room is held, or a gang plan or transformer changed it
            if cycle.get(_USABLE) is None:
                cycle[_USABLE] = borrowers_holds(self.handle, cycle, tree, quota, use)
                cycle.may_use(*cycle[_USABLE], borrowed=True)
            stored = tree.use(self._cluster)
            if not charge.is_stand_in and hides_stand_ins(quota, charge.amounts, use, stored):
                return None
        found = limits.breaches(quota, charge.amounts, use, non_preemptible=charge.non_preemptible)
        return limits.rejection(found, tree.use(self._cluster)) if found else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        """Runs only in preemption's dry runs, and for pods that may use a Reservation."""
        tree, view = self._tree(), self.handle.with_nominees(cycle)
        charge, quota = charge_to_place(view, cycle.pod), tree.quota_of(cycle.pod)
        seen = tree.use(view)
        stored = seen if charge.is_stand_in else tree.use(self._cluster)
        rejections: dict[Rejected, Any] = {}
        for use, mask in uses_by_node(charge.amounts, cycle.view, nodes, seen, stored):
            if found := limits.breaches_of(charge, quota, use):
                rejected = limits.rejection(found, tree.use(self._cluster))
                rejections[rejected] = mask | rejections.get(rejected, False)
        return rejections

    @hook
    def judge_together(self, pods: Sequence[Pod]) -> Rejected | None:
        tree, refusal = self._tree(), None
        due: list[Pod] = []
        for part, found in claimants_in_turn(pods, tree, self.handle):
            due += part.pods if part.is_guaranteed else ()
            if found and not refusal:
                rejected = limits.rejection(found, tree.use(self._cluster), len(part.pods))
                refusal = rejected if rejected.condition else None
        self._backlog.note_gang(pods, is_stopped=bool(refusal), due=due)
        return refusal

    @hook
    def claims_to_keep(self, pod: Pod) -> Claims | None:
        return kept_for(self._cluster, pod)

    def after_post_filter(self, cycle: Cycle, decision: Decision) -> None:
        could_fit = decision.verdicts is not None and decision.verdicts.curable().any()
        self._backlog.short_of_room = (cycle.pod.uid,) if could_fit else ()

    @hook
    def review_failure(self, pod: Pod, failure: Failure) -> Rejected | None:
        if pod.stand_in_of:
            return None
        tree, charge = self._tree(), charge_to_place(self._cluster, pod)
        return self._backlog.add(pod, charge, failure, tree, tree.use(self._cluster))

    def wake_ups(self) -> Iterable[WakeUp]:
        return Hints(self.handle, self._backlog, self._tree).wake_ups()

    @hook
    def explain(self, question: Question) -> Explanation | None:
        return explanation(question, self._tree(), self.handle)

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
            charge = charge_to_place(self._cluster, pod) if pod.claim_refs else charge_of(pod)
            return order.rank(group, charge.amounts, tree.use(self._cluster))
        quota, refusal = tree.membership(group)
        if refusal:
            return (order.REFUSED,)
        if quota.has_share:
            return ()  # the accounts of a quota tie, so that priority decides among them
        return (order.CRITICAL if pod.priority >= order.SYSTEM_CRITICAL else order.WITHOUT_QUOTA,)

    # Reclaim

    def post_filter(self, cycle: Cycle, decision: Decision) -> Awaitable[Nomination | Rejected]:
        """Preempts even without DefaultPreemption. With both, the engine searches only once."""
        return self.handle.preempt(decision)

    @hook
    def victim_rules(
        self, cycle: Cycle, pods: Sequence[Pod]
    ) -> Sequence[VictimRules] | Rejected | None:
        return self._evictions.rules(cycle, pods)

    def judge_victim(self, cycle: Cycle, victim: Pod) -> Rejected | None:
        return self._evictions.veto(cycle, victim)

    @hook
    def on_eviction(self, preemptor: Pod, preemption: Preemption) -> None:
        self._status.metrics.reclaimed.inc(self._evictions.note(preemptor, preemption.victims))
        self._review.retry_one_like(preemptor)

    # Changes

    def on_change(self, event: ClusterEvent[Any]) -> None:
        kind = event.kind
        if self is not self._review.plugin:
            return
        if kind is PODS:
            self._pod_changed(event)
        elif kind is NODES:
            if event.change & _NEW_SIZE:
                self._tree_changed()
        elif kind in QUOTA_KINDS and terms_differ(event.old, event.new):
            self._tree_changed()

    def _pod_changed(self, event: ClusterEvent[Pod]) -> None:
        pod = event.new or event.latest
        if event.new is None or pod.node_name or pod.scheduling_gates:
            self._backlog.pending.pop(pod.uid, None)
        elif self.handle.schedules(pod):
            self._backlog.pending[pod.uid] = pod
            if _KUEUE in pod.labels:
                self._review.note_kueue_pod(pod)
        if self._backlog.obstacles:
            self._review.pod_changed(event)
        if not self._status.is_requested:
            self._status.request()

    def _tree_changed(self) -> None:
        self._quotas.size_changed()
        self.handle.regroup_queue()
        self._review.tree_changed()

    @controller(PLUGINS_QUOTAS)
    def keep_status(self, **_: object) -> None:
        """Only schedules the write. The `reconcile` hook does it, since it needs the cache."""
        self._status.request()

    @controller(KOORDINATOR_QUOTAS)
    def keep_koordinators_status(self, **_: object) -> None:
        self._status.request()

    def reconcile(self, key: Hashable) -> Awaitable[float | None]:
        return self._review.run() if key == REVIEW else self._status.run()

    @service("quotas")
    async def quotas(self) -> dict[str, object]:
        items = await figures.describe_all(self._tree, self._backlog.pending, self._cluster)
        return {"items": items, "minRuntimeSeconds": self.args.min_runtime_seconds}
