"""The state of one scheduling attempt, from the pod's pop until it is bound or fails."""

import asyncio
from dataclasses import dataclass, field

from scheduler.engine.framework.profile import Profile
from scheduler.engine.framework.waiting_pods import Waiting
from scheduler.explain.record import Record
from scheduler.model.frozen import empty
from scheduler.queue.entry import Entry
from scheduler.sdk import Claims, Cycle, Decision, Failure, Node


@dataclass(slots=True, eq=False)
class Attempt:
    entry: Entry
    profile: Profile
    started: float
    record: Record | None = None
    claims: Claims = field(default_factory=empty)
    """The pod's claims on its chosen or nominated node."""

    def note(self, decision: Decision) -> None:
        self.record = self.profile.recorder.open(decision)
        self.claims = decision.claims

    def reviewed(self, failure: Failure) -> Failure:
        """Returns the failure with what the `review_failure` hooks add to it."""
        for hook in self.profile.review_failure:
            if not failure.is_error and (more := hook.notify(self.entry.pod, failure)):
                message = f"{failure.message} {more.reason}"
                failure = Failure(message, failure.rejected_by, more.condition or failure.condition)
        return failure


@dataclass(slots=True, eq=False)
class Placement:
    """An attempt whose pod is assumed on a node."""

    attempt: Attempt
    cycle: Cycle
    """The cycle with the untransformed pod, as assumed, and the cache as its view."""
    node: Node
    waiting: Waiting | None = None
    wait_is_reported: bool = False
    """Whether the pod's status was given a nominated node because of a long wait."""
    task: asyncio.Task[Failure | None] | None = None
    aborted: Failure | None = None
    """Why the owner cancelled the task, if it did."""
    is_undone: bool = False
    may_be_bound: bool = False
    """Whether the Binding may have been sent. From then on the task must not be aborted."""
    is_bound: bool = False
