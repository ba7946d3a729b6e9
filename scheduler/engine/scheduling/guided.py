"""Lets the caller of a dry run choose among the feasible nodes."""

from collections.abc import Callable

from scheduler.cache.view import CacheView
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.scheduling.decide import Decider
from scheduler.sdk import Decision, Failure, Pod

Guide = Callable[[Decision], int | None]
"""Sees each decision, and may return the position of the feasible node to take instead."""


class GuidedDecider(Decider):
    """The pod makes its claims on the guide's node, and a plan goes on from there."""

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
