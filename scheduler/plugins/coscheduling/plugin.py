"""The plugin's hooks. For a pod outside gangs, each costs a few look-ups in its labels."""

import math
from collections import ChainMap
from collections.abc import Awaitable, Iterable, Set
from typing import Any, ClassVar, Final

from scheduler.plugins.coscheduling import status, victims
from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.coscheduling.fence import Fence
from scheduler.plugins.coscheduling.gang import Gang, Stage
from scheduler.plugins.coscheduling.keeper import Keeper, Timer
from scheduler.plugins.coscheduling.launch import Launch
from scheduler.plugins.coscheduling.loans import STAND_INS, loans_among
from scheduler.plugins.coscheduling.objects import (
    FINISHED_PODS,
    KOORDINATOR_GROUPS,
    PLUGINS_GROUPS,
    RUN,
    gang_of,
)
from scheduler.plugins.coscheduling.planner import Planner
from scheduler.plugins.coscheduling.quorum import assess
from scheduler.plugins.coscheduling.relief import TERMINATING, is_overdue
from scheduler.plugins.coscheduling.report import Metrics, describe
from scheduler.plugins.coscheduling.roster import Roster
from scheduler.plugins.coscheduling.topology import settled_domain
from scheduler.sdk import (
    DISRUPTION_BUDGETS,
    ITSELF,
    NODES,
    PODS,
    SKIP,
    ClusterEvent,
    Code,
    Cycle,
    Failure,
    Handle,
    Kind,
    Node,
    Nodes,
    Plugin,
    Pod,
    Rejected,
    Rejections,
    Skip,
    Slot,
    Wait,
    WakeUp,
    controller,
    service,
)

_EXPLAIN: Final = "scheduler.berth/explain"
_FENCE: Final = Slot[Fence]("Coscheduling's PreFilter state")
_LAUNCH: Final = Slot[Launch]("the pod's gang")
_RESTING: Final = Rejected("its gang is not due to be tried", Code.UNRESOLVABLE)
_OVERDUE: Final = Rejected("it has not left after its grace period")


class _Shared:
    """The profiles compete for the same room, and of a summary they get one between them."""

    kinds: ClassVar[tuple[Kind[Any], ...]] = (PLUGINS_GROUPS,)

    def __init__(self) -> None:
        self.parts: tuple[Keeper, Roster, status.Recounts] | None = None
        self.planners: dict[str, Planner] = {}

    def update(self, old: object, new: object) -> None:
        """The first instance's `on_change` does the work."""


class Coscheduling(Plugin):
    args: CoschedulingArgs
    watches = (PODS, NODES, FINISHED_PODS, PLUGINS_GROUPS, KOORDINATOR_GROUPS, DISRUPTION_BUDGETS)
    tallies = (victims.MEMBERS, TERMINATING, STAND_INS)
    node_local = True
    timeouts = {"pre_bind": math.inf}  # noqa: RUF012 (the gang's own timeout ends the wait)

    def __init__(self, args: CoschedulingArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        handle.limit_evictions(
            within_budgets=args.never_break_budgets,
            spare_other_schedulers=args.spare_other_schedulers_pods,
        )
        shared = handle.cluster.summary(_Shared)
        self._is_first = shared.parts is None
        if shared.parts is None:
            keeper, recounts = Keeper(self), status.Recounts(self)
            shared.parts = keeper, Roster(keeper, handle, recounts.ask), recounts
        self._keeper, self._roster, self._recounts = shared.parts
        self._keeper.plugins[handle.profile_name] = self
        self._keeper.args[handle.profile_name] = args
        self._planner = Planner(self, self._keeper, Metrics(handle, self._keeper), shared.planners)
        shared.planners[handle.profile_name] = self._planner

    # The queue

    def on_change(self, event: ClusterEvent[Any]) -> None:
        if self._is_first and event.kind is not DISRUPTION_BUDGETS:
            self._roster.hear(event)

    def pre_enqueue(self, pod: Pod) -> Rejected | None:
        gang_id = gang_of(pod)
        if not gang_id or pod.stand_in_of or pod.terminating:
            return None
        return _RESTING if self._keeper.is_resting(self._roster.enrol(gang_id, pod)) else None

    def wake_ups(self) -> Iterable[WakeUp]:
        """A member for which no node was found also wakes as the filters that it failed say."""
        yield WakeUp(ITSELF)

    def plan(self, cycle: Cycle) -> Awaitable[Rejected | None] | None:
        gang = self._gang(cycle.pod)
        return self._planner.plan(cycle.pod, gang) if gang or self._keeper.half_bound else None

    def on_failure(self, pod: Pod, failure: Failure) -> bool:
        """A thousand members need not hear the same again."""
        gang = self._gang(pod)
        if gang is None:
            return False
        told, gang.told[pod.uid] = gang.told.get(pod.uid), failure.message
        wants_each_attempt = gang.stage is Stage.STARTED or _EXPLAIN in pod.annotations
        return told == failure.message and not wants_each_attempt

    # Filtering and preemption

    def signature(self, cycle: Cycle) -> object:
        pod, holds = cycle.pod, self._keeper.holds
        fence = self._planner.fences.get(pod.uid)
        if fence is None and self._gang(pod):
            return None
        if fence is None and not holds.all:
            return ()
        fence = fence or Fence({}, holds.against(pod.priority, ""))
        held = [(hold.version, hold.repulsion.rules_for(pod)) for hold in fence.holds]
        return fence, held, pod.host_ports

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip | Set[str] | None:
        pod, keeper = cycle.pod, self._keeper
        fence = self._planner.fences.get(pod.uid)
        if fence is None:
            gang = self._gang(pod)
            if not (gang or keeper.holds.all):
                return SKIP
            if gang and (obstacle := assess(gang, keeper.gangs).obstacle):  # for `berth explain`
                return Rejected(obstacle, Code.UNRESOLVABLE)
            required = [gang.terms.required] if gang and gang.terms else []
            domain = settled_domain(gang, required, cycle.view) if gang else {}
            holds = keeper.holds.against(pod.priority, gang.id if gang else "")
            fence = Fence(domain, holds)
        if not any(fence):
            return SKIP
        if fence.holds and cycle.view is not (cluster := self.handle.cluster):
            held_nodes = ChainMap(*(hold.amounts for hold in fence.holds))
            fence = fence._replace(loans=loans_among(held_nodes, cycle, cluster))
        cycle[_FENCE] = fence
        return {fence.node_name} if fence.node_name else None

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        return cycle[_FENCE].rejections(cycle.pod, nodes)

    def judge_victim(self, cycle: Cycle, victim: Pod) -> Rejected | int | None:
        if is_overdue(victim, self.handle.now()) and self._gang(cycle.pod):
            return _OVERDUE
        return victims.judge(cycle, victim, self._keeper.gangs)

    # From Reserve to Bind

    def reserve(self, cycle: Cycle, node: Node) -> None:
        if gang := self._gang(cycle.pod):
            if run := self._keeper.reserve(gang, cycle.pod, node.name):
                cycle.annotations[RUN] = run
            if gang.launch:
                cycle[_LAUNCH] = gang.launch

    def unreserve(self, cycle: Cycle, node: Node) -> None:
        if gang := self._gang(cycle.pod):
            self._keeper.unreserve(gang, cycle.pod, node.name)

    def permit(self, cycle: Cycle, node: Node) -> Wait | None:
        launch = cycle.get(_LAUNCH)
        # The gang's timer rings first, and gives the better reason.
        return Wait(max(launch.deadline - self.handle.now(), 0) + 1) if launch else None

    def pre_bind(self, cycle: Cycle, node: Node) -> Awaitable[Rejected | None] | None:
        if launch := cycle.get(_LAUNCH):
            self._keeper.arrive(launch, cycle.pod.uid)
            return launch.outcome()
        return None

    # Beside the cycles

    @controller(PLUGINS_GROUPS)
    @controller(KOORDINATOR_GROUPS)
    def group_changed(self, namespace: str, name: str, **_: object) -> None:
        self.handle.reconcile(self, status.Recount(f"{namespace}/{name}"), after=status.DELAY)

    def reconcile(self, key: Timer | status.Recount) -> Awaitable[None] | float | None:
        gang = self._keeper.gangs.get(key.gang_id)
        if isinstance(key, Timer):
            return self._keeper.tick(gang) if gang else None
        return self._recounts.write(gang or Gang(key.gang_id))

    @service("gangs")
    def gangs(self) -> list[dict[str, Any]]:
        return [describe(gang, self._keeper) for _, gang in sorted(self._keeper.gangs.items())]

    @service("gang/{namespace}/{name}")
    def gang(self, namespace: str, name: str) -> dict[str, Any] | None:
        gang = self._keeper.gangs.get(f"{namespace}/{name}")
        return describe(gang, self._keeper) if gang else None

    def _gang(self, pod: Pod) -> Gang | None:
        gang = self._keeper.gangs.get(gang_of(pod))
        return gang if gang and pod.uid in gang.members else None
