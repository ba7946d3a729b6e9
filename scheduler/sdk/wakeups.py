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
"""The kind with which a `WakeUp` names changes to the rejected pod. `PODS` means placed pods."""


class Change(enum.IntFlag):
    """What happened to an object. The values are flags, which `|` combines."""

    ADDED = enum.auto()
    DELETED = enum.auto()
    LABELS = enum.auto()
    ANNOTATIONS = enum.auto()
    TAINTS = enum.auto()
    """A node's taints, or whether it is cordoned."""
    RESOURCES = enum.auto()
    """A node's allocatable amounts, or a pod's requests."""
    CONDITIONS = enum.auto()
    """The status of a node's condition; not its heartbeat."""
    TOLERATIONS = enum.auto()
    OTHER = enum.auto()
    """Any other field of a node or a pending pod, except the pod's status; a placed pod's
    termination or images; any update to an object of another kind."""

    UPDATED = LABELS | ANNOTATIONS | TAINTS | RESOURCES | CONDITIONS | TOLERATIONS | OTHER
    ANY = ADDED | DELETED | UPDATED


class ClusterEvent(Struct, Generic[T], frozen=True):
    """One change to one object."""

    kind: Kind[T]
    """The object's kind."""
    change: Change
    """What happened to it."""
    old: T | None
    """None if it was added."""
    new: T | None
    """None if it was deleted."""

    @property
    def latest(self) -> T:
        """The new version of the object, or its last one if it was deleted."""
        latest = self.new or self.old
        assert latest is not None
        return latest

    def changed_labels(self) -> list[str]:
        """The keys of the labels that an update to a pod or a node added, removed or changed."""
        old, new = (getattr(each, "labels", {}).items() for each in (self.old, self.new))
        return sorted({key for key, _ in old ^ new})


@dataclass(frozen=True, slots=True)
class WakeUp:
    """A change that retries the pods this plugin rejected: a cluster event with a QueueingHint."""

    kind: Kind[Any]
    """`NODES`, `PODS`, `ITSELF` or a kind in `watches`."""
    change: Change = Change.ANY
    """The changes that count."""
    hint: Callable[[Pod, ClusterEvent[Any]], bool] | None = None
    """Whether this event could help this pod. Without a hint, every such event does."""
    only_for: Callable[[Pod], bool] | None = None
    """Whether such events can ever help this pod. It is called when the pod is rejected."""
    pod_keys: Callable[[Pod], Iterable[Hashable]] | None = None
    """What the pod waits for. It is shown only the events that have one of these keys."""
    event_keys: Callable[[ClusterEvent[Any]], Iterable[Hashable]] | None = None
    """The keys of an event, for `pod_keys`."""
    alike: Callable[[Pod], Hashable] | None = None
    """All that the hint reads of a pod. It is asked about only one of the pods that are alike.

    This and `pod_keys` are called when a pod is rejected, and when it or its nomination changes.
    """
    on_rejected_nodes: bool = False
    """For `PODS`: whether to leave out the pods on nodes that this plugin's filter let pass."""
    in_turn: bool = False
    """Whether pods that are alike wake one by one: after each attempt, the hint is asked again."""

    def __post_init__(self) -> None:
        if self.on_rejected_nodes and self.kind is not PODS:
            raise ValueError("only a WakeUp for PODS can have `on_rejected_nodes`")
        if self.in_turn and not (self.hint and self.alike):
            raise ValueError("a WakeUp with `in_turn` needs a `hint` and `alike`")
        if (self.pod_keys is None) != (self.event_keys is None):
            raise ValueError("a WakeUp needs both `pod_keys` and `event_keys`, or neither")
