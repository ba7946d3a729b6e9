"""Many nodes at once, as columns."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.selectors import LabelSelector, NodeSelector, PodQuery
from scheduler.model.taints import Toleration
from scheduler.sdk.arrays import Amounts, Mask
from scheduler.sdk.tally import K, Tally

V = TypeVar("V", bound=Hashable)
A = TypeVar("A", bound=NDArray[Any])


class Groups(Struct, Generic[V], frozen=True, eq=False):
    """Nodes grouped by a value, such as their zone. Code 0 is for nodes without one."""

    codes: Amounts
    """Each node's group. Codes mean the same for every `Nodes` of one view."""
    values: Sequence[V | None]
    """Each group's value. Some groups may be empty."""
    code_of: Mapping[V | None, int]

    @property
    def present(self) -> Mask:
        return self.codes > 0

    def isin(self, values: Iterable[V]) -> Mask:
        wanted = np.zeros(len(self.values), dtype=np.bool_)
        wanted[[self.code_of[value] for value in values if value in self.code_of]] = True
        return wanted[self.codes]

    def map(self, function: Callable[[V | None], int]) -> Amounts:
        """`function` of each node's value. It is called once for each group."""
        return np.array([function(value) for value in self.values], dtype=np.int64)[self.codes]

    def occupied(self, among: Mask) -> Mask:
        """Which groups have one of these nodes."""
        occupied = np.zeros(len(self.values), dtype=np.bool_)
        occupied[self.codes[among]] = True
        return occupied

    def totals(self, amounts: Amounts | Mask) -> Amounts:
        """The sum over each group's nodes. Index it with `codes` to get back to nodes."""
        sums = np.zeros(len(self.values), dtype=np.int64)
        rows = np.flatnonzero(amounts != 0)
        np.add.at(sums, self.codes[rows], amounts[rows].astype(np.int64, copy=False))
        return sums


class Nodes(Protocol):
    """Some or all of a view's nodes. Every array has one entry for each, in the same order.

    Arrays are read-only, and follow the cluster: do not keep one after the hook returns.
    """

    imagined_pods: Amounts | int
    """0, unless the engine looks ahead for a plugin with a `signature`: then so many more of the
    cycle's pod are on each node. `count_pods`, `tally`, `requested` and `free` include them."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Node]: ...

    def __getitem__(self, position: int) -> Node: ...

    def allocatable(self, resource: str) -> Amounts:
        """In millicores for `cpu`, and otherwise whole units. `pods` is a resource too."""

    def requested(self, resource: str) -> Amounts:
        """The sum over the node's pods, whichever scheduler placed them."""

    def evictable(self, resource: str, below_priority: int) -> Amounts:
        """The part of `requested` that a pod of this priority could preempt."""

    def free(self, resource: str) -> Amounts:
        """Allocatable less requested; below zero on an overcommitted node."""

    def tally(self, tally: Tally[K], key: K) -> Amounts: ...

    def count_pods(self, query: PodQuery) -> Amounts: ...

    def image_size(self, name: str) -> Amounts:
        """In bytes; 0 where the node does not have the image."""

    def label(self, key: str) -> Groups[str]: ...

    def group_by(self, feature: Callable[[Node], V | None]) -> Groups[V]:
        """`feature` runs when a node changes, not per cycle: pass the same function each time."""

    def named(self, names: Iterable[str]) -> Mask: ...

    def matching(self, selector: LabelSelector | NodeSelector) -> Mask: ...

    def wanted_by(self, pod: Pod) -> Mask:
        """The nodes that meet the pod's node selector and required node affinity."""

    def untolerated_taints(self, tolerations: tuple[Toleration, ...], *, hard: bool) -> Amounts:
        """How many `NoSchedule` and `NoExecute` taints there are, or else `PreferNoSchedule`."""

    def cached(self, key: Hashable, compute: Callable[["Nodes"], A]) -> A:
        """`compute` of all the view's nodes, kept under `key` until a node changes.

        It must depend on nothing but nodes and what is in the key: not on placed pods.
        """

    def incremental(self, key: Hashable, compute: Callable[["Nodes"], A]) -> A:
        """`compute` of these nodes, redone only for those that changed since `key` was last used.

        A node's value must depend on nothing but that node, its pods and what is in the key.
        `compute` may be given another view's nodes, so it must read through its argument alone.
        """
