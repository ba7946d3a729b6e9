"""What a hook can answer. `None` is success."""

import enum
from dataclasses import dataclass
from typing import Final, Literal

from scheduler.model.errors import BerthError


class Code(enum.IntEnum):
    """kube-scheduler's status codes."""

    SUCCESS = 0
    """Only in metrics and records: a hook returns None."""
    ERROR = 1
    """Only in metrics and records: a hook raises."""
    UNSCHEDULABLE = 2
    """Rejected; evicting other pods might help."""
    UNRESOLVABLE = 3
    """Rejected; evictions cannot help. Upstream's `UnschedulableAndUnresolvable`."""
    WAIT = 4
    """Only in metrics and records: a hook returns `Wait`."""
    SKIP = 5
    """See `SKIP`."""
    PENDING = 6
    """Rejected until an external change. The wake-up then retries the pod without backoff."""


SKIP: Final = Code.SKIP
"""From `pre_filter` or `pre_score`: skip this plugin's filter or score. From `bind`: decline."""
Skip = Literal[Code.SKIP]
"""The type of `SKIP`, for annotations."""


@dataclass(frozen=True, slots=True)
class Rejected:
    """Rejects one node for the pod or, from a hook that is given no node, the pod itself."""

    reason: str
    """For the pod's condition, where it follows a count, as in `node(s) were spot capacity`."""
    code: Code = Code.UNSCHEDULABLE
    """Whether preemption may try the node, and whether a wake-up skips the backoff."""
    condition: str = ""
    """If the rejection rules out every node: the reason in the pod's `PodScheduled` condition, in
    place of `Unschedulable`. Give one if a new node would not help, so that none is bought."""

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str):
            raise TypeError(f"the reason of a rejection is text, not {type(self.reason).__name__}")
        if self.code not in (Code.UNSCHEDULABLE, Code.UNRESOLVABLE, Code.PENDING):
            raise ValueError("a rejection is UNSCHEDULABLE, UNRESOLVABLE or PENDING")
        if self.condition != "" and not _is_word(self.condition):
            raise ValueError(f"a condition is one word such as OverQuota, not {self.condition!r}")


def _is_word(text: object) -> bool:
    return isinstance(text, str) and text.isascii() and text.isalnum()


@dataclass(frozen=True, slots=True)
class Wait:
    """From `permit`: hold the pod on its node until it is allowed, for at most 15 minutes."""

    seconds: float
    """The time after which the pod is rejected."""

    def __post_init__(self) -> None:
        if not self.seconds >= 0:
            raise ValueError(f"cannot wait for {self.seconds} seconds")


@dataclass(frozen=True, slots=True)
class Nomination:
    """From `post_filter`: nominate the pod to this node. None clears its nomination."""

    node_name: str | None
    """The node on which room is being made."""
    message: str = ""
    """It is added to the message of the pod's condition."""

    def __post_init__(self) -> None:
        if not (isinstance(self.node_name, str | None) and isinstance(self.message, str)):
            raise TypeError("a nomination takes a node's name and a message, both as text")


class PluginError(BerthError):
    """Fails the attempt like any exception from a hook, but is logged without a traceback."""
