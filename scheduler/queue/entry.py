"""The queue's record of one pending pod."""

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from scheduler.model.frozen import empty
from scheduler.queue.rejected_nodes import RejectedNodes
from scheduler.sdk import Code, Pod


class State(enum.StrEnum):
    """Where in the queue a pod is. The values match the labels of kube-scheduler's metrics."""

    ACTIVE = "active"
    BACKOFF = "backoff"
    PARKED = "unschedulable"
    GATED = "gated"
    IN_FLIGHT = "in flight"


@dataclass(slots=True, eq=False)
class Entry:
    pod: Pod
    """The newest version of the pod."""
    queued_at: float
    """When the pod was added, or last failed."""
    turn: int = 0
    """Breaks ties between equal sort keys, in the order of queueing."""
    state: State = State.IN_FLIGHT
    first_active_at: float | None = None
    attempts: int = 0
    rejections: int = 0
    errors_in_a_row: int = 0
    backoff_until: float = 0
    activate_at: float = math.inf
    """When the pod is to be activated, as a plugin asked with `activate(after=...)`."""
    listens_to: Mapping[str, Code] = field(default_factory=dict)
    """The plugins whose wake-ups count, each with the code that it rejected the pod with."""
    rejected_nodes: Mapping[str, RejectedNodes | None] = field(default_factory=empty)
    """The nodes that each plugin rejected, for `on_rejected_nodes`. Empty after a plan."""
    woken_by: set[str] = field(default_factory=set)
    """The plugins whose wake-ups came since the start of the pod's latest attempt."""
    was_assumed: bool = False
    """Whether the pod was assumed on a node in its latest attempt."""
    activated: bool = False
    """Whether a plugin activated the pod while it was in flight."""
    is_costly: bool = False
    """Whether the pod's latest attempt took so long that other pods may go first."""

    @property
    def is_assumed(self) -> bool:
        return self.was_assumed and self.state is State.IN_FLIGHT
