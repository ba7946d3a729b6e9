"""The cluster as a plugin reads it, and overlays for trying out changes to it."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, TypeVar

from scheduler.model.frozen import EMPTY
from scheduler.model.kind import Kind, T
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.sdk.arrays import Amounts
from scheduler.sdk.hold import HeldPod
from scheduler.sdk.nodes import Nodes
from scheduler.sdk.tally import Claims, K, Tally


class Summary(Protocol):
    """State that is derived from watched objects and kept between cycles."""

    kinds: ClassVar[tuple[Kind[Any], ...]]
    """The kinds whose changes it receives."""

    def update(self, old: Any, new: Any) -> None:
        """Receives each change, with None for an absent object.

        If it raises on a new version, the next call's `old` is the last version that it accepted.
        """


G = TypeVar("G", bound=Hashable)
S = TypeVar("S", bound=Summary)
Edits = Mapping[str, Mapping[str, Pod | None]]
"""By node name and UID, the pod to show in place of a placed pod, or None to hide that pod."""


class View(Protocol):
    """The nodes, their pods and the watched objects."""

    @property
    def nodes(self) -> Nodes:
        """All nodes, as arrays."""

    def node(self, name: str) -> Node | None:
        """Looks up a node."""

    def pods_on(self, node_name: str) -> Sequence[Pod]:
        """The node's bound pods, assumed pods and stand-ins."""

    def free(self, node_name: str, resource: str) -> int:
        """The allocatable amount minus the pods' requests.

        The result may be negative. Stand-ins always count as pods. Other held capacity is
        subtracted in `Handle.cluster`, in `plan` and from Reserve on. In a filter, only what is
        held against the cycle's pod is subtracted, and in scores and overlays nothing is.
        """

    def holds_on(self, node_name: str) -> Sequence[HeldPod]:
        """The stand-ins, held pods and nominees on the node."""

    def tally(self, tally: Tally[K], key: K) -> Mapping[str, int]:
        """The key's non-zero totals by node name.

        The pods of a deleted node still count.
        """

    def total(self, tally: Tally[K], key: K) -> int:
        """The key's total over all nodes.

        It takes constant time. It raises `PluginError` while the tally fails on a placed pod, since
        the sum would be too low.
        """

    def subtotals(
        self, tally: Tally[K], split: Callable[[K], Mapping[G, int]]
    ) -> Callable[[G], int]:
        """Returns a function that gives the total of a group of keys.

        `split` says what one unit of a key adds to each group. The function is valid until the view
        changes. Berth keeps the sums up to date for the tally's latest `split`, so pass the same
        function for as long as the grouping stays the same.
        """

    def keys(self, tally: Tally[K], heading: Hashable = ...) -> Collection[K]:
        """The keys in use, or those with this index value."""

    def get(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        """Looks up an object of a watched kind."""

    def find(self, kind: Kind[T], heading: Hashable = ...) -> Collection[T]:
        """All objects of a kind, or those with this index value."""

    def summary(self, summary: type[S]) -> S:
        """Returns the shared instance of a `Summary`.

        It is built on first use. If its `update` has raised, a new instance is built, which raises
        too while the bad object exists.
        """

    def overlay(self) -> "Overlay":
        """Returns a changeable copy, valid until this view changes."""

    def without(self, pods: Iterable[Pod], key: Hashable) -> "Overlay":
        """Returns an overlay without these pods.

        For many pods, this is faster than `remove_pod`: Berth compares them with the pods of the
        previous call with the same `key`, and applies only the difference. The overlay of that
        previous call becomes invalid.
        """

    def edited(
        self, edits: Edits, key: Hashable, changed: Iterable[str] | None = None
    ) -> "Overlay":
        """Like `without`, but also replaces pods.

        `edits` gives, by node name and UID, the pod to show instead, or None to hide the pod.
        `changed` names the only nodes whose pods or edits differ from the previous call with the
        same `key`, on any view.
        """


class Overlay(View, Protocol):
    """A changeable copy of a view."""

    def add_pod(self, pod: Pod, node_name: str, claims: Claims = EMPTY) -> None:
        """Places or moves a pod."""

    def remove_pod(self, pod: Pod) -> None:
        """Takes a pod off its node."""

    def replace_node(self, node: Node) -> None:
        """Swaps in a changed node."""

    def withhold(self, resource: str, amounts: Amounts) -> None:
        """Reduces each node's free amount.

        Amounts add up in nested overlays, and no eviction frees them.
        """
