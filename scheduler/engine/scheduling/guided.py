"""Lets the caller of a dry run choose among the feasible nodes."""

from collections.abc import Callable

from scheduler.cache.view import CacheView
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.scheduling.decide import Decider
from scheduler.sdk import Decision, Failure, Pod

Guide = Callable[[Decision], int | None]
"""Gets each decision, and may return the position of another feasible node to choose."""


class GuidedDecider(Decider):
    """Moves the pod and its claims to the guide's node. A plan continues from that choice."""

    guide: Guide | None = None

    async def decide(self, pod: Pod, view: CacheView, *, exhaustive: bool = False) -> Decision:
        decision = await super().decide(pod, view, exhaustive=exhaustive)
        position = self.guide(decision) if self.guide else None
        if position is not None and position != decision._chosen:
            decision._chosen = position
            try:
                self._claim_chosen(decision)
            except HookError as error:
                decision.node_name, decision.failure = None, Failure(str(error))
        return decision
