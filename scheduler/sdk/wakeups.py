"""Which changes in the cluster are worth another attempt for a rejected pod."""

import enum
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Final, Generic

from msgspec import Struct

from scheduler.model.decode import PODS, decode_pod
from scheduler.model.kind import Kind, T
from scheduler.model.pod import Pod

ITSELF: Final = Kind("v1", "Pod", "pods", decode_pod)
"""In a `WakeUp`: the rejected pod itself.

`PODS` there means placed pods.
"""


class Change(enum.IntFlag):
    """Flags for what happened to an object."""

    ADDED = enum.auto()
    DELETED = enum.auto()
    LABELS = enum.auto()
    ANNOTATIONS = enum.auto()
    TAINTS = enum.auto()
    """Includes cordoning."""
    RESOURCES = enum.auto()
    """Allocatable amounts or requests."""
    CONDITIONS = enum.auto()
    """The status of a node's condition.

    A heartbeat does not count.
    """
    TOLERATIONS = enum.auto()
    OTHER = enum.auto()
    """Any other update that can matter.

    That is any other field of a node or a pending pod, except the pod's status; a placed pod's
    termination or images; and any update to an object of another kind.
    """

    UPDATED = LABELS | ANNOTATIONS | TAINTS | RESOURCES | CONDITIONS | TOLERATIONS | OTHER
    ANY = ADDED | DELETED | UPDATED


class ClusterEvent(Struct, Generic[T], frozen=True):
    """One change to one object."""

    kind: Kind[T]
    change: Change
    old: T | None
    new: T | None

    @property
    def latest(self) -> T:
        """`new`, or `old` after a deletion."""
        latest = self.new or self.old
        assert latest is not None
        return latest

    def changed_labels(self) -> list[str]:
        """The label keys that differ.

        It applies to an update of a pod or a node.
        """
        old, new = (getattr(each, "labels", {}).items() for each in (self.old, self.new))
        return sorted({key for key, _ in old ^ new})


@dataclass(frozen=True, slots=True)
class WakeUp:
    """A change that retries rejected pods, like kube-scheduler's QueueingHint.

    A `hint` alone is called for every event and pod. With thousands of pending pods, add keys or
    `alike`. `only_for`, `pod_keys` and `alike` are called when a pod is rejected, and again when
    the pod or its nomination changes.
    """

    kind: Kind[Any]
    """`NODES`, `PODS`, `ITSELF` or a watched kind."""
    change: Change = Change.ANY
    """The changes that count."""
    hint: Callable[[Pod, ClusterEvent[Any]], bool] | None = None
    """Whether this event could help this pod.

    Without a hint, every such event retries the pod.
    """
    only_for: Callable[[Pod], bool] | None = None
    """Whether such events can ever help the pod."""
    pod_keys: Callable[[Pod], Iterable[Hashable]] | None = None
    """The pod sees only events with one of these keys."""
    event_keys: Callable[[ClusterEvent[Any]], Iterable[Hashable]] | None = None
    """An event's keys."""
    alike: Callable[[Pod], Hashable] | None = None
    """Pods with equal results share one call of `hint`.

    The result must cover everything that the hint reads of a pod.
    """
    on_rejected_nodes: bool = False
    """Ignores pods on nodes that this plugin's filter passed.

    It applies only to `PODS`.
    """
    in_turn: bool = False
    """Wakes `alike` pods one at a time.

    The hint is asked again after each attempt, so that capacity for one pod does not retry
    thousands.
    """

    def __post_init__(self) -> None:
        if self.on_rejected_nodes and self.kind is not PODS:
            raise ValueError("only a WakeUp for PODS can have `on_rejected_nodes`")
        if self.in_turn and not (self.hint and self.alike):
            raise ValueError("a WakeUp with `in_turn` needs a `hint` and `alike`")
        if (self.pod_keys is None) != (self.event_keys is None):
            raise ValueError("a WakeUp needs both `pod_keys` and `event_keys`, or neither")
