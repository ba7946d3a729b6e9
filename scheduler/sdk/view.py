"""The cluster as a plugin reads it, and "what if" on top of it."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, TypeVar

from scheduler.model.frozen import EMPTY
from scheduler.model.kind import Kind, T
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.sdk.arrays import Amounts
from scheduler.sdk.nodes import Nodes
from scheduler.sdk.tally import Claims, K, Tally


class Summary(Protocol):
    """What a plugin works out from watched objects, and would not work out again in each cycle."""

    kinds: ClassVar[tuple[Kind[Any], ...]]

    def update(self, old: Any, new: Any) -> None:
        """Hears of each change to an object of `kinds`. None stands for its absence.

        If it raises, its next news of that object has the last version that it took as `old`.
        """


S = TypeVar("S", bound=Summary)


class View(Protocol):
    """Nodes, the pods placed on them, and the other objects that plugins watch."""

    @property
    def nodes(self) -> Nodes: ...

    def node(self, name: str) -> Node | None: ...

    def pods_on(self, node_name: str) -> Sequence[Pod]:
        """Bound pods, pods on their way to being bound, and stand-ins that hold room."""

    def free(self, node_name: str, resource: str) -> int: ...

    def tally(self, tally: Tally[K], key: K) -> Mapping[str, int]:
        """The totals that are not zero, by node name. A pod can outlast its node."""

    def keys(self, tally: Tally[K], heading: Hashable = ...) -> Collection[K]:
        """The keys in use: all, or those that `Tally.index` filed under a heading."""

    def get(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        """An object of a kind that is named in `Plugin.watches`."""

    def find(self, kind: Kind[T], heading: Hashable = ...) -> Collection[T]:
        """The objects of a watched kind: all, or those that `Kind.index` filed under a heading."""

    def summary(self, summary: type[S]) -> S:
        """The one instance that all views share. It is made on first use and kept up to date.

        After a fault in `update` it is made anew, and that raises while the object is still there.
        """

    def overlay(self) -> "Overlay":
        """A changeable copy that costs only what is changed. It lasts until this view changes."""

    def without(self, pods: Iterable[Pod], key: Hashable) -> "Overlay":
        """An overlay that lacks these pods. For many, it beats `remove_pod` on each.

        It costs only how they differ from the last ones under `key`, and ends that earlier overlay.
        """


class Overlay(View, Protocol):
    """A view whose changes no one else sees."""

    def add_pod(self, pod: Pod, node_name: str, claims: Claims = EMPTY) -> None:
        """Places a pod, or moves it if it is already placed."""

    def remove_pod(self, pod: Pod) -> None: ...

    def replace_node(self, node: Node) -> None:
        """Swaps a node for a changed copy of it."""

    def withhold(self, resource: str, amounts: Amounts) -> None:
        """Makes so much of each of the view's nodes unavailable, as if a pod requested it."""
