"""Evicts pods of lower priority to make room for one that fits nowhere."""

from collections.abc import Awaitable, Iterable
from typing import Annotated

from msgspec import Meta

from scheduler.sdk import (
    DISRUPTION_BUDGETS,
    Args,
    Cycle,
    Decision,
    Handle,
    Nomination,
    Plugin,
    Rejected,
    WakeUp,
)


class DefaultPreemptionArgs(Args, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 100
    spare_other_schedulers_pods: bool = False
    never_break_budgets: bool = False

    def __post_init__(self) -> None:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise ValueError("set minCandidateNodesPercentage or minCandidateNodesAbsolute above 0")


class DefaultPreemption(Plugin):
    args: DefaultPreemptionArgs
    watches = (DISRUPTION_BUDGETS,)

    def __init__(self, args: DefaultPreemptionArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        handle.limit_evictions(
            within_budgets=args.never_break_budgets,
            spare_other_schedulers=args.spare_other_schedulers_pods,
            enough=self._enough_candidates,
        )

    def post_filter(self, cycle: Cycle, decision: Decision) -> Awaitable[Nomination | Rejected]:
        return self.handle.preempt(decision)

    def wake_ups(self) -> Iterable[WakeUp]:
        """Declares no wake-ups. The engine adds those of the plugins that blocked preemption."""
        return ()

    def _enough_candidates(self, nodes: int) -> int:
        share = nodes * self.args.min_candidate_nodes_percentage // 100
        return max(share, self.args.min_candidate_nodes_absolute, 1)
