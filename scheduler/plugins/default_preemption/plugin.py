"""Decides when to preempt. The engine chooses and evicts the victims, through `Handle`."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Final

from msgspec import Meta

from scheduler.plugins.default_preemption.history import PreemptorHistory, PreemptorState
from scheduler.sdk import (
    DISRUPTION_BUDGETS,
    Args,
    Cycle,
    Decision,
    Eviction,
    Handle,
    Nomination,
    Plugin,
    Pod,
    Rejected,
    WakeUp,
    exponential_backoff,
)

_LOSSES_BEFORE_PAUSE: Final = 3
_FIRST_PAUSE: Final = 60
_LONGEST_PAUSE: Final = 15 * 60
_PAUSE_AFTER_ERROR: Final = 10
_OVERDUE_AFTER: Final = 30
"""Seconds past its grace period after which a victim is reported as overdue."""

_NEVER: Final = Rejected("preemption: not eligible due to preemptionPolicy=Never.")
_TERMINATING: Final = "preemption: not eligible due to a terminating pod on the nominated node."


class DefaultPreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 100
    spare_other_schedulers_pods: bool = False
    never_break_budgets: bool = False

    def __post_init__(self) -> None:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise ValueError("minCandidateNodesPercentage and ...Absolute cannot both be zero")


class DefaultPreemption(Plugin):
    args: DefaultPreemptionArgs
    watches = (DISRUPTION_BUDGETS,)

    def __init__(self, args: DefaultPreemptionArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._history = PreemptorHistory()
        handle.limit_evictions(
            within_budgets=args.never_break_budgets,
            spare_other_schedulers=args.spare_other_schedulers_pods,
        )

    async def post_filter(self, cycle: Cycle, decision: Decision) -> Nomination | Rejected:
        if cycle.pod.preemption_policy == "Never":
            return _NEVER
        state = self._history.of(cycle.pod.uid, self.handle.now())
        if leaving := self._still_leaving(cycle, decision, state):
            return Rejected(_TERMINATING + self._report_overdue(cycle.pod, leaving))
        if state.eviction:
            self._pause_if_futile(cycle, state.eviction, state)
        if self.handle.now() < state.paused_until:
            self._retry_at(cycle.pod, state.paused_until)
            return Nomination(None, f"preemption: {state.why_paused}")
        return await self._preempt(cycle, decision, state)

    def wake_ups(self) -> Iterable[WakeUp]:
        """Returns none. If disruption budgets limit evictions, the engine adds a wake-up."""
        return ()

    async def _preempt(self, cycle: Cycle, decision: Decision, state: PreemptorState) -> Nomination:
        search = await self.handle.find_victims(decision, enough=self._enough_candidates)
        if not search.options:
            return Nomination(None, f"preemption: {search.why_none}")
        best = search.options[0]
        state.eviction = self.handle.evict(decision.pod, best)
        state.neighbours = frozenset(pod.uid for pod in cycle.view.pods_on(best.node_name))
        self._history.keep(cycle.pod.uid, state, self.handle.now())
        self._retry_at(cycle.pod, self.handle.now() + _OVERDUE_AFTER)
        return Nomination(best.node_name)

    def _enough_candidates(self, nodes: int) -> int:
        share = nodes * self.args.min_candidate_nodes_percentage // 100
        return max(share, self.args.min_candidate_nodes_absolute, 1)

    def _still_leaving(
        self, cycle: Cycle, decision: Decision, state: PreemptorState
    ) -> Sequence[Pod]:
        """The victims still on the nominated node, if the pod will fit once they have gone."""
        node_name = self.handle.nominated_node(decision.pod)
        if not (decision.verdicts and decision.verdicts.is_curable(node_name)):
            return ()
        ours = state.eviction and not state.eviction.error and state.eviction.preemption
        victims = {victim.uid for victim in ours.victims} if ours else ()
        leaving = [
            pod
            for pod in cycle.view.pods_on(node_name)
            if pod.uid in victims
            or (pod.terminating and pod.preempted and pod.priority < cycle.pod.priority)
        ]
        if leaving and ours:  # their room may have been taken before they have even gone
            afterwards = cycle.view.overlay()
            for pod in leaving:
                afterwards.remove_pod(pod)
            if not len(self.handle.dry_run(cycle.seeing(afterwards), [node_name]).feasible):
                return ()
        return leaving

    def _report_overdue(self, pod: Pod, leaving: Sequence[Pod]) -> str:
        now = self.handle.now()
        due = {str(each): (each.deletion_time or now) + _OVERDUE_AFTER for each in leaving}
        if later := [time for time in due.values() if time > now]:
            self._retry_at(pod, min(later))
        overdue = ", ".join(sorted(name for name, time in due.items() if time <= now))
        return overdue and f" Still there after the grace period: {overdue}."

    def _pause_if_futile(self, cycle: Cycle, eviction: Eviction, state: PreemptorState) -> None:
        """Pauses preemption if the eviction failed, or other schedulers keep taking the room."""
        state.eviction = None
        node_name = eviction.preemption.node_name
        other_schedulers = {
            pod.scheduler_name
            for pod in cycle.view.pods_on(node_name)
            if pod.uid not in state.neighbours and not self.handle.schedules(pod)
        }
        state.times_room_taken += bool(other_schedulers)
        if eviction.error:
            state.paused_until = self.handle.now() + _PAUSE_AFTER_ERROR
            state.why_paused = eviction.error
        elif other_schedulers and state.times_room_taken >= _LOSSES_BEFORE_PAUSE:
            retries = state.times_room_taken - _LOSSES_BEFORE_PAUSE
            pause = exponential_backoff(retries, _FIRST_PAUSE, _LONGEST_PAUSE)
            state.paused_until = self.handle.now() + pause
            state.why_paused = (
                f"paused for {pause:g} s, because the room made for this pod was taken "
                f"{state.times_room_taken} times by another scheduler, last by "
                f"{', '.join(sorted(other_schedulers))} on node {node_name}."
            )

    def _retry_at(self, pod: Pod, at: float) -> None:
        """Retries the pod just after that time, at which no cluster event would wake it."""
        self.handle.activate([pod], after=at - self.handle.now() + 0.1)
