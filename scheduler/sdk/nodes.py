"""Many nodes at once, as columns."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.selectors import LabelSelector, NodeSelector, PodQuery
from scheduler.model.taints import Toleration
from scheduler.sdk.arrays import Amounts, Mask
from scheduler.sdk.tally import K, Tally

if TYPE_CHECKING:
    from scheduler.sdk.view import View

V = TypeVar("V", bound=Hashable)
A = TypeVar("A", bound=NDArray[Any])


class Groups(Struct, Generic[V], frozen=True, eq=False):
    """Nodes grouped by a value, such as their zone: topology domains. Code 0 is for no value."""

    codes: Amounts
    """Each node's group, as an index into `values`. All `Nodes` of a view use the same codes."""
    values: Sequence[V | None]
    """Each group's value. Some groups may be empty."""
    code_of: Mapping[V | None, int]
    """Each value's index in `values`."""

    @property
    def present(self) -> Mask:
        """The nodes that have a value."""
        return self.codes > 0

    def isin(self, values: Iterable[V]) -> Mask:
        """Returns the nodes whose value is one of these."""
        wanted = np.zeros(len(self.values), dtype=np.bool_)
        wanted[[self.code_of[value] for value in values if value in self.code_of]] = True
        return wanted[self.codes]

    def map(self, function: Callable[[V | None], int]) -> Amounts:
        """Returns `function` of each node's value, calling it once for each group."""
        return np.array([function(value) for value in self.values], dtype=np.int64)[self.codes]

    def occupied(self, among: Mask) -> Mask:
        """Returns a mask over groups: those that contain one of these nodes."""
        occupied = np.zeros(len(self.values), dtype=np.bool_)
        occupied[self.codes[among]] = True
        return occupied

    def totals(self, amounts: Amounts | Mask) -> Amounts:
        """Returns each group's sum of `amounts`. Index it with `codes` for one entry per node."""
        sums = np.zeros(len(self.values), dtype=np.int64)
        rows = np.flatnonzero(amounts != 0)
        np.add.at(sums, self.codes[rows], amounts[rows].astype(np.int64, copy=False))
        return sums


class Nodes(Protocol):
    """Some or all of a view's nodes. Every array has one entry for each, in the same order.

    Arrays are read-only and change with the cluster: do not keep one after the hook returns.
    """

    imagined_pods: Amounts | int
    """How many copies of the cycle's pod to assume on each node: 0, except while the engine looks
    ahead for like pods. `count_pods`, `tally`, `requested` and `free` already include them."""

    @property
    def baseline(self) -> "View":
        """The view in which a plugin that sets `uses_baseline` counts the pods of other nodes.

        It is the cycle's view, except in a dry run that changes many nodes, each for itself.
        """

    def own_change(self, count: Callable[["Nodes"], Amounts]) -> Amounts | int:
        """Returns `count(nodes)` less the same count in `baseline`: 0 outside such a dry run."""

    def __len__(self) -> int:
        """Returns how many nodes there are."""

    def __iter__(self) -> Iterator[Node]:
        """Yields each node. An array operation is far faster than such a loop."""

    def __getitem__(self, position: int) -> Node:
        """Returns the node at this position of the arrays."""

    def allocatable(self, resource: str) -> Amounts:
        """In millicores for `cpu`, and otherwise whole units. `pods` is a resource too."""

    def requested(self, resource: str) -> Amounts:
        """The total requests of each node's pods, whichever scheduler placed them."""

    def evictable(self, resource: str, below_priority: int) -> Amounts:
        """The part of `requested` that comes from real pods with a priority below this one."""

    def free(self, resource: str) -> Amounts:
        """Each node's `View.free`; below zero on an overcommitted node."""

    def reserved(self, resource: str) -> Amounts:
        """The part of `free` that is the pod's own: the stand-ins that a transformer removed."""

    def tally(self, tally: Tally[K], key: K) -> Amounts:
        """Each node's total for this key of the tally."""

    def count_pods(self, query: PodQuery) -> Amounts:
        """How many of each node's pods match the query."""

    def image_size(self, name: str) -> Amounts:
        """In bytes; 0 where the node does not have the image."""

    def label(self, key: str) -> Groups[str]:
        """Groups nodes by their value of this label."""

    def group_by(self, feature: Callable[[Node], V | None]) -> Groups[V]:
        """Groups nodes by `feature`. Results are cached per function, so pass the same one."""

    def named(self, names: Iterable[str]) -> Mask:
        """The nodes that have one of these names."""

    def matching(self, selector: LabelSelector | NodeSelector) -> Mask:
        """The nodes that match the selector."""

    def wanted_by(self, pod: Pod) -> Mask:
        """The nodes that meet the pod's node selector and required node affinity."""

    def untolerated_taints(self, tolerations: tuple[Toleration, ...], *, hard: bool) -> Amounts:
        """Counts untolerated `NoSchedule` and `NoExecute` taints, or `PreferNoSchedule` ones."""

    def cached(self, key: Hashable, compute: Callable[["Nodes"], A]) -> A:
        """Returns `compute(nodes)`, computed for all nodes and cached until any node changes.

        The result must depend only on the nodes and on what is in `key`: not on placed pods.
        """

    def incremental(self, key: Hashable, compute: Callable[["Nodes"], A]) -> A:
        """Returns `compute(nodes)`, recomputed only for nodes that changed since `key` was used.

        A node's value must depend only on that node, its pods and what is in `key`. `compute` may
        be given another view's nodes, so it must read the cluster only through its argument.
        """
