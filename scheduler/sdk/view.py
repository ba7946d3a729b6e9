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
    """State that a plugin derives from watched objects and keeps from one cycle to the next."""

    kinds: ClassVar[tuple[Kind[Any], ...]]
    """The watched kinds whose changes it receives."""

    def update(self, old: Any, new: Any) -> None:
        """Receives each change to an object of `kinds`. None means that it did or does not exist.

        If it raises on a new version, the next call's `old` is the last version that it accepted.
        """


G = TypeVar("G", bound=Hashable)
S = TypeVar("S", bound=Summary)
Edits = Mapping[str, Mapping[str, Pod | None]]
"""By node name and UID, the pod to see in place of a placed one, or None to hide that."""


class View(Protocol):
    """Nodes, the pods placed on them, and the other objects that plugins watch."""

    @property
    def nodes(self) -> Nodes:
        """All nodes, as columns."""

    def node(self, name: str) -> Node | None:
        """Returns the node of this name, or None."""

    def pods_on(self, node_name: str) -> Sequence[Pod]:
        """Returns the node's bound pods, assumed pods and stand-ins."""

    def free(self, node_name: str, resource: str) -> int:
        """Returns the node's allocatable amount less its pods' requests. It may be negative.

        `Handle.cluster` takes off all held room too, and a filter's view what is held against the
        pod. Scores and overlays see only stand-ins.
        """

    def holds_on(self, node_name: str) -> Sequence[HeldPod]:
        """Returns all the room that is held on the node: stand-ins, planned pods and nominees."""

    def tally(self, tally: Tally[K], key: K) -> Mapping[str, int]:
        """Returns the key's non-zero totals by node name. A deleted node's pods still count."""

    def total(self, tally: Tally[K], key: K) -> int:
        """Returns the sum of `tally` over all nodes, in constant time.

        It raises `PluginError` while the tally fails on a placed pod: the sum would be too low.
        """

    def subtotals(
        self, tally: Tally[K], split: Callable[[K], Mapping[G, int]]
    ) -> Callable[[G], int]:
        """Like `total`, for groups of keys. `split` says what one unit of a key adds to each group.

        The result gives a group's sum until the view changes. The sums are kept up to date for the
        tally's latest `split`, so pass the same one until its answers are to differ.
        """

    def keys(self, tally: Tally[K], heading: Hashable = ...) -> Collection[K]:
        """Returns the tally's keys in use: all, or those with this `Tally.index` heading."""

    def get(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        """Returns the named object, or None. Its kind must be in `Plugin.watches`."""

    def find(self, kind: Kind[T], heading: Hashable = ...) -> Collection[T]:
        """Returns a watched kind's objects: all, or those with this `Kind.index` heading."""

    def summary(self, summary: type[S]) -> S:
        """Returns the class's one instance, which is made on first use and shared by all views.

        If `update` has raised, a new one is built. That raises too while the bad object exists.
        """

    def overlay(self) -> "Overlay":
        """Returns a copy-on-write copy of this view, which is valid until this view changes."""

    def without(self, pods: Iterable[Pod], key: Hashable) -> "Overlay":
        """Returns an overlay without these pods. For many pods it is faster than `remove_pod`.

        Only the difference from the last call with `key` is computed, which invalidates its result.
        """

    def edited(
        self, edits: Edits, key: Hashable, changed: Iterable[str] | None = None
    ) -> "Overlay":
        """Like `without`, but it can also replace pods.

        `changed` names the only nodes whose pods or edits differ from the last call with `key`,
        whichever view that call was made on.
        """


class Overlay(View, Protocol):
    """A view that can be changed. The view that it was made from stays as it is."""

    def add_pod(self, pod: Pod, node_name: str, claims: Claims = EMPTY) -> None:
        """Places a pod, or moves it if it is already placed."""

    def remove_pod(self, pod: Pod) -> None:
        """Takes a pod off its node."""

    def replace_node(self, node: Node) -> None:
        """Swaps a node for a changed copy of it."""

    def withhold(self, resource: str, amounts: Amounts) -> None:
        """Takes an amount from each node's free resource, as if a pod there requested it.

        Amounts add up in nested overlays, and no eviction frees them.
        """
