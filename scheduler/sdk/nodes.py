"""Many nodes at once, as arrays."""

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
    """Nodes grouped by a value, such as their zone."""

    codes: Amounts
    """Each node's index into `values`, or 0 for no value.

    All `Nodes` of a view use the same codes.
    """
    values: Sequence[V | None]
    """Each group's value.

    Some groups may be empty.
    """
    code_of: Mapping[V | None, int]
    """Each value's index."""

    @property
    def present(self) -> Mask:
        """The nodes that have a value."""
        return self.codes > 0

    def isin(self, values: Iterable[V]) -> Mask:
        """The nodes with one of these values."""
        wanted = np.zeros(len(self.values), dtype=np.bool_)
        wanted[[self.code_of[value] for value in values if value in self.code_of]] = True
        return wanted[self.codes]

    def map(self, function: Callable[[V | None], int]) -> Amounts:
        """Applies the function to each node's value.

        The function is called once for each group.
        """
        return np.array([function(value) for value in self.values], dtype=np.int64)[self.codes]

    def occupied(self, among: Mask) -> Mask:
        """The groups that contain one of these nodes."""
        occupied = np.zeros(len(self.values), dtype=np.bool_)
        occupied[self.codes[among]] = True
        return occupied

    def totals(self, amounts: Amounts | Mask) -> Amounts:
        """Each group's sum.

        Index the result with `codes` to get one entry for each node.
        """
        sums = np.zeros(len(self.values), dtype=np.int64)
        rows = np.flatnonzero(amounts != 0)
        np.add.at(sums, self.codes[rows], amounts[rows].astype(np.int64, copy=False))
        return sums


class Nodes(Protocol):
    """Some or all of a view's nodes, as arrays with one entry per node.

    The arrays are read-only and change with the cluster, so do not keep one after the hook returns.
    """

    imagined_pods: Amounts | int
    """The copies of the pod to assume on each node, for `signature`.

    It is 0, except while Berth computes results in advance for pods with the same signature.
    `count_pods`, `tally`, `requested` and `free` already include these copies.
    """

    @property
    def baseline(self) -> "View":
        """The cluster without a dry run's changes.

        Preemption removes victims from many nodes in one dry run, and each node must be judged by
        its own victims only. So a plugin that sets `uses_baseline` counts pods across nodes in this
        view, and adds `own_change`. Outside such a dry run, this is the cycle's view.
        """

    def own_change(self, count: Callable[["Nodes"], Amounts]) -> Amounts | int:
        """How each node's count differs from `baseline`."""

    def __len__(self) -> int:
        """Counts the nodes."""

    def __iter__(self) -> Iterator[Node]:
        """Yields each node.

        An array operation is far faster than such a loop.
        """

    def __getitem__(self, position: int) -> Node:
        """Returns one node."""

    def allocatable(self, resource: str) -> Amounts:
        """Each node's allocatable amount.

        Amounts are millicores for `cpu`, and otherwise whole units. `pods` is a resource too.
        """

    def requested(self, resource: str) -> Amounts:
        """The requests of each node's pods.

        Pods count whichever scheduler placed them.
        """

    def evictable(self, resource: str, below_priority: int) -> Amounts:
        """The requests of pods below this priority.

        Stand-ins do not count.
        """

    def free(self, resource: str) -> Amounts:
        """Each node's `View.free`."""

    def reserved(self, resource: str) -> Amounts:
        """The part of `free` that is reserved for this pod.

        That is the capacity of the stand-ins that a transformer removed from the view.
        """

    def tally(self, tally: Tally[K], key: K) -> Amounts:
        """Each node's total for the key."""

    def count_pods(self, query: PodQuery) -> Amounts:
        """Counts each node's matching pods."""

    def image_size(self, name: str) -> Amounts:
        """The image's bytes, or 0 where absent."""

    def label(self, key: str) -> Groups[str]:
        """Groups nodes by a label."""

    def group_by(self, feature: Callable[[Node], V | None]) -> Groups[V]:
        """Groups nodes by a function.

        Results are cached for each function object, so pass the same one each time.
        """

    def named(self, names: Iterable[str]) -> Mask:
        """The nodes with these names."""

    def matching(self, selector: LabelSelector | NodeSelector) -> Mask:
        """The nodes that match."""

    def wanted_by(self, pod: Pod) -> Mask:
        """The nodes that meet the pod's selector and required affinity."""

    def untolerated_taints(self, tolerations: tuple[Toleration, ...], *, hard: bool) -> Amounts:
        """Counts each node's untolerated taints.

        With `hard`, it counts `NoSchedule` and `NoExecute` taints, and otherwise
        `PreferNoSchedule`.
        """

    def cached(self, key: Hashable, compute: Callable[["Nodes"], A]) -> A:
        """Caches an array until any node changes.

        `compute` is called with all nodes. Its result must depend only on the nodes and on `key`,
        and not on placed pods.
        """

    def incremental(self, key: Hashable, compute: Callable[["Nodes"], A]) -> A:
        """Caches an array, and recomputes the nodes that changed.

        A node's value must depend only on that node, its pods and `key`. `compute` may be given
        another view's nodes, so it must read the cluster only through its argument.
        """
