"""What a hook can answer. `None` is success."""

import enum
from dataclasses import dataclass
from typing import Final, Literal

from scheduler.model.errors import BerthError


class Code(enum.IntEnum):
    """kube-scheduler's status codes.

    `SUCCESS`, `ERROR` and `WAIT` appear only in metrics and records.
    """

    SUCCESS = 0
    ERROR = 1
    UNSCHEDULABLE = 2
    """Preemption might help."""
    UNRESOLVABLE = 3
    """Preemption cannot help.

    kube-scheduler calls this `UnschedulableAndUnresolvable`.
    """
    WAIT = 4
    SKIP = 5
    PENDING = 6
    """A wake-up retries the pod without backoff."""


SKIP: Final = Code.SKIP
"""Leaves out this plugin's filter, score or binding.

Return it from `pre_filter`, `pre_score` or `bind`.
"""
Skip = Literal[Code.SKIP]
"""The type of `SKIP`."""


@dataclass(frozen=True, slots=True)
class Rejected:
    """Rejects a node or, from a hook without a node, the pod."""

    reason: str
    """A phrase such as `node(s) were full`.

    It follows the number of nodes in the message of the pod's condition.
    """
    code: Code = Code.UNSCHEDULABLE
    """Whether preemption may help."""
    condition: str = ""
    """Replaces the reason `Unschedulable`, so that autoscalers add no node.

    It applies to the pod's `PodScheduled` condition if the rejection rules out every node. If it
    fails a plan, it applies to all the plan's pods.
    """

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
    """From `permit`: delays binding until `WaitingPod.allow`."""

    seconds: float
    """The timeout, at most 15 minutes."""

    def __post_init__(self) -> None:
        if not self.seconds >= 0:
            raise ValueError(f"cannot wait for {self.seconds} seconds")


@dataclass(frozen=True, slots=True)
class Nomination:
    """From `post_filter`: sets the pod's nominated node."""

    node_name: str | None
    """None clears the nomination."""
    message: str = ""
    """Text for the pod's condition."""

    def __post_init__(self) -> None:
        if not (isinstance(self.node_name, str | None) and isinstance(self.message, str)):
            raise TypeError("a nomination takes a node's name and a message, both as text")


class PluginError(BerthError):
    """Fails the attempt without logging a traceback."""
