"""The plugin's hooks. For a pod outside gangs, each costs a few look-ups in its metadata."""

import math
from collections.abc import Awaitable, Collection, Iterable, Iterator, Sequence, Set
from functools import cached_property
from typing import Any, Final

from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.coscheduling.barrier import Barrier
from scheduler.plugins.coscheduling.description import describe, members_of
from scheduler.plugins.coscheduling.dialects import KINDS
from scheduler.plugins.coscheduling.dialects.refusals import refusal
from scheduler.plugins.coscheduling.filter import FilterState
from scheduler.plugins.coscheduling.finished import FINISHED_PODS
from scheduler.plugins.coscheduling.gang import Gang, Stage
from scheduler.plugins.coscheduling.gang_scheduling import ProfilesWithGangs
from scheduler.plugins.coscheduling.manager import GangManager, TimerKey
from scheduler.plugins.coscheduling.membership import Membership
from scheduler.plugins.coscheduling.misplaced import Misplaced
from scheduler.plugins.coscheduling.objects import RUN, gang_of
from scheduler.plugins.coscheduling.planning.make_room import TERMINATING
from scheduler.plugins.coscheduling.planning.planner import Planner
from scheduler.plugins.coscheduling.planning.topology import state_alone
from scheduler.plugins.coscheduling.quorum import assess
from scheduler.plugins.coscheduling.repair.remnants import Remnant
from scheduler.plugins.coscheduling.repair.repairs import RepairKey
from scheduler.plugins.coscheduling.sources import SourceChecks
from scheduler.plugins.coscheduling.spec import GangSpec
from scheduler.plugins.coscheduling.status import StatusKey
from scheduler.plugins.coscheduling.victims import MEMBERS, broken_by, judge
from scheduler.sdk import (
    DISRUPTION_BUDGETS,
    ITSELF,
    NODES,
    PODS,
    SKIP,
    AboutData,
    AboutPod,
    ClusterEvent,
    Code,
    Cycle,
    Explanation,
    Failure,
    Handle,
    Hold,
    Node,
    Nodes,
    Plugin,
    Pod,
    Preemption,
    Question,
    Rejected,
    Rejections,
    Skip,
    Slot,
    Wait,
    WakeUp,
    hook,
    paced,
    service,
)

_EXPLAIN: Final = "scheduler.berth/explain"
_STATE: Final = Slot[FilterState]("Coscheduling's PreFilter state")
_BARRIER: Final = Slot[Barrier]("the pod's gang")
_SINGLY: Final = Slot[tuple[Gang, GangSpec]]("the gang that the pod joins alone, and its spec")
_DEFERRED: Final = Rejected("its gang is waiting for its next attempt", Code.UNRESOLVABLE)


class Coscheduling(Plugin):
    args: CoschedulingArgs
    watches = (PODS, NODES, FINISHED_PODS, *KINDS, DISRUPTION_BUDGETS)
    tallies = (MEMBERS, TERMINATING)
    node_local = True
    timeouts = {"pre_bind": math.inf}  # noqa: RUF012 (the gang's own timeout ends the wait)

    def __init__(self, args: CoschedulingArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        handle.limit_evictions(
            within_budgets=args.never_break_budgets,
            spare_other_schedulers=args.spare_other_schedulers_pods,
        )
        self._manager = handle.shared(GangManager, self)
        self._membership = handle.shared(Membership, self._manager, handle)
        self._manager.plugins[handle.profile_name] = self
        self._manager.args[handle.profile_name] = args
        self._manager.statuses.volcano_is_absent |= args.volcano_is_absent
        handle.shared(ProfilesWithGangs).add(handle.profile_name)
        self._sources = SourceChecks(handle, self._manager.gangs)
        self._misplaced = Misplaced(handle)
        self._planner = Planner(self, self._manager)

    # The queue

    def on_change(self, event: ClusterEvent[Any]) -> Iterator[None] | None:
        if self is self._manager.primary and event.kind is not DISRUPTION_BUDGETS:
            return self._membership.on_change(event)
        return None

    def pre_enqueue(self, pod: Pod) -> Rejected | None:
        gang_id = gang_of(pod)
        if not gang_id or pod.stand_in_of or pod.terminating:
            return None
        gang = self._membership.put_member(gang_id, pod)
        is_due = self.handle.is_dry_run or self._manager.admit(gang)
        return None if is_due else _DEFERRED

    def wake_ups(self) -> Iterable[WakeUp]:
        """A member that found no node also wakes on the events of the filters that it failed."""
        yield WakeUp(ITSELF)
        yield from self._misplaced.wake_ups()

    def plan(self, cycle: Cycle) -> Awaitable[Rejected | None] | None:
        gang = self._membership.gang_with(cycle.pod)
        if not (gang or self._manager.half_bound) and self._manager.has_recovered:
            return None
        return (self._plan_dry if self.handle.is_dry_run else self._planner.plan)(cycle.pod, gang)

    async def _plan_dry(self, pod: Pod, gang: Gang | None) -> Rejected | None:
        """No member reaches PreBind in a dry run, so nothing else would end a gang's barrier."""
        involved = [gang, *self._manager.half_bound]
        try:
            return await self._planner.plan(pod, gang)
        finally:
            for each in involved:
                if each and each.barrier:
                    self._manager.start_over(each.barrier)

    def on_failure(self, pod: Pod, failure: Failure) -> bool:
        """Returns True, which suppresses the report, if a member's message has not changed."""
        gang = self._membership.gang_with(pod)
        if gang is None:
            return False
        reported, gang.reported[pod.uid] = gang.reported.get(pod.uid), failure.message
        wants_each_attempt = gang.stage is Stage.STARTED or _EXPLAIN in pod.annotations
        return reported == failure.message and not wants_each_attempt

    # Filtering and preemption

    def signature(self, cycle: Cycle) -> object:
        pod, manager = cycle.pod, self._manager
        if pod.owners and self._misplaced.refusal(pod):
            return None
        if (gang := self._membership.gang_with(pod)) is None:
            return refusal(pod, self.args) or (pod.active_deadline and self._backfills(pod)) or ""
        if (state := manager.states.get(pod.uid)) is None:
            return None
        return state, manager.holds.of(gang.id), manager.open_to(gang, pod), refusal(pod, self.args)

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip | Set[str] | None:
        misplaced = self._misplaced.refusal(cycle.pod) if cycle.pod.owners else ""
        if reason := misplaced or refusal(cycle.pod, self.args):
            return Rejected(reason, Code.UNRESOLVABLE)
        manager, gang = self._manager, self._membership.gang_with(cycle.pod)
        if gang is None:
            if cycle.pod.active_deadline and (held := self._backfills(cycle.pod)):
                cycle.may_use(held, borrowed=True)
            return SKIP
        state = manager.states.get(cycle.pod.uid)
        if state is None:
            if obstacle := assess(gang, manager.gangs).obstacle:  # for `berth explain`
                return Rejected(obstacle, Code.UNRESOLVABLE)
            state = state_alone(gang, cycle.pod, cycle.view)
        if hold := manager.holds.of(gang.id):
            cycle.may_use(hold.terms)
        if state.borrowed:
            cycle.may_use(state.borrowed, borrowed=True)
        if for_repair := manager.open_to(gang, cycle.pod):
            cycle.may_use(*for_repair, borrowed=True)
        if not (state.domain or state.node_name or state.within):
            return SKIP
        # A cycle lasts until its pod is bound, so it must not keep a large gang's node names.
        cycle[_STATE] = FilterState(state.domain)
        return state.node_names

    def _backfills(self, pod: Pod) -> Hold | None:
        """The hold whose room the pod may use because it will have ended in time, if any."""
        head, longest = self._manager.holds.head, self.args.max_hold_seconds
        return head.terms if head and self._manager.backfill.admits(pod, head, longest) else None

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        return cycle[_STATE].rejections(nodes)

    def judge_victim(self, cycle: Cycle, victim: Pod) -> Rejected | int | None:
        return judge(cycle, victim, self._manager.gangs)

    @hook
    def victim_groups(self, cycle: Cycle, victims: Sequence[Pod]) -> Iterable[Collection[str]]:
        return broken_by(victims, cycle.view, self._manager.gangs)

    @hook
    def on_eviction(self, preemptor: Pod, preemption: Preemption) -> None:
        self._manager.remnants.note(self, preemptor, preemption.victims)

    # From Reserve to Bind

    def reserve(self, cycle: Cycle, node: Node) -> None:
        if gang := self._membership.gang_with(cycle.pod):
            if run := self._manager.reserve(gang, cycle.pod, node.name):
                cycle.annotations[RUN] = run
            if gang.barrier:
                cycle[_BARRIER] = gang.barrier
            elif gang.spec:
                cycle[_SINGLY] = gang, gang.spec

    def unreserve(self, cycle: Cycle, node: Node) -> None:
        if gang := self._membership.gang_with(cycle.pod):
            self._manager.unreserve(gang, cycle.pod, node.name)

    def permit(self, cycle: Cycle, node: Node) -> Wait | None:
        """Keeps all members from PreBind while another Permit plugin delays one of them."""
        if (barrier := cycle.get(_BARRIER)) is None or self._is_alone_at_permit:
            return None
        # The extra second lets the gang's own timer fire first, which gives a clearer reason.
        return Wait(max(barrier.deadline - self.handle.now(), 0) + 1)

    @cached_property
    def _is_alone_at_permit(self) -> bool:
        return len(self.handle.permit_plugins()) == 1

    def pre_bind(self, cycle: Cycle, node: Node) -> Awaitable[Rejected | None] | None:
        if barrier := cycle.get(_BARRIER):
            if barrier.awaits_only(cycle.pod.uid):
                return self._arrive_last(barrier, cycle.pod.uid)
            self._manager.arrive(barrier, cycle.pod.uid)
            return barrier.outcome()
        if singly := cycle.get(_SINGLY):
            return self._sources.before_one_member(*singly)
        return self._misplaced.before_bind(cycle.pod) if cycle.pod.owners else None

    async def _arrive_last(self, barrier: Barrier, uid: str) -> Rejected | None:
        if fault := await self._sources.before_a_start(barrier.gang_ids):
            barrier.abort(fault)
        self._manager.arrive(barrier, uid)
        return await barrier.outcome()

    # Status, timers and debug services

    def reconcile(
        self, key: TimerKey | StatusKey | RepairKey | Remnant
    ) -> Awaitable[None] | float | None:
        if isinstance(key, Remnant):
            return self._manager.remnants.evict(key)
        if isinstance(key, RepairKey):
            return self._manager.repairs.on_timer(key.gang_id)
        gang = self._manager.gangs.get(key.gang_id)
        if isinstance(key, TimerKey):
            return self._manager.on_timer(gang) if gang else None
        return self._manager.statuses.write(gang or Gang(key.gang_id))

    @hook
    def explain(self, question: Question) -> Explanation | Awaitable[None] | None:
        if isinstance(question, AboutData) and self.handle.is_dry_run:
            return self._planner.recover_once()  # `berth explain` decides before it plans
        return Explanation(gang=gang_of(question.pod)) if isinstance(question, AboutPod) else None

    def gangs(self) -> list[dict[str, Any]]:
        return [describe(gang, self._manager) for _, gang in sorted(self._manager.gangs.items())]

    @service("gangs")
    async def gangs_in_turns(self) -> list[dict[str, Any]]:
        """Returns the same as `gangs`, without blocking the event loop."""
        known = self._manager.gangs
        found = (gang async for name in paced(sorted(known)) if (gang := known.get(name)))
        return [describe(gang, self._manager) async for gang in found]

    @service("gang/{namespace}/{name}")
    def gang(self, namespace: str, name: str) -> dict[str, Any] | None:
        gang = self._manager.gangs.get(f"{namespace}/{name}")
        return describe(gang, self._manager) | {"pods": members_of(gang)} if gang else None
